"""Windows of motion capture, chosen so that each can follow the motion before it."""

import zlib
from typing import Literal

import numpy as np

from milliflow.arrays import Bools, Floats, Ints
from milliflow.errors import InputError
from milliflow_training.datasets.mocap import RATE_HZ, Mocap
from milliflow_training.motion import geometry
from milliflow_training.motion.annotation import annotate
from milliflow_training.motion.body import Build
from milliflow_training.motion.geometry import ANKLES, WRISTS
from milliflow_training.motion.kinematics import MIRRORED_JOINTS, resample
from milliflow_training.motion.segments import ActivityLabels, Segment

Split = Literal["train", "held_out"]

HELD_OUT_ONE_IN = 7
_HELD_OUT_REMAINDER = 6  # Of CMU's subjects, these have some of every kind of motion.
CANDIDATES = 24
"""How many random starts are compared with the previous pose. More would repeat the best ones."""

_SAME_PERSON = [
    ("cmu/13", "cmu/14", "cmu/15"),
    ("cmu/18", "cmu/19", "cmu/20", "cmu/21", "cmu/22", "cmu/23"),
    ("cmu/33", "cmu/34"),
    ("cmu/79", "cmu/80"),
    ("cmu/111", "cmu/113", "cmu/114"),
    ("cmu/141", "cmu/143"),
]
"""Subject numbers that share a session or a script, and so may be the same people."""
_MATCHED_JOINTS = ANKLES + WRISTS


def split_of(subject: str) -> Split:
    """A subject's side of the split, which depends on its name alone."""
    name = next((group[0] for group in _SAME_PERSON if subject in group), subject)
    return (
        "held_out"
        if zlib.crc32(name.encode()) % HELD_OUT_ONE_IN == _HELD_OUT_REMAINDER
        else "train"
    )


class CapturedMotion:
    """One split of the motion capture, with a label for every frame."""

    def __init__(self, mocap: Mocap, split: Split, labels: ActivityLabels) -> None:
        clips = [clip for clip in mocap.clips if split_of(clip.subject) == split]
        if not clips:
            raise InputError(f"the motion capture has no subject in the {split} split. Import more")
        self.subjects = sorted({clip.subject for clip in clips})
        self._joints, self._labels, total = mocap.joints, labels, len(mocap.joints)
        self._activity = np.full(total, geometry.UNLABELLED, np.int16)
        self._seated, self._walking, running, standing = np.zeros((4, total), np.bool_)
        self._last = np.zeros(total, np.int32)
        """For each frame, the last standing frame of its clip."""
        self._leg_m = np.ones(total, np.float32)
        for clip in clips:
            joints, frames = mocap.joints_of(clip), slice(clip.start, clip.stop)
            found = annotate(joints, clip.description, labels)
            self._activity[frames], self._seated[frames] = found.activity, found.seated
            self._walking[frames], running[frames] = found.walking, found.running
            on_floor = joints[:, ANKLES, 2].min(axis=1) < 0.2
            standing[frames] = (found.posture == geometry.STANDING) & on_floor
            self._last[frames] = clip.start + np.flatnonzero(standing[frames]).max(initial=0)
            self._leg_m[frames] = geometry.leg_length_of(joints[0])
        self._standing = np.flatnonzero(standing)
        self._gaits = {"walk": self._walking, "run": running}
        starts = self._standing[self._last[self._standing] - self._standing >= 0.7 * RATE_HZ]
        sits = np.flatnonzero(self._seated)
        self._starts = {
            "everyday": starts[~(self._walking | running)[starts]],
            "walk": _lasting(starts, self._walking, 1.0),
            "run": _lasting(starts, running, 0.6),
            "sit": starts[np.isin(np.minimum(starts + 45, self._last[starts]), sits)],
        }
        for name in ("jump", "boxing", "jumping_jacks"):
            if labels.of(name) != labels.unknown:
                self._starts[name] = _lasting(starts, self._activity == labels.of(name), 0.6)
        self._walking = self._walking | running

    def has(self, kind: str) -> bool:
        return len(self._starts.get(kind, ())) > 0

    def draw(
        self,
        kind: str,
        build: Build,
        seconds: float,
        previous: Floats | None,
        rng: np.random.Generator,
    ) -> Segment:
        """About `seconds` of `kind` at this body's size and pace, from standing to standing.

        It starts in a pose like the last two frames of `previous`. It is shorter if the clip or
        the gait ends, and longer if the person is not standing by then.
        """
        starts = self._starts[kind]
        mirror, pace = rng.random() < 0.5, build.pace**0.7 * rng.uniform(0.9, 1.1)
        candidates = starts[rng.integers(len(starts), size=CANDIDATES)]
        start = int(candidates[0])
        if previous is not None:
            pairs = self._joints[candidates[:, None] + np.arange(2)]
            features = _features(np.concatenate([_mirror(pairs, mirror), previous[None, -2:]]))
            start = int(candidates[np.abs(features[:-1] - features[-1]).sum(1).argmin()])
        stop = min(start + max(round(seconds * RATE_HZ * pace), 15), int(self._last[start]))
        if kind in self._gaits and len(ends := np.flatnonzero(~self._gaits[kind][start:stop])):
            stop = min(start + max(int(ends[0]), 15), stop)
        stop = int(self._standing[self._standing.searchsorted(stop)])
        position = np.arange(0, stop - start, pace)
        joints = resample(self._joints[start : stop + 1].copy(), position)
        joints *= build.leg_m / self._leg_m[start]
        frames = start + position.astype(np.intp)
        activity = self._activity[frames]
        return Segment(
            _mirror(joints, mirror),
            self._labels.mirrored[activity] if mirror else activity,
            seated=self._seated[frames],
            walking=self._walking[frames],
        )


def _lasting(starts: Ints, mask: Bools, seconds: float) -> Ints:
    """The starts from which `mask` holds for `seconds`."""
    span, total = round(seconds * RATE_HZ), np.cumsum(mask)
    return np.asarray(
        starts[total[np.minimum(starts + span, len(mask) - 1)] - total[starts] == span]
    )


def _mirror(joints: Floats, mirror: bool) -> Floats:
    return np.ascontiguousarray(joints[..., MIRRORED_JOINTS, :] * [-1, 1, 1]) if mirror else joints


def _features(pairs: Floats) -> Floats:
    """What motion matching compares, from (n, 2 frames, 14, 3): where hands and feet are going."""
    ends = pairs[:, :, _MATCHED_JOINTS] - geometry.pelvis_of(pairs[:, :1])[:, :, None]
    vectors = np.concatenate([ends[:, 0], 5 * (ends[:, 1] - ends[:, 0])], axis=1)
    turn = np.exp(-1j * geometry.heading_of(pairs[:, 0]))[:, None]
    flat = (vectors[..., 0] + 1j * vectors[..., 1]) * turn
    return np.concatenate([flat.real, flat.imag, vectors[..., 2]], axis=1)
