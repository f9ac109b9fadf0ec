"""Voxel downsampling."""

from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats, Ints


class Voxels(NamedTuple):
    centres: Floats
    """(voxels, axes): the mean of the points in each occupied voxel."""
    of_point: Ints
    """(points,): the voxel of each."""
    counts: Ints
    """(voxels,): the points in each."""


def voxelise(points: Floats, size_m: float) -> Voxels:
    """Only occupied voxels take memory. `points`, (points, axes), is not empty."""
    cells = np.floor(points / size_m).astype(np.int64)
    cells -= cells.min(0)
    keys = np.ravel_multi_index(tuple(cells.T), cells.max(0) + 1)
    _, of_point, counts = np.unique(keys, return_inverse=True, return_counts=True)
    sums = np.column_stack([np.bincount(of_point, column) for column in points.T])
    return Voxels(sums / counts[:, None], of_point, counts)
