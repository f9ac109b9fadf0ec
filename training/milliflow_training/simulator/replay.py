"""Recorded skeletons, acted out by a simulated body."""

from collections.abc import Iterable

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.skeleton import JOINTS
from milliflow.errors import InputError
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.motion.body import ANKLES, HIPS, Build, place
from milliflow_training.simulator.motions import Stance

SMOOTHING_S = 0.08
"""The Gaussian that resamples skeletons. It also calms a tracker's jitter, which no body has."""
MAX_GAP_S = 0.35

_HEIGHT_CHAIN = [JOINTS.index(name) for name in ("neck", "left_hip", "left_knee", "left_ankle")]


class Repertoire:
    """The unbroken runs of whole skeletons in some sequences."""

    def __init__(self, sequences: Iterable[Sequence], seconds: float) -> None:
        self._runs: list[tuple[str, Floats, Floats]] = []
        longest = 0.0
        for sequence in sequences:
            whole = np.isfinite(sequence.joints).all(axis=(1, 2))
            time_s, joints = sequence.number[whole] * sequence.info.period_s, sequence.joints[whole]
            breaks = np.flatnonzero(np.diff(time_s) > MAX_GAP_S) + 1
            for times, run in zip(np.split(time_s, breaks), np.split(joints, breaks), strict=True):
                length = float(np.ptp(times)) if len(times) else 0.0
                longest = max(longest, length)
                if length >= seconds:
                    self._runs.append((sequence.info.name, times - times[0], run))
        if not longest:
            raise InputError("the data to replay has no skeletons. Replay data that does")
        if not self._runs:
            raise InputError(
                f"the longest unbroken run of whole skeletons to replay is {longest:.1f} s, but "
                f"a take lasts {seconds:g} s. Lower --seconds, or replay other data"
            )

    def act(
        self, build: Build, time_s: Floats, rng: np.random.Generator, *, workout: bool = False
    ) -> tuple[str, Floats]:
        """A random clip's source, and its skeletons at this body's size and pace."""
        lengths = np.array([times[-1] for _, times, _ in self._runs])
        name, times, run = self._runs[rng.choice(len(lengths), p=lengths / lengths.sum())]
        wanted = time_s * min(build.pace, times[-1] / time_s[-1])
        wanted = wanted + rng.random() * (times[-1] - wanted[-1])
        joints = np.array([_at(moment, times, run) for moment in wanted])
        joints[..., :2] -= np.median(joints[:, HIPS, :2], axis=(0, 1))
        joints[..., 2] -= np.median(joints[:, ANKLES, 2].min(axis=1))
        theirs = np.median(np.linalg.norm(np.diff(run[:, _HEIGHT_CHAIN], axis=1), axis=2).sum(1))
        joints *= sum(build.length_m[bone] for bone in ("spine", "thigh", "shin")) / theirs
        joints[..., 2] += build.length_m["ankle"]
        return name, place(joints, *Stance.random(rng, workout=workout))


def _at(moment: float, times: Floats, run: Floats) -> Floats:
    near = slice(*np.searchsorted(times, (moment - MAX_GAP_S, moment + MAX_GAP_S)))
    weights = np.exp(-0.5 * ((times[near] - moment) / SMOOTHING_S) ** 2)
    return np.tensordot(weights / weights.sum(), run[near], axes=1)
