"""The rigid motion that best explains some points' flow (Kabsch's problem)."""

import math

import numpy as np

from milliflow.arrays import Floats
from milliflow.jit import kernel

_MOST_SQUARINGS = 24


@kernel()
def fit_rigid(points: Floats, flow: Floats, stiffness_m: float) -> Floats:
    """(3, 4): a point p goes to `matrix[:, :3] @ p + matrix[:, 3]`. There must be a point.

    Where the points leave the rotation open, because they are few or on a line, it is the smallest
    that fits. Points spread less than `stiffness_m` about an axis barely turn the body round it.
    """
    centre, shift, products = np.zeros(3), np.zeros(3), np.zeros((3, 3))
    for i in range(len(points)):
        for j in range(3):
            centre[j] += points[i, j] / len(points)
            shift[j] += flow[i, j] / len(points)
    for i in range(len(points)):
        for j in range(3):
            for k in range(3):
                after = points[i, k] - centre[k] + flow[i, k] - shift[k]
                products[j, k] += (points[i, j] - centre[j]) * after / len(points)
    for j in range(3):
        products[j, j] += stiffness_m**2 + 1e-12
    q, matrix = _quaternion(products), np.empty((3, 4))
    for j in range(3):
        matrix[j, 3] = centre[j] + shift[j]
        for k in range(3):
            # (2 w^2 - 1) I + 2 v v' + 2 w [v]x, for the quaternion (w, v).
            if j == k:
                rest = 2 * q[0] ** 2 - 1
            else:
                rest = 2 * q[0] * q[4 - j - k] * (1 if j == (k + 1) % 3 else -1)
            matrix[j, k] = 2 * q[j + 1] * q[k + 1] + rest
            matrix[j, 3] -= matrix[j, k] * centre[k]
    return matrix


@kernel()
def _quaternion(s: Floats) -> Floats:
    """Horn's form: the top eigenvector of a 4 x 4 matrix, found here by repeated squaring.

    The squares tend to a projection on all the best rotations, and its first column is the one
    among them that is nearest to no rotation. That needs no LAPACK and never gives a reflection.
    """
    a, b = np.empty((4, 4)), np.empty((4, 4))
    trace = s[0, 0] + s[1, 1] + s[2, 2]
    lift = 0.0  # No eigenvalue is larger, so none is left negative.
    for value in s.flat:
        lift += abs(float(value))
    a[0, 0] = trace + lift
    for j in range(3):
        a[0, j + 1] = a[j + 1, 0] = s[(j + 1) % 3, (j + 2) % 3] - s[(j + 2) % 3, (j + 1) % 3]
        for k in range(3):
            a[j + 1, k + 1] = s[j, k] + s[k, j] + (lift - trace) * (j == k)
    for _ in range(_MOST_SQUARINGS):
        scale = 1 / (a[0, 0] + a[1, 1] + a[2, 2] + a[3, 3]) ** 2
        for j in range(4):
            for k in range(4):
                b[j, k] = scale * (
                    a[j, 0] * a[0, k] + a[j, 1] * a[1, k] + a[j, 2] * a[2, k] + a[j, 3] * a[3, k]
                )
        a, b = b, a
        if a[0, 0] + a[1, 1] + a[2, 2] + a[3, 3] > 1 - 1e-14:  # One eigenvalue is left.
            break
    row = 0
    while row < 3 and a[row, row] < 1e-12:  # Only for a half turn.
        row += 1
    length = math.sqrt(a[row, 0] ** 2 + a[row, 1] ** 2 + a[row, 2] ** 2 + a[row, 3] ** 2)
    for k in range(4):
        a[row, k] /= length
    unit: Floats = a[row]
    return unit
