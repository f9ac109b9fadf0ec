"""The chance that someone has just fallen. `room.incidents` decides what that means."""

import math
from collections import deque

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.skeleton import PARTS
from milliflow.inference.network import Estimate
from milliflow.jit import kernel
from milliflow.results import POSTURES

_WINDOW_S = 0.4

# The rule for a model with no `fall` output, chosen on simulated falls and their look-alikes.
_MIN_DROP_M = 0.2  # Far less than a fall's whole drop, of which the flow shows only a part.
_LYING_WITHIN_S = 2.0
_LYING_PROBABILITY = 0.35

_HEAD, _TORSO = PARTS.index("head"), PARTS.index("torso")
_LYING = POSTURES.index("lying")
_LIMB_WEIGHT = 0.05


class FallMeter:
    """The mean of the model's `fall` output over 0.4 s.

    A model with no such output needs flow that adds up to a drop of the upper body in that time,
    and then a lying posture. The chance is then over a half.
    """

    def __init__(self) -> None:
        self._time_s = self._height_m = self._lying = self._seen_lying = 0.0
        self._dropped_s = -math.inf
        self._recent: deque[tuple[float, float]] = deque([(0.0, 0.0)])
        """Times, each with the output or else with the summed flow."""

    def update(self, estimate: Estimate, points: int, step_s: float) -> float:
        self._time_s += step_s
        if estimate.fall is not None:
            outputs = self._remember(estimate.fall.item(), _WINDOW_S - 1e-6)
            return sum(outputs) / len(outputs)
        if estimate.posture is None or estimate.part is None:
            return 0.0
        rise_m = 0.0
        if points:  # Without any, the network only guesses.
            self._seen_lying = estimate.posture.item(_LYING)
            if estimate.flow is not None:
                rise_m = _upper_body_rise(estimate.flow[:points], estimate.part)
        self._height_m += rise_m
        if (
            max(self._remember(self._height_m, _WINDOW_S)) - self._height_m >= _MIN_DROP_M
            and rise_m
        ):
            self._dropped_s = self._time_s
        self._lying -= math.expm1(-step_s / _WINDOW_S) * (self._seen_lying - self._lying)
        dropped = self._time_s - self._dropped_s <= _LYING_WITHIN_S
        return (1 + self._lying) / 2 if dropped and self._lying >= _LYING_PROBABILITY else 0.0

    def _remember(self, value: float, span_s: float) -> list[float]:
        self._recent.append((self._time_s, value))
        while self._recent[0][0] < self._time_s - span_s:
            self._recent.popleft()
        return [value for _, value in self._recent]


@kernel()
def _upper_body_rise(flow: Floats, part: Floats) -> float:
    """The mean z of `flow` (points, 3), weighted to the head and torso by `part` (points, 6)."""
    rise = total = 0.0
    for point in range(len(flow)):
        weight = _LIMB_WEIGHT + np.float64(part[point, _HEAD]) + part[point, _TORSO]
        rise += weight * flow[point, 2]
        total += weight
    return rise / total
