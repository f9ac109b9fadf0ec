"""Setting a scene upright, for a sensor that is mounted at an angle."""

import numpy as np
from scipy.spatial.transform import Rotation

from milliflow.arrays import Floats
from milliflow_training.label_free.registration import evenly_spaced
from milliflow_training.label_free.surface import Surface

_PATCHES, _PLANES = 1000, 4
_PARALLEL = 0.99
_THINNER = 0.85


def levelling_rotation(surface: Surface, vertical: int) -> Floats | None:
    """(3, 3): makes z the direction in which the scene is thinnest.

    The candidates are the normals of its commonest planes and its smallest principal axis. None
    if no candidate is clearly thinner than the axis `vertical`.
    """
    rows = evenly_spaced(np.arange(len(surface)), _PATCHES)
    points, normals = surface.points[rows], surface.normals[rows]
    centred = points - points.mean(0)
    candidates = [np.linalg.eigh(centred.T @ centred)[1][:, 0]]
    while len(normals) and len(candidates) <= _PLANES:
        parallel = np.abs(normals @ normals.T) > _PARALLEL
        plane = parallel[parallel.sum(1).argmax()]
        candidates.append(np.linalg.eigh(normals[plane].T @ normals[plane])[1][:, -1])
        normals = normals[~plane]
    directions = np.vstack([np.eye(3), candidates])
    low, middle, high = np.percentile(points @ directions.T, [2, 50, 98], axis=0)
    best = int((high - low).argmin())
    if (high - low)[best] >= _THINNER * (high - low)[vertical]:
        return None
    # Most points are low, which gives the sign of up.
    up = directions[best] * (1 if (high - middle)[best] >= (middle - low)[best] else -1)
    pitch, yaw = np.arccos(up[2].clip(-1, 1)), np.arctan2(up[1], up[0])
    return np.asarray(Rotation.from_euler("zy", [-yaw, -pitch]).as_matrix())
