"""The neighbour tables of the `paper` network. Training and the runtime both build them here.

A table has a row for each point. An entry is a neighbour's index plus one, nearest first, and 0
where there is no neighbour, so a table of zeros is an empty frame.
"""

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.jit import kernel

RADII_M = (0.05, 0.1, 0.2, 0.4)
SAMPLES = (4, 8, 16, 32)
"""The most neighbours in the ball of each radius."""
PATCH = 8
"""Neighbours in the cost volume, at any distance."""
OWN_COLUMNS = sum(SAMPLES) + PATCH


@kernel()
def write_own(table: Floats, cloud: Floats) -> None:
    """Fill `table`, (slots, OWN_COLUMNS): each of the balls in turn, and then the patch."""
    table[:] = 0
    found, squared = nearest(cloud, cloud, SAMPLES[-1])
    for i in range(len(cloud)):
        column = 0
        for scale in range(len(SAMPLES)):
            for n in range(min(SAMPLES[scale], len(cloud))):
                if squared[i, n] <= RADII_M[scale] ** 2:
                    table[i, column + n] = found[i, n] + 1
            column += SAMPLES[scale]
        for n in range(PATCH):
            table[i, column + n] = found[i, n] + 1


@kernel()
def write_ahead(table: Floats, cloud: Floats, following: Floats) -> None:
    """Fill `table`, (slots, PATCH), with each point's neighbours in the following frame."""
    table[:] = 0
    table[: len(cloud)] = nearest(cloud, following, PATCH)[0] + 1


@kernel()
def nearest(sources: Floats, targets: Floats, count: int) -> tuple[Ints, Floats]:
    """Each source's nearest targets and their squared distances, padded with -1 and infinity.

    Rows start with x, y and z. Ties go by the rows' values, so the targets' order plays no part.
    """
    found = np.full((len(sources), count), -1, np.int64)
    squared = np.full((len(sources), count), np.inf)
    for i in range(len(sources)):
        for j in range(len(targets)):
            distance = 0.0
            for k in range(3):
                distance += (float(targets[j, k]) - float(sources[i, k])) ** 2
            place = min(j, count)
            while place and (
                distance < squared[i, place - 1]
                or (distance == squared[i, place - 1] and _less(targets, j, found[i, place - 1]))
            ):
                if place < count:
                    found[i, place], squared[i, place] = found[i, place - 1], squared[i, place - 1]
                place -= 1
            if place < count:
                found[i, place], squared[i, place] = j, distance
    return found, squared


@kernel()
def _less(rows: Floats, first: int, second: int) -> bool:
    for k in range(rows.shape[1]):
        if rows[first, k] < rows[second, k]:
            return True
        if rows[first, k] > rows[second, k]:
            return False
    return False
