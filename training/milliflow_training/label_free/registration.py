"""Rigid alignment of surfaces by robust generalised ICP. Transforms are (4, 4)."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from scipy.spatial.transform import Rotation

from milliflow.arrays import Floats, Ints
from milliflow_training.label_free.surface import Surface
from milliflow_training.lidar.drive import pose, transform

Matches: TypeAlias = tuple[Ints, Ints]
"""Rows of the source, and the rows of the target that they should land on."""


def shift(offset: Floats) -> Floats:
    return pose(np.eye(3), offset)


def spread_out(rows: Ints, limit: int) -> Ints:
    """At most `limit` rows. Voxels are in order of place, so these cover what all of them do."""
    return rows[np.linspace(0, len(rows) - 1, min(len(rows), limit)).astype(int)]


def improve(
    motion: Floats,
    source: Surface,
    target: Surface,
    matches: Matches,
    slack_m: float,
    stiffness: Floats,
) -> Floats:
    """One Gauss-Newton step that brings matched patches together.

    Each patch is first blurred by `slack_m`, which widens the basin. `stiffness`, (6,), is the
    precision of a prior that the points neither turn about their centre nor move along each axis.
    """
    ours, theirs = matches
    rotation, moved = motion[:3, :3], transform(motion, source.points[ours])
    centre, residuals = moved.mean(0), target.points[theirs] - moved
    covariance = rotation @ source.covariance[ours] @ rotation.T + target.covariance[theirs]
    precision = np.linalg.inv(covariance + slack_m**2 * np.eye(3))
    squared = np.einsum("ni,nij,nj->n", residuals, precision, residuals)
    precision *= (1 + squared / 3)[:, None, None] ** -2  # Geman-McClure.
    turning = np.cross(moved[:, None] - centre, np.eye(3))
    jacobian = np.concatenate([turning, np.broadcast_to(np.eye(3), turning.shape)], axis=2)
    weighted = (precision @ jacobian).reshape(-1, 6).T
    so_far = np.r_[Rotation.from_matrix(rotation).as_rotvec(), centre - source.points[ours].mean(0)]
    step = np.linalg.solve(
        weighted @ jacobian.reshape(-1, 6) + np.diag(stiffness),
        weighted @ residuals.ravel() - stiffness * so_far,
    )
    turn = Rotation.from_rotvec(step[:3]).as_matrix()
    return np.asarray(pose(turn, centre + step[3:] - turn @ centre) @ motion)


def align(
    motion: Floats, source: Surface, target: Surface, rows: Ints, slacks_m: Iterable[float]
) -> Floats:
    """Bring some rows of the source on to the target, with one step for each slack."""
    stiffness = np.r_[np.full(3, 1.0), np.full(3, 1e-4)]
    for slack_m in slacks_m:
        nearest = np.asarray(target.tree.query(transform(motion, source.points[rows]))[1])
        motion = improve(motion, source, target, (rows, nearest), slack_m, stiffness)
    return motion
