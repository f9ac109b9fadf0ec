"""A spinning LiDAR's rays, cast at solids."""

import math
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats
from milliflow.jit import kernel
from milliflow_training.subtle.solids import Solids

_WINDOW_FRAME_M = 0.08
_OUTLIER_SHARE = 0.01
_OUTLIER_NOISE_M = 0.1


class Lidar(NamedTuple):
    lasers: Floats
    """(lasers, 4): elevation and azimuth offset, then the errors of range and of elevation."""
    step_rad: float
    noise_m: float
    dropout: float
    """The share of returns that are too weak to count."""

    @classmethod
    def draw(cls, rng: np.random.Generator) -> "Lidar":
        """A random automotive LiDAR, whose lasers are densest near the horizon."""
        count = int(rng.choice((32, 48, 64, 128), p=(0.2, 0.15, 0.58, 0.07)))
        power = rng.uniform(1, 1.8)
        low, high = np.array([rng.uniform(16, 30), rng.uniform(2, 12)]) ** (1 / power)
        even, step = np.linspace(-low, high, count), math.radians(rng.uniform(0.12, 0.3))
        columns = (
            np.radians(np.sign(even) * np.abs(even) ** power),
            rng.uniform(0, step, count) * (rng.random() < 0.7),
            rng.normal(0, rng.uniform(0, 0.025), count),
            np.radians(rng.normal(0, rng.uniform(0, 0.04), count)),
        )
        return cls(np.column_stack(columns), step, rng.uniform(0.005, 0.025), rng.random() ** 3 / 2)


@kernel()
def distance(solids: Solids, origin: Floats, ray: Floats, opacity_draw: float) -> float:
    """The range to a unit ray's first hit, or infinity.

    The ray passes through solids whose opacity is below `opacity_draw`, except near their edges.
    """
    bounds, ellipsoids, cuts, opacity = solids
    nearest = math.inf
    for part in range(len(bounds)):
        enter, before, leave = 0.0, 0.0, nearest
        for k in range(3):
            one = (bounds[part, 0, k] - origin[k]) / ray[k]
            other = (bounds[part, 1, k] - origin[k]) / ray[k]
            enter, leave = max(enter, min(one, other)), min(leave, max(one, other))
        if enter >= leave:
            continue
        a, b, c = 0.0, 0.0, -1.0
        for k in range(3):
            start = (origin[k] - ellipsoids[part, 0, k]) * ellipsoids[part, 1, k]
            step = ray[k] * ellipsoids[part, 1, k]
            a, b, c = a + step * step, b + start * step, c + start * start
        if a > 0:
            if b * b <= a * c:
                continue
            root = math.sqrt(b * b - a * c)
            enter, leave = max(enter, (-b - root) / a), min(leave, (root - b) / a)
        for cut in range(cuts.shape[1]):
            closing, gap = 0.0, cuts[part, cut, 3]
            for k in range(3):
                closing += cuts[part, cut, k] * ray[k]
                gap -= cuts[part, cut, k] * origin[k]
            if closing > 0:
                leave = min(leave, gap / closing)
            elif closing < 0:
                before, enter = max(before, min(enter, gap / closing)), max(enter, gap / closing)
            elif gap < 0:
                leave = 0.0
        if 0 < enter < leave and (opacity_draw < opacity[part] or enter - before < _WINDOW_FRAME_M):
            nearest = enter
    return nearest


@kernel()
def sweep(
    lidar: Lidar,
    sensor: Floats,
    span: Floats,
    travel: Floats,
    vehicle: Solids,
    vehicle_from_world: Floats,
    street: Solids,
    ground: Floats,
    rng: np.random.Generator,
) -> Floats:
    """The returns from part of one turn, in the sensor's frame, with no correction for its travel.

    `sensor` is its pose at azimuth `span[0]`, and it goes `travel` for each radian that it turns.
    `span` holds the least and greatest azimuth, and then elevation. The ground is
    z = ground @ (x, y, 1).
    """
    lasers, step, noise, dropout = lidar
    columns, found = int((span[1] - span[0]) / step) + 1, 0
    points = np.empty((len(lasers) * columns, 3))
    origin, ray, local_origin, local_ray = np.empty(3), np.empty(3), np.empty(3), np.empty(3)
    first = span[0] - step * rng.random()
    for elevation, offset, range_error, elevation_error in lasers:
        if not span[2] <= elevation <= span[3]:
            continue
        flat, up = math.cos(elevation), math.sin(elevation)
        for column in range(columns):
            azimuth = first + offset + column * step
            x, y = flat * math.cos(azimuth), flat * math.sin(azimuth)
            for k in range(3):
                origin[k] = sensor[k, 3] + travel[k] * (azimuth - span[0])
                ray[k] = sensor[k, 0] * x + sensor[k, 1] * y + sensor[k, 2] * (up + elevation_error)
            for k in range(3):
                local_origin[k], local_ray[k] = vehicle_from_world[k, 3], 0.0
                for j in range(3):
                    local_origin[k] += vehicle_from_world[k, j] * origin[j]
                    local_ray[k] += vehicle_from_world[k, j] * ray[j]
            opacity_draw = rng.random()
            range_m = min(
                distance(vehicle, local_origin, local_ray, opacity_draw),
                distance(street, origin, ray, opacity_draw),
            )
            descent = ground[0] * ray[0] + ground[1] * ray[1] - ray[2]
            above = origin[2] - ground[0] * origin[0] - ground[1] * origin[1] - ground[2]
            if descent > 0:
                range_m = min(range_m, above / descent)
            if range_m < math.inf and rng.random() >= dropout:
                sigma_m = _OUTLIER_NOISE_M if rng.random() < _OUTLIER_SHARE else noise
                range_m += range_error + sigma_m * rng.standard_normal()
                points[found, 0], points[found, 1] = range_m * x, range_m * y
                points[found, 2] = range_m * up
                found += 1
    return points[:found]
