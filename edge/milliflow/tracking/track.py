"""One track: tentative at first, then confirmed, and dormant while nothing is detected there."""

import math

from milliflow.tracking.kalman import Kalman
from milliflow.tracking.parameters import TrackerParameters
from milliflow.tracking.votes import Detection

COASTING_S = 1.0
"""How long a track with no detection moves on at its last velocity, before it is dormant."""

_MOST_LOG_ODDS = 5.0
_MOVING_SHARE = 0.02
HEIGHT_SMOOTHING_S = 4.0  # Slow, so that a squat moves the points and not their origin.
_STATIC_MEMORY_S, _STATIC_POINTS = 3.0, 4.0  # One stray point is no sign of anybody.


class Track:
    def __init__(self, first: Detection, parameters: TrackerParameters) -> None:
        self._parameters = parameters
        self.id = 0
        """0 while the track is tentative."""
        variances = (
            (parameters.position_error * first.deviation_m) ** 2,
            parameters.velocity_error_mps**2,
        )
        self.filter = Kalman(first.x, first.y, first.vx, first.vy, *variances)
        self.z, self._height_frames = first.z, 0
        self.evidence = self.age_s = self.overlapped_s = 0.0
        self.unseen_s = 0.0
        """Since its last detection."""
        self.apart_s: dict[Track, float] = {}
        """The tracks that may be the same person, and how long it has been seen apart from each."""
        self.silent_s = 0.0
        """Since any sign of the person, static points included."""
        self.idle_s = 0.0
        """Since their points showed motion."""
        self.last_velocity = first.vx, first.vy
        """At the last detection."""
        self.unwatched_s = 0.0
        """How long the stream has been broken since they were last seen."""
        self._static_points = 0.0

    def distance_m(self, other: "Track") -> float:
        return math.hypot(self.filter.x - other.filter.x, self.filter.y - other.filter.y)

    def predict(self, step_s: float) -> None:
        self.age_s += step_s
        self.wait(step_s)
        if self.unseen_s > COASTING_S:
            self.filter.stop()
        else:
            noise = (
                self._parameters.acceleration + self._parameters.turning * self.filter.speed_mps**2
            )
            self.filter.predict(step_s, noise)

    def wait(self, elapsed_s: float) -> None:
        self.unseen_s += elapsed_s
        self.silent_s += elapsed_s
        self.idle_s += elapsed_s

    def settle(self) -> None:
        """Take it for a real person who stays, however briefly seen and however fast they moved."""
        self.last_velocity, self.overlapped_s = (0.0, 0.0), 0.0
        self.evidence = max(self.evidence, self._parameters.hold_evidence)

    def association_score(self, detection: Detection) -> float:
        """The log likelihood, above a floor, that a detection is its own. 0 outside the gate."""
        state, parameters = self.filter, self._parameters
        squared = (detection.x - state.x) ** 2 + (detection.y - state.y) ** 2
        if squared > (parameters.gate_m + parameters.gate_s * state.speed_mps) ** 2:
            return 0.0
        variance = state.position_variance + self._variance(detection)
        velocity_variance = state.velocity_variance + parameters.velocity_error_mps**2
        lag = ((detection.vx - state.vx) ** 2 + (detection.vy - state.vy) ** 2) / velocity_variance
        surprise = min(squared / variance, 12.0) + min(lag, 6.0)
        prior = 2 * math.log(min(detection.weight, 1.0)) + 6 * bool(self.id)
        return max(10 + prior - math.log(variance) - surprise / 2, 1e-3)

    def correct(self, detection: Detection) -> None:
        state, parameters = self.filter, self._parameters
        state.correct_position(detection.x, detection.y, self._variance(detection))
        state.correct_velocity(
            detection.vx,
            detection.vy,
            parameters.velocity_error_mps**2 / min(detection.weight, 1.0),
        )
        self.last_velocity = state.vx, state.vy
        self.unseen_s = self.silent_s = self.unwatched_s = 0.0

    def weigh(self, detection: Detection | None, step_s: float, *, in_company: bool) -> None:
        """Add a frame's evidence. An established person loses none, however faint they become."""
        parameters, log_odds = self._parameters, 0.0
        if detection is not None:
            chance = min(max(detection.probability, 0.02), 1 - 1e-6)
            wholeness = 2 * _MOST_LOG_ODDS * (detection.weight - parameters.whole_weight)
            moves = detection.moving >= _MOVING_SHARE
            doubt = parameters.doubt if moves else parameters.static_doubt
            log_odds = min(math.log(chance / (1 - chance)) - doubt, wholeness, _MOST_LOG_ODDS)
            if self.id:  # The detector does not know that someone is here, so it doubts too much.
                log_odds = max(log_odds, 0.0)
        if log_odds > 0:
            log_odds *= 1 + parameters.walking_gain * min(self.filter.speed_mps, 1.0)
        if in_company:
            log_odds = parameters.company_share * log_odds - parameters.company_doubt
        if self.evidence >= parameters.hold_evidence:
            log_odds = max(log_odds, 0.0)
        self.evidence += step_s * log_odds

    def tell_apart(self, tracks: list["Track"], step_s: float) -> None:
        """Two tracks are two people once both have been detected at once for long enough.

        Time counts double while they are farther apart than one body can reach.
        """
        parameters = self._parameters
        for other in list(self.apart_s):
            if not self.unseen_s and not other.unseen_s:
                far = self.distance_m(other) > parameters.return_m
                self.apart_s[other] += step_s * (1 + far)
            if other is self or other not in tracks or self.apart_s[other] > parameters.distinct_s:
                del self.apart_s[other]

    def take_points(self, moving: float, mean_z: float, static: float, step_s: float) -> None:
        """Take the count and mean height of its moving points, and the count of static ones that
        are not furniture."""
        if moving:
            self._height_frames += 1
            gain = max(-math.expm1(-step_s / HEIGHT_SMOOTHING_S), 1 / self._height_frames)
            self.z += gain * moving / (moving + 2) * (mean_z - self.z)
            self.idle_s = min(self.idle_s, self.unseen_s)
        self._static_points = self._static_points * math.exp(-step_s / _STATIC_MEMORY_S) + static
        if static and self._static_points > _STATIC_POINTS and self.hold_share > 0.1:
            self.silent_s = self.unwatched_s = 0.0

    @property
    def hold_share(self) -> float:
        """The share of the hold time that its evidence has earned."""
        return min(self.evidence / self._parameters.hold_evidence, 1.0) ** 3

    def _variance(self, detection: Detection) -> float:
        return (self._parameters.position_error * detection.deviation_m) ** 2 / min(
            detection.weight, 1.0
        ) ** 2
