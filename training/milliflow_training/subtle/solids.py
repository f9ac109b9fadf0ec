"""Convex solids with closed-form ray intersections, and vehicles and streets made of them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats

_CUTS = 4

Triple = tuple[float, float, float]
Cut = tuple[float, float, float, float]


class Solids(NamedTuple):
    """Each is the part of a box that lies inside an ellipsoid and behind a few planes."""

    bounds: Floats
    """(solids, 2, 3): the box's lowest and highest corner."""
    ellipsoids: Floats
    """(solids, 2, 3): the centre and the reciprocal radii, of which 0 leaves an axis open."""
    cuts: Floats
    """(solids, 4, 4): a point p is kept where `cut[:3] @ p <= cut[3]`."""
    opacity: Floats
    """(solids,): the chance that it stops a ray. Glass always does near its edges."""


class Builder:
    def __init__(self) -> None:
        self._rows: list[list[float]] = []

    def add(
        self,
        low: Triple,
        high: Triple,
        *,
        centre: Triple | None = None,
        radii: Triple = (math.inf,) * 3,
        cuts: Sequence[Cut] = (),
        opacity: float = 1.0,
    ) -> None:
        middle = centre or [(a + b) / 2 for a, b in zip(low, high, strict=True)]
        planes = [value for cut in cuts for value in cut] + [0.0] * 4 * (_CUTS - len(cuts))
        self._rows.append([*low, *high, *middle, *(1 / r for r in radii), *planes, opacity])

    def pair(self, low: Triple, high: Triple, radii: Triple = (math.inf,) * 3) -> None:
        """A solid on the left, and its mirror image on the right."""
        self.add(low, high, radii=radii)
        self.add((low[0], -high[1], low[2]), (high[0], -low[1], high[2]), radii=radii)

    def solids(self) -> Solids:
        rows = np.array(self._rows).reshape(-1, 13 + 4 * _CUTS)
        return Solids(
            rows[:, :6].reshape(-1, 2, 3).copy(),
            rows[:, 6:12].reshape(-1, 2, 3).copy(),
            rows[:, 12:-1].reshape(-1, _CUTS, 4).copy(),
            rows[:, -1].copy(),
        )


class _Kind(NamedTuple):
    share: float
    length_m: tuple[float, float]
    width_m: tuple[float, float]
    height_m: tuple[float, float]
    bonnet: tuple[float, float]
    """As a share of the length, like `boot`."""
    boot: tuple[float, float]
    rear_slope: tuple[float, float]
    """How far forward the rear window leans for each metre that it rises."""


_KINDS = (
    _Kind(0.28, (4.2, 5.1), (1.7, 1.9), (1.35, 1.5), (0.22, 0.3), (0.08, 0.2), (1.0, 2.2)),
    _Kind(0.28, (3.2, 4.8), (1.55, 1.85), (1.4, 1.6), (0.16, 0.27), (0, 0.03), (0.3, 1.2)),
    _Kind(0.2, (4.2, 5.2), (1.8, 2.0), (1.6, 1.9), (0.2, 0.28), (0, 0.02), (0.1, 0.8)),
    _Kind(0.1, (4.4, 6.2), (1.8, 2.05), (1.8, 2.6), (0.08, 0.18), (0, 0.01), (0, 0.15)),
    _Kind(0.07, (5.0, 6.1), (1.85, 2.05), (1.7, 2.0), (0.2, 0.26), (0.28, 0.38), (0, 0.2)),
    _Kind(0.07, (6.5, 13.0), (2.2, 2.55), (2.7, 3.7), (0, 0.1), (0, 0.01), (0, 0.05)),
)
"""Saloons, hatchbacks, SUVs, vans, pickups, and lorries and buses."""


def vehicle(rng: np.random.Generator) -> tuple[Solids, Floats]:
    """A new vehicle, standing on the origin and facing +x, and its length, width and height."""
    draw, parts = rng.uniform, Builder()
    kind = _KINDS[rng.choice(len(_KINDS), p=[item.share for item in _KINDS])]
    length, width, height, bonnet, boot, rear_slope = (draw(*limits) for limits in kind[1:])
    nose, side, tall = length / 2, width / 2, height > 2
    wheel = draw(0.29, 0.36) * max(1, height / 2.2)
    sill, belt = wheel * draw(0.5, 0.9), height * (draw(0.42, 0.55) if tall else draw(0.58, 0.68))
    cowl, deck = nose - bonnet * length, boot * length - nose
    fall, rise = draw(0.05, 0.3), draw(0, 0.15)
    parts.add(
        (-nose, -side, sill),
        (nose, side, belt),
        centre=(0, 0, draw(0.45, 0.7)),
        radii=(nose * draw(1, 1.15) * (1 + 0.2 * tall), side * draw(1.3, 2.4), belt * draw(1.1, 3)),
        cuts=[(fall, 0, 1, belt + fall * cowl), (-rise, 0, 1, belt - rise * deck)],
    )

    rake, lean = (draw(0.05, 0.7), draw(0, 0.08)) if tall else (draw(1, 2), draw(0.15, 0.45))
    windows = [
        (1, 0, rake, cowl + rake * belt),
        (-1, 0, rear_slope, rear_slope * belt - deck),
        (0, 1, lean, side - 0.03 + lean * belt),
        (0, -1, lean, side - 0.03 + lean * belt),
    ]
    middle, half = (cowl + deck) / 2, (cowl - deck) / 2
    dome = (half * draw(1.05, 1.6), side * draw(1.5, 3), (height - belt) * draw(1.2, 3))
    eaves = height - draw(0.06, 0.14) * (1 + 3 * tall)
    glass = draw(0.02, 0.8) ** 2
    panels = deck + half * draw(0.6, 1.6) if tall and rng.random() < 0.6 else deck + draw(0, 0.4)
    for low, high, opacity in (
        ((deck, -side, belt), (cowl, side, eaves), glass),
        ((deck, -side, eaves), (cowl, side, height), 1.0),
        ((deck, -side, belt), (panels, side, eaves), 1.0 if tall else glass),
    ):
        parts.add(low, high, centre=(middle, 0, belt), radii=dome, cuts=windows, opacity=opacity)
    for row in (middle + draw(-0.3, 0.1), middle - draw(0.7, 1.0)):
        top = belt + (height - belt) * draw(0.4, 0.7)
        parts.pair((row - 0.08, 0.2, belt), (row + 0.08, draw(0.42, 0.6), top))
    pillar = side - 0.05 - lean * (height - belt) / 2
    parts.pair((middle - 0.25, pillar - 0.06, belt), (middle - draw(0.1, 0.17), pillar, eaves))
    mirror = cowl - draw(0.2, 0.6)
    parts.pair((mirror - 0.1, side - 0.05, belt), (mirror, side + draw(0.06, 0.18), belt + 0.13))

    for end in (-1, 1):
        axle, tyre = end * nose * draw(0.55, 0.68), side + draw(-0.04, 0.02)
        low, high = (axle - wheel, tyre - 0.23, 0.0), (axle + wheel, tyre, 2 * wheel)
        parts.pair(low, high, (wheel, math.inf, wheel))
        # A bumper, and a plate, lamp or spare wheel.
        for breadth, z in ((draw(0.7, 0.95), draw(0.35, 0.5)), (draw(0.1, 0.5), draw(0.5, 0.8))):
            tip, y = nose + draw(-0.08, 0.05), side * breadth
            near, far = sorted((end * (tip - 0.4), end * tip))
            parts.add(
                (near, -y, z),
                (far, y, z + draw(0.08, 0.22)),
                radii=(draw(0.21, 0.35), y * draw(1, 2), math.inf),
            )
    return parts.solids(), np.array([length, width, height])


def street(rng: np.random.Generator, size: Floats, sensor: Floats) -> Solids:
    """What stands beside a vehicle, or between it and the sensor."""
    draw, parts = rng.uniform, Builder()
    nose, side = size[:2] / 2
    for end in (-1, 1):
        if rng.random() < 0.25:  # The next vehicle in a queue or a row.
            x, y = end * (nose + draw(0.25, 2.5) + 2.2), draw(-0.5, 0.5)
            parts.add(
                (x - 2.2, y - 0.9, 0.2), (x + 2.2, y + 0.9, draw(0.9, 1.5)), radii=(2.5, 2, 2)
            )
        if rng.random() < 0.15:  # A hedge, a wall or the next bay's vehicle.
            x, y = draw(-3, 3), end * (side + draw(0.1, 1.2) + 0.5)
            low, high = (x - draw(0.3, 2.5), y - 0.5, 0.0), (x + 0.5, y + 0.5, draw(0.4, 1.6))
            parts.add(low, high, opacity=draw(0.3, 1))
    for _ in range(rng.poisson(0.6)):  # Poles, trees and people.
        (x, y), radius = sensor[:2] * draw(0.3, 0.9) + rng.normal(0, 1, 2), draw(0.04, 0.3)
        if abs(x) > nose + radius or abs(y) > side + radius:
            low, high = (x - radius, y - radius, 0.0), (x + radius, y + radius, draw(1, 4))
            parts.add(low, high, radii=(radius, radius, math.inf))
    return parts.solids()
