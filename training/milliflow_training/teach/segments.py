"""Training segments: stretches of the clips, varied, and distortions of them as counter-examples.

Users record what they want recognised, and seldom the rest of everyday life. So most examples of
"none of these" are made from their own clips, by changes that keep the radar's look and destroy
the movement. A distortion that happens to resemble a taught activity does little harm, because
each kind is much rarer than the activity itself.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.spatial.transform import Rotation

from milliflow.arrays import Bools, Floats, Ints
from milliflow_training.teach.examples import SLOTS, Example

NONE, UNLABELLED = 0, -1

_DOPPLER = 3
_LEAD_IN_S = 0.5  # A movement cannot be recognised from its first moments.
_LEAD_OUT_S = 1.5  # Nor is it over as soon as it stops.
_LONGEST_BURST_S = 3.0
_DISTORTED_SHARE = 0.45
_RECORDED_SHARE = 0.4  # Of the counter-examples, where the user has recorded some.


@dataclass
class Segment:
    points: Floats
    """(frames, SLOTS, 4), as in `Example`."""
    mask: Bools
    """(frames, SLOTS)."""
    count: Floats
    speed_mps: Floats
    label: Ints
    """(frames,): a taught class from 1, `NONE` or `UNLABELLED`."""

    def take(self, frames: Ints) -> "Segment":
        return Segment(*(values[frames] for values in vars(self).values()))

    def keep(self, points: Bools) -> None:
        before = self.mask.sum(1).clip(min=1)
        self.mask = self.mask & points
        self.count = self.count * self.mask.sum(1) / before


class SegmentSampler:
    """Draws each taught class equally often. `groups[0]` holds the clips of other activities."""

    def __init__(self, groups: Sequence[Sequence[Example]], rng: np.random.Generator) -> None:
        self._groups = [[item for item in group if len(item.active_frames)] for group in groups]
        self._rng = rng
        self._labels = cache(frame_labels)

    def draw(self, frames: int) -> Segment:
        rng = self._rng
        if rng.random() > _DISTORTED_SHARE:
            return _varied(self._cut(self._any_class(), frames), rng)
        if self._groups[NONE] and rng.random() < _RECORDED_SHARE:
            return _varied(self._cut(NONE, frames), rng)
        segment = self._cut(self._any_class(), frames)
        if rng.random() < 0.15:
            segment = _spliced(
                [segment, *(self._cut(self._any_class(), frames) for _ in "ab")], rng
            )
        else:
            segment = _DISTORTIONS[rng.integers(len(_DISTORTIONS))](segment, rng)
        segment.label[:] = NONE
        return _varied(segment, rng)

    def _any_class(self) -> int:
        return int(self._rng.integers(1, len(self._groups)))

    def _cut(self, label: int, frames: int) -> Segment:
        """From just before a movement begins, a little faster or slower than it was made."""
        rng, group = self._rng, self._groups[label]
        example = group[rng.integers(len(group))]
        inside = example.active_frames[rng.integers(len(example.active_frames))]
        began = example.bursts[example.bursts[:, 0].searchsorted(inside, "right") - 1, 0]
        start = max(began, inside - _LONGEST_BURST_S / example.step_s) - rng.uniform(0, frames / 4)
        tempo = rng.uniform(0.8, 1.25)
        wanted = np.floor(start + tempo * np.arange(frames)).astype(int)
        at = wanted.clip(0, len(example) - 1)
        count = np.where(wanted == at, example.count[at], 0)
        points = example.points[at]
        points[..., _DOPPLER] *= tempo**0.5
        mask = np.arange(SLOTS) < count[:, None]
        return Segment(points, mask, count, example.speed_mps[at], self._labels(example, label)[at])


def frame_labels(example: Example, label: int) -> Ints:
    """The clip's label while the person moves, and `NONE` in its longer pauses."""
    labels = np.full(len(example), NONE)
    if label == NONE:
        return labels
    for start, stop in example.bursts:
        labels[start : stop + round(_LEAD_OUT_S / example.step_s)] = UNLABELLED
        labels[start + min(round(_LEAD_IN_S / example.step_s), (stop - start) // 3) : stop] = label
    return labels


def _varied(segment: Segment, rng: np.random.Generator) -> Segment:
    """The same movement by a person of another size, standing and reflecting a little otherwise."""
    turn = Rotation.from_rotvec(rng.normal(0, (0.1, 0.05, 0.2))).as_matrix()
    xyz = segment.points[..., :3] @ (turn * rng.uniform(0.8, 1.2, 3))
    segment.points[..., :3] = xyz + rng.normal(0, (0.06, 0.05, 0.1))
    segment.keep(rng.random(segment.mask.shape) < rng.uniform(0.6, 1.2))
    segment.count = segment.count * rng.uniform(0.7, 1.5)
    return segment


def _spliced(segments: list[Segment], rng: np.random.Generator) -> Segment:
    """Pieces of a few frames each, from anywhere in several segments."""
    pool = Segment(*map(np.concatenate, zip(*(vars(s).values() for s in segments), strict=True)))
    frames, piece = len(segments[0].count), rng.integers(1, 5)
    starts = rng.choice(np.flatnonzero(pool.count >= pool.count.mean()), frames)
    return pool.take((starts[:, None] + np.arange(piece)).ravel()[:frames] % len(pool.count))


def _sustained(segment: Segment, rng: np.random.Generator) -> Segment:
    """One moment of the movement that goes on and on."""
    frames = len(segment.count)
    moment = rng.choice(np.flatnonzero(segment.count >= segment.count.mean()))
    return segment.take(rng.integers(moment - 1, moment + 2, frames).clip(0, frames - 1))


def _reversed(segment: Segment, rng: np.random.Generator) -> Segment:
    segment.points[..., _DOPPLER] *= rng.choice((-1, 1))
    return segment.take(np.arange(len(segment.count))[::-1])


def _reoriented(segment: Segment, rng: np.random.Generator) -> Segment:
    """Upside down, back to front or on its side."""
    axis = np.eye(3)[rng.integers(3)]
    turn = Rotation.from_rotvec(axis * rng.uniform(np.pi / 2, 3 * np.pi / 2)).as_matrix()
    segment.points[..., :3] = segment.points[..., :3] @ turn
    segment.points[..., _DOPPLER] *= rng.choice((-1, 1))
    return segment


def _fidgeting(segment: Segment, rng: np.random.Generator) -> Segment:
    """Only the slow points, or only a few."""
    if rng.random() < 0.7 and segment.mask.any():
        speed = np.abs(segment.points[..., _DOPPLER])
        segment.keep(speed <= np.quantile(speed[segment.mask], rng.uniform(0.2, 0.7)))
    segment.keep(rng.random(segment.mask.shape) < rng.uniform(0.05, 0.6))
    return _spliced([segment], rng) if rng.random() < 0.5 else segment


def _wandering(segment: Segment, rng: np.random.Generator) -> Segment:
    """The same cloud, with one or two parts of it moving at random."""
    frames = len(segment.count)
    if rng.random() < 0.5:
        segment = _spliced([segment], rng)
    segment.points[..., _DOPPLER] *= rng.uniform(0.2, 0.7)
    for _ in range(rng.integers(1, 3)):
        path = gaussian_filter1d(rng.normal(size=(frames, 3)), rng.uniform(1.5, 6), axis=0)
        path *= rng.uniform(0.05, 0.3, 3) / path.std(0)
        motion = np.c_[path + rng.normal(0, 0.15, 3), 10 * np.gradient(path[:, 1])]
        segment.points += motion[:, None] * (rng.random((SLOTS, 1)) < rng.uniform(0.2, 1))
    return segment


def _walking(segment: Segment, rng: np.random.Generator) -> Segment:
    """A cloud as tall as a body, which travels."""
    frames = len(segment.count)
    if rng.random() < 0.7:
        segment = _spliced([segment], rng)
    speed_mps = rng.uniform(0.3, 1.5)
    heading = rng.uniform(0, 2 * np.pi) + rng.normal(0, 0.05) * np.arange(frames)
    segment.points[..., _DOPPLER] *= rng.uniform(0.3, 1)
    segment.points[..., _DOPPLER] += speed_mps * np.cos(heading)[:, None]
    segment.points[..., 2] += rng.normal(0, rng.uniform(0, 0.5), segment.mask.shape)
    segment.speed_mps = np.hypot(segment.speed_mps, speed_mps * rng.uniform(0.5, 1))
    return segment


_DISTORTIONS: tuple[Callable[[Segment, np.random.Generator], Segment], ...] = (
    _sustained,
    _reversed,
    _reoriented,
    _fidgeting,
    _fidgeting,
    _wandering,
    _wandering,
    _walking,
)
