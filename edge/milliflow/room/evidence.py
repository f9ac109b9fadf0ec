"""What a frame shows of whether something is a person: not a ghost, a low thing or a blip."""

from collections.abc import Mapping

from milliflow.body.points import ANGLE_ERROR_RAD
from milliflow.body.state import Body
from milliflow.inference.features import WALKER_HEIGHT_M
from milliflow.room.state import Occupant, Place, RoomState
from milliflow.tracking.members import TRUNK_M
from milliflow.tracking.track import COASTING_S, WALKING_MPS

PRESENT_EVIDENCE = 1.0
"""From quick motion, this makes a person: about half a second of it. A real toy reaches 0.9."""
SETTLED_EVIDENCE = 20.0
"""This earns the whole hold: about 8 s of motion. Half of it earns an eighth. From breathing
or sway alone it makes a person, and twice as much does in an empty room, where a toy may stir."""
COMPANY_SHARE = 0.3
"""How much of the evidence counts while someone nearer the radar moves, who may be causing it."""
IMAGE_TOLERANCE = 0.4
"""A ghost's velocity differs from its cause's by less than this share: the error of two tracks."""
KNEE_M = 0.55
"""What travels with its points below this height is a pet or a robot."""


class Evidence:
    """Adds what each frame shows to the occupants of `state`. `sensor` is the radar's place."""

    def __init__(self, state: RoomState, sensor: Place) -> None:
        self._state, self._sensor = state, sensor

    def add(
        self, one: Occupant, bodies: Mapping[int, Body], *, was_there: bool, has_elevation: bool
    ) -> None:
        """Take a frame in which `one` was detected. `was_there`: it showed as watching began."""
        body, is_settled = bodies[one.track or 0], one.evidence >= SETTLED_EVIDENCE
        movers = [] if is_settled else self._nearer_movers(one, bodies)
        gain = max(body.tracked.evidence, 0.0) if one.id else body.tracked.evidence
        if gain > 0 and not is_settled:
            causes = [other for other in movers if other.id]
            gain *= self._own_share(one, causes, was_there=was_there)
        self._weigh(one, body, gain)
        if movers:
            one.movement = None
        else:
            self._watch_for_shift(one, body, has_elevation=has_elevation)

    def is_in_crowd(self, one: Occupant) -> bool:
        """Among three others or more, a person often moves like somebody's ghost by chance.

        With fewer, real ghosts are the more common error.
        """
        return sum(other is not one for other in self._state.occupants if other.id) >= 3

    def _nearer_movers(self, one: Occupant, bodies: Mapping[int, Body]) -> list[Occupant]:
        """Those whose ghost it could be. An echo's path is no shorter by way of a wall."""
        reach_m = one.distance_m(self._sensor) + TRUNK_M
        return [
            other
            for other in self._state.occupants
            if other.track is not None
            and other.unseen_s < COASTING_S
            and other.evidence > one.evidence
            and other.distance_m(self._sensor) < reach_m
            and (other.speed_mps > WALKING_MPS or bodies[other.track].points.is_quick)
        ]

    def _own_share(self, one: Occupant, causes: list[Occupant], *, was_there: bool) -> float:
        """How much of a frame's evidence is its own, and not the multipath of `causes`."""
        one.moved_alone |= not causes
        has_stayed = was_there and one.speed_mps < WALKING_MPS
        if not causes or has_stayed or (one.moved_alone and self.is_in_crowd(one)):
            return 1.0
        if any(_moves_as_image(one, other, self._sensor) for other in causes):
            return -COMPANY_SHARE
        places = self._state.ghost_places
        is_known = not one.moved_alone and any(one.distance_m(at) < TRUNK_M for at in places)
        return 0.0 if is_known else COMPANY_SHARE

    def _weigh(self, one: Occupant, body: Body, gain: float) -> None:
        # Elevation errors lift a robot's points above the knee, but do not spread them out.
        # Someone who is first seen while they fall is less spread out than a walker.
        is_spread = body.points.is_tall if one.has_walked else body.points.is_large(0.0)
        lowest_m = KNEE_M * (1 if is_spread else 1.5)
        is_low = body.drop_m is not None and WALKER_HEIGHT_M - body.drop_m < lowest_m
        walks_upright = body.points.is_tall and one.speed_mps > WALKING_MPS
        one.was_upright |= walks_upright or (body.drop_m is not None and not is_low)
        is_low = is_low and not (one.was_upright or one.incident)
        one.evidence = max(one.evidence + gain, 0.0)
        if gain < 0 or not (body.points.is_slow or is_low):
            one.clear_evidence = max(one.clear_evidence + gain, -PRESENT_EVIDENCE)
        if one.speed_mps > WALKING_MPS and not (one.id or is_low) and self.is_in_crowd(one):
            one.clear_evidence = one.evidence  # It walks off, so its earlier sway was a person's.
        if is_low and one.has_walked:
            one.evidence = one.clear_evidence = 0.0

    def _watch_for_shift(self, one: Occupant, body: Body, *, has_elevation: bool) -> None:
        """Note when a whole body has moved as far as it does in standing up or sitting down.

        A blip stays in its place, though far from the radar its angle errs by more than that.
        """
        points, range_m = body.points, one.distance_m(self._sensor)
        first, nearest_m, farthest_m = one.movement or (one.place, range_m, range_m)
        nearest_m, farthest_m = min(nearest_m, range_m), max(farthest_m, range_m)
        one.movement = first, nearest_m, farthest_m
        if points.is_tall or not has_elevation:
            one.has_sat_down |= points.is_quick and body.person.posture == "sitting"
            across_m = max(TRUNK_M / 2, 1.5 * ANGLE_ERROR_RAD * range_m)
            is_across = points.is_quick and one.distance_m(first) > across_m
            is_clear = one.clear_evidence >= PRESENT_EVIDENCE
            one.has_shifted |= is_clear and (is_across or farthest_m - nearest_m > TRUNK_M / 3)


def _moves_as_image(one: Occupant, walker: Occupant, sensor: Place) -> bool:
    """Whether it moves as the walker's mirror image would, in a wall midway between the two.

    An echo that bounces only once keeps nearly the walker's own range and radial speed instead.
    """
    if walker.speed_mps <= WALKING_MPS:
        return False
    at, its_at = (complex(*who.place) - complex(*sensor) for who in (one, walker))
    velocity, its_velocity = complex(*one.velocity), complex(*walker.velocity)
    image = -its_velocity.conjugate() * (at - its_at) ** 2 / (abs(at - its_at) ** 2 + 1e-9)
    radial = [
        (v * p.conjugate()).real / (abs(p) + 1e-9)
        for v, p in ((velocity, at), (its_velocity, its_at))
    ]
    in_step = abs(abs(at) - abs(its_at)) < TRUNK_M and abs(
        radial[0] - radial[1]
    ) < IMAGE_TOLERANCE * abs(radial[1])
    return in_step or abs(velocity - image) < IMAGE_TOLERANCE * abs(its_velocity)
