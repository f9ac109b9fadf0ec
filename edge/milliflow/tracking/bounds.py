"""Telling someone who walks out of the region from someone who stops near its edge."""

import math

from milliflow.config import Region

_LAST_POINTS_M = 0.17  # A body that is wholly inside has its centre farther in than this.
_NEAR_M = 0.3
_APPROACH_M = 0.15
_TRAIL_S = 2.0


class Exit:
    """Follows one person's distance from each side that the region has."""

    def __init__(self, region: Region, x: float, y: float) -> None:
        self._sides = [
            (axis, edge, inwards)
            for axis, span in enumerate((region.x_m, region.y_m))
            if span
            for edge, inwards in zip(span, (1, -1), strict=True)
        ]
        self._trail = x, y
        self.taken = False
        """Whether their last motion was at a side that they had been heading for."""

    def moved(self, points: tuple[float, float], place: tuple[float, float], step_s: float) -> None:
        """`points` is the centre of this frame's points, and `place` the filtered position."""
        if not self._sides:
            return
        self.taken = any(
            inwards * (points[axis] - edge) < _LAST_POINTS_M
            and inwards * (place[axis] - edge) < _NEAR_M
            and inwards * (self._trail[axis] - place[axis]) > _APPROACH_M
            for axis, edge, inwards in self._sides
        )
        gain, (x, y) = -math.expm1(-step_s / _TRAIL_S), self._trail
        self._trail = x + gain * (place[0] - x), y + gain * (place[1] - y)
