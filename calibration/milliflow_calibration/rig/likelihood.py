"""How well skeletons explain radar points.

A point comes from one of the bones, blurred by the limb's girth and by the radar, or it is a ghost
that could be anywhere. Every bone has a share in every point, so the likelihood is smooth.
"""

import math
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Bools, Floats, Ints
from milliflow.body.skeleton import BONES
from milliflow.jit import kernel

_GUESS_FOCUS = 0.5


class Blur(NamedTuple):
    sigma_m: Floats
    """(3,): along the radar's line of sight, across it, and up."""
    share: Floats
    """(bones,): how many of the points each bone gives."""
    ghosts: float
    """Their density per cubic metre, where a body's points integrate to 1."""

    @classmethod
    def even(cls, sigma_m: float) -> "Blur":
        return cls(np.full(3, sigma_m), np.full(len(BONES), 1 / len(BONES)), 0.02)


class Evidence(NamedTuple):
    log_likelihood: Floats
    """(frames,), over that of ghosts alone."""
    pull: Floats
    """(frames, 7): its gradient in a turn about the pivot, a shift and a delay."""
    bone_pull: Floats
    """(bones, 3): its gradient in a shift of one bone."""
    points: Floats
    """(bones,): how many points each bone explains."""
    squares: Floats
    """(2, 3): their squared residuals on the blur's axes, and how many were free to vary."""


def sight_axes(xyz: Floats) -> Floats:
    """(n, 3, 3): the blur's three axes at each point, as rows. Sideways it widens with range."""
    range_m = np.linalg.norm(xyz, axis=1, keepdims=True)
    along = xyz / range_m
    across = np.cross(along, (1e-6, 0, 1))
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    across *= np.median(range_m) / range_m
    return np.stack([along, across, np.cross(across, along)], axis=1)


def weigh(
    xyz: Floats,
    axes: Floats,
    frame: Ints,
    joints: Floats,
    velocity: Floats,
    guessed: Bools,
    blur: Blur,
    pivot_m: Floats,
) -> Evidence:
    """`joints` and `velocity` are (frames, 14, 3) in the radar's axes; `frame` indexes them.

    `guessed`, (frames, bones), marks bones that the camera did not see. They are made so vague
    that they hardly pull, and are there to keep their points from pulling on other bones.
    """
    focus = np.where(guessed, _GUESS_FOCUS, 1.0)
    lengths = np.linalg.norm(joints[:, BONES[:, 1]] - joints[:, BONES[:, 0]], axis=2)
    volume = blur.sigma_m.prod() * math.tau**1.5
    peak = blur.share / volume / (1 + lengths / blur.sigma_m.mean() / math.sqrt(math.tau))
    peak *= focus**2
    evidence = Evidence(
        np.zeros(len(joints)),
        np.zeros((len(joints), 7)),
        np.zeros((len(BONES), 3)),
        np.zeros(len(BONES)),
        np.zeros((2, 3)),
    )
    _weigh(
        xyz,
        axes,
        frame,
        joints,
        velocity,
        1 / blur.sigma_m,
        focus,
        peak / blur.ghosts,
        pivot_m,
        *evidence,
    )
    return evidence


@kernel()
def _weigh(
    xyz: Floats,
    axes: Floats,
    frame: Ints,
    joints: Floats,
    velocity: Floats,
    sharpness: Floats,
    focus: Floats,
    peak: Floats,
    pivot: Floats,
    log_likelihood: Floats,
    pull: Floats,
    bone_pull: Floats,
    points: Floats,
    squares: Floats,
) -> None:
    bones = len(BONES)
    seen, miss, span = np.empty((joints.shape[1], 3)), np.empty((bones, 3)), np.empty((bones, 3))
    density, where, force, arm = np.empty(bones), np.empty(bones), np.empty(3), np.empty(3)
    for i in range(len(xyz)):
        f, total = frame[i], 1.0
        for joint in range(len(seen)):
            x, y = joints[f, joint, 0] - xyz[i, 0], joints[f, joint, 1] - xyz[i, 1]
            z = joints[f, joint, 2] - xyz[i, 2]
            for k in range(3):
                seen[joint, k] = axes[i, k, 0] * x + axes[i, k, 1] * y + axes[i, k, 2] * z
        for b in range(bones):
            along, length, far = 0.0, 1e-12, 0.0
            for k in range(3):
                miss[b, k] = -seen[BONES[b, 0], k] * sharpness[k] * focus[f, b]
                span[b, k] = seen[BONES[b, 1], k] * sharpness[k] * focus[f, b] + miss[b, k]
                along += miss[b, k] * span[b, k]
                length += span[b, k] ** 2
            where[b] = min(max(along / length, 0.0), 1.0)
            for k in range(3):
                miss[b, k] -= where[b] * span[b, k]
                far += miss[b, k] ** 2
                span[b, k] = span[b, k] ** 2 / length if 0 < where[b] < 1 else 0.0
            # An unknown bone's NaN fails the test.
            density[b] = peak[f, b] * math.exp(-far / 2) if far < 40 else 0.0
            total += density[b]
        log_likelihood[f] += math.log(total)
        for b in range(bones):
            if density[b] == 0:
                continue
            start, end, share, at = BONES[b, 0], BONES[b, 1], density[b] / total, where[b]
            points[b] += share
            force[:] = 0.0
            for k in range(3):
                squares[0, k] += share * (miss[b, k] / sharpness[k]) ** 2
                squares[1, k] += share * (1 - span[b, k])
                for j in range(3):
                    force[j] += share * miss[b, k] * sharpness[k] * focus[f, b] * axes[i, k, j]
            for k in range(3):
                arm[k] = (1 - at) * joints[f, start, k] + at * joints[f, end, k] - pivot[k]
                speed = (1 - at) * velocity[f, start, k] + at * velocity[f, end, k]
                bone_pull[b, k] += force[k]
                pull[f, 3 + k] += force[k]
                pull[f, 6] += force[k] * speed
            pull[f, 0] += arm[1] * force[2] - arm[2] * force[1]
            pull[f, 1] += arm[2] * force[0] - arm[0] * force[2]
            pull[f, 2] += arm[0] * force[1] - arm[1] * force[0]
