"""A sample of a capture's points with its skeletons, and the climb to the rig that fits them."""

import math
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from milliflow.arrays import Bools, Floats, Ints
from milliflow.body.skeleton import BONES, JOINTS
from milliflow.frames import Frame
from milliflow_calibration.clouds import Clouds
from milliflow_calibration.rig.geometry import Rig
from milliflow_calibration.rig.likelihood import Blur, Evidence, sight_axes, weigh
from milliflow_calibration.skeletons import TRUNK, Skeletons

UNITS = np.array([0.1, 0.1, 0.1, 0.05, 0.05, 0.05, 0.1])
"""Steps of a turn, a shift and a delay that matter about equally."""

_SPEED_S = 0.05
_SKIN_M, _ECHO_M = 0.07, 0.065
_HAND = 0.3  # How far echoes go on past the wrist, in forearms.
_SHARPEN = np.array([0.65, 1, 0.65])  # Range and height fix the pitch, which matters most.
_STRONG_SHARE = 0.75
_GHOSTS = 0.6  # Far denser than they are, so that only the core of each limb counts.
_NECK = JOINTS.index("neck")
_ELBOWS, _WRISTS = (
    [JOINTS.index(f"{side}_{name}") for side in ("left", "right")] for name in ("elbow", "wrist")
)
_HANGS_M = {"head": -0.2, "elbow": 0.28, "wrist": 0.26, "knee": 0.42, "ankle": 0.42}


class Matching:
    """Up to `points` points from some of the `usable` frames. Rigs turn about `pivot_m`."""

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
        self._axes, self._skeletons = sight_axes(self.xyz), skeletons
        self._sampled_s = np.inf

    def resample(self, offset_s: float) -> None:
        """Until the next call, joints are taken to move in straight lines from this offset."""
        if offset_s == self._sampled_s:
            return
        moments = self.time_s + offset_s + np.array([[-_SPEED_S], [0], [_SPEED_S]])
        before, seen, after = np.split(self._skeletons.at(moments.ravel()), 3)
        self.known = np.isfinite(seen[..., 0])
        """(frames, 14): the joints that the camera saw. The others are guessed."""
        self._joints = completed(seen)
        self._joints[:, _WRISTS] += _HAND * (self._joints[:, _WRISTS] - self._joints[:, _ELBOWS])
        self._velocity = np.nan_to_num((after - before) / (2 * _SPEED_S))
        self._sampled_s = offset_s

    def joints(self, rig: Rig) -> Floats:
        """(frames, 14, 3) in the radar's axes."""
        joints = rig.to_radar(self._joints + (rig.offset_s - self._sampled_s) * self._velocity)
        # Each sensor sees the skin on its own side of a limb.
        inwards = _SKIN_M * _unit(joints - rig.translation_m)
        return np.asarray(joints + inwards - _ECHO_M * _unit(joints))

    def evidence(self, rig: Rig, blur: Blur) -> Evidence:
        joints, velocity = self.joints(rig), self._velocity @ rig.matrix.T
        guessed = ~(self.known[:, BONES[:, 0]] & self.known[:, BONES[:, 1]])
        return weigh(
            self.xyz, self._axes, self.frame, joints, velocity, guessed, blur, self.pivot_m
        )

    def score(self, rig: Rig, blur: Blur) -> float:
        """The log-likelihood per point, over that of ghosts alone."""
        self.resample(rig.offset_s)
        return float(self.evidence(rig, blur).log_likelihood.sum()) / len(self.xyz)

    def optimise(self, rig: Rig, blur: Blur, steps: int, *, only_time: bool = False) -> Rig:
        def cost(step: Floats) -> tuple[float, Floats]:
            evidence = self.evidence(rig.nudged(step * UNITS, self.pivot_m), blur)
            pull, turn = evidence.pull.sum(axis=0), step[:3] * UNITS[:3]
            pull[:3] -= np.cross(turn, pull[:3]) / 2  # Turns do not commute.
            return -evidence.log_likelihood.sum() / len(self.xyz), -pull * UNITS / len(self.xyz)

        self.resample(rig.offset_s)
        reach = 0 if only_time else 6
        found = minimize(
            cost,
            np.zeros(7),
            jac=True,
            method="L-BFGS-B",
            bounds=[(-reach, reach)] * 6 + [(-1, 1)],
            options={"maxfun": steps, "maxiter": steps, "gtol": 2e-4, "ftol": 1e-7},
        )
        return rig.nudged(found.x * UNITS, self.pivot_m)

    def refit_blur(self, rig: Rig, blur: Blur, rounds: int = 3) -> Blur:
        """Steps of expectation maximisation, and then a little narrower."""
        self.resample(rig.offset_s)
        for _ in range(rounds):
            evidence = self.evidence(rig, blur)
            squares, free = evidence.squares + 1e-9
            share = evidence.points + evidence.points.mean() / 10 + 1e-9
            blur = Blur(np.sqrt(squares / free).clip(0.02, 0.25), share / share.sum(), _GHOSTS)
        return blur._replace(sigma_m=blur.sigma_m * _SHARPEN)

    def best_offset(self, rig: Rig, blur: Blur, offsets_s: Floats) -> Rig:
        rigs = [replace(rig, offset_s=float(offset_s)) for offset_s in offsets_s]
        return max(rigs, key=lambda candidate: self.score(candidate, blur))


def _strongest(frame: Frame) -> Floats:
    """The weaker points are mostly a beam's skirt, or echoes by way of the floor."""
    if frame.intensity is None:
        return frame.xyz
    return frame.xyz[np.argsort(-frame.intensity)[: math.ceil(_STRONG_SHARE * len(frame.xyz))]]


def has_trunk(known: Bools) -> Bools:
    """Which frames have a shoulder and a hip, which `completed` needs."""
    return np.asarray(known[:, TRUNK[:2]].any(axis=1) & known[:, TRUNK[2:]].any(axis=1))


def completed(joints: Floats) -> Floats:
    """Limbs that were not seen hang down."""
    joints = joints.copy()
    for right, left in (TRUNK[:2], TRUNK[2:]):  # Seen from the side, one hides the other.
        pair = joints[:, [right, left]]
        joints[:, [right, left]] = np.where(np.isnan(pair), pair[:, ::-1], pair)
    neck = joints[:, _NECK]
    joints[:, _NECK] = np.where(np.isnan(neck), joints[:, TRUNK[:2]].mean(axis=1), neck)
    down = _unit(joints[:, TRUNK[2:]].sum(axis=1) - joints[:, TRUNK[:2]].sum(axis=1))
    for start, end in BONES:
        if length_m := _HANGS_M.get(JOINTS[end].rpartition("_")[2]):
            unseen = np.isnan(joints[:, end, 0])
            joints[unseen, end] = joints[unseen, start] + length_m * down[unseen]
    return joints


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.linalg.norm(vectors, axis=-1, keepdims=True))
