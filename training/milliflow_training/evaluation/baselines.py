"""Flow without learning.

Each takes a frame's cloud, (points, 5), the next frame's positions, (points, 3), and the time step,
and gives a displacement in metres for each point of the cloud.
"""

from collections.abc import Callable

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.rigid import fit_rigid
from milliflow.inference.neighbours import nearest
from milliflow.jit import kernel
from milliflow.preprocess.points import DOPPLER

_ICP_ROUNDS = 20
_ICP_REACH_M = 0.3


def zero_flow(cloud: Floats, following: Floats, step_s: float) -> Floats:
    return np.zeros((len(cloud), 3), np.float32)


def nearest_neighbour(cloud: Floats, following: Floats, step_s: float) -> Floats:
    if not len(following):
        return zero_flow(cloud, following, step_s)
    return np.asarray(following[nearest(cloud, following, 1)[0][:, 0]] - cloud[:, :3])


def rigid_icp(cloud: Floats, following: Floats, step_s: float) -> Floats:
    """Point-to-point ICP, which finds one rigid motion for the whole cloud."""
    return _icp(cloud[:, :3].astype(np.float64), following)


def radial_doppler(cloud: Floats, following: Floats, step_s: float) -> Floats | None:
    """None for a radar without Doppler."""
    if np.isnan(cloud[:, DOPPLER]).all():
        return None
    directions = cloud[:, :3] / (np.linalg.norm(cloud[:, :3], axis=1, keepdims=True) + 1e-9)
    return np.asarray(directions * np.nan_to_num(cloud[:, DOPPLER, None]) * step_s)


BASELINES: dict[str, Callable[[Floats, Floats, float], Floats | None]] = {
    baseline.__name__: baseline
    for baseline in (zero_flow, nearest_neighbour, rigid_icp, radial_doppler)
}


@kernel()
def _icp(points: Floats, following: Floats) -> Floats:
    """Point-to-point ICP from no motion. Matches beyond `_ICP_REACH_M` are ignored."""
    moved = points.copy()
    for _ in range(_ICP_ROUNDS):
        found, squared = nearest(moved, following, 1)
        rows = np.flatnonzero(squared[:, 0] < _ICP_REACH_M**2)
        if not len(rows):
            break
        matrix = fit_rigid(points[rows], following[found[rows, 0]] - points[rows], 0.0)
        before = moved.copy()
        for j in range(3):
            moved[:, j] = (points * matrix[j, :3]).sum(1) + matrix[j, 3]
        if np.abs(moved - before).max() < 1e-5:
            break
    return moved - points
