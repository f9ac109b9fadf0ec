"""Clips for scoring the detector and the tracker alone, and simulated ones with known answers."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats
from milliflow.config import Config
from milliflow.frames import Frame
from milliflow.inference.features import MAX_STEP_S
from milliflow.preprocess.front_end import FrontEnd
from milliflow.tracking.detector import Detections, Detector, DetectorModel
from milliflow.tracking.parameters import TrackerParameters
from milliflow.tracking.tracker import Tracker
from milliflow_training.datasets.mocap import Mocap
from milliflow_training.evaluation.counting import score_counting
from milliflow_training.motion.library import MotionLibrary
from milliflow_training.simulator.actors import Actors
from milliflow_training.simulator.distractors import DISTRACTORS
from milliflow_training.simulator.radars import Radar, random_radar
from milliflow_training.simulator.scenes import Scene, random_scene

SECONDS = 30.0
EXIT_S = 5.0


class Step(NamedTuple):
    time_s: float
    cloud: Floats
    elapsed_s: float
    has_elevation: bool


class Tracked(NamedTuple):
    time_s: Floats
    ids: list[list[int]]


class _Replay:
    """Gives a tracker the detections that were computed once, whatever its parameters."""

    def __init__(self, detections: Sequence[Detections]) -> None:
        self._detections = iter(detections)

    def reset(self) -> None:
        pass

    def detect(self, *_: object, **__: object) -> Detections:
        return next(self._detections)


@dataclass(frozen=True)
class Clip:
    steps: list[Step]
    config: Config
    score: Callable[[Tracked], float]
    """From 0 to 1, which is best."""

    @classmethod
    def of(
        cls, frames: Iterable[Frame], config: Config, score: Callable[[Tracked], float]
    ) -> "Clip":
        front_end, steps = FrontEnd(config, 0.1, MAX_STEP_S), []
        for frame in frames:
            for merged in front_end.add(frame):
                elapsed_s = merged.step_s if merged.first.restart else merged.elapsed_s
                steps.append(
                    Step(merged.first.time_s, merged.cloud, elapsed_s, front_end.has_elevation)
                )
        return cls(steps, config, score)

    def detect(self, model: DetectorModel) -> list[Detections]:
        detector = Detector(model.engine, self.config.mount)
        return [
            detector.detect(s.cloud, s.elapsed_s, has_elevation=s.has_elevation) for s in self.steps
        ]

    def track(
        self, detections: Sequence[Detections], parameters: TrackerParameters | None = None
    ) -> Tracked:
        tracker = Tracker(_Replay(detections), self.config, parameters)
        ids = [[one.id for one in tracker.update(s.cloud, s.elapsed_s).people] for s in self.steps]
        return Tracked(np.array([step.time_s for step in self.steps]), ids)


def right_count(people: int) -> Callable[[Tracked], float]:
    return lambda tracked: score_counting(tracked.time_s, tracked.ids, people).right_count


def simulated_clips(mocap: Path | None, trials: int, seed: int) -> dict[str, list[Clip]]:
    """Each has a radar and a room of its own, and motion capture that training did not have."""
    rng = np.random.default_rng([seed, 14])
    library = MotionLibrary(mocap and Mocap.open(mocap), split="held_out")
    actors, clips = Actors(library, 30, rng), {}

    def add(
        case: str, score: Callable[[Scene], Callable[[Tracked], float] | None], **settings
    ) -> None:
        clips[case] = []
        while len(clips[case]) < trials:
            scene = random_scene(actors, random_radar(rng), SECONDS, rng, **settings)
            if scorer := score(scene):
                config = _config(scene.radar, rng)
                clips[case].append(Clip.of(scene.observation.frames(), config, scorer))

    add("An empty room", lambda _: right_count(0), people=0, distractors=())
    for kind in DISTRACTORS:
        add(f"An empty room with a {kind}", lambda _: right_count(0), people=0, distractors=[kind])
    add("An exit reported within 5 s", _exit, people=1, layout="leaving", distractors=())
    for people in (1, 3):
        add(f"{people} who stay in view", _staying, people=people, distractors=())
    return clips


def _config(radar: Radar, rng: np.random.Generator) -> Config:
    mounted = radar.is_overhead or (radar.has_elevation and rng.random() < 0.5)
    return Config(mount=radar.mount) if mounted else Config()


def _staying(scene: Scene) -> Callable[[Tracked], float] | None:
    stay = scene.room.in_view(scene.radar, scene.centres).all()
    return right_count(len(scene.centres)) if stay else None


def _exit(scene: Scene) -> Callable[[Tracked], float] | None:
    """Right if the person was reported, and nobody is from 5 s after they were last in view."""
    in_view = scene.room.in_view(scene.radar, scene.centres[0])
    left_s = np.flatnonzero(in_view)[-1] / scene.radar.rate_hz
    if not 3 < left_s < SECONDS - 2 * EXIT_S:
        return None

    def score(tracked: Tracked) -> float:
        present = np.array([bool(ids) for ids in tracked.ids])
        return float(present.any() and not present[tracked.time_s > left_s + EXIT_S].any())

    return score
