"""Fitting the threshold above which each activity is named, and the temperature of confidence."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Bools, Floats
from milliflow.body.activity import LOWEST_THRESHOLD, SmoothedProbabilities
from milliflow_training.evaluation.counting import SETTLING_S

_THRESHOLDS = np.linspace(LOWEST_THRESHOLD + 0.15, 0.85, 15)
_PRECISION = 0.95
_FEWEST_FRAMES = 30
_INVERSE_TEMPERATURES = np.geomspace(0.5, 2.0, 25)


class Scored(NamedTuple):
    """What the network made of a validation episode."""

    probabilities: Floats
    allowed: Bools
    """Both are (frames, classes). The second holds the labels."""
    has_points: Bools
    step_s: float


def fit_activity_calibration(episodes: Iterable[Scored], start: Floats) -> Floats:
    """Each class's threshold, and then the inverse temperature.

    A threshold is the lowest at which 95% of the frames so named are right. A value that the
    episodes give too few frames to fit stays as it is in `start`.
    """
    smoothed, labels, classes = [], [], len(start) - 1
    for episode in episodes:
        mean, labelled = SmoothedProbabilities(classes), np.asarray(episode.allowed.any(1))
        for index, row in enumerate(episode.probabilities):
            mean.update(row if episode.has_points[index] else None, episode.step_s)
            if labelled[index] and index * episode.step_s >= SETTLING_S - 1e-6:
                smoothed.append(mean.mean)
                labels.append(episode.allowed[index])
    fitted = start.copy()
    if len(labels) < _FEWEST_FRAMES:
        return fitted
    table, allowed = np.array(smoothed), np.array(labels)
    for label in np.flatnonzero(allowed.sum(0) >= _FEWEST_FRAMES):
        named = table[:, label] >= _THRESHOLDS[:, None]
        precise = (named & allowed[:, label]).sum(1) >= _PRECISION * named.sum(1)
        fitted[label] = _THRESHOLDS[precise.argmax() if precise.any() else -1]

    def log_likelihood(inverse_temperature: float) -> float:
        powers = (table + 1e-9) ** inverse_temperature
        return float(np.log((powers * allowed).sum(1) / powers.sum(1)).sum())

    fitted[-1] = max(_INVERSE_TEMPERATURES, key=log_likelihood)
    return fitted
