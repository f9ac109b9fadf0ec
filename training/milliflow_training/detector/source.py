"""The detector's training data, drawn anew as training asks for it."""

import hashlib
from pathlib import Path
from typing import Any

import numpy as np

from milliflow.config import Region
from milliflow_training.datasets.mocap import Mocap
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.datasets.store import Dataset
from milliflow_training.detector import streams
from milliflow_training.detector.recipe import DetectorRecipe, OverlayData
from milliflow_training.detector.samples import MAX_OWNERS, Samples, samples_of
from milliflow_training.detector.streams import PERIOD_S, LabelledStream
from milliflow_training.motion.library import MotionLibrary
from milliflow_training.simulator.actors import Actors
from milliflow_training.simulator.radars import random_radar
from milliflow_training.simulator.scenes import random_scene

_TRIES = 20


class SceneSource:
    def __init__(self, recipe: DetectorRecipe) -> None:
        self._scenes, self._slots = recipe.scenes, recipe.network.cells
        mocap = Mocap.open(Path(recipe.scenes.mocap)) if recipe.scenes.mocap else None
        self._library = MotionLibrary(mocap)
        self._held_out = MotionLibrary(mocap, split="held_out")
        loaded = [_load(data) for data in recipe.data]
        self._recordings = [sequences for sequences, _ in loaded]
        credit = mocap.credit if mocap else "milliflow's simulator"
        simulation = {
            "name": "simulated scenes",
            "sensor": "any",
            "simulated": True,
            "credit": credit,
        }
        self.sources = [about for _, about in loaded] + [simulation | {"subjects": []}]
        """What a bundle says of this data."""

    def draw(self, scenes: int, rng: np.random.Generator, *, held_out: bool = False) -> Samples:
        """With `held_out`, all scenes are simulated, from motion capture that training lacks."""
        actors = Actors(self._held_out if held_out else self._library, scenes // 4 + 2, rng)
        drawn = []
        for _ in range(scenes):
            real = self._recordings and not held_out and rng.random() < self._scenes.overlays
            stream = self._overlay(actors, rng) if real else self._simulation(actors, rng)
            drawn.append(samples_of(stream, self._slots, _random_region(rng)))
        return Samples(*map(np.concatenate, zip(*drawn, strict=True)))

    def _simulation(self, actors: Actors, rng: np.random.Generator) -> LabelledStream:
        radar = random_radar(rng)
        scene = random_scene(actors, radar, self._scenes.seconds, rng)
        period_s = PERIOD_S if rng.random() < 0.85 else rng.uniform(0.05, 0.12)
        return streams.from_scene(scene, period_s, mounted=radar.is_overhead or rng.random() < 0.35)

    def _overlay(self, actors: Actors, rng: np.random.Generator) -> LabelledStream:
        """A real clip as it is, or several moved about, perhaps among simulated people."""
        frames, parts = round(self._scenes.seconds / PERIOD_S), []
        wanted = int(rng.choice((1, 1, 1, 2, 2, 3, 4, 6, 10)))
        if with_simulation := wanted < 4 and rng.random() < 0.35:
            parts.append(self._background(actors, frames, rng))
        for _ in range(_TRIES * wanted):
            sequences = self._recordings[rng.integers(len(self._recordings))]
            stream = streams.from_recording(sequences[rng.integers(len(sequences))], frames, rng)
            others = np.concatenate([np.empty((0, frames, 2)), *(part.centres for part in parts)])
            if stream and (parts or rng.random() < 0.4):
                stream = streams.moved(stream, others, rng)
            if stream:
                parts.append(stream)
            if len(parts) - with_simulation == wanted or len(others) + 1 == MAX_OWNERS:
                break
        return streams.overlaid(parts or [self._background(actors, frames, rng)], rng)

    def _background(self, actors: Actors, frames: int, rng: np.random.Generator) -> LabelledStream:
        radar = random_radar(rng, "range_doppler", needs_elevation=True)
        radar = radar._replace(rate_hz=1 / PERIOD_S, height_m=1.0, tilt_rad=0.0, has_doppler=True)
        scene = random_scene(actors, radar, frames * PERIOD_S, rng, people=int(rng.integers(3)))
        return streams.from_scene(scene, PERIOD_S, mounted=False)


def _load(data: OverlayData) -> tuple[list[Sequence], dict[str, Any]]:
    dataset = Dataset.open(Path(data.path))
    infos = [
        info
        for info in dataset.of(data.subjects)
        if info.split != "test" and info.people in (None, 1) and info.activity != "walk"
    ]
    hashes = "".join(dataset.sha256[f"{info.name}.npz"] for info in infos)
    about = dataset.about.model_dump(mode="json", exclude_defaults=True) | {
        "subjects": sorted({info.subject for info in infos if info.subject is not None}),
        "sha256": hashlib.sha256(hashes.encode()).hexdigest(),
    }
    return [dataset.load(info).merged(PERIOD_S) for info in infos], about


def _random_region(rng: np.random.Generator) -> Region:
    if rng.random() < 0.9:
        return Region()
    return Region(x_m=(-rng.uniform(1, 3), rng.uniform(1, 3)), y_m=(-3, rng.uniform(3, 6)))
