"""A window's flow without learning, by registering its first frame to its last."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree

from milliflow.arrays import Floats
from milliflow.body.rigid import fit_rigid
from milliflow.subtle.window import FRAMES, PERIOD_S, Window
from milliflow_training.evaluation.baselines import rigid_icp

_MAX_SOURCE_POINTS = 400
_ITERATIONS = 20
_MAX_MATCH_M = 0.3
_NEIGHBOURS = 12
_INLIER_M = 0.05


def point_icp(window: Window) -> Floats:
    """Point to point, with six degrees of freedom."""
    sources = _source_points(window)
    flow = rigid_icp(sources, window.cloud(FRAMES - 1), (FRAMES - 1) * PERIOD_S)
    matrix, points = fit_rigid(sources, flow, 0.0), window.cloud(0)
    return np.asarray(points @ matrix[:, :3].T + matrix[:, 3] - points)


def heading_icp(window: Window) -> Floats:
    """Point to point, with one degree of freedom: translation along the box's heading."""
    return _icp_along_x(window, planes=False)


def heading_plane_icp(window: Window) -> Floats:
    """The same, point to plane."""
    return _icp_along_x(window, planes=True)


BASELINES: dict[str, Callable[[Window], Floats]] = {
    "ICP": point_icp,
    "ICP along the heading": heading_icp,
    "Point-to-plane ICP along the heading": heading_plane_icp,
}


def _source_points(window: Window) -> Floats:
    points = window.cloud(0)
    return points[:: (len(points) - 1) // _MAX_SOURCE_POINTS + 1].astype(np.float64)


def _icp_along_x(window: Window, *, planes: bool) -> Floats:
    sources, targets = _source_points(window), window.cloud(FRAMES - 1)
    tree, shift = KDTree(targets), np.zeros(3)
    normals = np.broadcast_to((1.0, 0.0, 0.0), targets.shape)
    if planes:
        patches = targets[tree.query(targets, _NEIGHBOURS)[1]]
        patches = patches - patches.mean(1, keepdims=True)
        normals = np.linalg.eigh(patches.transpose(0, 2, 1) @ patches)[1][..., 0]
    for _ in range(_ITERATIONS):
        distances, found = tree.query(sources + shift)
        residuals = ((targets[found] - sources - shift) * normals[found]).sum(1)
        weights = (distances < _MAX_MATCH_M) / np.maximum(
            1, np.abs(residuals) / _INLIER_M
        )  # Huber.
        jacobian = normals[found, 0]
        step = (weights * jacobian) @ residuals / ((weights * jacobian) @ jacobian + 1e-3)
        shift[0] += step
        if abs(step) < 1e-4:
            break
    return np.tile(shift, (window.counts[0], 1))
