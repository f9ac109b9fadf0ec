"""Where an `edge` recipe's episodes come from: its datasets, and the simulator."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

import numpy as np
from numpy.random import Generator

from milliflow.tracking.whole_scene import ORIGIN
from milliflow_training.datasets.mocap import Mocap
from milliflow_training.motion.captured import Split
from milliflow_training.motion.library import Mix, MotionLibrary
from milliflow_training.train.corpus import Corpus
from milliflow_training.train.edge.clip import Clip
from milliflow_training.train.edge.episodes import Episode, make_episode
from milliflow_training.train.edge.follower import follow, whole_scene
from milliflow_training.train.edge.recipe import EdgeRecipe
from milliflow_training.train.edge.recorded import Recording, recorded_clip
from milliflow_training.train.edge.simulated import SimulatedClips
from milliflow_training.train.pretrained import Parent
from milliflow_training.train.task import TrainingData

_MAX_RECORDED_VALIDATION = 192
_MAX_SIMULATED_VALIDATION = 560


class EpisodeSources:
    def __init__(self, recipe: EdgeRecipe, parent: Parent | None) -> None:
        self._recipe, simulation = recipe, recipe.simulation
        self.frames = recipe.schedule.episode_clips * recipe.schedule.clip_frames + 1
        corpus = Corpus.load(recipe)
        named = [
            data.activities or [sequence.info.activity for sequence in group]
            for data, group in zip(recipe.data, corpus.groups, strict=True)
        ]
        inherited = parent.classes if parent and recipe.inherit_classes else ()
        lists = (inherited, *named, simulation.classes if simulation else ())
        classes = tuple(dict.fromkeys(name for names in lists for name in names if name))
        self._training, self._validation = (
            [
                [Recording(sequence, data, classes) for sequence in group]
                for data, group in zip(recipe.data, groups, strict=True)
            ]
            for groups in (corpus.groups, corpus.validation_groups)
        )
        # A parent's other classes count as absent too, so training does not suppress them.
        absent = [
            [not data.activities and name not in names for name in classes] or [False]
            for data, names in zip(recipe.data, named, strict=True)
        ]
        self._absent = np.array([*absent, [False] * len(absent[0])])
        weights = [*(data.weight for data in recipe.data), simulation.weight if simulation else 0]
        self._shares = np.array(weights) / sum(weights)
        self._simulators: dict[str, SimulatedClips] = {}
        credits = self._open_simulators(corpus, classes)
        self.data = TrainingData(corpus.sensor, corpus.period_s, corpus.sources + credits, classes)

    def draw(self, slots: int, rng: Generator) -> Episode:
        """A training episode, with at most `slots` points in a frame."""
        source = rng.choice(len(self._shares), p=self._shares)
        if source < len(self._training):
            clip = recorded_clip(self._training[source], self.frames, self._recipe.augment, rng)
        else:
            clip = self._simulators["train"].draw(self.frames, rng)
        episode = self._episode(clip, slots, rng)
        episode.absent[:] = self._absent[source]
        return episode

    def validation(self) -> Iterator[Episode]:
        """Held-back recordings as they are, then simulated people that training never meets."""
        rng, frames, slots = np.random.default_rng(0), self.frames, self._recipe.network.points
        starts = [
            (recording, start)
            for group in self._validation
            for recording in group
            for start in range(0, max(len(recording.sequence) - frames // 2, 1), frames)
        ]
        for recording, start in starts[:: math.ceil(len(starts) / _MAX_RECORDED_VALIDATION) or 1]:
            yield self._episode(recording.cut(start, frames), slots, rng)
        if self._simulators:
            count = math.ceil(self._recipe.schedule.checkpoint_steps / 2)
            for _ in range(min(count, _MAX_SIMULATED_VALIDATION)):
                yield self._episode(self._simulators["held_out"].draw(frames, rng), slots, rng)

    def _episode(self, clip: Clip, slots: int, rng: Generator) -> Episode:
        track = whole_scene(clip, ORIGIN) if self._recipe.whole_scene else follow(clip, rng)
        return make_episode(clip, track, self.frames, slots, rng)

    def _open_simulators(self, corpus: Corpus, classes: tuple[str, ...]) -> list[dict[str, Any]]:
        """Open one for training and one for validation, and give the credits that they need."""
        if (settings := self._recipe.simulation) is None:
            return []
        mocap = None if settings.mocap is None else Mocap.open(Path(settings.mocap))
        replayed = [
            sequence
            for data, group in zip(self._recipe.data, corpus.groups, strict=True)
            if data.replay
            for sequence in group
        ]
        subjects: list[str] = []
        for split, recorded in zip(get_args(Split), (replayed, []), strict=True):
            library = MotionLibrary(
                mocap, classes, recorded=recorded, split=split, mix=Mix(**settings.mix)
            )
            subjects = subjects or library.subjects
            self._simulators[split] = SimulatedClips(
                settings, library, classes, corpus.sensor, corpus.period_s
            )
        if mocap is None:
            return []
        return [{"name": "mocap", "simulated": True, "credit": mocap.credit, "subjects": subjects}]
