"""People who were still when a fault or a neighbour took their track, and whose hold runs on."""

import math
from dataclasses import dataclass


@dataclass(eq=False)
class DormantTrack:
    """Where someone stopped moving, and how long ago."""

    x: float
    y: float
    z: float
    idle_s: float


class Resting:
    def __init__(self, hold_s: float, limit: int) -> None:
        self._hold_s, self._limit = hold_s, limit
        self._rests: list[DormantTrack] = []

    def add(self, rest: DormantTrack) -> None:
        self._rests = [*self._rests, rest][-self._limit :]

    def wait(self, elapsed_s: float) -> None:
        for rest in self._rests:
            rest.idle_s += elapsed_s
        self._rests = [rest for rest in self._rests if rest.idle_s <= self._hold_s + 1e-6]

    def take(self, others: list[tuple[float, float]], apart_m: float) -> list[DormantTrack]:
        """Remove and give those that no other person is near, as far as the room has space."""
        free = [
            rest
            for rest in self._rests
            if all(math.dist((rest.x, rest.y), other) > apart_m for other in others)
        ][: self._limit - len(others)]
        self._rests = [rest for rest in self._rests if rest not in free]
        return free

    def drop_nearest(self, x: float, y: float) -> None:
        self._rests = sorted(self._rests, key=lambda rest: math.hypot(rest.x - x, rest.y - y))[1:]

    def __bool__(self) -> bool:
        return bool(self._rests)
