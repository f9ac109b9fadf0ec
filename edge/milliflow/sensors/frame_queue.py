"""The bounded queue between a producer that cannot wait and a consumer that may lag."""

import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from milliflow.frames import Fault, Reading, Sweep
from milliflow.recording.backlog import Backlog
from milliflow.sensors.source import ArrivalListener, DropCounts

BURST_S = 0.25
"""How long the consumer has to catch up with frames that arrived together."""

_WARM_UP_FRAMES = 4
_RESERVE_FRAMES = 64
_RESERVE_BYTES = 32_000_000
_MAX_FAULTS = 256


class _Entry(NamedTuple):
    reading: Reading
    arrived_s: float


class FrameQueue:
    """Holds `size` frames, and drops the oldest beyond that. A frame never pushes out a fault.

    Up to eight times as many may wait in two cases: while the consumer loads its model and kernels
    on its first few frames, and for `BURST_S` after a stalled host has read many frames at once.

    Args:
        listeners: Called with every reading as it is put, whether or not it is later dropped.
    """

    def __init__(
        self, size: int, losses: DropCounts, listeners: Sequence[ArrivalListener] = ()
    ) -> None:
        self._size, self._losses, self._listeners = size, losses, listeners
        self._reserve = self._warm_up_size = min(8 * size, _RESERVE_FRAMES)
        self._entries: deque[_Entry] = deque()
        self._taken = 0
        self._changed = threading.Condition()

    def put(self, reading: Reading) -> None:
        now_s = time.monotonic()
        with self._changed:
            if isinstance(reading, Sweep):
                self._reserve = min(self._reserve, _RESERVE_BYTES // max(reading.iq.nbytes, 1))
            is_fault = [isinstance(entry.reading, Fault) for entry in self._entries]
            frames = [index for index, fault in enumerate(is_fault) if not fault]
            dropped = [] if isinstance(reading, Fault) else self._overflow(frames, now_s)
            for index in reversed(dropped):
                del self._entries[index]
            if isinstance(reading, Fault) and sum(is_fault) >= _MAX_FAULTS:
                del self._entries[is_fault.index(True)]
            self._losses.overflowed += len(dropped)
            for listener in self._listeners:
                listener(reading, Backlog(waiting=len(frames), dropped=len(dropped)))
            self._entries.append(_Entry(reading, now_s))
            self._changed.notify()

    def get(self, timeout_s: float) -> Reading | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._entries, timeout_s):
                return None
            self._taken += not isinstance(self._entries[0].reading, Fault)
            if self._taken > _WARM_UP_FRAMES:  # Give up the extra room as the backlog clears.
                self._warm_up_size = min(self._warm_up_size - 1, len(self._entries) + self._size)
            return self._entries.popleft().reading

    def _overflow(self, frames: list[int], now_s: float) -> list[int]:
        """Of the indexes of the waiting frames, those to drop so as to make room for one more."""
        recent = sum(now_s - self._entries[index].arrived_s < BURST_S for index in frames)
        capacity = max(self._size, min(self._reserve, max(self._warm_up_size, recent + 1)))
        return frames[: max(len(frames) + 1 - capacity, 0)]
