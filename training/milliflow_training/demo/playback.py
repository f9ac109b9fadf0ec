"""Running simulated sweeps as `run` would, and pairing each result with the ground truth."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from milliflow.arrays import Floats
from milliflow.config import Config
from milliflow.pipeline import Pipeline
from milliflow.preprocess.sweeps import Framer
from milliflow.radar import vtrig
from milliflow.results import Result
from milliflow_training.labels import label_points
from milliflow_training.simulator.recording import SimulatedRecording
from milliflow_training.simulator.writing import REACH_M

EMPTY = "empty"


@dataclass(frozen=True, eq=False)
class DemoFrame:
    """One result, with its ground truth and its latency."""

    result: Result
    true_activity: str
    true_joints: Floats
    """(14, 3), in metres. NaN while the room is empty."""
    speeds_mps: tuple[float, float, float] | None
    """The mean true speed, estimated speed and error, over the points that have both flows."""
    radar_s: float
    model_s: float

    @property
    def activity(self) -> str:
        people = self.result.people
        return (people[0].activity or "unknown") if people else EMPTY


def play(recording: SimulatedRecording, pipeline: Pipeline) -> Iterator[DemoFrame]:
    """Yield each result as it comes. The simulator's own time is not counted."""
    to_frame = Framer(Config())
    for sweep in recording.sweeps(vtrig.paper_layout()):
        start = time.perf_counter()
        frame = to_frame(sweep)
        middle = time.perf_counter()
        result = pipeline.step(frame)
        end = time.perf_counter()
        if result is not None and result.frame is not None:
            activity, joints = (
                recording.activities[result.frame] or EMPTY,
                recording.joints[result.frame],
            )
            speeds = _speeds(result, recording)
            yield DemoFrame(result, activity, joints, speeds, middle - start, end - middle)


def _speeds(result: Result, recording: SimulatedRecording) -> tuple[float, float, float] | None:
    assert result.frame is not None and result.dt_s is not None
    following = result.frame + round(result.dt_s / recording.period_s)
    if following >= len(recording.joints):
        return None
    now, then = recording.joints[[result.frame]], recording.joints[[following]]
    offsets = np.array([0, len(result.points)])
    true = label_points(result.points, offsets, now, then, reach_m=REACH_M).flow
    both = np.isfinite(true[:, 0] + result.flow[:, 0])
    if not both.any():
        return None
    flows = np.array([true[both], result.flow[both], (result.flow - true)[both]])
    real, estimated, error = np.linalg.norm(flows, axis=2).mean(axis=1) / result.dt_s
    return float(real), float(estimated), float(error)
