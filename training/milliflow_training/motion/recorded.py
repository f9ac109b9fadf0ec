"""Exercises replayed from a dataset's skeletons, at another size, pace and range of motion."""

from collections.abc import Iterable

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.skeleton import mirrored
from milliflow_training.datasets.mocap import RATE_HZ
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.motion import geometry
from milliflow_training.motion.body import SIDES, Build
from milliflow_training.motion.geometry import ANKLES, ELBOWS, SHOULDERS, WRISTS
from milliflow_training.motion.keyframes import pose
from milliflow_training.motion.kinematics import LINK_TO, MIRRORED_JOINTS, resample, rotation

SMOOTHING_S = 0.08
"""The Gaussian that resamples skeletons. It also removes a body tracker's jitter."""
MAX_GAP_S = 0.35
MIN_RUN_S = 5.0

# How far the pelvis moves up and down, in leg lengths.
_LEG_EXERCISE_DIP = 0.1
_DEEPEST_DIP = 0.65


def unbroken_runs(sequence: Sequence) -> list[tuple[Floats, Floats]]:
    """The times from 0, and the (frames, 14, 3) joints, of each run of whole skeletons."""
    whole = np.isfinite(sequence.joints).all(axis=(1, 2))
    time_s, joints = sequence.number[whole] * sequence.info.period_s, sequence.joints[whole]
    breaks = np.flatnonzero(np.diff(time_s) > MAX_GAP_S) + 1
    runs = zip(np.split(time_s, breaks), np.split(joints, breaks), strict=True)
    return [(times - times[0], run) for times, run in runs if len(times)]


def smoothed_at(wanted_s: Floats, time_s: Floats, joints: Floats) -> Floats:
    """(wanted, 14, 3): a run's skeletons at other times."""
    reach = int(MAX_GAP_S / np.diff(time_s).min()) + 1
    near = time_s.searchsorted(wanted_s)[:, None] + np.arange(-reach, reach)
    inside, near = (near >= 0) & (near < len(time_s)), near.clip(0, len(time_s) - 1)
    weights = inside * np.exp(-0.5 * ((time_s[near] - wanted_s[:, None]) / SMOOTHING_S) ** 2)
    weights /= weights.sum(axis=1, keepdims=True)
    return np.asarray(np.einsum("fn,fnjc->fjc", weights, joints[near]))


class RecordedExercises:
    """The labelled runs of skeletons in some sequences, and their mirror images."""

    def __init__(self, sequences: Iterable[Sequence]) -> None:
        self._runs: dict[str, list[Floats]] = {}
        for sequence in sequences:
            name = sequence.info.activity
            for time_s, run in unbroken_runs(sequence):
                if name is not None and time_s[-1] >= MIN_RUN_S:
                    joints = smoothed_at(np.arange(0, time_s[-1], 1 / RATE_HZ), time_s, run)
                    joints /= np.median(geometry.leg_length_of(joints))
                    joints[..., 2] -= np.median(joints[:, ANKLES, 2].min(axis=1))
                    self._runs.setdefault(name, []).append(joints)
                    image = np.ascontiguousarray(joints[:, MIRRORED_JOINTS] * [-1, 1, 1])
                    self._runs.setdefault(mirrored(name), []).append(image)

    def has(self, name: str) -> bool:
        return name in self._runs

    def draw(self, name: str, build: Build, seconds: float, rng: np.random.Generator) -> Floats:
        """(frames, 14, 3): up to `seconds` of the exercise."""
        runs = self._runs[name]
        lengths = np.array([len(run) for run in runs])
        run = runs[rng.choice(len(runs), p=lengths / lengths.sum())]
        position = np.arange(round(seconds * RATE_HZ)) * build.pace * rng.uniform(0.85, 1.2)
        position = position[position < len(run) - 1]
        joints = resample(run, position + rng.random() * (len(run) - 1 - position[-1]))
        pelvis_height = geometry.pelvis_of(joints)[:, 2]
        dip = np.ptp(pelvis_height)
        if dip > _LEG_EXERCISE_DIP:
            # The legs make these exercises, so their depth varies and the arms are free.
            top = joints[pelvis_height.argmax()].copy()
            joints = top + rng.uniform(0.75, np.clip(_DEEPEST_DIP / dip, 1.0, 1.45)) * (
                joints - top
            )
            if rng.random() < 0.5:
                _hold_arms(joints, rng)
        joints *= build.leg_m
        joints[..., 2] += build.length_m["ankle"]
        return joints


def _hold_arms(joints: Floats, rng: np.random.Generator) -> None:
    """Give both arms one random fixed pose, in place. Lengths are in legs."""
    upper = rng.uniform(0, 1.5)
    arm = (upper, upper + rng.uniform(0.1, 1.8), rng.uniform(0.1, 0.7))
    turn = rotation(2, float(np.median(geometry.heading_of(joints))) + np.pi / 2)
    directions = pose(arms=(arm, arm)) @ turn.T
    for start, end, name in ((SHOULDERS, ELBOWS, "elbow"), (ELBOWS, WRISTS, "wrist")):
        links = [LINK_TO[f"{side}_{name}"] for side in SIDES]
        joints[:, end] = joints[:, start] + 0.33 * directions[links]
