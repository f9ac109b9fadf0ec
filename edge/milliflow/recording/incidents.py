"""Recording only the time around each fall or long lie."""

import logging
import math
import threading
from collections import deque
from pathlib import Path
from typing import NamedTuple

from milliflow.errors import InputError
from milliflow.frames import Fault, Frame, Reading
from milliflow.recording.origin import Origin
from milliflow.recording.recorder import MAX_WAITING_BYTES, Recorder, size_bytes
from milliflow.results import Result
from milliflow.room.incidents import CONFIRMING_S

logger = logging.getLogger(__name__)

AROUND_S = 30.0
"""How much is kept before an incident, and how much after it."""
MAX_HISTORY_BYTES = MAX_WAITING_BYTES * 3 // 4
"""A recorder must take the whole history at once. Beyond this, the oldest part is dropped."""

_RESULT_DELAY_S = 1.0  # A result comes out after the next frame, and frames may be merged.
_LONGEST_DELAY_S = CONFIRMING_S + 2.0  # From a fall to its event.
_ASSUMED_RATE_HZ = 10.0


class _Entry(NamedTuple):
    elapsed_s: float
    item: Frame | Fault | Result


class IncidentRecorder:
    """An output that holds the latest frames in memory, and records them at an incident.

    Each incident is a run of its own in the series `path`. Incidents that overlap share a run.
    It takes points from `write_frame` and ignores readings: half a minute of raw sweeps is
    hundreds of megabytes, and would replay without the background that the live run had learnt.
    """

    def __init__(self, path: Path, origin: Origin) -> None:
        self.failure: str | None = None
        """Why the latest incident was not kept whole. The next one is tried afresh."""
        self.unwritten = 0
        self._path, self._origin = path, origin
        self._history: deque[_Entry] = deque()
        self._history_bytes = 0
        self._elapsed_s = 0.0
        """A clock that follows the frames, and ignores steps of the wall clock."""
        self._frame_s: float | None = None
        self._fallen: tuple[int, ...] = ()
        self._wanted_s: tuple[float, float] | None = None
        """The span of `_elapsed_s` that is being recorded, or is about to be."""
        self._recorder: Recorder | None = None
        self._closer: threading.Thread | None = None

    def write_reading(self, reading: Reading) -> None:
        pass

    def write_frame(self, frame: Frame) -> None:
        """Take a frame that the pipeline took. This suits `Session.on_frame`."""
        before_s = self._frame_s
        self._frame_s = None if frame.time_s is None else frame.time_s - frame.clock_offset_s
        if before_s is None or self._frame_s is None or not math.isfinite(self._frame_s - before_s):
            self._elapsed_s += 1 / (self._origin.config.rate_hz or _ASSUMED_RATE_HZ)
        else:
            self._elapsed_s += max(self._frame_s - before_s, 0.0)
        self._add(frame)

    def write_result(self, result: Result) -> None:
        for event in result.events:
            # The long lie that follows a fall belongs to the same incident.
            if event.type in ("fall", "long_lie") and event.person not in self._fallen:
                self._want(result.time_s - event.time_s)
        self._fallen = result.fallen
        if result.frame is None and result.cause is not None:
            self._add(Fault(result.time_s, result.cause))
        self._add(result)

    def close(self) -> None:
        self._wait_for_closer()
        if self._wanted_s is not None and self._recorder is None:
            self._start(*self._wanted_s)
        self._finish()
        self._wait_for_closer()

    def _want(self, ago_s: float) -> None:
        """Record around a moment that was `ago_s` before the latest result."""
        earliest_s = latest_s = self._elapsed_s - ago_s
        if not 0 <= ago_s <= _LONGEST_DELAY_S:  # The wall clock has stepped since.
            earliest_s, latest_s = self._elapsed_s - _LONGEST_DELAY_S, self._elapsed_s
        start_s, end_s = earliest_s - AROUND_S - _RESULT_DELAY_S, latest_s + AROUND_S
        if self._wanted_s is not None:
            start_s, end_s = min(start_s, self._wanted_s[0]), max(end_s, self._wanted_s[1])
        self._wanted_s = start_s, end_s

    def _add(self, item: Frame | Fault | Result) -> None:
        if self._wanted_s is not None:
            start_s, end_s = self._wanted_s
            # Two recorders must not number and prune one series at the same time.
            if self._recorder is None and not (self._closer and self._closer.is_alive()):
                self._start(start_s, end_s)
            if self._recorder is not None and self._elapsed_s > end_s:
                self._finish()
            elif self._recorder is not None:
                _write(self._recorder, item)
                self._note_failure(self._recorder.failure)
        self._remember(item)

    def _remember(self, item: Frame | Fault | Result) -> None:
        history = self._history
        history.append(_Entry(self._elapsed_s, item))
        self._history_bytes += size_bytes(item)
        oldest_s = self._elapsed_s - AROUND_S - _LONGEST_DELAY_S - _RESULT_DELAY_S
        if self._wanted_s is not None and self._recorder is None:
            oldest_s = min(oldest_s, self._wanted_s[0])
        while history and (
            history[0].elapsed_s < oldest_s or self._history_bytes > MAX_HISTORY_BYTES
        ):
            self._history_bytes -= size_bytes(history.popleft().item)

    def _start(self, start_s: float, end_s: float) -> None:
        self.failure = None
        try:
            self._recorder = Recorder(self._path, self._origin)
        except InputError as error:
            logger.error("An incident is not being recorded: %s", error)
            self._wanted_s = None
            self._note_failure(str(error))
            return
        for elapsed_s, item in self._history:
            if start_s <= elapsed_s <= end_s:
                _write(self._recorder, item)

    def _finish(self) -> None:
        """On a thread, because closing waits for the disk."""
        if self._recorder is not None:
            self._closer = threading.Thread(
                target=self._close_recorder, args=(self._recorder,), name="incident"
            )
            self._closer.start()
        self._recorder = self._wanted_s = None

    def _close_recorder(self, recorder: Recorder) -> None:
        recorder.close()
        self.unwritten += recorder.unwritten
        self._note_failure(recorder.failure)
        if recorder.failure is None:
            logger.info("The incident is recorded in %s", recorder.first_file)

    def _wait_for_closer(self) -> None:
        if self._closer is not None:
            self._closer.join()

    def _note_failure(self, cause: str | None) -> None:
        if cause is not None:
            self.failure = f"cannot record an incident in {self._path.parent}: {cause}"


def _write(recorder: Recorder, item: Frame | Fault | Result) -> None:
    if isinstance(item, Result):
        recorder.write_result(item)
    else:
        recorder.write_reading(item)
