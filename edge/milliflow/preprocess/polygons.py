"""Polygons on the floor: the distance to one, and the points inside exclusion zones."""

import math
from collections.abc import Mapping

import numpy as np

from milliflow.arrays import Bools, Floats
from milliflow.config.room import Exclusion
from milliflow.jit import kernel


class Exclusions:
    """The room's exclusion zones, each a polygon between two heights."""

    def __init__(self, zones: Mapping[str, Exclusion]) -> None:
        self._prisms = [
            (zone.outline, *(zone.z_m or (-math.inf, math.inf))) for zone in zones.values()
        ]

    def contains(self, xyz: Floats) -> Bools:
        """(points,): which rows of `xyz`, (points, 3 or more) in room axes, are in any zone."""
        inside = np.zeros(len(xyz), np.bool_)
        for prism in self._prisms:
            _mark_inside(inside, xyz, *prism)
        return inside


@kernel()
def signed_distance(outline: Floats, x: float, y: float) -> float:
    """Metres from (x, y) to the edge of `outline`, (corners, 2). It is negative outside."""
    nearest, inside = math.inf, False
    for corner in range(len(outline)):
        ax, ay = outline[corner - 1, 0], outline[corner - 1, 1]
        dx, dy = outline[corner, 0] - ax, outline[corner, 1] - ay
        along = min(max(((x - ax) * dx + (y - ay) * dy) / (dx * dx + dy * dy + 1e-12), 0.0), 1.0)
        nearest = min(nearest, (x - ax - along * dx) ** 2 + (y - ay - along * dy) ** 2)
        if (ay > y) != (outline[corner, 1] > y) and x < ax + (y - ay) * dx / dy:
            inside = not inside
    return math.sqrt(nearest) * (1 if inside else -1)


@kernel()
def _mark_inside(inside: Bools, xyz: Floats, outline: Floats, low: float, high: float) -> None:
    for i in range(len(xyz)):
        if low <= xyz[i, 2] <= high and signed_distance(outline, xyz[i, 0], xyz[i, 1]) >= 0:
            inside[i] = True
