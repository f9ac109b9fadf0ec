"""Ground segmentation for a cloud whose vertical axis is not known."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from milliflow.arrays import Bools, Floats
from milliflow_training.label_free.surface import Surface, neighbours
from milliflow_training.label_free.voxels import voxelise

_VOXEL_M, _CELL_M = 0.25, 1.0
_THICKNESS_M = 0.2
_SLOPE = 0.15
_MIN_SHARE, _MAX_BELOW = 0.04, 0.6
_MIN_AREA_M2 = 4.0


class Ground(NamedTuple):
    mask: Bools
    """(points,). All false where the ground was already removed."""
    axis: int
    """The vertical axis: the ground's, or else the one along which the cloud is thinnest."""


def find_ground(points: Floats) -> Ground:
    """Ground is a wide, nearly level surface with next to nothing under it."""
    voxels = voxelise(points, _VOXEL_M)
    surface = Surface(voxels.centres)
    low, middle, high = np.percentile(surface.points, [2, 50, 98], axis=0)
    thinnest = int((high - low).argmin())
    # Most points are low, which gives the sign of up and keeps roofs from being taken for ground.
    upwards = 1 if (high - middle)[thinnest] >= (middle - low)[thinnest] else -1
    for axis, sign in dict.fromkeys([(2, 1), (thinnest, upwards)]):
        places, heights = np.delete(surface.points, axis, 1), sign * surface.points[:, axis]
        level = (np.abs(surface.normals[:, axis]) > 0.95) & (surface.widths[:, 1] > 0.07)
        if not level.any():
            continue
        height = _ground_height(places[level], heights[level], places)
        on = level & (np.abs(heights - height) < _THICKNESS_M / 2)
        below = heights < height - _THICKNESS_M
        wide = on.mean() >= _MIN_SHARE and on.sum() * _VOXEL_M**2 >= _MIN_AREA_M2
        if wide and below.sum() <= _MAX_BELOW * on.sum():
            return Ground(sign * points[:, axis] < height[voxels.of_point] + _THICKNESS_M, axis)
    return Ground(np.zeros(len(points), bool), thinnest)


def _ground_height(places: Floats, heights: Floats, queries: Floats) -> Floats:
    """The ground's height at `queries`, from level points. It is -inf far from any."""
    cells = voxelise(places, _CELL_M)
    lowest = np.full(len(cells.centres), np.inf)
    np.minimum.at(lowest, cells.of_point, heights)
    distances, rows = neighbours(KDTree(cells.centres), cells.centres, min(48, len(lowest)))
    # Drop cells that rise steeply above many neighbours (roofs), or lie far below (reflections).
    steep = lowest[:, None] - lowest[rows] > _SLOPE * distances + 0.1
    pit = lowest < np.median(lowest[rows], axis=1) - 0.5
    keep = (steep.mean(1) < 0.1) & ~pit
    if not keep.any():
        return np.full(len(queries), -np.inf)
    distances, rows = neighbours(KDTree(cells.centres[keep]), queries, min(3, keep.sum()))
    return np.where(distances[:, 0] < 5, np.median(lowest[keep][rows], axis=1), -np.inf)
