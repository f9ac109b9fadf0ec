"""Telling a frozen stream from a room in which nothing happens."""

from collections import deque
from collections.abc import Iterable

import numpy as np

from milliflow.frames import Fault, Frame, Reading, Sweep
from milliflow.sensors.source import Readings

SUSPECT_S = 2.0
"""How long points that ought to vary may repeat while frame numbers advance."""

_LONGEST_CYCLE = 4
"""Firmware that has stopped measuring may go on sending each of its buffers in turn."""
_MANY_POINTS = 8
_MANY_POINTS_WITHOUT_INTENSITY = 16


class FreezeCheck:
    """An idle room may give empty frames, or the same few quantised echoes, for ever.

    It never repeats a frame number, the noise in a raw sweep, a moving point, or many points.
    """

    def __init__(self) -> None:
        self._recent: deque[tuple[int | None, int]] = deque(maxlen=_LONGEST_CYCLE)
        """Each reading's number, and a hash of its content."""
        self._changed_s = 0.0

    def repeats(self, reading: Frame | Sweep, now_s: float) -> bool:
        """Whether `reading` is a stale copy of a recent one."""
        content = _content_hash(reading)
        numbers = [number for number, earlier in self._recent if earlier == content]
        same_as_last = bool(self._recent) and self._recent[-1][1] == content
        self._recent.append((reading.number, content))
        if isinstance(reading, Sweep):
            return bool(numbers)
        if reading.number is not None and reading.number in numbers:
            return True
        # In an idle room, a weak echo comes and goes, so positions alone may well alternate.
        may_alternate = numbers and reading.intensity is None and not _is_moving(reading)
        if not (same_as_last if may_alternate else numbers):
            self._changed_s = now_s
        return now_s - self._changed_s > SUSPECT_S and _should_vary(reading)


def freezes_as_faults(
    readings: Iterable[Reading | None], period_s: float, silence_s: float
) -> Readings:
    """For a capture: a fault in place of frozen frames, from when a live run would give it."""
    check, fresh_s, is_frozen = FreezeCheck(), 0.0, False
    for count, frame in enumerate(readings):
        assert isinstance(frame, Frame)
        if not check.repeats(frame, now_s := count * period_s):
            fresh_s, is_frozen = now_s, False
        if now_s - fresh_s <= silence_s:
            yield frame
        elif not is_frozen:
            is_frozen = True
            time_s = (frame.number or 0) * period_s if frame.time_s is None else frame.time_s
            yield Fault(time_s, "the sensor was frozen: it repeats one frame")


def _content_hash(reading: Frame | Sweep) -> int:
    if isinstance(reading, Sweep):
        return hash(reading.iq.tobytes())
    arrays = (reading.xyz, reading.intensity, reading.doppler)
    return hash(tuple(array.tobytes() for array in arrays if array is not None))


def _is_moving(frame: Frame) -> bool:
    return frame.doppler is not None and bool((np.abs(frame.doppler) > 0).any())


def _should_vary(frame: Frame) -> bool:
    if _is_moving(frame):
        return True
    if frame.intensity is None:
        return len(frame.xyz) >= _MANY_POINTS_WITHOUT_INTENSITY
    # Without a frame number, the points are the only sign that the sensor is measuring.
    return len(frame.xyz) >= (1 if frame.number is None else _MANY_POINTS)
