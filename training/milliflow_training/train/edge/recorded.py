"""Clips cut from a dataset's sequences."""

import math

import numpy as np
from numpy.random import Generator

from milliflow.arrays import Bools, Floats, Ints
from milliflow.body.activity import STILL_ACTIVITIES
from milliflow.inference.features import MAX_STEP_S, MIN_STEP_S, WALKER_HEIGHT_M
from milliflow.preprocess.points import DOPPLER
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.labels import NO_PART
from milliflow_training.motion.geometry import CROUCHING, SITTING, posture_of, trunk_centre
from milliflow_training.networks.edge import POSTURE_CLASSES
from milliflow_training.train.corpus import follow_subject
from milliflow_training.train.edge.augment import augment, freeze
from milliflow_training.train.edge.clip import FLOW, PART, Clip
from milliflow_training.train.edge.recipe import Augment, EdgeData

_MIN_STRIDE = 0.72  # Below 1, some frames are used twice.
_ANKLE_HEIGHT_M = 0.08
_LOW_POSTURES = np.isin(POSTURE_CLASSES, ("sitting", "lying"))


class Recording:
    """A sequence, with what the recipe's `data` says of its labels."""

    def __init__(self, sequence: Sequence, data: EdgeData, classes: tuple[str, ...]) -> None:
        self.sequence, self.data, self.classes = sequence, data, classes
        # Found once, here, or every worker would run the tracker again.
        self._centre, self._posture = self._find_centre(), self._find_posture()

    def cut(self, start: int, length: int, stride: float = 1) -> Clip:
        """Up to `length` frames from index `start`, `stride` frame numbers apart.

        A moment between two frames takes the nearer one's points, carried along their bones.
        """
        sequence = self.sequence
        moments = sequence.number[start] + stride * np.arange(2 * length)
        nearest = _find(sequence.number, np.round(moments))
        tick = np.flatnonzero(nearest >= 0)[:length]
        moments, nearest = moments[tick], nearest[tick]
        first, counts = sequence.offsets[nearest], np.diff(sequence.offsets)[nearest]
        rows = np.arange(counts.sum()) + np.repeat(first - (np.cumsum(counts) - counts), counts)
        arrays = (sequence.xyz, sequence.doppler, sequence.intensity, sequence.flow, sequence.part)
        cloud = np.column_stack([array[rows] for array in arrays]).astype(np.float32)
        if stride != 1 or not sequence.has_only_point_labels:
            cloud[:, FLOW], cloud[:, PART] = np.nan, NO_PART
        names = self.data.activities or (sequence.info.activity,)
        clip = Clip(
            step_s=sequence.info.period_s * stride,
            cloud=cloud,
            frame=np.repeat(np.arange(len(tick)), counts),
            tick=tick,
            joints=sequence.joints[nearest],
            centre=self._centre[nearest],
            activity=np.tile(
                np.array([c in names for c in self.classes] or [False]), (len(tick), 1)
            ),
            posture=self._posture[nearest],
            fall=np.full(len(tick), 0.0 if self._shows_no_fall else np.nan),
            reach_m=sequence.info.reach_m,
        )
        if stride != round(stride):
            clip.change_pose(_joints_at(sequence, moments))
        if (mount := sequence.info.mount) is not None:
            clip.transform(
                mount.model_copy(update={"yaw_rad": 0.0}).room_from_sensor[:, :3],
                np.zeros(3, np.float32),
            )
            clip.sensor_height_m = mount.position_m[2]
        return clip

    def draw(self, length: int, stride: float, rng: Generator) -> Clip:
        """A random stretch. It prefers one with skeletons, or else with more points."""
        sequence, span = self.sequence, round(length * stride)

        def preference(start: int) -> tuple[bool, bool]:
            points = sequence.offsets[min(start + span, len(sequence))] - sequence.offsets[start]
            return bool(np.isfinite(sequence.joints[start]).any()), bool(points > span)

        starts = rng.integers(max(len(sequence) - span, 0) + 1, size=3).tolist()
        return self.cut(max(starts, key=preference), length, stride)

    @property
    def _shows_no_fall(self) -> bool:
        """A clip that may show one has no label, since nothing says when the fall happens."""
        names = self.data.activities or (self.sequence.info.activity,)
        return not any(name is None or "fall" in name.casefold() for name in names)

    def _find_centre(self) -> Floats:
        """(frames, 3): the trunk's centre, or else where the runtime's tracker has the person."""
        centre = trunk_centre(self.sequence.joints)
        if np.isnan(centre).any():
            for index, (_, person) in enumerate(follow_subject(self.sequence, whole_scene=False)):
                if person is not None and np.isnan(centre[index]).any():
                    centre[index] = person.position
        known = np.flatnonzero(np.isfinite(centre).all(1))
        if not len(known):
            place = np.median(self.sequence.xyz, 0) if len(self.sequence.xyz) else (0, 2, 0)
            return np.tile(place, (len(centre), 1)).astype(np.float32)
        frames = np.arange(len(centre))
        columns = [np.interp(frames, known, column) for column in centre[known].T]
        return np.column_stack(columns).astype(np.float32)

    def _find_posture(self) -> Bools:
        """(frames, 5): the skeleton's posture, or else those that the recipe allows."""
        joints, mount = self.sequence.joints, self.sequence.info.mount
        posture = np.tile(np.isin(POSTURE_CLASSES, self.data.postures), (len(joints), 1))
        whole = np.flatnonzero(np.isfinite(joints).all((1, 2)))
        if len(whole):
            level = joints[whole] @ mount.room_from_sensor[:, :3].T if mount else joints[whole]
            found = posture_of(level)
            posture[whole] = found[:, None] == np.arange(len(POSTURE_CLASSES))
            # A skeleton does not show whether there is a seat under bent legs.
            if "sitting" in self.data.postures or not self.data.postures:
                posture[whole, SITTING] |= found == CROUCHING
        return posture


def recorded_clip(
    recordings: list[Recording], frames: int, settings: Augment, rng: Generator
) -> Clip:
    """A random, augmented clip."""
    recording = recordings[rng.integers(len(recordings))]
    info = recording.sequence.info
    stride, step_s = _rate(info.period_s, settings, rng)
    if recording.sequence.has_only_point_labels:  # They hold for the recorded step alone.
        stride, step_s = 1, info.period_s
    clip = recording.draw(frames, stride, rng)
    if rng.random() < settings.switch_activity:
        clip.keep_frames(np.arange(len(clip)) <= rng.uniform(0.2, 0.8) * frames)
    # Without a change of activity to learn from, the state would latch on to the first one.
    alike = [
        other
        for other in recordings
        if (other.sequence.info.subject, other.sequence.info.period_s)
        == (info.subject, info.period_s)
    ]
    while len(clip) < frames:
        clip.extend(alike[rng.integers(len(alike))].draw(frames - len(clip), stride, rng))
    clip.cloud[:, DOPPLER] *= clip.step_s / step_s
    clip.step_s = step_s
    if settings.freeze and rng.random() < settings.freeze:
        freeze(clip, np.isin(recording.classes or [""], STILL_ACTIVITIES), rng)
    augment(clip, settings, rng)
    clip.sensor_height_m = _sensor_height_m(clip, rng) * (rng.random() >= settings.hide_mount)
    return clip


def _sensor_height_m(clip: Clip, rng: Generator) -> float:
    """Estimated from the body, since augmentation has moved the floor. 0 where it cannot be."""
    whole = np.isfinite(clip.joints).all((1, 2))
    if whole.any():
        return -_floor_z(clip.joints[whole]) + rng.normal(0, 0.04)
    if len(clip.cloud) and clip.posture.any() and not clip.posture[:, _LOW_POSTURES].any():
        return WALKER_HEIGHT_M - float(clip.mean_centre[2]) + rng.normal(0, 0.1)
    return 0.0


def _floor_z(joints: Floats) -> float:
    return float(np.median(joints[..., 2].min(1))) - _ANKLE_HEIGHT_M


def _rate(period_s: float, settings: Augment, rng: Generator) -> tuple[float, float]:
    """How many frames to advance, and how long to say that took. Any mismatch changes the pace."""
    step_s = period_s
    if rng.random() < settings.other_rate:
        step_s = rng.uniform(MIN_STEP_S, MAX_STEP_S)
    stride = step_s / period_s * math.exp(settings.pace * rng.triangular(-1, 0, 1))
    if rng.random() < 0.3:  # Some episodes keep their frames exactly as the radar gave them.
        stride = max(1, round(stride))
    return max(stride, _MIN_STRIDE), step_s


def _find(numbers: Ints, wanted: Floats) -> Ints:
    """The index of each wanted frame number, or -1."""
    index = np.searchsorted(numbers, wanted).clip(max=len(numbers) - 1)
    return np.where(numbers[index] == wanted, index, -1)


def _joints_at(sequence: Sequence, moments: Floats) -> Floats:
    before, after = (_find(sequence.number, edge(moments)) for edge in (np.floor, np.ceil))
    share = (moments % 1)[:, None, None]
    joints = (1 - share) * sequence.joints[before] + share * sequence.joints[after]
    joints[(before < 0) | (after < 0)] = np.nan
    return np.asarray(joints, dtype=np.float32)
