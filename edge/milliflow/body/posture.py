"""A tracked person's posture and heading, filtered over time."""

import math

from milliflow.arrays import Floats
from milliflow.body.activity import STRIDING_MPS
from milliflow.body.points import PointStatistics
from milliflow.results import POSTURES, Posture
from milliflow.tracking.tracker import TrackedPerson

MIN_HEADING_CERTAINTY = 0.5
FLOOR_DROP_M = 0.7
"""Points this far below a walker's are lower than a seat, so someone who moves there is lying.
At rest they are not enough, since a sitter's breathing can show mostly as an echo off the floor."""

_POSTURE_SMOOTHING_S = 0.35
_RESTING_SMOOTHING_S = 1.5  # Of the height of someone at rest, whose few points are noisy.
_NAMING_PROBABILITY = 0.6
_KEEPING_PROBABILITY = 0.4
_SURE = 0.9
_MOVEMENT_S = 0.6  # Quick motion for this long is a movement, whose end the network knows.
_SETTLING_S = 2.0  # How long the network's posture still counts after the last quick motion.
_RISE_M = 0.2
_AT_REST = (0.45, 0.45, 0.0, 0.0, 0.1)
"""How likely each posture is for someone who was never seen to move."""
_AFTER_MOVING = (0.5, 0.5, 0.0, 0.0, 0.0)
"""The same where a movement was misread. Lying down is too large a movement for that."""
_STANDING_POWER = 4
"""At rest the network gives those who stand about 0.97, and many sitters 0.8 for `standing`.
This power of it is the most that their chance of standing can be."""
_STANDING_SMOOTHING_S = 3.0
_DROP_M = (-0.15, 0.25, 0.4, 0.25, 0.9)
"""How far each posture's points are below a walker's. At rest the chest gives them all, so those
of someone who stands are higher than a walker's."""
_DROP_DEVIATION_M = 0.2
_FORGETTING = 0.8  # After a long rest, the chance that the network had the last movement wrong.
_HEADING_SMOOTHING_S = 0.2


class PostureFilter:
    """Names a posture that a movement or the points' height shows, and otherwise `unknown`.

    The network reads a posture from the movement into it, and says `standing` when in doubt. So it
    does not count for someone who has only kept still, and its `standing` counts only for someone
    who has been seen to walk, to exercise or to rise, and only for as long as it stays sure.
    """

    def __init__(self) -> None:
        self.posture: Posture = "unknown"
        self._network = list(_AT_REST)
        self.has_moved = self._has_stood = False
        self._most_standing = 1.0
        self._quick_s = self._rest_s = self._drop_m = 0.0
        self._resting_z: float | None = None
        self._upright_z: float | None = None

    def update(
        self,
        probabilities: Floats,
        tracked: TrackedPerson,
        points: PointStatistics,
        drop_m: float | None,
        step_s: float,
        *,
        understood: bool,
    ) -> None:
        """`probabilities` is (5,), in the order of `POSTURES`, for a frame that has points.

        `understood` is whether the network has recognised the present motion.
        """
        walking = tracked.speed_mps > STRIDING_MPS
        moving = points.is_quick or walking or understood
        self._quick_s = self._quick_s + step_s if moving else max(self._quick_s - step_s, 0.0)
        self._rest_s = 0.0 if moving else self._rest_s + step_s
        self.has_moved |= understood or self._quick_s >= _MOVEMENT_S
        if self._resting_z is None or self._rest_s > _SETTLING_S or self._network[0] < 1 - _SURE:
            self._resting_z = points.height_m
        has_risen = (points.height_m or 0.0) - (self._resting_z or 0.0) > _RISE_M
        self._has_stood |= understood or (self.has_moved and (walking or has_risen))
        self._follow_network(probabilities.tolist(), step_s)
        if walking or understood or (moving and has_risen and self._network[0] > _SURE):
            self._most_standing = 1.0
        self._has_stood &= moving or self._most_standing >= _NAMING_PROBABILITY
        if moving and points.is_tall and self._network[0] > _NAMING_PROBABILITY:
            self._upright_z = points.height_m
        rest_m = drop_m
        if drop_m is None and self._upright_z is not None and points.height_m is not None:
            # Their last upright movement may have been stooped, so it only shows that they sank.
            rest_m = max(self._upright_z - points.height_m, 0.0)
        chances = list(self._network)
        if self.has_moved and chances[0] > self._most_standing:
            chances[:2] = self._most_standing, chances[0] + chances[1] - self._most_standing
        doubted = 0.0 if self._has_stood else chances[0]
        chances[0] -= doubted
        if rest_m is not None and not moving:
            span_s = min(self._rest_s, _RESTING_SMOOTHING_S)
            self._drop_m += min(step_s / span_s, 1.0) * (rest_m - self._drop_m)
            if span_s > _POSTURE_SMOOTHING_S:
                chances = self._with_height(chances, doubted, span_s / _RESTING_SMOOTHING_S)
        if drop_m is not None and drop_m > FLOOR_DROP_M and points.is_quick and not walking:
            self.posture = "lying"
        elif (best := max(chances)) >= _NAMING_PROBABILITY:
            self.posture = POSTURES[chances.index(best)]
        elif (
            self.posture != "unknown"
            and chances[POSTURES.index(self.posture)] < _KEEPING_PROBABILITY
        ):
            self.posture = "unknown"

    def _follow_network(self, probabilities: list[float], step_s: float) -> None:
        most = probabilities[0] ** _STANDING_POWER
        self._most_standing += step_s / _STANDING_SMOOTHING_S * (most - self._most_standing)
        if self.has_moved and self._rest_s < _SETTLING_S:
            weight = -math.expm1(-step_s / _POSTURE_SMOOTHING_S)
            pairs = zip(self._network, probabilities, strict=True)
            self._network = [old + weight * (new - old) for old, new in pairs]

    def _with_height(self, chances: list[float], doubted: float, weight: float) -> list[float]:
        """Bayes's rule. The longer they rest, the more the height counts and the movement less."""
        drop_m = min(max(self._drop_m, min(_DROP_M)), max(_DROP_M))
        prior, forgotten = _AFTER_MOVING if self.has_moved else _AT_REST, weight * _FORGETTING
        chances = [
            ((seen + doubted * usual) * (1 - forgotten) + forgotten * usual)
            * math.exp(-weight * ((drop_m - its_m) / _DROP_DEVIATION_M) ** 2 / 2)
            for seen, usual, its_m in zip(chances, prior, _DROP_M, strict=True)
        ]
        total = sum(chances)
        return [chance / total for chance in chances]


class HeadingFilter:
    """Smooths the network's heading vector, whose length says how certain the heading is."""

    def __init__(self) -> None:
        self._x = self._y = 0.0

    def update(
        self, vector: Floats, tracked: TrackedPerson, activity: str | None, step_s: float
    ) -> None:
        """`vector` is (2,): the expected cosine and sine of the heading, in room axes.

        The network follows a turn a second or two late, so a walker's direction of travel counts
        as much as it does. Where the two are opposed, as in walking backwards, neither is named.
        """
        weight, (x, y) = -math.expm1(-step_s / _HEADING_SMOOTHING_S), vector.tolist()
        vx, vy, _ = tracked.velocity.tolist()
        if activity == "walk" and (speed_mps := math.hypot(vx, vy)) > STRIDING_MPS:
            x, y = (x + vx / speed_mps) / 2, (y + vy / speed_mps) / 2
        self._x += weight * (x - self._x)
        self._y += weight * (y - self._y)

    @property
    def heading_rad(self) -> float | None:
        """Anticlockwise from +x. None while it is uncertain."""
        certain = math.hypot(self._x, self._y) >= MIN_HEADING_CERTAINTY
        return math.atan2(self._y, self._x) if certain else None
