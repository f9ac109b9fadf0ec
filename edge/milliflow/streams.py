"""Joining a source to the pipeline: readings become frames, and frames become results."""

import logging
import math
import time
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

from milliflow.config import Config
from milliflow.frames import Frame, Reading, Sweep
from milliflow.preprocess.elevation import ElevationCheck
from milliflow.preprocess.stalls import correct_stalls
from milliflow.preprocess.sweeps import to_frames
from milliflow.results import Result
from milliflow.sensors.registry import open_source
from milliflow.sensors.source import Readings

if TYPE_CHECKING:
    from milliflow.pipeline import Pipeline

logger = logging.getLogger(__name__)

_POLL_S = 0.2
_LONGEST_PAUSE_S = 5.0
_DEFAULT_RATE_HZ = 10.0
_FLAT_POINTS_TO_WARN = 40


def read(source: str | Path, config: Config | None = None) -> Generator[Frame, None, None]:
    """Stream the frames of any source that the command line takes."""
    with closing(Feed(source, config or Config())) as feed:
        items = correct_stalls(to_frames(feed, feed.config))
        yield from (item for item in items if isinstance(item, Frame))


class Feed:
    """A source that can be paced and stopped. It gives None when nothing has come for 0.2 s.

    `wait` makes a sensor that is missing at the start a fault instead of an error. `paced` plays a
    file at the speed at which it was recorded. `series_only` is as for `open_source`.
    """

    def __init__(
        self,
        name: str | Path,
        config: Config,
        *,
        wait: bool = False,
        paced: bool = False,
        series_only: bool = False,
    ) -> None:
        self.source = open_source(name, config, wait=wait, series_only=series_only)
        self.config = self.source.config or config
        """The settings in force: a recording's own, under those that the user gave."""
        self.live = self.source.drain is not None
        self.frames = 0
        self.stopped = False
        self._paced = paced and not self.live
        self._elevation: ElevationCheck | None = ElevationCheck()
        """None once it is known whether the source has elevation."""
        self._flat_points = 0

    def __iter__(self) -> Iterator[Reading | None]:
        readings = self.source.readings
        for reading in _paced(readings, self.config.rate_hz) if self._paced else readings:
            if self.stopped and not self.live:
                return
            self.frames += isinstance(reading, Frame | Sweep)
            if isinstance(reading, Frame):
                self._warn_if_flat(reading)
            yield reading

    def stop(self) -> None:
        """End after the readings already queued. Safe in a signal handler or on another thread."""
        self.stopped = True
        if self.source.drain is not None:
            self.source.drain()

    def close(self) -> None:
        self.source.readings.close()

    def _warn_if_flat(self, frame: Frame) -> None:
        if self._elevation is None or self._elevation.update(frame.xyz):
            self._elevation = None
            return
        self._flat_points += len(frame.xyz)
        if self._flat_points >= _FLAT_POINTS_TO_WARN:
            self._elevation = None
            logger.warning(
                "This stream is 2D only: z never varies. Body parts, joints and activity need "
                "elevation; on a TI board, enable all three transmitters"
            )


def _paced(readings: Iterable[Reading | None], rate_hz: float | None) -> Readings:
    due_s, last_s = time.monotonic(), None
    for reading in readings:
        if reading is None:
            continue
        time_s = None if rate_hz else reading.time_s
        step_s = math.nan if time_s is None or last_s is None else time_s - last_s
        if math.isnan(step_s):
            step_s = 1 / (rate_hz or _DEFAULT_RATE_HZ)
        # After the consumer stalls, carry on from now instead of catching up in a burst.
        due_s = max(due_s + min(max(step_s, 0), _LONGEST_PAUSE_S), time.monotonic() - _POLL_S)
        last_s = time_s
        while (left_s := due_s - time.monotonic()) > _POLL_S:
            time.sleep(_POLL_S)
            yield None
        time.sleep(max(left_s, 0))
        yield reading


def to_results(frames: Iterable[Frame], pipeline: "Pipeline") -> Iterator[Result]:
    """Every result of a stream, the last frame's included."""
    yield from filter(None, map(pipeline.step, frames))
    if result := pipeline.flush():
        yield result
