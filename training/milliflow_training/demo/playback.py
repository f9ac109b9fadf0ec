"""Running simulated sweeps as `run` would, and pairing each result with the ground truth."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.skeleton import PARTS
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
    speed_sums: Floats
    """(6, 4): for each true body part, its points that have both flows, and the sums of their true
    speed, estimated speed and error, in metres a second."""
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
            speeds = _speed_sums(result, recording)
            yield DemoFrame(result, activity, joints, speeds, middle - start, end - middle)


def _speed_sums(result: Result, recording: SimulatedRecording) -> Floats:
    assert result.frame is not None and result.dt_s is not None
    sums = np.zeros((len(PARTS), 4))
    following = result.frame + round(result.dt_s / recording.period_s)
    if following < len(recording.joints):
        now, then = recording.joints[[result.frame]], recording.joints[[following]]
        offsets = np.array([0, len(result.points)])
        labels = label_points(result.points, offsets, now, then, reach_m=REACH_M)
        both = np.isfinite(labels.flow[:, 0] + result.flow[:, 0]) & (labels.part >= 0)
        flows = np.array([labels.flow, result.flow, result.flow - labels.flow])[:, both]
        speeds = np.linalg.norm(flows, axis=2).T / result.dt_s
        np.add.at(sums, labels.part[both], np.c_[np.ones(len(speeds)), speeds])
    return sums
