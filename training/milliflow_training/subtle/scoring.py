"""Scores of verdicts on windows. Flow is scored per object, then averaged over objects."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Bools, Floats
from milliflow.subtle import SubtleModel, Window
from milliflow_training.evaluation.metrics import Means, lidar_flow_scores
from milliflow_training.subtle.simulator import MOVING_M


class Answer(NamedTuple):
    moving: bool
    flow: Floats


def detection_scores(said: Bools, true: Bools) -> dict[str, float]:
    """Moving is the positive class. A class that is absent has no entry."""
    hits, alarms = said[true], said[~true]
    scores = {
        name: float(values.mean())
        for name, values in (("recall", hits), ("false_alarms", alarms))
        if len(values)
    }
    if len(scores) == 2:
        scores["f1"] = float(2 * hits.sum() / (len(hits) + said.sum()))
        scores["balanced_accuracy"] = (scores["recall"] + 1 - scores["false_alarms"]) / 2
    return scores


def best_threshold(values: Floats, true: Bools, score: str = "f1") -> float:
    """The value above which to say moving, for the best score on these objects."""
    levels = np.quantile(values, np.linspace(0, 1, 201))
    return float(max(levels, key=lambda level: detection_scores(values > level, true)[score]))


def truly_moving(windows: Sequence[Window]) -> Bools:
    return np.array([window.motion_m >= MOVING_M for window in windows])


def score(windows: Sequence[Window], answers: Sequence[Answer]) -> dict[str, float]:
    """The angle counts on objects that truly move, where no flow costs pi / 2."""
    means, true = Means(), truly_moving(windows)
    for window, answer, moves in zip(windows, answers, true, strict=True):
        flow = window.flow(window.first)
        scores = lidar_flow_scores(answer.flow, flow, np.full(len(flow), moves))
        means.add({key: value for key, value in scores.items() if moves or key != "angle_rad"})
    return means.result() | detection_scores(np.array([item.moving for item in answers]), true)


def model_answers(model: SubtleModel, windows: Sequence[Window]) -> list[Answer]:
    """What `milliflow subtle` says. No verdict counts as standing still."""
    return [
        Answer(verdict.state == "moving", still(window) if verdict.flow is None else verdict.flow)
        for window, verdict in zip(windows, map(model.judge, windows), strict=True)
    ]


def still(window: Window) -> Floats:
    return np.zeros((window.counts[0], 3))


class Thresholded:
    """A flow method that says moving above the mean flow that does best on some other windows."""

    def __init__(self, method: Callable[[Window], Floats], tuning: Sequence[Window]) -> None:
        self._method = method
        lengths = np.array([_length(method(window)) for window in tuning])
        self.threshold_m = best_threshold(lengths, truly_moving(tuning))

    def scores(self, windows: Sequence[Window]) -> dict[str, float]:
        """Each error is the lower of two: of its flow as it is, and zeroed where it says static."""
        flows = map(self._method, windows)
        raw = [Answer(_length(flow) > self.threshold_m, flow) for flow in flows]
        zeroed = score(windows, [Answer(moving, flow * moving) for moving, flow in raw])
        return {
            name: min(value, zeroed[name]) if name.endswith(("_m", "_rad")) else value
            for name, value in score(windows, raw).items()
        }


def _length(flow: Floats) -> float:
    return float(np.linalg.norm(flow.mean(0)))
