"""A tracked person's activity, from class probabilities that are smoothed over time."""

import math

import numpy as np

from milliflow.arrays import Floats
from milliflow.bundle import ActivityCalibration
from milliflow.jit import kernel
from milliflow.results import UNKNOWN_ACTIVITY

LOWEST_THRESHOLD = 0.35
STILL_ACTIVITIES = (UNKNOWN_ACTIVITY, "stand_still")
"""Every other activity implies motion."""
STRIDING_MPS = 0.6
"""Nobody sits down or shifts a chair this fast."""

_SMOOTHING_S = 1.0
_WARM_UP_S = 0.5  # A new track's uniform prior weighs as much as this many seconds of frames.
_DECAY_S = 1.5
_HYSTERESIS = 0.1  # How far under its threshold a named activity may fall.
_MIN_DURATION_S = 0.5
_RUNNING_MPS = 1.5  # Slower travel is a walk, however fast a radar makes the limbs seem.


class SmoothedProbabilities:
    """Class probabilities, averaged over the last second or so."""

    def __init__(self, classes: int) -> None:
        self.mean: Floats = np.full(classes, 1 / classes)
        self._age_s = _WARM_UP_S

    def update(self, probabilities: Floats | None, step_s: float) -> None:
        """`probabilities` is (classes,), or None with no points, when every class decays."""
        if probabilities is None:
            self.mean = self.mean * math.exp(-step_s / _DECAY_S)
        else:
            self._age_s += step_s
            weight = math.expm1(-step_s / _SMOOTHING_S) / math.expm1(-self._age_s / _SMOOTHING_S)
            self.mean = _blend(self.mean, probabilities, weight)


@kernel()
def _blend(old: Floats, new: Floats, weight: float) -> Floats:
    return old + weight * (new - old)


@kernel()
def calibrated(probabilities: Floats, index: int, inverse_temperature: float) -> float:
    """One class's probability after temperature scaling. The decayed total is preserved."""
    powers = (probabilities + 1e-9) ** inverse_temperature
    return float(powers[index] * probabilities.sum() / powers.sum())


class ActivityFilter:
    """Names a class whose smoothed probability passes its threshold, with hysteresis."""

    def __init__(self, classes: tuple[str, ...], calibration: ActivityCalibration) -> None:
        self._classes, self._inverse_temperature = classes, calibration.sharpness
        self._thresholds = [calibration.thresholds.get(name, LOWEST_THRESHOLD) for name in classes]
        self._smoothed = SmoothedProbabilities(max(len(classes), 1))
        self._walk_and_run = [classes.index(name) for name in ("walk", "run") if name in classes]
        self._current: int | None = None
        self._duration_s = _MIN_DURATION_S

    def update(
        self, probabilities: Floats | None, step_s: float, speed_mps: float = 0.0
    ) -> tuple[str, float | None]:
        """The activity, and its calibrated probability or, if it is unknown, the likeliest's."""
        if not self._classes:
            return UNKNOWN_ACTIVITY, None
        at_a_walk = STRIDING_MPS < speed_mps < _RUNNING_MPS
        if at_a_walk and probabilities is not None and len(self._walk_and_run) == 2:
            probabilities = probabilities.copy()
            probabilities[self._walk_and_run] = probabilities[self._walk_and_run].sum(), 0
        self._smoothed.update(probabilities, step_s)
        mean, candidate = self._smoothed.mean, self._current
        best = int(mean.argmax())
        if (
            candidate is None
            or mean[candidate] < max(self._thresholds[candidate], mean[best]) - _HYSTERESIS
        ):
            candidate = best if mean[best] >= self._thresholds[best] else None
        self._duration_s += step_s
        if candidate != self._current and self._duration_s >= _MIN_DURATION_S - 1e-6:
            self._current, self._duration_s = candidate, 0.0
        if self._current is None:
            return UNKNOWN_ACTIVITY, calibrated(mean, best, self._inverse_temperature)
        return self._classes[self._current], calibrated(
            mean, self._current, self._inverse_temperature
        )
