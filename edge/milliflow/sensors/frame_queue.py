"""The bounded queue between a producer that cannot wait and a consumer that may lag."""

import threading
from collections import deque

from milliflow.frames import Fault, Reading, Sweep
from milliflow.sensors.source import DropCounts

_WARM_UP_FRAMES = 4
_RESERVE_BYTES = 32_000_000


class FrameQueue:
    """Holds up to `size` frames, and drops the oldest. A frame never pushes out a fault.

    A consumer loads its model and kernels on its first few frames. Meanwhile up to `reserve`
    frames may wait, and that room is given up as they are taken.
    """

    def __init__(self, size: int, losses: DropCounts, reserve: int = 0) -> None:
        self._size, self._losses, self._reserve = size, losses, reserve
        self._items: deque[Reading] = deque()
        self._taken = 0
        self._changed = threading.Condition()

    def put(self, reading: Reading) -> None:
        faulty = isinstance(reading, Fault)
        with self._changed:
            if isinstance(reading, Sweep):
                self._reserve = min(self._reserve, _RESERVE_BYTES // max(reading.iq.nbytes, 1))
            alike = [i for i, item in enumerate(self._items) if isinstance(item, Fault) == faulty]
            if len(alike) >= max(self._size, self._reserve):
                del self._items[alike[0]]
                self._losses.overflowed += not faulty
            self._items.append(reading)
            self._changed.notify()

    def get(self, timeout_s: float) -> Reading | None:
        with self._changed:
            if not self._changed.wait_for(lambda: self._items, timeout_s):
                return None
            self._taken += not isinstance(self._items[0], Fault)
            if self._taken > _WARM_UP_FRAMES:
                self._reserve = min(self._reserve - 1, len(self._items) + self._size)
            return self._items.popleft()
