"""Which person each point belongs to."""

import math

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.jit import kernel
from milliflow.preprocess.points import DOPPLER
from milliflow.tracking.cells import MOVING_MPS
from milliflow.tracking.votes import WEAK

REACH_M = 1.15
"""How far along the floor a limb can be from the person's position."""
TRUNK_M = 0.55
"""Nearer than this, even a static point, or one that the detector rejects, is on the body."""
HALF_HEIGHT_M = 1.7
"""A point farther than this above or below a person has a wrong angle."""


@kernel()
def associate_points(cloud: Floats, point_votes: Floats, people: Floats) -> tuple[Ints, Floats]:
    """Give each point's person or -1, and the count and the mean z of each one's moving points.

    `people` is (people, 3), their positions.
    """
    owner, sums = np.full(len(cloud), -1, np.int64), np.zeros((len(people), 2))
    for i in range(len(cloud)):
        chance, has_speed = point_votes[i, 2], abs(cloud[i, DOPPLER]) > MOVING_MPS
        accepted = chance > WEAK
        reach_m = REACH_M if accepted or (has_speed and not chance < 0.05) else TRUNK_M
        vote_x = point_votes[i, 0] if accepted else np.float64(cloud[i, 0])
        vote_y = point_votes[i, 1] if accepted else np.float64(cloud[i, 1])
        nearest = math.inf
        for person in range(len(people)):
            x, y, z = people[person, 0], people[person, 1], people[person, 2]
            near = (cloud[i, 0] - x) ** 2 + (cloud[i, 1] - y) ** 2 < reach_m**2
            squared = (vote_x - x) ** 2 + (vote_y - y) ** 2
            if near and abs(cloud[i, 2] - z) < HALF_HEIGHT_M and squared < nearest:
                owner[i], nearest = person, squared
        if owner[i] >= 0 and (has_speed or (accepted and math.isnan(cloud[i, DOPPLER]))):
            sums[owner[i], 0] += 1
            sums[owner[i], 1] += cloud[i, 2]
    for row in sums:
        row[1] /= max(row[0], 1.0)
    return owner, sums
