"""Hierarchical Euclidean clustering: candidate objects at several gap widths."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import coo_matrix
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from milliflow.arrays import Floats, Ints
from milliflow_training.label_free.voxels import voxelise

_GAPS_M = (0.3, 0.5, 0.8, 1.3)


@dataclass(frozen=True)
class Segment:
    rows: Ints
    parts: list["Segment"]
    """Its components at the next narrower gap."""


def segment(points: Floats, min_points: int) -> list[Segment]:
    """Connected components at the widest gap. Those under `min_points` are left out."""
    levels: list[Ints] = []
    links = np.empty((0, 2), np.int64)
    for gap_m in _GAPS_M:
        # Linking voxels in place of points bounds the number of links.
        voxels = voxelise(points, gap_m / 3)
        member = np.empty(len(voxels.centres), np.int64)
        member[voxels.of_point] = np.arange(len(points))
        across = member[KDTree(voxels.centres).query_pairs(gap_m, output_type="ndarray")]
        within = np.column_stack([np.arange(len(points)), member[voxels.of_point]])
        links = np.concatenate([links, across, within])
        graph = coo_matrix((np.ones(len(links), bool), tuple(links.T)), (len(points),) * 2)
        levels.append(connected_components(graph, directed=False)[1])
    return _split(np.arange(len(points)), levels, min_points)


def _split(rows: Ints, levels: list[Ints], min_points: int) -> list[Segment]:
    if not levels:
        return []
    *finer, labels = levels
    rows = rows[np.argsort(labels[rows], kind="stable")]
    segments = []
    for group in np.split(rows, np.flatnonzero(np.diff(labels[rows])) + 1):
        if len(group) >= min_points:
            parts = _split(group, finer, min_points)
            whole = len(parts) == 1 and len(parts[0].rows) == len(group)
            segments.append(parts[0] if whole else Segment(group, parts))
    return segments
