"""How fast a person and their parts move, from flow."""

import math

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.body.skeleton import PARTS
from milliflow.jit import kernel

_ACTIVE_MPS = 0.06
_ACTIVE_SMOOTHING_S = 0.5
_STILL_AFTER_S = 1.5
_TRAVEL_SMOOTHING_S = 0.7
_PART_SMOOTHING_S = 0.3
_PART_MEMORY_S = 1.0
_TORSO = PARTS.index("torso")
_LIMB_WEIGHT = 0.3


class MotionMeter:
    def __init__(self) -> None:
        self.part_flow = np.zeros((len(PARTS), 3))
        """Each part's mean flow in the last frame, or zero."""
        self._parts = np.tile([0.0, math.inf], (len(PARTS), 1))
        """Each part's smoothed speed, and the time since it last had a point."""
        self._travel = np.zeros(3)
        """Smoothed velocity along the floor, and the weight that the smoothing has gathered."""
        self._mean_mps, self._still_s = 0.0, _STILL_AFTER_S

    def update(self, flow: Floats, part: Ints, step_s: float, *, moving: bool) -> None:
        """Flow on a still person's few points is noisy, so the points must also be `moving`."""
        mean_mps = _measure(flow, part, step_s, self.part_flow, self._parts, self._travel)
        smoothing = -math.expm1(-step_s / _ACTIVE_SMOOTHING_S)
        self._mean_mps += smoothing * (mean_mps * moving - self._mean_mps)
        self._still_s = 0.0 if self._mean_mps > _ACTIVE_MPS else self._still_s + step_s

    @property
    def active(self) -> bool:
        return self._still_s < _STILL_AFTER_S

    @property
    def speed_mps(self) -> float | None:
        vx, vy, weight = self._travel.tolist()
        return math.hypot(vx, vy) / weight if weight else None

    @property
    def part_speed_mps(self) -> dict[str, float | None]:
        return {
            name: speed if unseen_s < _PART_MEMORY_S else None
            for name, (speed, unseen_s) in zip(PARTS, self._parts.tolist(), strict=True)
        }


@kernel()
def _measure(
    flow: Floats, part: Ints, step_s: float, part_flow: Floats, parts: Floats, travel: Floats
) -> float:
    """Update the last three arrays, and give the points' mean speed."""
    counts, lengths = np.zeros(len(parts)), np.zeros(len(parts))
    part_flow[:] = 0
    for i in range(len(flow)):
        counts[part[i]] += 1
        x, y, z = flow[i, 0], flow[i, 1], flow[i, 2]
        lengths[part[i]] += np.sqrt(x * x + y * y + z * z)
        for k in range(3):
            part_flow[part[i], k] += flow[i, k]
    dx, dy, weight = 0.0, 0.0, 1e-12
    for n in range(len(parts)):
        share = 1.0 if n == _TORSO else _LIMB_WEIGHT
        dx, dy = dx + share * part_flow[n, 0], dy + share * part_flow[n, 1]
        weight += share * counts[n]
        parts[n, 1] += step_s
        if counts[n]:
            smoothing = 1 - math.exp(-parts[n, 1] / _PART_SMOOTHING_S)
            parts[n, 0] += smoothing * (lengths[n] / counts[n] / step_s - parts[n, 0])
            parts[n, 1] = 0
            part_flow[n] /= counts[n]
    smoothing = 1 - math.exp(-step_s / _TRAVEL_SMOOTHING_S)
    for k, now in enumerate((dx / weight / step_s, dy / weight / step_s, 1.0)):
        travel[k] += smoothing * (now - travel[k])
    return float(lengths.sum()) / max(len(flow), 1) / step_s
