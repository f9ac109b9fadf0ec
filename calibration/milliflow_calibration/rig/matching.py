"""A sample of a capture's points with its skeletons, and the optimiser that fits a rig to them."""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from milliflow.arrays import Bools, Floats, Ints
from milliflow.body.skeleton import BONES, JOINTS
from milliflow.frames import Frame
from milliflow_calibration.clouds import Clouds
from milliflow_calibration.rig.geometry import Rig
from milliflow_calibration.rig.likelihood import (
    Likelihood,
    Mixture,
    evaluate_likelihood,
    line_of_sight_axes,
)
from milliflow_calibration.skeletons import TORSO, Skeletons

STEP_SCALES = np.array([0.1, 0.1, 0.1, 0.05, 0.05, 0.05, 0.1])
"""A rotation (rad), a translation (m) and a delay (s) that change the fit about equally."""

_VELOCITY_STEP_S = 0.05
_SKIN_M, _ECHO_M = 0.07, 0.065
_HAND = 0.3  # How far echoes go on past the wrist, in forearms.
_SIGMA_SCALE = np.array([0.65, 1, 0.65])  # Range and height fix the pitch, which matters most.
_STRONG_SHARE = 0.75
_GHOST_DENSITY = 0.6  # Far above the true density, so that only the core of each limb counts.
_NECK = JOINTS.index("neck")
_ELBOWS, _WRISTS = (
    [JOINTS.index(f"{side}_{name}") for side in ("left", "right")] for name in ("elbow", "wrist")
)
_HANGING_LENGTH_M = {"head": -0.2, "elbow": 0.28, "wrist": 0.26, "knee": 0.42, "ankle": 0.42}


class Matching:
    """A sample of up to `points` points from `frames` of the `usable` frames.

    Rigs are perturbed about `pivot_m`, the median of the points.
    """

    def __init__(
        self, clouds: Clouds, skeletons: Skeletons, usable: Ints, frames: int, points: int
    ) -> None:
        chosen = usable[np.unique(np.linspace(0, len(usable) - 1, frames).round().astype(int))]
        rng, each = np.random.default_rng(0), points // len(chosen)
        picked = [rng.permutation(_strongest(clouds.frames[index]))[:each] for index in chosen]
        self.xyz: Floats = np.concatenate(picked, dtype=np.float64)
        self.frame = np.repeat(np.arange(len(chosen)), [len(xyz) for xyz in picked])
        self.time_s = clouds.time_s[chosen]
        self.pivot_m: Floats = np.median(self.xyz, axis=0)
        self._axes, self._skeletons = line_of_sight_axes(self.xyz), skeletons
        self._sampled_s = np.inf

    def resample(self, offset_s: float) -> None:
        """Interpolate the skeletons at this offset. Nearby offsets then extrapolate linearly."""
        if offset_s == self._sampled_s:
            return
        moments = self.time_s + offset_s + np.array([[-_VELOCITY_STEP_S], [0], [_VELOCITY_STEP_S]])
        before, seen, after = np.split(self._skeletons.at(moments.ravel()), 3)
        self.known = np.isfinite(seen[..., 0])
        """(frames, 14): the joints that the camera saw. The others are guessed."""
        self._joints = fill_missing_joints(seen)
        self._joints[:, _WRISTS] += _HAND * (self._joints[:, _WRISTS] - self._joints[:, _ELBOWS])
        self._velocity = np.nan_to_num((after - before) / (2 * _VELOCITY_STEP_S))
        self._sampled_s = offset_s

    def joints(self, rig: Rig) -> Floats:
        """(frames, 14, 3) in the radar's axes."""
        joints = rig.to_radar(self._joints + (rig.offset_s - self._sampled_s) * self._velocity)
        # Each sensor sees the skin on its own side of a limb.
        inwards = _SKIN_M * _unit(joints - rig.translation_m)
        return np.asarray(joints + inwards - _ECHO_M * _unit(joints))

    def likelihood(self, rig: Rig, mixture: Mixture) -> Likelihood:
        joints, velocity = self.joints(rig), self._velocity @ rig.matrix.T
        guessed = ~(self.known[:, BONES[:, 0]] & self.known[:, BONES[:, 1]])
        return evaluate_likelihood(
            self.xyz, self._axes, self.frame, joints, velocity, guessed, mixture, self.pivot_m
        )

    def score(self, rig: Rig, mixture: Mixture) -> float:
        """The log-likelihood per point, over that of ghosts alone."""
        self.resample(rig.offset_s)
        return float(self.likelihood(rig, mixture).log_likelihood.sum()) / len(self.xyz)

    def optimise(self, rig: Rig, mixture: Mixture, steps: int, *, only_time: bool = False) -> Rig:
        def cost(step: Floats) -> tuple[float, Floats]:
            likelihood = self.likelihood(rig.perturbed(step * STEP_SCALES, self.pivot_m), mixture)
            gradient, rotation = likelihood.gradient.sum(axis=0), step[:3] * STEP_SCALES[:3]
            gradient[:3] -= np.cross(rotation, gradient[:3]) / 2  # Rotations do not commute.
            return -likelihood.log_likelihood.sum() / len(self.xyz), -gradient * STEP_SCALES / len(
                self.xyz
            )

        self.resample(rig.offset_s)
        bound = 0 if only_time else 6
        found = minimize(
            cost,
            np.zeros(7),
            jac=True,
            method="L-BFGS-B",
            bounds=[(-bound, bound)] * 6 + [(-1, 1)],
            options={"maxfun": steps, "maxiter": steps, "gtol": 2e-4, "ftol": 1e-7},
        )
        return rig.perturbed(found.x * STEP_SCALES, self.pivot_m)

    def refit_mixture(self, rig: Rig, mixture: Mixture, rounds: int = 3) -> Mixture:
        """Fit the mixture by expectation maximisation, then narrow it by `_SIGMA_SCALE`."""
        self.resample(rig.offset_s)
        for _ in range(rounds):
            likelihood = self.likelihood(rig, mixture)
            squared, free = likelihood.residual_sums + 1e-9
            share = likelihood.points + likelihood.points.mean() / 10 + 1e-9
            mixture = Mixture(
                np.sqrt(squared / free).clip(0.02, 0.25), share / share.sum(), _GHOST_DENSITY
            )
        return mixture._replace(sigma_m=mixture.sigma_m * _SIGMA_SCALE)

    def best_offset(self, rig: Rig, mixture: Mixture, offsets_s: Floats) -> Rig:
        rigs = [replace(rig, offset_s=float(offset_s)) for offset_s in offsets_s]
        return max(rigs, key=lambda candidate: self.score(candidate, mixture))


def _strongest(frame: Frame) -> Floats:
    """The weaker points are mostly the edges of a beam, or multipath from the floor."""
    if frame.intensity is None:
        return frame.xyz
    return frame.xyz[np.argsort(-frame.intensity)[: math.ceil(_STRONG_SHARE * len(frame.xyz))]]


def has_torso(known: Bools) -> Bools:
    """Which frames have a shoulder and a hip, which `fill_missing_joints` needs."""
    return np.asarray(known[:, TORSO[:2]].any(axis=1) & known[:, TORSO[2:]].any(axis=1))


def fill_missing_joints(joints: Floats) -> Floats:
    """Guess the joints that were not seen, (frames, 14, 3), with missing limbs hanging down."""
    joints = joints.copy()
    for right, left in (TORSO[:2], TORSO[2:]):  # Seen from the side, one hides the other.
        pair = joints[:, [right, left]]
        joints[:, [right, left]] = np.where(np.isnan(pair), pair[:, ::-1], pair)
    neck = joints[:, _NECK]
    joints[:, _NECK] = np.where(np.isnan(neck), joints[:, TORSO[:2]].mean(axis=1), neck)
    down = _unit(joints[:, TORSO[2:]].sum(axis=1) - joints[:, TORSO[:2]].sum(axis=1))
    for start, end in BONES:
        if length_m := _HANGING_LENGTH_M.get(JOINTS[end].rpartition("_")[2]):
            unseen = np.isnan(joints[:, end, 0])
            joints[unseen, end] = joints[unseen, start] + length_m * down[unseen]
    return joints


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
