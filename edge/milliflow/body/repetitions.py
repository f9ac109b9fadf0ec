"""Counting repetitions of any exercise, from the flow of the body's parts.

Flow adds up to each part's displacement. An exercise moves that back and forth along one
principal axis, which is estimated online. Each swing out and back is a repetition.
"""

import math
from collections import deque

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.skeleton import PARTS
from milliflow.jit import kernel
from milliflow.results import UNKNOWN_ACTIVITY

NOT_EXERCISES = (None, UNKNOWN_ACTIVITY, "walk", "run", "stand_still", "wave", "head_bob", "boxing")
"""The last three are too quick or too small for flow to follow, so a count would be wrong."""

_LEAK_S = 1.5  # The time constant that removes the drift of summed flow.
_MEMORY_S = 6.0
_TURN = 1.0  # A swing has turned once it is back by this many times its own deviation.
_SMALLEST_M = 0.03
_RECOGNITION_S = 3.0  # Swings this long before an exercise is named belong to it.
BREAK_S = 5.0
"""The count goes on if the same exercise is named again within this time."""


class RepetitionCounter:
    def __init__(self) -> None:
        self._displacement = np.zeros(3 * len(PARTS))
        self._axis = np.full(3 * len(PARTS), 1e-9)
        """The main axis, as long as the variance along it."""
        self._clock_s = self._named_s = self._returned_m = 0.0
        self._direction = 0.0
        self._turns_s: deque[float] = deque(maxlen=16)
        self._exercise: str | None = None
        self._swings = 0

    def update(self, part_flow: Floats, step_s: float) -> None:
        self._clock_s += step_s
        weight = 1 - math.exp(-step_s / _MEMORY_S)
        weight /= 1 - math.exp(-self._clock_s / _MEMORY_S)
        moved_m, deviation_m = _project(
            part_flow.ravel(), self._displacement, self._axis, step_s, weight
        )
        # How far it has come back from the farthest point of this swing.
        self._direction = self._direction or -math.copysign(1, moved_m)
        self._returned_m = max(0.0, self._returned_m - self._direction * moved_m)
        if self._returned_m > max(_TURN * deviation_m, _SMALLEST_M):
            self._direction, self._returned_m = -self._direction, 0.0
            self._turns_s.append(self._clock_s)
            self._swings += 1

    def count(self, activity: str | None) -> int | None:
        """The repetitions of `activity`, continued across a short break in which none was named."""
        if activity in NOT_EXERCISES:
            return None
        if activity != self._exercise or self._clock_s - self._named_s > BREAK_S:
            self._swings = sum(self._clock_s - at_s < _RECOGNITION_S for at_s in self._turns_s)
        self._exercise, self._named_s = activity, self._clock_s
        return self._swings // 2


@kernel()
def _project(
    flow: Floats, displacement: Floats, axis: Floats, step_s: float, weight: float
) -> tuple[float, float]:
    """Update the displacement and its main axis. Gives the move along that, and its deviation."""
    keep, length = math.exp(-step_s / _LEAK_S), math.sqrt((axis * axis).sum()) + 1e-30
    along = moved = 0.0
    for k in range(len(flow)):
        displacement[k] = keep * displacement[k] + flow[k]
        along += displacement[k] * axis[k] / length
        moved += flow[k] * axis[k] / length
    for k in range(len(flow)):
        axis[k] += weight * (along * displacement[k] - axis[k]) + 1e-12
    return moved, math.sqrt(length)
