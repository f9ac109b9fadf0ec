"""A tracked person's posture and heading, filtered over time."""

import math

from milliflow.arrays import Floats
from milliflow.results import POSTURES, Posture

SETTLING_S = 2.0
"""How long the estimates still count after a person's last motion."""
MIN_HEADING_CERTAINTY = 0.5

_POSTURE_SMOOTHING_S = 0.35
_NAMING_PROBABILITY = 0.55
_KEEPING_PROBABILITY = 0.25
_HEADING_SMOOTHING_S = 0.2


class PostureFilter:
    """Names the likeliest posture, with hysteresis. It is `unknown` while none stands out."""

    def __init__(self) -> None:
        self.posture: Posture = "unknown"
        self._mean = [1 / (len(POSTURES) - 1)] * (len(POSTURES) - 1)

    def update(self, probabilities: Floats, step_s: float) -> None:
        """`probabilities` is (5,), in the order of `POSTURES`."""
        weight = -math.expm1(-step_s / _POSTURE_SMOOTHING_S)
        pairs = zip(self._mean, probabilities.tolist(), strict=True)
        mean = self._mean = [old + weight * (new - old) for old, new in pairs]
        if (best := max(mean)) >= _NAMING_PROBABILITY:
            self.posture = POSTURES[mean.index(best)]
        elif (
            self.posture != "unknown" and mean[POSTURES.index(self.posture)] < _KEEPING_PROBABILITY
        ):
            self.posture = "unknown"


class HeadingFilter:
    """Smooths the network's heading vector, whose length says how certain the heading is."""

    def __init__(self) -> None:
        self._x = self._y = 0.0

    def update(self, vector: Floats, step_s: float) -> None:
        """`vector` is (2,): the expected cosine and sine of the heading, in room axes."""
        weight, (x, y) = -math.expm1(-step_s / _HEADING_SMOOTHING_S), vector.tolist()
        self._x += weight * (x - self._x)
        self._y += weight * (y - self._y)

    @property
    def heading_rad(self) -> float | None:
        """Anticlockwise from +x. None while it is uncertain."""
        certain = math.hypot(self._x, self._y) >= MIN_HEADING_CERTAINTY
        return math.atan2(self._y, self._x) if certain else None
