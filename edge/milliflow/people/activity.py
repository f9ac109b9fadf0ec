"""What a tracked person is doing, steadied over time."""

import math

import numpy as np

from milliflow.arrays import Floats
from milliflow.results import UNKNOWN_ACTIVITY

_SMOOTHING_S = 0.7
_FADING_S = 1.5
_NAMED_FROM = 0.5
_KEPT_FROM = 0.35
_DWELL_S = 0.5


class ActivityFilter:
    """One track's class probabilities, and the name that they give."""

    def __init__(self, classes: tuple[str, ...]) -> None:
        self._classes = classes
        self._belief: Floats = np.full(max(len(classes), 1), 1 / max(len(classes), 1))
        self._named: int | None = None
        self._held_s = _DWELL_S

    def update(self, probabilities: Floats | None, step_s: float) -> None:
        """With no points there are no `probabilities`, and the belief fades towards `unknown`."""
        if probabilities is None:
            self._belief *= math.exp(-step_s / _FADING_S)
        else:
            self._belief += (1 - math.exp(-step_s / _SMOOTHING_S)) * (probabilities - self._belief)
        self._held_s += step_s
        best = int(self._belief.argmax())
        wanted = self._named
        if self._belief[best] >= _NAMED_FROM:
            wanted = best
        elif wanted is not None and self._belief[wanted] < _KEPT_FROM:
            wanted = None
        if wanted != self._named and self._held_s >= _DWELL_S:
            self._named, self._held_s = wanted, 0.0

    def verdict(self) -> tuple[str, float | None]:
        """The activity, and the probability of the likeliest class."""
        if not self._classes:
            return UNKNOWN_ACTIVITY, None
        if self._named is None:
            return UNKNOWN_ACTIVITY, float(self._belief.max())
        return self._classes[self._named], float(self._belief[self._named])
