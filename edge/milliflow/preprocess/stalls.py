"""Correcting the times of frames that a stalled host read late and all at once.

One late frame looks the same after a stall as after a real pause. The frames that follow tell the
two apart, by catching up or not, so a late frame is held until they have come.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from milliflow.frames import Fault, Frame

LATE_S = 0.3
"""A frame that is later than its period by more than this is held."""
MAX_HELD_FRAMES = 600

_WINDOW = 64
_MIN_INTERVALS = 4
_CATCHING_UP = 0.8
"""A burst's frames come at less than this share of the period."""


class _Interval(NamedTuple):
    """From the frame before."""

    seconds: float
    frames: int


class StallCorrector:
    """Passes a stream's frames on in order, with those of a burst backdated to the usual period."""

    def __init__(self) -> None:
        self._last: Frame | None = None
        self._usual: deque[_Interval] = deque(maxlen=_WINDOW)
        self._held: list[tuple[Frame, _Interval]] = []

    def add(self, item: Frame | Fault) -> list[Frame | Fault]:
        """Take the next item, and give those that are ready: nearly always just that one."""
        last, self._last = self._last, item if isinstance(item, Frame) else None
        interval = _interval(last, self._last)
        if isinstance(item, Fault) or interval is None:
            released = self.flush()
            self._usual.clear()
            return [*released, item]
        if self._held:
            self._held.append((item, interval))
            return [*self.flush()] if self._burst_is_over() else []
        may_be_late = interval.seconds > LATE_S and len(self._usual) >= _MIN_INTERVALS
        if may_be_late and self._lateness_s([interval]) > LATE_S:
            self._held.append((item, interval))
            return []
        self._usual.append(interval)
        return [item]

    def flush(self) -> list[Frame]:
        """Give up the held frames."""
        if not self._held:
            return []
        frames, intervals = zip(*self._held, strict=True)
        self._held = []
        period_s = self._period_s()
        if self._lateness_s(intervals[1:]) > -period_s:  # They did not catch up: a real pause.
            self._usual.extend(intervals[1:])
            return list(frames)
        if abs(self._lateness_s(intervals)) <= LATE_S:
            self._usual.append(_total(intervals))
        total = _total(intervals)
        spacing_s = min(period_s, total.seconds / total.frames)
        # Count back from the last frame, which is on time. Any loss falls before the burst.
        backdated, late_s = [], 0.0
        for frame, interval in zip(reversed(frames), reversed(intervals), strict=True):
            assert frame.time_s is not None
            backdated.append(replace(frame, time_s=frame.time_s - late_s))
            late_s += interval.frames * spacing_s - interval.seconds
        return backdated[::-1]

    def _period_s(self) -> float:
        total = _total(self._usual)
        return total.seconds / total.frames

    def _lateness_s(self, intervals: Iterable[_Interval]) -> float:
        total = _total(intervals)
        return total.seconds - total.frames * self._period_s()

    def _burst_is_over(self) -> bool:
        """Whether the last two frames came at the usual rate, or the stream is on time again."""
        intervals, period_s = [interval for _, interval in self._held], self._period_s()
        usual = [one.seconds >= _CATCHING_UP * period_s * one.frames for one in intervals[1:][-2:]]
        on_time = self._lateness_s(intervals) < period_s / 2
        return usual == [True, True] or (usual[-1] and on_time) or len(intervals) >= MAX_HELD_FRAMES


def correct_stalls(items: Iterable[Frame | Fault]) -> Iterator[Frame | Fault]:
    corrector = StallCorrector()
    for item in items:
        yield from corrector.add(item)
    yield from corrector.flush()


def _total(intervals: Iterable[_Interval]) -> _Interval:
    seconds, frames = 0.0, 0
    for interval in intervals:
        seconds, frames = seconds + interval.seconds, frames + interval.frames
    return _Interval(seconds, frames)


def _interval(first: Frame | None, second: Frame | None) -> _Interval | None:
    """None unless `second` follows `first` in both time and number."""
    if first is None or second is None or first.time_s is None or second.time_s is None:
        return None
    seconds = (second.time_s - second.clock_offset_s) - (first.time_s - first.clock_offset_s)
    frames = 1 if first.number is None or second.number is None else second.number - first.number
    return _Interval(seconds, frames) if frames > 0 and -LATE_S < seconds < 1e6 else None
