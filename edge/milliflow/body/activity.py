"""What a tracked person is doing, steadied over time."""

import math

import numpy as np

from milliflow.arrays import Floats
from milliflow.bundle import ActivityCalibration
from milliflow.jit import kernel
from milliflow.results import UNKNOWN_ACTIVITY

LOWEST_THRESHOLD = 0.35

_SMOOTHING_S = 1.0
_WARM_UP_S = 0.5  # The even odds that a track starts with count as this much evidence.
_FADING_S = 1.5
_SLACK = 0.1  # How far under its threshold a named activity may fall.
_DWELL_S = 0.5


class SmoothedProbabilities:
    """Class probabilities, averaged over the last second or so."""

    def __init__(self, classes: int) -> None:
        self.mean: Floats = np.full(classes, 1 / classes)
        self._age_s = _WARM_UP_S

    def update(self, probabilities: Floats | None, step_s: float) -> None:
        """With no points there are no `probabilities`, and every class fades."""
        if probabilities is None:
            self.mean = self.mean * math.exp(-step_s / _FADING_S)
        else:
            self._age_s += step_s
            gain = math.expm1(-step_s / _SMOOTHING_S) / math.expm1(-self._age_s / _SMOOTHING_S)
            self.mean = _blend(self.mean, probabilities, gain)


@kernel()
def _blend(old: Floats, new: Floats, gain: float) -> Floats:
    return old + gain * (new - old)


@kernel()
def calibrated(belief: Floats, index: int, sharpness: float) -> float:
    """One class's probability after temperature scaling. A faded belief stays as faded."""
    powers = (belief + 1e-9) ** sharpness
    return float(powers[index] * belief.sum() / powers.sum())


class ActivityFilter:
    """Names a class whose belief passes its threshold, and keeps any name for a while."""

    def __init__(self, classes: tuple[str, ...], naming: ActivityCalibration) -> None:
        self._classes, self._sharpness = classes, naming.sharpness
        self._thresholds = [naming.thresholds.get(name, LOWEST_THRESHOLD) for name in classes]
        self._belief = SmoothedProbabilities(max(len(classes), 1))
        self._named: int | None = None
        self._held_s = _DWELL_S

    def update(self, probabilities: Floats | None, step_s: float) -> tuple[str, float | None]:
        """The activity, and its calibrated probability or, if it is unknown, the likeliest's."""
        if not self._classes:
            return UNKNOWN_ACTIVITY, None
        self._belief.update(probabilities, step_s)
        belief, wanted = self._belief.mean, self._named
        best = int(belief.argmax())
        if wanted is None or belief[wanted] < max(self._thresholds[wanted], belief[best]) - _SLACK:
            wanted = best if belief[best] >= self._thresholds[best] else None
        self._held_s += step_s
        if wanted != self._named and self._held_s >= _DWELL_S - 1e-6:
            self._named, self._held_s = wanted, 0.0
        if self._named is None:
            return UNKNOWN_ACTIVITY, calibrated(belief, best, self._sharpness)
        return self._classes[self._named], calibrated(belief, self._named, self._sharpness)
