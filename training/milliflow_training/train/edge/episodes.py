"""Training episodes: one track each, seen through the runtime's own tracker and features."""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from milliflow.arrays import Floats, Ints
from milliflow.body.skeleton import JOINTS
from milliflow.inference import features
from milliflow.preprocess.points import COLUMNS, DOPPLER, subsample
from milliflow.tracking.whole_scene import ONE_PERSON, tracker_for
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.labels import MAX_JUMP_M, NO_PART, label_points
from milliflow_training.train.edge.augment import augment, mirror
from milliflow_training.train.edge.clip import FLOW, PART, Clip
from milliflow_training.train.edge.recipe import Augment

_SENSOR = np.zeros(3)
_MIN_STRIDE = 0.72  # Below 1, some frames are used twice.


class Episode(NamedTuple):
    """Inputs and labels, with frames as the first axis. Absent labels are NaN or -1."""

    points: Floats
    mask: Floats
    context: Floats
    flow: Floats
    part: Ints
    joints: Floats
    joint_flow: Floats
    activity: Ints


class EpisodeMaker:
    """Cuts, varies and labels episodes of a fixed size."""

    def __init__(
        self, classes: tuple[str, ...], frames: int, slots: int, *, whole_scene: bool = False
    ) -> None:
        self._classes, self._frames, self._slots = classes, frames, slots
        self._tracker = tracker_for(ONE_PERSON, whole_scene=whole_scene)

    def plain(self, sequence: Sequence, start: int) -> Episode:
        """The frames from `start` as they were recorded."""
        return self._observe(self._cut(sequence, start, self._frames, 1))

    def varied(self, sequences: list[Sequence], settings: Augment, rng: Generator) -> Episode:
        """A random, augmented episode."""
        sequence = sequences[rng.integers(len(sequences))]
        period_s = sequence.info.period_s
        stride, step_s = _rate(period_s, settings, rng)
        if sequence.has_only_point_labels:  # They hold for the recorded step alone.
            stride, step_s = 1, period_s
        clip = self._draw(sequence, self._frames, stride, rng)
        if rng.random() < settings.switch_activity:
            clip.keep_frames(np.arange(len(clip)) <= rng.uniform(0.2, 0.8) * self._frames)
        # Without a change of activity to learn from, the state would latch on to the first one.
        alike = [
            other
            for other in sequences
            if (other.info.subject, other.info.period_s) == (sequence.info.subject, period_s)
        ]
        while len(clip) < self._frames:
            other = alike[rng.integers(len(alike))]
            clip.extend(self._draw(other, self._frames - len(clip), stride, rng))
        clip.cloud[:, DOPPLER] *= clip.step_s / step_s
        clip.step_s = step_s
        if rng.random() < settings.mirror:
            mirror(clip, self._classes)
        augment(clip, settings, rng)
        return self._observe(clip)

    def _draw(self, sequence: Sequence, length: int, stride: float, rng: Generator) -> Clip:
        starts = rng.integers(max(len(sequence) - round(length * stride), 0) + 1, size=3)
        # Prefer a stretch with skeletons, which teaches every head.
        start = max(starts, key=lambda i: bool(np.isfinite(sequence.joints[i]).any()))
        return self._cut(sequence, int(start), length, stride)

    def _cut(self, sequence: Sequence, start: int, length: int, stride: float) -> Clip:
        name = sequence.info.activity
        activity = self._classes.index(name) if name in self._classes else -1
        return Clip.cut(sequence, start, length, stride, activity)

    def _observe(self, clip: Clip) -> Episode:
        offsets, following = clip.offsets, clip.next_joints()
        # The paper's limit on a joint's jump is for its own frame rate.
        max_jump_m = MAX_JUMP_M * max(1.0, clip.step_s / 0.1)
        xyz = np.ascontiguousarray(clip.cloud[:, :3])
        flow, part = label_points(
            xyz, offsets, clip.joints, following, reach_m=clip.reach_m, max_jump_m=max_jump_m
        )
        given = np.r_[np.diff(clip.tick) == 1, False][clip.frame] & np.isnan(flow[:, 0])
        flow[given] = clip.cloud[given, FLOW]
        part = np.where(part == NO_PART, clip.cloud[:, PART].astype(np.int8), part)
        joint_flow = following - clip.joints
        joint_flow[np.linalg.norm(joint_flow, axis=-1) > max_jump_m] = np.nan
        if clip.flat:
            clip.cloud[:, 2] = flow[:, 2] = joint_flow[..., 2] = 0
            part[:], clip.activity[:], clip.joints[:] = NO_PART, -1, np.nan

        episode, before = self._blank(clip.step_s), None
        self._tracker.reset()
        slot, clouds = 0, np.ascontiguousarray(clip.cloud[:, :COLUMNS])
        for index, ticks in enumerate(np.diff(clip.tick, prepend=clip.tick[0] - 1).tolist()):
            cloud = clouds[offsets[index] : offsets[index + 1]]
            if not (people := self._tracker.update(cloud, min(ticks * clip.step_s, 1.0))):
                continue
            (now,) = people
            if now.new and slot:
                break  # The runtime would clear the state here.
            chosen = subsample(cloud, np.flatnonzero(now.members), self._slots)
            features.write_points(
                episode.points[slot], episode.mask[slot], cloud[chosen], now.position, _SENSOR
            )
            features.write_context(
                episode.context[slot], now, before, clip.step_s, paired=ticks == 1
            )
            episode.flow[slot, : len(chosen)] = flow[offsets[index] + chosen]
            episode.part[slot, : len(chosen)] = part[offsets[index] + chosen]
            episode.joints[slot] = clip.joints[index] - now.position
            episode.joint_flow[slot] = joint_flow[index]
            episode.activity[slot] = clip.activity[index]
            slot, before = slot + 1, now
        if slot:
            episode.flow[slot - 1] = episode.joint_flow[slot - 1] = np.nan
        return episode

    def _blank(self, step_s: float) -> Episode:
        frames, slots = self._frames, self._slots
        context = np.zeros((frames, features.CONTEXT_FEATURES), np.float32)
        context[:, features.STEP] = step_s
        return Episode(
            points=np.zeros((frames, slots, features.POINT_FEATURES), np.float32),
            mask=np.zeros((frames, slots), np.float32),
            context=context,
            flow=np.full((frames, slots, 3), np.nan, np.float32),
            part=np.full((frames, slots), NO_PART, np.int64),
            joints=np.full((frames, len(JOINTS), 3), np.nan, np.float32),
            joint_flow=np.full((frames, len(JOINTS), 3), np.nan, np.float32),
            activity=np.full(frames, -1, np.int64),
        )


def _rate(period_s: float, settings: Augment, rng: Generator) -> tuple[float, float]:
    """How many frames to advance, and how long to say that took. Any mismatch is pace."""
    step_s = period_s
    if rng.random() < settings.other_rate:
        step_s = rng.uniform(features.MIN_STEP_S, features.MAX_STEP_S)
    stride = step_s / period_s * math.exp(settings.pace * rng.triangular(-1, 0, 1))
    if rng.random() < 0.3:  # Some episodes keep their frames exactly as the radar gave them.
        stride = max(1, round(stride))
    return max(stride, _MIN_STRIDE), step_s
