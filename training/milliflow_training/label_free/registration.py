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


def translation(offset: Floats) -> Floats:
    return pose(np.eye(3), offset)


def evenly_spaced(rows: Ints, limit: int) -> Ints:
    """At most `limit` of the rows. Voxels are sorted by position, so these span the whole cloud."""
    return np.asarray(rows[np.linspace(0, len(rows) - 1, min(len(rows), limit)).astype(int)])


def gauss_newton_step(
    motion: Floats,
    source: Surface,
    target: Surface,
    matches: Matches,
    smoothing_m: float,
    prior_precision: Floats,
) -> Floats:
    """One Gauss-Newton step that brings matched patches together.

    `smoothing_m` is added to each patch's standard deviations, which widens the basin of
    convergence. `prior_precision`, (6,), pulls the rotation about the points' centre, and then
    their translation, towards zero.
    """
    source_rows, target_rows = matches
    rotation, start = motion[:3, :3], source.points[source_rows].mean(0)
    centre = transform(motion, start)
    system = _normal_equations(
        (source.points[source_rows] - start) @ rotation.T,
        target.points[target_rows] - centre,
        rotation @ source.covariance[source_rows] @ rotation.T + target.covariance[target_rows],
        float(smoothing_m),
    )
    rotation_vector = (rotation - rotation.T)[
        (2, 0, 1), (1, 2, 0)
    ] / 2  # The axis, times the angle's sine.
    current = np.concatenate([rotation_vector, centre - start])
    step = np.linalg.solve(
        system[:, :6] + np.diag(prior_precision), system[:, 6] - prior_precision * current
    )
    turn = Rotation.from_rotvec(step[:3]).as_matrix()
    return np.asarray(pose(turn, centre + step[3:] - turn @ centre) @ motion)


def align(
    motion: Floats, source: Surface, target: Surface, rows: Ints, smoothings_m: Iterable[float]
) -> Floats:
    """ICP from `motion` on some rows of the source, with one step for each smoothing."""
    prior_precision = np.r_[np.full(3, 1.0), np.full(3, 1e-4)]
    for smoothing_m in smoothings_m:
        nearest = np.asarray(target.tree.query(transform(motion, source.points[rows]))[1])
        motion = gauss_newton_step(
            motion, source, target, (rows, nearest), smoothing_m, prior_precision
        )
    return motion


@kernel(fastmath=True)
def _normal_equations(
    offsets: Floats, targets: Floats, covariances: Floats, smoothing_m: float
) -> Floats:
    """(6, 7): the sum of J'W [J r], for a rotation about the origin and a translation."""
    system, columns, weighted = np.zeros((6, 7)), np.zeros((3, 7)), np.empty((3, 7))
    columns[0, 3] = columns[1, 4] = columns[2, 5] = 1
    covariance, adjugate = np.empty((3, 3)), np.empty((3, 3))
    for n in range(len(offsets)):
        for i, j, k in _CYCLES:
            columns[i, j], columns[i, k] = offsets[n, k], -offsets[n, j]
            columns[i, 6] = targets[n, i] - offsets[n, i]
            covariance[i, i] = covariances[n, i, i] + smoothing_m**2
            covariance[i, j] = covariance[j, i] = covariances[n, i, j]
        for i, j, k in _CYCLES:
            adjugate[i, i] = covariance[j, j] * covariance[k, k] - covariance[j, k] ** 2
            adjugate[i, j] = (
                covariance[i, k] * covariance[j, k] - covariance[i, j] * covariance[k, k]
            )
            adjugate[j, i] = adjugate[i, j]
        for i in range(3):
            for b in range(7):
                weighted[i, b] = _dot(adjugate, i, columns, b)
        determinant = _dot(adjugate, 0, covariance, 0)
        squared = _dot(columns, 6, weighted, 6) / determinant
        weight = 1 / ((1 + squared / 3) ** 2 * determinant)  # Geman-McClure.
        for a in range(6):
            for b in range(7):
                system[a, b] += weight * _dot(columns, a, weighted, b)
    return system


@kernel(fastmath=True)
def _dot(left: Floats, i: int, right: Floats, j: int) -> float:
    """The dot product of column i of `left` and column j of `right`, which have three rows."""
    return float(left[0, i] * right[0, j] + left[1, i] * right[1, j] + left[2, i] * right[2, j])
