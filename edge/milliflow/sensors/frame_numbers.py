"""Telling a damaged frame number from a gap or a restart, in a stream that has no checksum."""

from dataclasses import replace
from typing import NamedTuple

from milliflow.frames import Frame
from milliflow.sensors.source import DropCounts

_LONGEST_GAP = 1000
"""A larger jump in the frame number is a restart."""
_HIGH_BIT = 64
"""At either end of a stream, only a flip of this bit or a higher one is told from a gap."""


class _Arrival(NamedTuple):
    frame: Frame
    number: int
    undecodable: int
    """Frames lost to damage just before it. Their numbers are absent, but not `missing`."""


class NumberCheck:
    """Holds a frame with an unexpected number until the next frame confirms or contradicts it.

    A contradicted number is damage. The frame is renumbered if its neighbours leave one place for
    it, and dropped otherwise.

    Args:
        losses: Counts damaged frames and missing numbers.
        hold_first: Check the first frame too, at the cost of delaying it.
    """

    def __init__(self, losses: DropCounts, *, hold_first: bool = False) -> None:
        self._losses, self._hold_first = losses, hold_first
        self._last: int | None = None
        """The number of the last frame that was passed on."""
        self._held: list[_Arrival] = []
        self._undecodable = 0

    def count_undecodable(self) -> None:
        self._losses.damaged += 1
        self._undecodable += 1

    def add(self, frame: Frame) -> list[Frame]:
        """Take the next frame, and give those whose numbers are now settled."""
        assert frame.number is not None
        arrival, self._undecodable = _Arrival(frame, frame.number, self._undecodable), 0
        if self._last is None and self._hold_first:
            return self._add_at_start(arrival)
        return self._add(arrival)

    def flush(self) -> list[Frame]:
        """At the end of the stream."""
        held, self._held = self._held, []
        if held and self._last is not None and _is_bit_flip(held[0].number, self._last + 1):
            return [self._renumber(held[0], self._last + 1)]
        return [self._accept(arrival) for arrival in held]

    def _add(self, arrival: _Arrival) -> list[Frame]:
        ready = []
        if self._held and self._last is not None:
            held, span = self._held.pop(), arrival.number - self._last
            if self._last < held.number < arrival.number or not 0 < span <= _LONGEST_GAP:
                ready.append(self._accept(held))
            elif span == 2:
                ready.append(self._renumber(held, self._last + 1))
            else:
                self._losses.damaged += 1
                arrival = arrival._replace(undecodable=held.undecodable + 1 + arrival.undecodable)
        if self._last is None or 0 < arrival.number - self._last <= 1 + arrival.undecodable:
            return [*ready, self._accept(arrival)]
        self._held.append(arrival)
        return ready

    def _add_at_start(self, arrival: _Arrival) -> list[Frame]:
        """The first frame has no number before it, so it is checked against the next two."""
        self._held.append(arrival)
        numbers = [held.number for held in self._held]
        consecutive = numbers[-2:] == [arrival.number - 1, arrival.number]
        if len(numbers) < 3 and not consecutive:
            return []
        (first, *rest), self._held = self._held, []
        if consecutive and _is_bit_flip(first.number, numbers[1] - 1):
            ready = [self._renumber(first, numbers[1] - 1)]
        else:
            ready = [self._accept(first)]
        return ready + [frame for later in rest for frame in self._add(later)]

    def _renumber(self, arrival: _Arrival, number: int) -> Frame:
        self._losses.damaged += 1
        return self._accept(_Arrival(replace(arrival.frame, number=number), number, 0))

    def _accept(self, arrival: _Arrival) -> Frame:
        if self._last is not None and (absent := arrival.number - self._last - 1) < _LONGEST_GAP:
            self._losses.missing += max(absent - arrival.undecodable, 0)
        self._last = arrival.number
        return arrival.frame


def _is_bit_flip(number: int, expected: int) -> bool:
    flipped = number ^ expected
    return flipped >= _HIGH_BIT and flipped.bit_count() == 1
