"""How well skeletons explain radar points.

The model is a mixture. A point comes from one of the bones, with Gaussian scatter from the limb's
girth and the radar's noise, or it is a ghost from a uniform density. Points are assigned softly to
every bone, so the likelihood is smooth.
"""

import math
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Bools, Floats, Ints
from milliflow.body.skeleton import BONES
from milliflow.jit import kernel

_GUESSED_PRECISION = 0.5


class Mixture(NamedTuple):
    sigma_m: Floats
    """(3,): along the radar's line of sight, across it, and up."""
    share: Floats
    """(bones,): the mixture weights, which sum to 1."""
    ghost_density: float
    """Per cubic metre, where a body's points integrate to 1."""

    @classmethod
    def uniform(cls, sigma_m: float) -> "Mixture":
        return cls(np.full(3, sigma_m), np.full(len(BONES), 1 / len(BONES)), 0.02)


class Likelihood(NamedTuple):
    log_likelihood: Floats
    """(frames,), over that of ghosts alone."""
    gradient: Floats
    """(frames, 7): its gradient in a rotation about the pivot, a translation and a delay."""
    bone_gradient: Floats
    """(bones, 3): its gradient in a translation of one bone."""
    points: Floats
    """(bones,): how many points each bone explains."""
    residual_sums: Floats
    """(2, 3): the weighted sum of squared residuals on each axis, and its degrees of freedom."""


def line_of_sight_axes(xyz: Floats) -> Floats:
    """(n, 3, 3): the axes of `sigma_m` at each point, as rows. Across, scatter grows with range."""
    range_m = np.linalg.norm(xyz, axis=1, keepdims=True)
    along = xyz / range_m
    across = np.cross(along, (1e-6, 0, 1))
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    across *= np.median(range_m) / range_m
    return np.stack([along, across, np.cross(across, along)], axis=1)


def evaluate_likelihood(
    xyz: Floats,
    axes: Floats,
    frame: Ints,
    joints: Floats,
    velocity: Floats,
    guessed: Bools,
    mixture: Mixture,
    pivot_m: Floats,
) -> Likelihood:
    """`joints` and `velocity` are (frames, 14, 3) in the radar's axes; `frame` indexes them.

    `guessed`, (frames, bones), marks bones that the camera did not see. They get a wide, low
    density, which hardly affects the fit but keeps their points from being assigned to other bones.
    """
    precision_scale = np.where(guessed, _GUESSED_PRECISION, 1.0)
    lengths = np.linalg.norm(joints[:, BONES[:, 1]] - joints[:, BONES[:, 0]], axis=2)
    volume = mixture.sigma_m.prod() * math.tau**1.5
    peak = mixture.share / volume / (1 + lengths / mixture.sigma_m.mean() / math.sqrt(math.tau))
    peak *= precision_scale**2
    likelihood = Likelihood(
        np.zeros(len(joints)),
        np.zeros((len(joints), 7)),
        np.zeros((len(BONES), 3)),
        np.zeros(len(BONES)),
        np.zeros((2, 3)),
    )
    _accumulate(
        xyz,
        axes,
        frame,
        joints,
        velocity,
        1 / mixture.sigma_m,
        precision_scale,
        peak / mixture.ghost_density,
        pivot_m,
        *likelihood,
    )
    return likelihood


@kernel()
def _accumulate(
    xyz: Floats,
    axes: Floats,
    frame: Ints,
    joints: Floats,
    velocity: Floats,
    inverse_sigma: Floats,
    precision_scale: Floats,
    peak: Floats,
    pivot: Floats,
    log_likelihood: Floats,
    gradient: Floats,
    bone_gradient: Floats,
    points: Floats,
    residual_sums: Floats,
) -> None:
    bones = len(BONES)
    relative, residual, span = (
        np.empty((joints.shape[1], 3)),
        np.empty((bones, 3)),
        np.empty((bones, 3)),
    )
    density, fraction, slope, arm = np.empty(bones), np.empty(bones), np.empty(3), np.empty(3)
    for i in range(len(xyz)):
        f, total = frame[i], 1.0
        for joint in range(len(relative)):
            x, y = joints[f, joint, 0] - xyz[i, 0], joints[f, joint, 1] - xyz[i, 1]
            z = joints[f, joint, 2] - xyz[i, 2]
            for k in range(3):
                relative[joint, k] = axes[i, k, 0] * x + axes[i, k, 1] * y + axes[i, k, 2] * z
        for b in range(bones):
            along, length, mahalanobis = 0.0, 1e-12, 0.0
            for k in range(3):
                residual[b, k] = (
                    -relative[BONES[b, 0], k] * inverse_sigma[k] * precision_scale[f, b]
                )
                span[b, k] = (
                    relative[BONES[b, 1], k] * inverse_sigma[k] * precision_scale[f, b]
                    + residual[b, k]
                )
                along += residual[b, k] * span[b, k]
                length += span[b, k] ** 2
            fraction[b] = min(max(along / length, 0.0), 1.0)
            for k in range(3):
                residual[b, k] -= fraction[b] * span[b, k]
                mahalanobis += residual[b, k] ** 2
                span[b, k] = span[b, k] ** 2 / length if 0 < fraction[b] < 1 else 0.0
            # An unknown bone's NaN fails the test.
            density[b] = peak[f, b] * math.exp(-mahalanobis / 2) if mahalanobis < 40 else 0.0
            total += density[b]
        log_likelihood[f] += math.log(total)
        for b in range(bones):
            if density[b] == 0:
                continue
            start, end, share, at = BONES[b, 0], BONES[b, 1], density[b] / total, fraction[b]
            points[b] += share
            slope[:] = 0.0
            for k in range(3):
                residual_sums[0, k] += share * (residual[b, k] / inverse_sigma[k]) ** 2
                residual_sums[1, k] += share * (1 - span[b, k])
                for j in range(3):
                    slope[j] += (
                        share
                        * residual[b, k]
                        * inverse_sigma[k]
                        * precision_scale[f, b]
                        * axes[i, k, j]
                    )
            for k in range(3):
                arm[k] = (1 - at) * joints[f, start, k] + at * joints[f, end, k] - pivot[k]
                speed = (1 - at) * velocity[f, start, k] + at * velocity[f, end, k]
                bone_gradient[b, k] += slope[k]
                gradient[f, 3 + k] += slope[k]
                gradient[f, 6] += slope[k] * speed
            gradient[f, 0] += arm[1] * slope[2] - arm[2] * slope[1]
            gradient[f, 1] += arm[2] * slope[0] - arm[0] * slope[2]
            gradient[f, 2] += arm[0] * slope[1] - arm[1] * slope[0]
