"""Noticing that the radar itself is moving, which makes a whole room look like a crowd.

If one velocity explains the Doppler of points all over the room, results are `fault`.
"""

import math

import numpy as np

from milliflow.arrays import Floats
from milliflow.jit import kernel
from milliflow.preprocess.points import DOPPLER

CAUSE = "the radar itself is moving: the whole room shares one velocity. Fix it in place"

_LEAST_MPS = 0.15
_LEAST_SQUARES = 8  # Square metres of floor. A group that walks as one covers fewer.
_AGREEING_SHARE = 0.75
_ONSET_S, _RELEASE_S = 0.4, 2.0


class EgoMotion:
    """The radar moves if one velocity explains the Doppler of points all over the room."""

    def __init__(self, sensor_m: tuple[float, float, float]) -> None:
        self._sensor = np.array(sensor_m)
        self._evidence_s = self._quiet_s = 0.0
        self.is_moving = False

    @property
    def is_suspected(self) -> bool:
        return self._evidence_s > 0

    def update(self, cloud: Floats, elapsed_s: float) -> None:
        if _shares_one_velocity(cloud, self._sensor):
            self._evidence_s, self._quiet_s = min(self._evidence_s + elapsed_s, _ONSET_S), 0.0
        else:
            self._evidence_s = max(self._evidence_s - elapsed_s / 2, 0.0)
            self._quiet_s += elapsed_s
        self.is_moving = self._evidence_s >= _ONSET_S or (
            self.is_moving and self._quiet_s < _RELEASE_S
        )


@kernel()
def _shares_one_velocity(cloud: Floats, sensor: Floats) -> bool:
    if len(cloud) < _LEAST_SQUARES or np.isnan(cloud[:, DOPPLER]).any():
        return False
    sights, normal = np.empty((len(cloud), 3)), np.zeros((3, 4))
    squares = 0.0
    for i in range(len(cloud)):
        x, y, z = cloud[i, 0] - sensor[0], cloud[i, 1] - sensor[1], cloud[i, 2] - sensor[2]
        scale = 1 / math.sqrt(x * x + y * y + z * z + 1e-9)
        sights[i, 0], sights[i, 1], sights[i, 2] = x * scale, y * scale, z * scale
        squares += cloud[i, DOPPLER] ** 2
        for j in range(3):
            normal[j, 3] += sights[i, j] * cloud[i, DOPPLER]
            for k in range(3):
                normal[j, k] += sights[i, j] * sights[i, k] + 1e-4 * (j == k)
    typical_mps = math.sqrt(squares / len(cloud))
    if typical_mps < _LEAST_MPS:
        return False
    for j in range(3):  # Least squares, by Gauss-Jordan elimination.
        for k in range(3):
            factor = normal[k, j] / normal[j, j] * (k != j)
            for column in range(4):
                normal[k, column] -= factor * normal[j, column]
    floor, agreeing, tolerance_mps = np.zeros((32, 32), np.bool_), 0, 0.05 + 0.12 * typical_mps
    for i in range(len(cloud)):
        error_mps = cloud[i, DOPPLER]
        for j in range(3):
            error_mps -= sights[i, j] * normal[j, 3] / normal[j, j]
        if abs(error_mps) < tolerance_mps:
            agreeing += 1
            # Static clutter agrees with any small velocity, so it shows no motion of the radar.
            if abs(cloud[i, DOPPLER]) > tolerance_mps:
                floor[math.floor(cloud[i, 0]) % 32, math.floor(cloud[i, 1]) % 32] = True
    return bool(agreeing >= _AGREEING_SHARE * len(cloud) and floor.sum() >= _LEAST_SQUARES)
