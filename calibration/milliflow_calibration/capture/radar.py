"""The radar's half of a capture: a thread that stamps each reading and records it."""

import threading
import time
from dataclasses import replace
from pathlib import Path

from milliflow.errors import InputError, MilliflowError
from milliflow.frames import Fault, Reading
from milliflow.recording.recorder import Recorder
from milliflow.sensors.source import timed
from milliflow.streams import Feed

_EPOCH_S = 1e9
_TOGETHER_S = 60.0
_JOIN_S = 10.0


class RadarThread:
    """`paced` puts readings on the clock as they arrive. Otherwise they keep a file's own times."""

    def __init__(self, feed: Feed, *, paced: bool) -> None:
        self.feed, self._paced = feed, paced
        self.frames = 0
        self.fault: str | None = None
        self._rate_hz = rate_hz = feed.config.rate_hz
        self._readings = timed(feed, 1 / rate_hz, always=True) if rate_hz else iter(feed)
        self._error: BaseException | None = None
        self._recorder: Recorder | None = None
        self._thread: threading.Thread | None = None
        self._first_s: float | None = None

    def wait_for_first(self) -> None:
        """Return once the radar has given a frame, so that a dead one fails before the prompts."""
        for reading in self._readings:
            if isinstance(reading, Fault) and self.feed.live:
                raise InputError(reading.cause)
            if reading is not None and not isinstance(reading, Fault):
                if reading.time_s is None and not self.feed.live:
                    raise InputError(
                        "the radar's file has no usable time. Give its rate with --rate"
                    )
                self._first, self._first_s = reading, reading.time_s
                return
        raise InputError("the radar gave no frames")

    def start(self, path: Path, zero_s: float, camera_zero_s: float, end_s: float) -> None:
        """Time zero is `zero_s` on the monotonic clock, and `camera_zero_s` on the camera's."""
        # The recording has the capture's times, which a stored `rate_hz` would override on replay.
        # A quota meant for a service would delete the start of the capture.
        recording = self.feed.config.recording.model_copy(update={"quota_mb": None})
        update = {"rate_hz": None, "recording": recording}
        self.feed.config = self.feed.config.model_copy(update=update)
        self._recorder = Recorder(path, self.feed)
        own_zero_s = self._first_s or 0.0
        if own_zero_s > _EPOCH_S and abs(own_zero_s - camera_zero_s) < _TOGETHER_S:
            own_zero_s = camera_zero_s  # Two files that both have the time of day.
        arguments = (self._recorder, zero_s, own_zero_s, end_s)
        self._thread = threading.Thread(target=self._run, args=arguments, name="radar", daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    @property
    def dropped(self) -> int:
        losses = self.feed.source.losses
        unwritten = self._recorder.unwritten if self._recorder else 0
        return losses.overflowed + losses.damaged + losses.missing + unwritten

    def check(self) -> None:
        """Raise whatever has stopped the radar or its recording."""
        if self._error is not None:
            raise self._error
        if self._recorder is not None and self._recorder.failure:
            raise MilliflowError(f"the radar cannot be recorded: {self._recorder.failure}")

    def finish(self) -> None:
        """Let a file that is read at its own speed catch up."""
        if self._thread is not None and not self._paced:
            self._thread.join()

    def close(self) -> None:
        self.feed.stop()
        if self._thread is not None:
            self._thread.join(_JOIN_S)
        if self._recorder is not None:
            self._recorder.close()

    def _run(self, recorder: Recorder, zero_s: float, own_zero_s: float, end_s: float) -> None:
        def keep(reading: Reading) -> bool:
            if self.feed.live:
                time_s = time.monotonic() - zero_s
            elif reading.time_s is None:
                return True
            else:
                time_s = reading.time_s - own_zero_s
                while self._paced and not self.feed.stopped and time.monotonic() < zero_s + time_s:
                    time.sleep(0.005)
            if 0 <= time_s <= end_s:
                self.fault = reading.cause if isinstance(reading, Fault) else None
                self.frames += self.fault is None
                if not isinstance(reading, Fault):  # The capture's own clock has no steps.
                    reading = replace(reading, clock_offset_s=0.0)
                recorder.write_reading(replace(reading, time_s=time_s))
            return time_s <= end_s

        try:
            if not self.feed.live:
                keep(self._first)
            for reading in self._readings:
                if reading is not None and not keep(reading):
                    break
        except Exception as error:  # The capture's own thread raises it.
            self._error = error
