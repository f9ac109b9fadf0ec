"""Scores of verdicts on windows. Flow is scored per object, then averaged over objects."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Bools, Floats
from milliflow.subtle import SubtleModel, Window
from milliflow_training.evaluation.lidar_metrics import lidar_flow_scores
from milliflow_training.evaluation.metrics import Means
from milliflow_training.subtle.simulator import MOVING_M


class Prediction(NamedTuple):
    moving: bool
    flow: Floats


def detection_scores(predicted: Bools, true: Bools) -> dict[str, float]:
    """Moving is the positive class. A class that is absent has no entry."""
    hits, alarms = predicted[true], predicted[~true]
    scores = {
        name: float(values.mean())
        for name, values in (("recall", hits), ("false_alarms", alarms))
        if len(values)
    }
    if len(scores) == 2:
        scores["f1"] = float(2 * hits.sum() / (len(hits) + predicted.sum()))
        scores["balanced_accuracy"] = (scores["recall"] + 1 - scores["false_alarms"]) / 2
    return scores


def best_threshold(values: Floats, true: Bools, score: str = "f1") -> float:
    """The threshold on `values` for predicting motion, with the best score on these objects."""
    levels = np.quantile(values, np.linspace(0, 1, 201))
    return float(max(levels, key=lambda level: detection_scores(values > level, true)[score]))


def truly_moving(windows: Sequence[Window]) -> Bools:
    return np.array([window.motion_m >= MOVING_M for window in windows])


def score(windows: Sequence[Window], predictions: Sequence[Prediction]) -> dict[str, float]:
    """The angle is scored on objects that truly move, and zero flow there scores pi / 2."""
    means, true = Means(), truly_moving(windows)
    for window, prediction, moves in zip(windows, predictions, true, strict=True):
        flow = window.flow(window.first)
        scores = lidar_flow_scores(prediction.flow, flow, np.full(len(flow), moves))
        means.add({key: value for key, value in scores.items() if moves or key != "angle_rad"})
    return means.result() | detection_scores(np.array([item.moving for item in predictions]), true)


def model_predictions(model: SubtleModel, windows: Sequence[Window]) -> list[Prediction]:
    """The verdicts of `milliflow subtle`, with `unknown` counted as static."""
    return [
        Prediction(
            verdict.state == "moving", zero_flow(window) if verdict.flow is None else verdict.flow
        )
        for window, verdict in zip(windows, map(model.judge, windows), strict=True)
    ]


def zero_flow(window: Window) -> Floats:
    return np.zeros((window.counts[0], 3))


class ThresholdedFlow:
    """A flow method as a detector: a threshold on mean flow, chosen on the `tuning` windows."""

    def __init__(self, method: Callable[[Window], Floats], tuning: Sequence[Window]) -> None:
        self._method = method
        lengths = np.array([_length(method(window)) for window in tuning])
        self.threshold_m = best_threshold(lengths, truly_moving(tuning))

    def scores(self, windows: Sequence[Window]) -> dict[str, float]:
        """Each error is the lower of two: with the raw flow, and with static objects' zeroed."""
        flows = map(self._method, windows)
        raw = [Prediction(_length(flow) > self.threshold_m, flow) for flow in flows]
        zeroed = score(windows, [Prediction(moving, flow * moving) for moving, flow in raw])
        return {
            name: min(value, zeroed[name]) if name.endswith(("_m", "_rad")) else value
            for name, value in score(windows, raw).items()
        }


def _length(flow: Floats) -> float:
    return float(np.linalg.norm(flow.mean(0)))
