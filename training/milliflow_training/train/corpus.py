"""The data that a recipe names, as the runtime would see it, split for training and validation."""

import functools
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from statistics import median_high
from typing import Any

import numpy as np

from milliflow.arrays import Floats
from milliflow.config import Config, Mount, Region, Room
from milliflow.errors import InputError
from milliflow.inference.features import MAX_STEP_S, MIN_STEP_S
from milliflow.preprocess.clock import is_long_gap
from milliflow.preprocess.elevation import heights_vary
from milliflow.preprocess.points import in_range
from milliflow.tracking.detector import Detector, DetectorModel
from milliflow.tracking.kalman_tracker import KalmanTracker
from milliflow.tracking.tracker import Scan, TrackedPerson, Tracker
from milliflow.tracking.whole_scene import WholeScene
from milliflow_training.datasets.sequence import Sequence, SequenceInfo
from milliflow_training.datasets.store import Dataset
from milliflow_training.train.pretrained import Parent
from milliflow_training.train.recipe import Data, PersonRecipe
from milliflow_training.train.task import TrainingData

_MIN_FRAMES = 10
_ONE_PERSON = Config(room=Room(max_people=1))


@dataclass(frozen=True)
class Corpus:
    groups: list[list[Sequence]]
    """Each dataset's training sequences."""
    validation_groups: list[list[Sequence]]
    sensor: str
    period_s: float
    sources: list[dict[str, Any]]
    """Each dataset's name, credit, subjects and content hash."""

    @classmethod
    def load(cls, recipe: PersonRecipe) -> "Corpus":
        datasets = [Dataset.open(Path(data.path)) for data in recipe.data]
        sensors = sorted({dataset.about.sensor for dataset in datasets})
        if len(sensors) > 1:
            raise InputError(f"a model serves one kind of sensor, not {' and '.join(sensors)}")
        chosen = list(map(_choose, datasets, recipe.data))
        slowest_s = max(median_high(info.period_s for info in infos) for infos in chosen)
        period_s = recipe.period_s or slowest_s * int(np.ceil(MIN_STEP_S / slowest_s - 1e-6))
        if not MIN_STEP_S - 1e-6 <= period_s <= MAX_STEP_S:
            raise InputError(
                f"the frame period is {period_s:.3f} s, and a network takes "
                f"{MIN_STEP_S} to {MAX_STEP_S} s"
            )
        groups, validation, sources = [], [], []
        for dataset, data, infos in zip(datasets, recipe.data, chosen, strict=True):
            sequences = [as_seen(dataset.load(info), period_s) for info in infos]
            training, held_back = _split(sequences, data)
            if dataset.about.simulated and not all(item.about.simulated for item in datasets):
                # If any dataset is real, validate on real data only.
                training, held_back = sequences, []
            groups.append(training)
            validation.append(held_back)
            sources.append(_describe(dataset, sequences))
        return cls(groups, validation, sensors[0], period_s, sources)

    @property
    def training(self) -> list[Sequence]:
        return [sequence for group in self.groups for sequence in group]

    @property
    def validation(self) -> list[Sequence]:
        return [sequence for group in self.validation_groups for sequence in group]

    @property
    def classes(self) -> tuple[str, ...]:
        names = (sequence.info.activity for sequence in self.training)
        return tuple(dict.fromkeys(name for name in names if name is not None))

    def describe(self, parent: Parent | None) -> TrainingData:
        """A parent's classes come first, so that its weights keep their meaning."""
        classes = dict.fromkeys((*(parent.classes if parent else ()), *self.classes))
        return TrainingData(self.sensor, self.period_s, self.sources, tuple(classes))


def as_seen(sequence: Sequence, period_s: float) -> Sequence:
    """Without the antenna leakage that the default region drops, and merged towards a period."""
    sequence = sequence.with_points(in_range(sequence.xyz, Region()))
    return sequence.merged(period_s)


def follow_subject(
    sequence: Sequence, *, whole_scene: bool
) -> Iterator[tuple[Floats, TrackedPerson | None]]:
    """Each frame's cloud, (points, 5), and the person that a tracker finds in it, if any."""
    tracker: Tracker = (
        WholeScene()
        if whole_scene
        else KalmanTracker(Detector(_detector_model(), Mount()), _ONE_PERSON)
    )
    period_s, has_elevation = sequence.info.period_s, heights_vary(sequence.xyz)
    clouds, advances = sequence.cloud, np.diff(sequence.number, prepend=sequence.number[0] - 1)
    scans = []
    for index, advance in enumerate(advances.tolist()):
        restart = is_long_gap(advance, period_s)
        elapsed_s = period_s if restart else advance * period_s
        scans.append(Scan(clouds[sequence.points_of(index)], elapsed_s, has_elevation, restart))
    for scan, tracking in zip(scans, tracker.update(scans), strict=True):
        yield scan.cloud, next(iter(tracking.people), None)


@functools.cache
def _detector_model() -> DetectorModel:
    """One serves every sequence, since the detector's graph has no state."""
    return DetectorModel.load(Config(engine="onnxruntime"))


def _choose(dataset: Dataset, data: Data) -> list[SequenceInfo]:
    splits = defaultdict(set)
    for info in dataset.sequences:
        if info.subject is not None:
            splits[info.subject].add(info.split)
    shared = sorted(subject for subject, sides in splits.items() if len(sides) > 1)
    if shared and not data.allow_shared_subjects:
        raise InputError(
            f"{data.path} has subjects {', '.join(shared)} in more than one split, which would "
            "flatter the scores. To go on, set allow_shared_subjects = true under [[data]]"
        )
    if unknown := set(data.exclude_activities) - {info.activity for info in dataset.sequences}:
        raise InputError(f"{data.path} has no activity {', '.join(sorted(unknown))} to exclude")
    wanted = dataset.of(data.subjects) + dataset.of(data.validation_subjects)
    infos = [
        info
        for info in dataset.sequences
        if info.activity not in data.exclude_activities
        and info.people == 1
        and (info.split == "val" or (info.split != "test" and info in wanted))
    ]
    if all(info.split == "val" for info in infos):
        raise InputError(f"the recipe leaves nothing of {data.path} to train on")
    return infos


def _split(sequences: list[Sequence], data: Data) -> tuple[list[Sequence], list[Sequence]]:
    usable = [sequence for sequence in sequences if len(sequence) >= _MIN_FRAMES]
    held_back = [
        sequence
        for sequence in usable
        if sequence.info.split == "val" or sequence.info.subject in data.validation_subjects
    ]
    training = [sequence for sequence in usable if sequence not in held_back]
    if not training:
        raise InputError(f"{data.path} has no training sequence of {_MIN_FRAMES} frames or more")
    if held_back or not data.validation_share:
        return training, held_back
    cuts = [
        (item, max(2, min(round(len(item) * (1 - data.validation_share)), len(item) - 2)))
        for item in training
    ]
    return [item.cut(0, at) for item, at in cuts], [item.cut(at, len(item)) for item, at in cuts]


def _describe(dataset: Dataset, sequences: list[Sequence]) -> dict[str, Any]:
    digest = hashlib.sha256()
    for sequence in sequences:
        digest.update(dataset.sha256[f"{sequence.info.name}.npz"].encode())
    return dataset.about.model_dump(mode="json", exclude_defaults=True) | {
        "subjects": sorted({s.info.subject for s in sequences if s.info.subject is not None}),
        "frames": sum(map(len, sequences)),
        "sha256": digest.hexdigest(),
    }
