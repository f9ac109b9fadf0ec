"""Recorded skeletons, retargeted to a simulated body and placed in front of the radar."""

from collections.abc import Iterable

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.skeleton import JOINTS
from milliflow.errors import InputError
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.motion.body import Build, place
from milliflow_training.motion.geometry import ANKLES, HIPS
from milliflow_training.motion.recorded import smoothed_at, unbroken_runs
from milliflow_training.simulator.motions import Stance

_HEIGHT_CHAIN = [JOINTS.index(name) for name in ("neck", "left_hip", "left_knee", "left_ankle")]


class Repertoire:
    """The unbroken runs of whole skeletons in some sequences."""

    def __init__(self, sequences: Iterable[Sequence], seconds: float) -> None:
        self._runs: list[tuple[str, Floats, Floats]] = []
        longest = 0.0
        for sequence in sequences:
            for times, run in unbroken_runs(sequence):
                length = float(times[-1])
                longest = max(longest, length)
                if length >= seconds:
                    self._runs.append((sequence.info.name, times, run))
        if not longest:
            raise InputError("the data to replay has no skeletons. Replay data that does")
        if not self._runs:
            raise InputError(
                f"the longest unbroken run of whole skeletons to replay is {longest:.1f} s, but "
                f"a clip lasts {seconds:g} s. Lower --seconds, or replay other data"
            )

    def act(
        self, build: Build, time_s: Floats, rng: np.random.Generator, *, workout: bool = False
    ) -> tuple[str, Floats]:
        """A random clip's source, and its (frames, 14, 3) joints at this body's size and pace."""
        lengths = np.array([times[-1] for _, times, _ in self._runs])
        name, times, run = self._runs[rng.choice(len(lengths), p=lengths / lengths.sum())]
        wanted = time_s * min(build.pace, times[-1] / time_s[-1])
        wanted = wanted + rng.random() * (times[-1] - wanted[-1])
        joints = smoothed_at(wanted, times, run)
        joints[..., :2] -= np.median(joints[:, HIPS, :2], axis=(0, 1))
        joints[..., 2] -= np.median(joints[:, ANKLES, 2].min(axis=1))
        recorded_m = np.median(
            np.linalg.norm(np.diff(run[:, _HEIGHT_CHAIN], axis=1), axis=2).sum(1)
        )
        joints *= sum(build.length_m[bone] for bone in ("spine", "thigh", "shin")) / recorded_m
        joints[..., 2] += build.length_m["ankle"]
        return name, place(joints, *Stance.random(rng, workout=workout))
