"""Finding bodies among a cloud's moving points. Distances are horizontal unless stated."""

import math
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Bools, Floats, Ints
from milliflow.jit import kernel
from milliflow.preprocess.points import DOPPLER

REACH_M = 1.15
"""How far a limb can be from the person's position."""
MAX_CLUSTERS = 10

_TRUNK_M = 0.55  # Nearer than this, even a static point is taken to be on the body.
_HALF_HEIGHT_M = 1.7
_SPREAD_M = 0.6
_BODY_M = 0.3
_CLUSTER_M = 0.65
_DOPPLER_SPREAD_MPS = 0.8
_CELLS = 64


class Cluster(NamedTuple):
    x: float
    y: float
    z: float
    motion: float
    """The sum of its points' evidence of motion."""
    doppler: float
    """Their mean, or 0."""
    height_m: float
    """Their deviation in z."""


class Measurement(NamedTuple):
    """What a frame's points say of one person."""

    x: float
    y: float
    z: float
    weight: float
    """How many points the centre rests on."""
    motion: float
    doppler: float
    range_m: float
    """The moving points' mean distance from the sensor, in three dimensions."""
    depth_m: float
    """Their deviation in that distance."""
    speed_mps: float
    """The mean size of their Doppler."""


@kernel()
def find_clusters(cloud: Floats, motion: Floats) -> Floats:
    """Rows of `Cluster`, busiest first: each a mode of the motion that the earlier ones left."""
    found, left = np.zeros((MAX_CLUSTERS, 6)), motion.copy()
    for count in range(MAX_CLUSTERS):
        moving = np.flatnonzero(left > 1e-3)
        if not len(moving):
            return found[:count]
        x, y = _busiest_cell(cloud, left, moving)
        for _ in range(2):
            x, y = _shifted(cloud, left, moving, x, y)
        row = found[count]
        for i in moving:
            if math.hypot(cloud[i, 0] - x, cloud[i, 1] - y) < _CLUSTER_M:
                for k in range(3):
                    row[k] += left[i] * cloud[i, k]
                row[3] += left[i]
                row[4] += 0.0 if math.isnan(cloud[i, DOPPLER]) else left[i] * cloud[i, DOPPLER]
                row[5] += left[i] * cloud[i, 2] ** 2
                left[i] = 0
        if not row[3]:  # Only where far places share a cell of the grid.
            return found[:count]
        for k in (0, 1, 2, 4, 5):
            row[k] /= row[3]
        row[5] = math.sqrt(max(row[5] - row[2] ** 2, 0.0))
    return found


@kernel()
def _busiest_cell(cloud: Floats, motion: Floats, moving: Ints) -> tuple[float, float]:
    grid = np.zeros((_CELLS, _CELLS), np.float64)  # It wraps round, so any room fits.
    columns, rows = np.empty(len(moving), np.int64), np.empty(len(moving), np.int64)
    for n, i in enumerate(moving):
        columns[n], rows[n] = math.floor(cloud[i, 0] / _BODY_M), math.floor(cloud[i, 1] / _BODY_M)
        grid[columns[n] % _CELLS, rows[n] % _CELLS] += motion[i]
    best = (0.0, 0, 0)
    for n in range(len(moving)):
        total = grid[columns[n] % _CELLS, rows[n] % _CELLS]
        for column in range(columns[n] - 1, columns[n] + 2):
            for row in range(rows[n] - 1, rows[n] + 2):
                total += grid[column % _CELLS, row % _CELLS]
        # Rounding, then ties by place, keep the order of the points out of the choice.
        candidate = (np.rint(total * 1e9), columns[n], rows[n])
        if candidate > best:
            best = candidate
    return (best[1] + 0.5) * _BODY_M, (best[2] + 0.5) * _BODY_M


@kernel()
def _shifted(
    cloud: Floats, motion: Floats, moving: Ints, x: float, y: float
) -> tuple[float, float]:
    """One step of mean shift."""
    sum_x, sum_y, weight = 0.0, 0.0, 1e-300
    for i in moving:
        squared = (cloud[i, 0] - x) ** 2 + (cloud[i, 1] - y) ** 2
        if squared < 1:
            share = motion[i] * math.exp(-squared / (2 * _BODY_M**2))
            sum_x, sum_y, weight = (
                sum_x + share * cloud[i, 0],
                sum_y + share * cloud[i, 1],
                weight + share,
            )
    return sum_x / weight, sum_y / weight


@kernel()
def associate_points(
    cloud: Floats, motion: Floats, barred: Bools, people: Floats, sensor: Floats
) -> tuple[Ints, Floats]:
    """Each point's person or -1, and a row of `Measurement` for each person.

    A row of `people` is x, y, z, the odds of a point being theirs, their radial speed, and the
    weight of a static point with no Doppler. A point counts towards each person as far as it is
    likely to be theirs: giving it wholly to the nearest would push passing tracks apart.
    """
    owner, sums = np.full(len(cloud), -1, np.int64), np.zeros((len(people), 9))
    odds, squared = np.empty(len(people)), np.empty(len(people))
    for i in range(len(cloud)):
        reach, doppler, total = REACH_M if motion[i] > 0 else _TRUNK_M, cloud[i, DOPPLER], 0.0
        for n in range(len(people)):
            squared[n] = (cloud[i, 0] - people[n, 0]) ** 2 + (cloud[i, 1] - people[n, 1]) ** 2
            odds[n] = 0.0
            if squared[n] < reach**2 and abs(cloud[i, 2] - people[n, 2]) < _HALF_HEIGHT_M:
                lag = 0.0 if math.isnan(doppler) else min(abs(doppler - people[n, 4]), 3.0)
                surprise = squared[n] / _BODY_M**2 + (lag / _DOPPLER_SPREAD_MPS) ** 2
                odds[n] = people[n, 3] * math.exp(-surprise / 2)
            total += odds[n]
        if barred[i] or not total:
            continue
        owner[i] = odds.argmax()
        x, y, z = cloud[i, 0] - sensor[0], cloud[i, 1] - sensor[1], cloud[i, 2] - sensor[2]
        range_m = math.sqrt(x * x + y * y + z * z)
        for n in range(len(people)):
            if odds[n]:
                floor = people[n, 5] if math.isnan(doppler) else 0.02
                weight = odds[n] / total * max(motion[i], floor)
                weight *= math.exp(-squared[n] / (2 * _SPREAD_M**2))
                moving = odds[n] / total * motion[i]
                for k in range(3):
                    sums[n, k] += weight * cloud[i, k]
                sums[n, 3] += weight
                sums[n, 4] += moving
                if not math.isnan(doppler):
                    sums[n, 5] += moving * doppler
                    sums[n, 8] += moving * abs(doppler)
                sums[n, 6] += moving * range_m
                sums[n, 7] += moving * range_m**2
    for n in range(len(people)):
        for k in range(3):
            sums[n, k] = sums[n, k] / sums[n, 3] if sums[n, 3] else people[n, k]
        sums[n, 5:] /= sums[n, 4] + 1e-12
        sums[n, 7] = math.sqrt(max(sums[n, 7] - sums[n, 6] ** 2, 0.0))
    return owner, sums
