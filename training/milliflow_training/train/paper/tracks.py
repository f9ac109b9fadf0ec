"""Recordings as the runtime's tracker hands them to a network, cut into the paper's clips."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from milliflow.arrays import Floats, Ints
from milliflow.preprocess.points import subsample
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.networks.paper.clips import Clips
from milliflow_training.train.corpus import follow_subject
from milliflow_training.train.paper.recipe import PaperRecipe


@dataclass
class Track:
    """One person's points and labels, frame by frame. Absent labels are NaN or -1."""

    activity: int
    cloud: list[Floats] = field(default_factory=list)
    flow: list[Floats] = field(default_factory=list)
    part: list[Ints] = field(default_factory=list)


Clip = tuple[Track, int]
"""A track, and the first frame."""


class Labels(NamedTuple):
    flow: Tensor
    part: Tensor
    activity: Tensor


def follow(sequence: Sequence, classes: tuple[str, ...], recipe: PaperRecipe) -> Iterator[Track]:
    name = sequence.info.activity
    activity = classes.index(name) if name in classes else -1
    track = Track(activity)
    for index, (cloud, now) in enumerate(follow_subject(sequence, whole_scene=recipe.whole_scene)):
        if now is None:
            continue
        if now.new:
            yield track
            track = Track(activity)
        own = subsample(cloud, np.flatnonzero(now.members), recipe.network.points)
        rows = sequence.offsets[index] + own
        track.cloud.append(np.nan_to_num(cloud[own]))
        track.flow.append(sequence.flow[rows])
        track.part.append(sequence.part[rows])
    yield track


def clips_of(tracks: Iterable[Track], task: str, length: int, stride: int) -> list[Clip]:
    """The clips of `length` source frames that have points and the task's labels."""
    clips = []
    for track in tracks:
        counts = [len(cloud) for cloud in track.cloud]
        labelled = {
            "flow": [bool(np.isfinite(flow).any()) for flow in track.flow],
            "parts": [bool((part >= 0).any()) for part in track.part],
            "activity": [track.activity >= 0] * len(counts),
        }[task]
        for start in range(0, len(counts) - length, stride):
            frames = slice(start, start + length)
            if any(labelled[frames]) and sum(counts[frames]) > 1:  # Batch norm needs two points.
                clips.append((track, start))
    return clips


def batch_of(clips: list[Clip], length: int, device: torch.device) -> tuple[Clips, Labels]:
    sources = [(track, start + time) for time in range(length) for track, start in clips]
    labels = (
        np.concatenate([track.flow[frame] for track, frame in sources]),
        np.concatenate([track.part[frame] for track, frame in sources]).astype(np.int64),
        np.array([track.activity for track, _ in clips]),
    )
    inputs = Clips([track.cloud[start : start + length + 1] for track, start in clips], device)
    return inputs, Labels(*(torch.from_numpy(array).to(device) for array in labels))
