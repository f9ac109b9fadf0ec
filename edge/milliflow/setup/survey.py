"""What the pipeline makes of a walk under one mount."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from milliflow import pipeline
from milliflow.arrays import Floats
from milliflow.config import Config, Mount, Region
from milliflow.frames import Frame
from milliflow.pipeline import Pipeline
from milliflow.results import Posture, Result
from milliflow.room.floor import Floor
from milliflow.room.state import FloorState, Place
from milliflow.setup.walk import Walk
from milliflow.tracking.track import WALKING_MPS


class Step(NamedTuple):
    """One walker in one result."""

    frame: int
    """The index, in `Walk.frames`, of the frame that completed the result."""
    seconds: float
    place: Place
    points: Floats
    """(points, 3), in the room's axes."""
    posture: Posture | None


class Band(NamedTuple):
    """The walking between two distances from the radar, along the floor."""

    near_m: int
    far_m: int
    seconds: float
    points: float
    """On the walker, in the mean result."""
    standing: float
    """The share of the time for which the walker's posture was `standing`, as it should be."""


@dataclass
class Survey:
    config: Config
    """What it ran under. It has no box, no zones and no exclusions, so that nobody is hidden."""
    floor: Floor
    """From all the walking, where a running room waits for whole stretches of it."""
    steps: list[Step] = field(default_factory=list)
    rate_hz: float | None = None
    rate_assumed: bool = False
    blind: str | None = None

    @classmethod
    def of(cls, walk: Walk, mount: Mount) -> "Survey":
        config = _unrestricted(walk.config, mount)
        survey, seconds = cls(config, Floor(mount, FloorState())), 0.0
        with Pipeline.load(walk.model, config) as chain, _without_warnings():
            for index, result in _results(walk, chain):
                survey._add(index, result, chain)
                seconds += result.dt_s or 0.0
            counts, state = chain.counts, chain.room.state.floor
        survey.rate_hz = (counts.results + counts.merged) / seconds if seconds else None
        rows = [*state.learnt.values(), *state.recent.values()]
        survey.floor = Floor(mount, FloorState(dict(enumerate(rows))))
        return survey

    @property
    def walked_s(self) -> float:
        return sum(step.seconds for step in self.steps)

    def bands(self) -> list[Band]:
        """Each metre of distance in which somebody walked, nearest first."""
        sensor = self.config.mount.position_m[:2]
        steps_from_metre: dict[int, list[Step]] = {}
        for step in self.steps:
            steps_from_metre.setdefault(int(math.dist(step.place, sensor)), []).append(step)
        return [
            Band(
                metre,
                metre + 1,
                sum(step.seconds for step in steps),
                float(np.mean([len(step.points) for step in steps])),
                float(np.mean([step.posture == "standing" for step in steps])),
            )
            for metre, steps in sorted(steps_from_metre.items())
        ]

    def _add(self, index: int, result: Result, chain: Pipeline) -> None:
        self.rate_assumed, self.blind = result.rate_assumed, result.blind
        for one in chain.room.state.occupants:
            if one.id and one.has_walked and not one.unseen_s and one.speed_mps > WALKING_MPS:
                points = result.points[result.person == one.id]
                step = Step(index, result.dt_s or 0.0, one.place, points, one.shown.posture)
                self.steps.append(step)


def _results(walk: Walk, chain: Pipeline) -> Iterator[tuple[int, Result]]:
    index = 0
    for reading in walk.readings:
        if isinstance(reading, Frame):
            result = chain.step(reading)
            if result is not None and result.state != "fault":
                yield index, result
            index += 1
        else:
            chain.fault(reading.time_s, reading.cause)


def _unrestricted(config: Config, mount: Mount) -> Config:
    region = Region(range_m=config.region.range_m, min_intensity=config.region.min_intensity)
    # Building a TensorRT engine for this user would take far longer than the walk.
    engine = "onnxruntime" if config.engine == "auto" else config.engine
    return Config(
        detector=config.detector,
        engine=engine,
        precision="fp32" if engine == "onnxruntime" else config.precision,
        rate_hz=config.rate_hz,
        mount=mount,
        region=region,
    )


@contextmanager
def _without_warnings() -> Iterator[None]:
    """They would be about a mount that is only being tried. The verdict has those that hold."""
    before = pipeline.logger.level
    pipeline.logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        pipeline.logger.setLevel(before)
