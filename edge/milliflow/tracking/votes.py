"""From the detector's output for each cell to one detection for each body."""

import math
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats
from milliflow.jit import kernel
from milliflow.tracking import cells

# The columns of the network's output. Directions are along the floor, away from the sensor and
# then to its left.
ON_BODY = 0  # The probability that the cell's points lie on a person.
SHARE = 1  # If they do, the cell's share of that person. A body's shares add up to 1.
OFFSET = 2  # Two columns: metres to that person's centre.
VELOCITY = 4  # Two columns: their metres a second.
DEVIATION = 6  # The offset's expected error, in metres.
OUTPUT_COLUMNS = 7

MAX_DETECTIONS = 16

_BANDWIDTH_M = 0.16
BODY_M = 0.33  # Votes this near a mode are its own.
_LIMB_M = 0.75  # A weak mode this near a stronger one is part of it.
WEAK = 0.3
"""A share of a body, or a chance of being on one, that is too small to count by itself."""
_LEAST_WEIGHT = 0.08
_TWO_BODIES = 1.55


class Detection(NamedTuple):
    """A body on the floor, in the room's axes."""

    x: float
    y: float
    vx: float
    vy: float
    probability: float
    """That its points are a person's, and not a ghost's, clutter's or a machine's."""
    deviation_m: float
    fresh: float
    """The share of its weight that comes from cells with points in this frame."""
    moving: float
    """The share of its recent points that had a Doppler speed, or 1 from a source with none."""
    z: float
    weight: float
    """The expected number of people that its cells hold: about 1 for a whole body."""


_COLUMNS = len(Detection._fields)
_WEIGHT = _COLUMNS - 1


@kernel()
def votes_of(outputs: Floats, inputs_features: Floats, geometry: Floats, sensor: Floats) -> Floats:
    """(cells, columns): each cell's output as a row of `Detection`."""
    votes = np.empty((len(outputs), _COLUMNS))
    for n in range(len(outputs)):
        row, ux, uy = outputs[n], geometry[n, cells.BEARING_X], geometry[n, cells.BEARING_Y]
        for target, source in ((0, OFFSET), (2, VELOCITY)):
            votes[n, target] = row[source] * ux - row[source + 1] * uy
            votes[n, target + 1] = row[source] * uy + row[source + 1] * ux
        votes[n, 0] += geometry[n, cells.X] + sensor[0]
        votes[n, 1] += geometry[n, cells.Y] + sensor[1]
        features = inputs_features[n]
        votes[n, 4], votes[n, 5] = row[ON_BODY], row[DEVIATION]
        votes[n, 6] = features[cells.POINTS_NOW] > 0
        votes[n, 7] = features[cells.MOVING_SHARE] if features[cells.HAS_DOPPLER] else 1.0
        votes[n, 8], votes[n, _WEIGHT] = geometry[n, cells.Z] + sensor[2], row[ON_BODY] * row[SHARE]
    return votes


@kernel()
def cluster_votes(all_votes: Floats) -> Floats:
    """Rows of `Detection`: the modes of the votes, found by mean shift."""
    votes = all_votes[all_votes[:, _WEIGHT] > 1e-3]
    left, count = votes[:, _WEIGHT].copy(), 0
    weights, found = np.zeros((MAX_DETECTIONS, len(votes))), np.empty((MAX_DETECTIONS, _COLUMNS))
    while count < MAX_DETECTIONS - 1 and left.sum() > _LEAST_WEIGHT / 2:
        x, y = _strongest_mode(votes, left)
        own = np.zeros(len(votes))
        for n in range(len(votes)):
            if (votes[n, 0] - x) ** 2 + (votes[n, 1] - y) ** 2 < BODY_M**2:
                own[n], left[n] = left[n], 0.0
        if not own.any():
            break
        nearest, nearest_m = -1, _LIMB_M if own.sum() < WEAK else 0.0
        for other in range(count):
            distance_m = math.hypot(found[other, 0] - x, found[other, 1] - y)
            if distance_m < nearest_m:
                nearest, nearest_m = other, distance_m
        if nearest >= 0:
            found[nearest, _WEIGHT] += own.sum()
        elif own.sum() >= _TWO_BODIES:
            weights[count] = own * _one_side(votes, own)
            weights[count + 1] = own - weights[count]
            for _ in range(2):
                found[count] = _mean(votes, weights[count])
                count += found[count, _WEIGHT] > 0
        elif own.sum() >= _LEAST_WEIGHT:
            found[count] = _mean(votes, own)
            count += 1
    return found[:count]


@kernel()
def _strongest_mode(votes: Floats, weights: Floats) -> tuple[float, float]:
    best, x, y = -1.0, 0.0, 0.0
    for n in range(len(votes)):
        if weights[n] > 0:
            density, shifted_x, shifted_y = _shifted(votes, weights, votes[n, 0], votes[n, 1])
            if density > best:
                best, x, y = density, shifted_x, shifted_y
    return _shifted(votes, weights, x, y)[1:]


@kernel()
def _shifted(votes: Floats, weights: Floats, x: float, y: float) -> tuple[float, float, float]:
    """The density at a place, and the place after one step of mean shift with a biweight kernel."""
    total, sum_x, sum_y = 1e-30, 0.0, 0.0
    for n in range(len(votes)):
        squared = (votes[n, 0] - x) ** 2 + (votes[n, 1] - y) ** 2
        weight = weights[n] * max(1 - squared / (2.2 * _BANDWIDTH_M) ** 2, 0.0) ** 2
        total, sum_x, sum_y = (
            total + weight,
            sum_x + weight * votes[n, 0],
            sum_y + weight * votes[n, 1],
        )
    return total, sum_x / total, sum_y / total


@kernel()
def _mean(votes: Floats, weights: Floats) -> Floats:
    row = np.zeros(_COLUMNS)
    for n in range(len(votes)):
        for column in range(_WEIGHT):
            row[column] += weights[n] * votes[n, column]
        row[_WEIGHT] += weights[n]
    row[:_WEIGHT] /= row[_WEIGHT] + 1e-30
    return row


@kernel()
def _one_side(votes: Floats, weights: Floats) -> Floats:
    """1 for the votes on one side of their mean, along their widest direction, and else 0."""
    centre = _mean(votes, weights)
    dx, dy = votes[:, 0] - centre[0], votes[:, 1] - centre[1]
    angle = math.atan2(2 * (weights * dx * dy).sum(), (weights * (dx * dx - dy * dy)).sum()) / 2
    side: Floats = 1.0 * (dx * math.cos(angle) + dy * math.sin(angle) > 0)
    return side
