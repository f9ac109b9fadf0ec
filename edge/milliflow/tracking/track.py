"""One track: a Kalman filter, and the evidence that it follows a body."""

import math

from milliflow.tracking.kalman import Kalman
from milliflow.tracking.votes import Detection

COASTING_S = 1.0
"""How long a track with no detection moves on. Walkers are hidden this long by one another."""
HEIGHT_SMOOTHING_S = 4.0
"""Slow, so that a squat moves a person's points and not the network's origin."""
GATE_M = 0.9
"""A track takes a detection this near its prediction: a stride, or a trunk that bends.
After a pause it is half, so that a silent track is not drawn to a neighbour."""
ACCELERATION = 0.25
"""The density of white acceleration on one spot, in m²/s³. A walker at 1 m/s has four times it."""
VELOCITY_ERROR_MPS = 1.2
"""Of a detection. It is large, because swinging limbs and sideways motion both mislead Doppler."""
WALKING_MPS = 0.35
"""Faster than this is a walk. A track's speed jitters by less on one spot."""
DOUBT = 2.5
"""Taken off the log odds of static points alone, which may be furniture that flickers."""


class Track:
    def __init__(self, first: Detection) -> None:
        self.id = 0
        """0 while the track is tentative."""
        variances = _variance(first), VELOCITY_ERROR_MPS**2
        self.filter = Kalman(first.x, first.y, first.vx, first.vy, *variances)
        self.z, self._height_frames = first.z, 0
        self.evidence = self.age_s = 0.0
        """The log odds that it is a person, summed over the seconds since it was last reported."""
        self.unseen_s = 0.0
        """Since its last detection."""
        self.walked_off = False
        """Whether it was last detected at a walk."""
        self.apart_s = 0.0
        """How long it has been detected at once with the confirmed tracks near it."""

    def distance_m(self, other: "Track") -> float:
        return math.hypot(self.filter.x - other.filter.x, self.filter.y - other.filter.y)

    def predict(self, step_s: float) -> None:
        self.age_s += step_s
        self.unseen_s += step_s
        if self.unseen_s > COASTING_S:
            self.filter.stop()
        else:
            self.filter.predict(step_s, ACCELERATION * (1 + 3 * self.filter.speed_mps**2))

    def association_score(self, detection: Detection) -> float:
        """The log likelihood, above a floor, that a detection is its own. 0 outside the gate."""
        state = self.filter
        squared = (detection.x - state.x) ** 2 + (detection.y - state.y) ** 2
        if squared > (GATE_M if self.unseen_s <= COASTING_S else GATE_M / 2) ** 2:
            return 0.0
        variance = state.position_variance + _variance(detection)
        velocity_variance = state.velocity_variance + VELOCITY_ERROR_MPS**2
        lag = ((detection.vx - state.vx) ** 2 + (detection.vy - state.vy) ** 2) / velocity_variance
        surprise = min(squared / variance, 12.0) + min(lag, 6.0)
        prior = 2 * math.log(min(detection.weight, 1.0)) + 6 * bool(self.id)
        return max(10 + prior - math.log(variance) - surprise / 2, 1e-3)

    def correct(self, detection: Detection) -> None:
        self.filter.correct_position(detection.x, detection.y, _variance(detection))
        variance = VELOCITY_ERROR_MPS**2 / min(detection.weight, 1.0)
        self.filter.correct_velocity(detection.vx, detection.vy, variance)
        self.unseen_s, self.walked_off = 0.0, self.filter.speed_mps > WALKING_MPS

    def weigh(self, detection: Detection, step_s: float) -> None:
        """Add a frame's evidence. It is a whole body only if its cells add up to a person."""
        chance = min(max(detection.probability * min(detection.weight, 1.0), 0.01), 0.99)
        log_odds = math.log(chance / (1 - chance)) - DOUBT * (detection.moving < 0.02)
        self.evidence += step_s * log_odds

    def take_height(self, points: float, mean_z: float, step_s: float) -> None:
        """Take the count and the mean height of its moving points."""
        if points:
            self._height_frames += 1
            gain = max(-math.expm1(-step_s / HEIGHT_SMOOTHING_S), 1 / self._height_frames)
            self.z += gain * points / (points + 2) * (mean_z - self.z)


def _variance(detection: Detection) -> float:
    """Twice what the detector expects, as its errors last from frame to frame."""
    return 2 * (detection.deviation_m / min(detection.weight, 1.0)) ** 2
