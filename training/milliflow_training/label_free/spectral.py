"""The spectral isometry score and its exact gradient, compiled for the CPU.

Differentiating through k rounds of power iteration gives a gradient on the affinity matrix of rank
k + 1. So one n x n matrix is stored, where automatic differentiation keeps a few dozen.
"""

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.jit import kernel

POWER_ITERATIONS = 10
EPSILON = 1e-6
MIN_DISTANCE_M = 1e-6


@kernel()
def scores_and_gradient(
    before: Floats, after: Floats, sizes: Ints, threshold_m: float
) -> tuple[Floats, Floats]:
    """Each cluster's score, and its gradient with respect to the cluster's rows of `after`."""
    scores, gradient = np.empty(len(sizes), np.float32), np.empty_like(after)
    buffer, start = np.empty(sizes.max() ** 2, np.float32), 0
    scale = np.float32(1 / threshold_m**2)
    for cluster, n in enumerate(sizes):
        before_t, after_t = before[start : start + n].T.copy(), after[start : start + n].T.copy()
        affinity = buffer[: n * n].reshape(n, n)
        _fill_affinity(before_t, after_t, scale, affinity)
        scores[cluster], left, right = _power_iteration(affinity)
        _position_gradient(before_t, after_t, scale, left, right, gradient[start : start + n])
        start += n
    return scores, gradient


@kernel(fastmath=True)
def _distance(points: Floats, i: int, j: int) -> np.float32:
    x, y, z = points[0, i] - points[0, j], points[1, i] - points[1, j], points[2, i] - points[2, j]
    distance: np.float32 = np.sqrt(max(x * x + y * y + z * z, np.float32(MIN_DISTANCE_M**2)))
    return distance


@kernel(fastmath=True)
def _fill_affinity(before_t: Floats, after_t: Floats, scale: np.float32, affinity: Floats) -> None:
    for i in range(len(affinity)):
        for j in range(len(affinity)):
            stretch = _distance(before_t, i, j) - _distance(after_t, i, j)
            affinity[i, j] = max(np.float32(1) - stretch * stretch * scale, np.float32(0))


@kernel()
def _power_iteration(affinity: Floats) -> tuple[float, Floats, Floats]:
    """The score, and factors such that its gradient on the affinity is `left.T @ right`."""
    n = len(affinity)
    vectors, left = (
        np.ones((POWER_ITERATIONS + 1, n), np.float32),
        np.zeros((POWER_ITERATIONS + 1, n), np.float32),
    )
    norms, last = np.empty(POWER_ITERATIONS), 0
    while last < POWER_ITERATIONS:
        product = affinity @ vectors[last]
        norms[last] = np.sqrt(product @ product)
        vectors[last + 1] = product / (norms[last] + EPSILON)
        last += 1
        if (np.abs(vectors[last] - vectors[last - 1]) <= 1e-8 + 1e-5 * vectors[last - 1]).all():
            break
    product = affinity @ vectors[last]
    score, left[last] = vectors[last] @ product / n, vectors[last] / n
    adjoint, first = product * np.float32(2 / n), last
    while first > 0:
        unit, norm = vectors[first], norms[first - 1]
        left[first - 1] = adjoint / (norm + EPSILON) - unit * (unit @ adjoint / norm)
        if left[first - 1] @ left[first - 1] < (1e-5 / n) ** 2:  # Near what float32 resolves.
            break
        first -= 1
        adjoint = affinity @ left[first]
    return score, left[first : last + 1], vectors[first : last + 1]


@kernel(fastmath=True)
def _position_gradient(
    before_t: Floats,
    after_t: Floats,
    scale: np.float32,
    left: Floats,
    right: Floats,
    gradient: Floats,
) -> None:
    n, zero = len(gradient), np.float32(0)
    weights = np.empty(n, np.float32)
    for i in range(n):
        weights[:] = 0
        for k in range(len(left)):
            left_i, right_i = left[k, i], right[k, i]
            for j in range(n):
                weights[j] += left_i * right[k, j] + right_i * left[k, j]
        x = y = z = zero
        for j in range(n):
            distance = _distance(after_t, i, j)
            stretch = _distance(before_t, i, j) - distance
            factor = weights[j] * stretch / distance if stretch * stretch * scale < 1 else zero
            x += factor * (after_t[0, i] - after_t[0, j])
            y += factor * (after_t[1, i] - after_t[1, j])
            z += factor * (after_t[2, i] - after_t[2, j])
        gradient[i, 0], gradient[i, 1], gradient[i, 2] = 2 * scale * x, 2 * scale * y, 2 * scale * z
