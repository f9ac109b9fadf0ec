"""What a track's points show by themselves, with no network: their height, extent and speed."""

import math

import numpy as np

from milliflow.arrays import Floats
from milliflow.jit import kernel
from milliflow.preprocess.points import DOPPLER
from milliflow.tracking.cells import MOVING_MPS

ANGLE_ERROR_RAD = 0.1
"""Angles that differ by less may be one. A real machine's elevations deviate by 0.02."""

_SMOOTHING_S = 0.4
_QUICK_MPS = 0.2  # Breathing and sway stay under this.
_QUICK_SHARE = 0.2  # Of the moving points. Fewer may only have a wrong Doppler.
_TALL_M = 0.14  # The deviation of a walker's heights is about 0.3 m, and a floor robot's 0.05 m.
_JITTER_M = 0.1  # The deviation of points that stay in one place.

# The columns of the running sums. Each frame has the same weight in the heights.
_FRAMES, _MEDIAN_Z, _DEVIATION_Z, _MOVING, _QUICK, _POINTS, _XYZ, _SQUARES = 0, 1, 2, 3, 4, 5, 6, 9


class PointStatistics:
    """Each is over the last half second or so in which there were points."""

    def __init__(self) -> None:
        self._sums = np.zeros(_SQUARES + 1)
        self.height_m: float | None = None
        """The median z of the moving points, in the room's axes."""
        self._deviation_z = 0.0
        self.is_slow = False
        """Whether Doppler shows motion, but none quicker than breathing or sway."""
        self.is_quick = False
        """Whether Doppler shows more than that."""
        self.only_jitters = True
        """Whether they are a few points in one place, with no quick motion."""
        self.idle_s = 0.0
        """Since there were moving points."""

    @property
    def is_tall(self) -> bool:
        """Whether they are spread over heights, as those of someone upright who moves are."""
        return self._deviation_z > _TALL_M

    def is_large(self, range_m: float) -> bool:
        """Whether their heights differ by more than jitter, or angle errors at that range."""
        return self._deviation_z > max(_JITTER_M, ANGLE_ERROR_RAD * range_m)

    def update(self, cloud: Floats, step_s: float) -> None:
        """`cloud` is (points, 5). With no Doppler, every point counts as moving."""
        self.idle_s += step_s
        if not len(cloud):
            self._sums *= math.exp(-step_s / _SMOOTHING_S)
            self.is_quick = False
            return
        moving, deviation_m = _add(self._sums, cloud, math.exp(-step_s / _SMOOTHING_S))
        frames, median_z, deviation_z, with_speed, quick = self._sums[:_POINTS].tolist()
        if moving:
            self.idle_s, self.height_m = 0.0, median_z / frames
            self._deviation_z = deviation_z / frames
        self.is_quick = quick > max(_QUICK_SHARE * with_speed, 0.5)
        self.is_slow = quick < _QUICK_SHARE * with_speed
        self.only_jitters = deviation_m < _JITTER_M and not self.is_quick


@kernel()
def _add(sums: Floats, cloud: Floats, left: float) -> tuple[int, float]:
    """Give the count of moving points, and the deviation of all recent points from their mean."""
    sums *= left
    heights, moving = np.empty(len(cloud)), 0
    for i in range(len(cloud)):
        speed_mps = abs(np.float64(cloud[i, DOPPLER]))
        if not speed_mps <= MOVING_MPS:
            heights[moving] = cloud[i, 2]
            moving += 1
        sums[_MOVING] += speed_mps > MOVING_MPS
        sums[_QUICK] += speed_mps > _QUICK_MPS
        sums[_POINTS] += 1
        for k in range(3):
            sums[_XYZ + k] += cloud[i, k]
            sums[_SQUARES] += np.float64(cloud[i, k]) ** 2
    if moving:
        weight = moving / (moving + 2)
        sums[_FRAMES] += weight
        sums[_MEDIAN_Z] += weight * np.median(heights[:moving])
        sums[_DEVIATION_Z] += weight * heights[:moving].std()
    mean = sums[_XYZ:_SQUARES] / sums[_POINTS]
    return moving, math.sqrt(max(sums[_SQUARES] / sums[_POINTS] - (mean * mean).sum(), 0.0))
