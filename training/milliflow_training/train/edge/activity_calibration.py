"""Fitting the threshold above which each activity is named, and the temperature of confidence."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Bools, Floats
from milliflow.body.activity import LOWEST_THRESHOLD, SmoothedProbabilities
from milliflow_training.evaluation.counting import SETTLING_S

_THRESHOLDS = np.linspace(LOWEST_THRESHOLD + 0.15, 0.85, 15)
_FEWEST_FRAMES = 30
_INVERSE_TEMPERATURES = np.geomspace(0.5, 2.0, 25)


class Scored(NamedTuple):
    """What the network made of a validation episode."""

    probabilities: Floats
    allowed: Bools
    """Both are (frames, classes). The second holds the labels."""
    has_points: Bools
    step_s: float


def fit_activity_calibration(episodes: Iterable[Scored], start: Floats, precision: float) -> Floats:
    """Each class's threshold, and then the inverse temperature.

    A threshold is the lowest at which the share `precision` of the frames so named are right.
    Frames just after
    a change of label are left out, since smoothing lags there whatever the threshold. A value that
    the episodes give too few frames to fit stays as it is in `start`.
    """
    smoothed, labels, classes = [], [], len(start) - 1
    for episode in episodes:
        mean, label, steady_s = SmoothedProbabilities(classes), b"", 0.0
        for row, allowed, has_points in zip(*episode[:3], strict=True):
            mean.update(row if has_points else None, episode.step_s)
            steady_s += episode.step_s
            if not allowed.any():
                continue
            if allowed.tobytes() != label:
                label, steady_s = allowed.tobytes(), 0.0
            if steady_s >= SETTLING_S - 1e-6:
                smoothed.append(mean.mean)
                labels.append(allowed)
    fitted = start.copy()
    if len(labels) < _FEWEST_FRAMES:
        return fitted
    table, allowed = np.array(smoothed), np.array(labels)
    for index in np.flatnonzero(allowed.sum(0) >= _FEWEST_FRAMES):
        named = table[:, index] >= _THRESHOLDS[:, None]
        precise = (named & allowed[:, index]).sum(1) >= precision * named.sum(1)
        fitted[index] = _THRESHOLDS[precise.argmax() if precise.any() else -1]

    def log_likelihood(inverse_temperature: float) -> float:
        powers = (table + 1e-9) ** inverse_temperature
        return float(np.log((powers * allowed).sum(1) / powers.sum(1)).sum())

    fitted[-1] = max(_INVERSE_TEMPERATURES, key=log_likelihood)
    return fitted
