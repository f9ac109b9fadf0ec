"""Running a take through the preprocessor and the pipeline, and pairing results with the truth."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from milliflow.arrays import Floats
from milliflow.pipeline import Pipeline
from milliflow.radar import Preprocessor
from milliflow.results import Result
from milliflow_training.labels import label_points
from milliflow_training.simulator.recording import SimulatedRecording
from milliflow_training.simulator.writing import REACH_M

EMPTY = "empty"


@dataclass(frozen=True, eq=False)
class Moment:
    """One result, with what really happened and what it cost."""

    result: Result
    true_activity: str
    true_joints: Floats
    speeds_mps: tuple[float, float, float] | None
    """The mean true speed, estimated speed and error, over the points that have both flows."""
    radar_s: float
    model_s: float

    @property
    def activity(self) -> str:
        people = self.result.people
        return (people[0].activity or "unknown") if people else EMPTY


def play(
    take: SimulatedRecording, preprocessor: Preprocessor, pipeline: Pipeline
) -> Iterator[Moment]:
    """Yield each result as it comes. The simulator's own time is not counted."""
    for sweep in take.sweeps(preprocessor.layout):
        start = time.perf_counter()
        frame = preprocessor.process(sweep)
        middle = time.perf_counter()
        result = pipeline.step(frame)
        end = time.perf_counter()
        if result is not None and result.frame is not None:
            activity, joints = take.activities[result.frame] or EMPTY, take.joints[result.frame]
            speeds = _speeds(result, take)
            yield Moment(result, activity, joints, speeds, middle - start, end - middle)


def _speeds(result: Result, take: SimulatedRecording) -> tuple[float, float, float] | None:
    assert result.frame is not None and result.dt_s is not None
    following = result.frame + round(result.dt_s / take.period_s)
    if following >= len(take.joints):
        return None
    now, then = take.joints[[result.frame]], take.joints[[following]]
    offsets = np.array([0, len(result.points)])
    true = label_points(result.points, offsets, now, then, reach_m=REACH_M).flow
    both = np.isfinite(true[:, 0] + result.flow[:, 0])
    if not both.any():
        return None
    flows = np.array([true[both], result.flow[both], (result.flow - true)[both]])
    real, estimated, error = np.linalg.norm(flows, axis=2).mean(axis=1) / result.dt_s
    return float(real), float(estimated), float(error)
