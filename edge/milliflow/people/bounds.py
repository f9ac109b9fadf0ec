"""Telling someone who walks out of the region from someone who stops near its edge."""

import math

from milliflow.config import Region

_LAST_POINTS_M = 0.17  # A body that is wholly inside has its centre farther in than this.
_NEAR_M = 0.3
_APPROACH_M = 0.15
_TRAIL_S = 2.0


class Exit:
    """Follows one person's distance from each of the region's four sides."""

    def __init__(self, region: Region, x: float, y: float) -> None:
        self._x_m, self._y_m = (span or (-1e9, 1e9) for span in (region.x_m, region.y_m))
        self._trail = x, y
        self.taken = False
        """Whether their last motion was at a side that they had been heading for."""

    def moved(self, points: tuple[float, float], place: tuple[float, float], step_s: float) -> None:
        """`points` is the centre of this frame's points, and `place` the filtered position."""
        sides = zip(*map(self._inside_m, (points, place, self._trail)), strict=True)
        self.taken = any(
            last < _LAST_POINTS_M and now < _NEAR_M and before > now + _APPROACH_M
            for last, now, before in sides
        )
        gain, (x, y) = -math.expm1(-step_s / _TRAIL_S), self._trail
        self._trail = x + gain * (place[0] - x), y + gain * (place[1] - y)

    def _inside_m(self, place: tuple[float, float]) -> tuple[float, ...]:
        (left, right), (near, far), (x, y) = self._x_m, self._y_m, place
        return x - left, right - x, y - near, far - y
