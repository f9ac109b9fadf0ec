"""Which of the room's zones hold a place."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from milliflow.arrays import Bools, Floats
from milliflow.config.room import Exclusion, Zone
from milliflow.jit import kernel

MARGIN_M = 0.15
"""How far outside a zone someone must be to have left it, so that its edge does not flicker."""


class Zones:
    def __init__(self, zones: Mapping[str, Zone]) -> None:
        self._outlines = {name: zone.outline for name, zone in zones.items()}

    def around(self, x: float, y: float, before: Collection[str]) -> tuple[str, ...]:
        """The zones of someone at (x, y), who was in those of `before`."""
        return tuple(
            name
            for name, outline in self._outlines.items()
            if depth(outline, x, y) >= -MARGIN_M * (name in before)
        )


class Exclusions:
    def __init__(self, zones: Mapping[str, Exclusion]) -> None:
        self._prisms = [(z.outline, *(z.z_m or (-math.inf, math.inf))) for z in zones.values()]

    def hold(self, xyz: Floats) -> Bools:
        inside = np.zeros(len(xyz), np.bool_)
        for prism in self._prisms:
            _mark(inside, xyz, *prism)
        return inside


@kernel()
def depth(outline: Floats, x: float, y: float) -> float:
    """The distance to a polygon's edge, which is negative outside it."""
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
def _mark(inside: Bools, xyz: Floats, outline: Floats, low: float, high: float) -> None:
    for i in range(len(xyz)):
        if low <= xyz[i, 2] <= high and depth(outline, xyz[i, 0], xyz[i, 1]) >= 0:
            inside[i] = True
