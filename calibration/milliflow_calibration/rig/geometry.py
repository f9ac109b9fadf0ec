"""The camera's pose and time offset relative to the radar, and their uncertainty."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from milliflow.arrays import Floats


@dataclass(frozen=True, eq=False)
class Rig:
    """radar point = matrix @ camera point + translation, and camera time = radar time + offset."""

    matrix: Floats
    """(3, 3): a rotation, with a reflection if the radar's axes are mirrored."""
    translation_m: Floats
    offset_s: float = 0.0

    @property
    def mirrored(self) -> bool:
        return bool(np.linalg.det(self.matrix) < 0)

    def to_radar(self, xyz: Floats) -> Floats:
        """From the camera's axes to the radar's, for points (..., 3) in metres."""
        return np.asarray(xyz @ self.matrix.T + self.translation_m)

    def perturbed(self, step: Floats, pivot_m: Floats) -> "Rig":
        """Apply `step`, (7,): a rotation vector about the pivot, a translation and a delay."""
        rotation = Rotation.from_rotvec(step[:3]).as_matrix()
        translation = rotation @ (self.translation_m - pivot_m) + pivot_m + step[3:6]
        return Rig(rotation @ self.matrix, translation, self.offset_s + float(step[6]))

    def angle_to(self, other: "Rig") -> float:
        """Infinite if only one of them is mirrored."""
        if self.mirrored != other.mirrored:
            return np.inf
        return float(Rotation.from_matrix(self.matrix @ other.matrix.T).magnitude())


def procrustes(camera: Floats, radar: Floats, weight: Floats, *, mirrored: bool) -> Rig:
    """The weighted least-squares rig from `camera` to `radar`, both (points, 3) in metres."""
    means = [np.average(xyz, axis=0, weights=weight) for xyz in (camera, radar)]
    left, _, right = np.linalg.svd((radar - means[1]).T @ (weight[:, None] * (camera - means[0])))
    sign = np.linalg.det(left @ right) * (-1 if mirrored else 1)
    matrix = left * (1, 1, np.sign(sign)) @ right
    return Rig(matrix, means[1] - matrix @ means[0])


def point_jacobian(arm_m: Floats) -> Floats:
    """(..., 3, 6): how a point at `arm_m` from the pivot moves as the rig is perturbed."""
    rotation_part = np.cross(np.eye(3), arm_m[..., None, :]).swapaxes(-1, -2)
    return np.concatenate([rotation_part, np.broadcast_to(np.eye(3), rotation_part.shape)], axis=-1)


@dataclass(frozen=True, eq=False)
class Covariance:
    """A rig's uncertainty. Each figure is a root-mean-square error."""

    matrix: Floats
    """(6, 6): of a rotation about `pivot_m`, then of a translation, in the radar's axes."""
    pivot_m: Floats

    @property
    def rotation_rad(self) -> float:
        return float(np.sqrt(np.trace(self.matrix[:3, :3])))

    def at(self, xyz: Floats) -> Floats:
        """The error in metres with which the rig places points, (..., 3) in the radar's axes."""
        jacobian = point_jacobian(xyz - self.pivot_m)
        return np.asarray(
            np.sqrt(np.einsum("...ij,jk,...ik->...", jacobian, self.matrix, jacobian))
        )


@dataclass(frozen=True, eq=False)
class Fit:
    rig: Rig
    covariance: Covariance
    offset_error_s: float | None
    """None where nothing moved, so that the offset is unknown."""
    residual_m: float
    """The median distance from a point to its bone, or between a reflector's two positions."""
    body_error_m: float
    """The uncertainty where the person, or the reflector, was."""
    up: Floats | None = None
    """The direction of the person's spine, in the radar's axes."""
