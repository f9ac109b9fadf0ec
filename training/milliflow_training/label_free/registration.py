"""Rigid alignment of surfaces by robust generalised ICP. Transforms are (4, 4)."""

from collections.abc import Iterable
from typing import TypeAlias

import numpy as np
from scipy.spatial.transform import Rotation

from milliflow.arrays import Floats, Ints
from milliflow.jit import kernel
from milliflow_training.label_free.surface import Surface
from milliflow_training.lidar.drive import pose, transform

Matches: TypeAlias = tuple[Ints, Ints]
"""Rows of the source, and the rows of the target that they should land on."""

_CYCLES = ((0, 1, 2), (1, 2, 0), (2, 0, 1))


def shift(offset: Floats) -> Floats:
    return pose(np.eye(3), offset)


def spread_out(rows: Ints, limit: int) -> Ints:
    """At most `limit` rows. Voxels are in order of place, so these cover what all of them do."""
    return np.asarray(rows[np.linspace(0, len(rows) - 1, min(len(rows), limit)).astype(int)])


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
    rotation, start = motion[:3, :3], source.points[ours].mean(0)
    centre = transform(motion, start)
    system = _normal_equations(
        (source.points[ours] - start) @ rotation.T,
        target.points[theirs] - centre,
        rotation @ source.covariance[ours] @ rotation.T + target.covariance[theirs],
        float(slack_m),
    )
    turned = (rotation - rotation.T)[(2, 0, 1), (1, 2, 0)] / 2  # The axis, times the angle's sine.
    so_far = np.concatenate([turned, centre - start])
    step = np.linalg.solve(system[:, :6] + np.diag(stiffness), system[:, 6] - stiffness * so_far)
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


@kernel(fastmath=True)
def _normal_equations(arms: Floats, goals: Floats, covariances: Floats, slack_m: float) -> Floats:
    """(6, 7): the sum of J'W [J r] for a turn about the origin and a shift."""
    system, columns, weighted = np.zeros((6, 7)), np.zeros((3, 7)), np.empty((3, 7))
    columns[0, 3] = columns[1, 4] = columns[2, 5] = 1
    spread, adjugate = np.empty((3, 3)), np.empty((3, 3))
    for n in range(len(arms)):
        for i, j, k in _CYCLES:
            columns[i, j], columns[i, k] = arms[n, k], -arms[n, j]
            columns[i, 6] = goals[n, i] - arms[n, i]
            spread[i, i] = covariances[n, i, i] + slack_m**2
            spread[i, j] = spread[j, i] = covariances[n, i, j]
        for i, j, k in _CYCLES:
            adjugate[i, i] = spread[j, j] * spread[k, k] - spread[j, k] ** 2
            adjugate[i, j] = spread[i, k] * spread[j, k] - spread[i, j] * spread[k, k]
            adjugate[j, i] = adjugate[i, j]
        for i in range(3):
            for b in range(7):
                weighted[i, b] = _dot(adjugate, i, columns, b)
        determinant = _dot(adjugate, 0, spread, 0)
        squared = _dot(columns, 6, weighted, 6) / determinant
        weight = 1 / ((1 + squared / 3) ** 2 * determinant)  # Geman-McClure.
        for a in range(6):
            for b in range(7):
                system[a, b] += weight * _dot(columns, a, weighted, b)
    return system


@kernel(fastmath=True)
def _dot(left: Floats, i: int, right: Floats, j: int) -> float:
    """Of two columns of three."""
    return float(left[0, i] * right[0, j] + left[1, i] * right[1, j] + left[2, i] * right[2, j])
