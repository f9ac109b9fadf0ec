"""Who is present. Presence is earned by motion, and so is the time for which it outlasts motion."""

import math
from collections.abc import Mapping

from milliflow.body.state import Body
from milliflow.config import Config
from milliflow.config.room import DEFAULT_HOLD_S, MAX_PEOPLE
from milliflow.room.evidence import KNEE_M, PRESENT_EVIDENCE, SETTLED_EVIDENCE, Evidence
from milliflow.room.state import Incident, Occupant, RoomState
from milliflow.room.zones import Zones
from milliflow.tracking.members import REACH_M, TRUNK_M
from milliflow.tracking.track import COASTING_S, WALKING_MPS
from milliflow.tracking.votes import BODY_M, WEAK

LEAVING_S = 3.0
"""The shortest hold, and that of someone who fades out at a walk but may be only hidden."""
RESUMPTIONS = 10
"""Slow motion that has resumed this often needs only a fifth of `SETTLED_EVIDENCE`. A real sitter
shows for a moment every 2 s or so, whereas a real toy stirs for longer, a few times a minute."""
BED_HOLD_S = 12 * 3600.0
"""A sleeper may give no sign for a whole night."""

_MOST_REMEMBERED = 4 * MAX_PEOPLE  # Of the places of ghosts, and of things that are not present.


class Presence:
    """Keeps an `Occupant` for each track, and for a while after it."""

    def __init__(self, config: Config, state: RoomState, zones: Zones) -> None:
        self._state, self._zones, self._config = state, zones, config
        self._sensor = config.mount.position_m[:2]
        self._evidence = Evidence(state, self._sensor)
        self.timed_out: list[int] = []
        """Those who were given up in the latest frame without being seen to leave."""
        self.crowded = False
        self.begin_stream()

    def begin_stream(self) -> None:
        self.stream_s = 0.0
        """Since the stream began, without its breaks."""
        self.watched_s = 0.0
        """Since the stream began or was last broken."""
        self._likely_at_s = -math.inf  # When a likely body last showed in an empty room.

    @property
    def people(self) -> list[Occupant]:
        return [one for one in self._state.occupants if one.id]

    def update(self, bodies: Mapping[int, Body], step_s: float, *, has_elevation: bool) -> None:
        """Take a frame's bodies, by track id."""
        occupants = self._state.occupants
        self.timed_out, self.crowded = [], False
        self.stream_s, self.watched_s = self.stream_s + step_s, self.watched_s + step_s
        for one in occupants:
            one.age_s, one.unseen_s = one.age_s + step_s, one.unseen_s + step_s
            one.track = one.track if one.track in bodies else None
            one.movement = one.movement if one.unseen_s < LEAVING_S else None
        seen = [(self._owner(body), body) for body in bodies.values() if not body.tracked.unseen_s]
        for one, body in seen:
            _observe(one, body, step_s)
        for one, _ in seen:
            was_there = self._was_there(one)
            self._evidence.add(one, bodies, was_there=was_there, has_elevation=has_elevation)
        candidates = [one for one in occupants if one.track is not None and not one.id]
        for one in sorted(candidates, key=lambda one: one.distance_m(self._sensor)):
            self._consider(one, bodies[one.track or 0], step_s)
        for one in list(occupants):
            self._drop_if_gone(one)
        self._presume(bodies)

    def interrupt(self, outage_s: float) -> None:
        """The stream has been broken. Whoever was not walking is still where they were.

        Someone who was moving may have been falling, so they get the usual time to be found again.
        """
        self.watched_s = 0.0
        for one in self._state.occupants:
            one.track = None
            one.unseen_s, one.unwatched_s = one.unseen_s + outage_s, one.unwatched_s + outage_s

    def renumber(self) -> None:
        """After a fault, which ends every visit but those of people in an incident."""
        for one in self._state.occupants:
            if one.presumed_id:
                one.presumed_id = self._new_id()
            elif one.id and one.incident is None:
                one.id = self._new_id()

    def _owner(self, body: Body) -> Occupant:
        """A track that resumes after a pause goes to whoever went unseen nearest to it."""
        occupants, place = self._state.occupants, body.person.position[:2]
        owner = next((one for one in occupants if one.track == body.tracked.id), None)
        if owner is None:
            owner = Occupant(body.person, place, place)
            occupants.append(owner)
        elif owner.unseen_s > COASTING_S / 2:
            unseen = (one for one in self.people if one.unseen_s > COASTING_S / 2)
            nearest = min((owner, *unseen), key=lambda one: one.distance_m(place))
            owner.track, owner = nearest.track, nearest
            owner.resumptions += 1
        owner.track, owner.unseen_s = body.tracked.id, 0.0
        return owner

    def _was_there(self, one: Occupant) -> bool:
        """Whether it showed as watching began. Such a person could not be seen to walk in."""
        return self.watched_s - one.age_s < LEAVING_S

    def _slow_evidence_needed(self, new: Occupant) -> float:
        """How much evidence makes a person when it is only from breathing or sway."""
        people, reduced = self.people, SETTLED_EVIDENCE / 5
        if any(one.incident for one in people):
            return SETTLED_EVIDENCE  # A second person beside a fall reads as help having come.
        others = (one for one in self._state.occupants if one is not new)
        in_company = any(one.id or one.evidence >= reduced for one in others)
        if new.resumptions >= RESUMPTIONS or (in_company and self._was_there(new)):
            return reduced
        return SETTLED_EVIDENCE * (1 if people else 2)

    def _must_wait(self, new: Occupant, body: Body) -> bool:
        """Tracks swap in a crowd, so a new one may be on a walker whose own has just been lost."""
        if body.fall > WEAK or new.unseen_s > COASTING_S or new.age_s > 2 * LEAVING_S:
            return False
        walkers = (one for one in self.people if one.has_walked and one.still_s < 2 * LEAVING_S)
        return self._evidence.is_in_crowd(new) and any(
            0 < one.unseen_s <= self._leaving_s for one in walkers
        )

    @property
    def _leaving_s(self) -> float:
        """The hold of someone who fades out at a walk. In company they may be behind another."""
        return LEAVING_S * (1.5 if len(self.people) > 1 else 1)

    def _consider(self, new: Occupant, body: Body, step_s: float) -> None:
        """Take something that is not present for someone who went unseen, or for a newcomer."""
        people = self.people
        is_steady = not new.unseen_s and new.evidence >= self._slow_evidence_needed(new)
        earned = new.clear_evidence >= PRESENT_EVIDENCE or is_steady
        occupants = self._state.occupants
        lost = [one for one in occupants if self._may_be(one, new, body, earned=earned)]
        if lost and not new.unseen_s:
            same = min(lost, key=lambda one: (not one.id, one.distance_m(new.start)))
            occupants.remove(new)
            same.track, same.evidence = new.track, same.evidence + new.evidence
            same.clear_evidence += new.clear_evidence
            _observe(same, body, step_s)
        elif earned and not (lost or self._is_part_of_fallen(new) or self._must_wait(new, body)):
            if len(people) >= self._config.room.max_people:
                silent = [
                    one for one in people if one.unseen_s > LEAVING_S and one.incident is None
                ]
                if not silent:
                    self.crowded = True
                    return
                self._time_out(max(silent, key=lambda one: one.unseen_s))
            # A presumed person who fades as the stream begins was this one's ghost.
            faded = (one for one in occupants if one.unseen_s and self.stream_s < COASTING_S)
            presumed = next((one for one in faded if one.presumed_id), new)
            new.id, presumed.presumed_id = presumed.presumed_id or self._new_id(), 0

    def _presume(self, bodies: Mapping[int, Body]) -> None:
        """With nobody else reported, report a likely body before it has earned presence.

        That earns no hold, and ends once somebody else has earned presence. People who are in
        the room together earn it a moment apart, so the stream's first second is an exception.
        A curtain is likely at every stir, so only the first after a quiet spell is reported.
        """
        occupants, is_start = self._state.occupants, self.stream_s < COASTING_S
        is_occupied = bool(self.people)
        is_displaced = is_occupied and not is_start
        for one in occupants:
            if one.presumed_id and (is_displaced or one.unseen_s > LEAVING_S or not one.evidence):
                self.timed_out.append(one.presumed_id)
                one.presumed_id = 0
        if is_occupied:
            return
        seen = [(one, bodies[one.track]) for one in occupants if one.track is not None]
        if likely := [one for one, body in seen if self._is_likely(one, body, is_start=is_start)]:
            is_first = is_start or self.stream_s - self._likely_at_s > DEFAULT_HOLD_S
            if is_first and not any(one.presumed_id for one in occupants):
                max(likely, key=lambda one: one.evidence).presumed_id = self._new_id()
            self._likely_at_s = self.stream_s

    def _is_likely(self, one: Occupant, body: Body, *, is_start: bool) -> bool:
        """Whether it is larger than a toy, or nobody has yet seen the room empty."""
        if one.unseen_s or not one.evidence or not (body.drop_m is None or one.was_upright):
            return False
        range_m = math.dist((*one.place, one.height_m), self._config.mount.position_m)
        return is_start or body.points.is_large(range_m)

    def _may_be(self, unseen: Occupant, new: Occupant, body: Body, *, earned: bool) -> bool:
        """Whether someone who has gone unseen can have got to where something new began."""
        overlap_s = math.inf if unseen.speed_mps > WALKING_MPS else COASTING_S
        if not max(min(new.age_s, COASTING_S), new.age_s - overlap_s) < unseen.unseen_s:
            return False
        if unseen.incident is not None:
            return unseen.distance_m(new.place) < REACH_M and is_on_floor(
                new.height_m, unseen.incident
            )
        is_unlike = body.drop_m is not None and abs(new.height_m - unseen.height_m) > KNEE_M
        if is_unlike and not (earned or unseen.unseen_s < LEAVING_S):
            return False
        # A walk across the line of sight has no Doppler, so a newcomer may have gone on unseen.
        is_newcomer = unseen.evidence < SETTLED_EVIDENCE and not unseen.has_walked
        speed_mps = max(unseen.speed_mps, WALKING_MPS * (is_newcomer and len(self.people) == 1))
        walked_m = speed_mps * min(unseen.unseen_s, LEAVING_S) + unseen.unwatched_s
        return unseen.distance_m(new.start) < REACH_M + walked_m * (earned and unseen.id > 0)

    def _is_part_of_fallen(self, new: Occupant) -> bool:
        """A body on the floor is long enough to give two tracks, so others must walk there."""
        places = [one.incident.place for one in self._state.occupants if one.incident]
        return any(
            max(math.dist(new.start, at), new.distance_m(at)) < REACH_M + TRUNK_M for at in places
        )

    def _drop_if_gone(self, one: Occupant) -> None:
        state = self._state
        if one.incident is not None or (one.evidence and not one.unseen_s):
            return
        if one.unseen_s > self._leaving_s and self._is_leaving(one):
            state.occupants.remove(one)
        elif one.unseen_s > self._hold_s(one) + 1e-6 or (one.id and not one.evidence):
            self._time_out(one)
            if not (one.moved_alone or one.has_walked):
                state.ghost_places[:] = [*state.ghost_places, one.place][-_MOST_REMEMBERED:]
        elif one.unseen_s > LEAVING_S and (successor := self._in_place_of(one)) is not None:
            successor.evidence += one.evidence
            successor.has_walked |= one.has_walked
            self._time_out(one)
        elif not one.id and one.track is None and len(state.occupants) > _MOST_REMEMBERED:
            state.occupants.remove(one)

    def _in_place_of(self, unseen: Occupant) -> Occupant | None:
        """Two people cannot be on one spot, unless they share a bed or one is lying down."""
        if self._zones.bed_among(unseen.shown.zones) or unseen.shown.posture == "lying":
            return None
        resting = (
            one
            for one in self.people
            if not (one.unseen_s or one.incident) and one.speed_mps < WALKING_MPS / 2
        )
        return next((one for one in resting if one.distance_m(unseen.place) < BODY_M), None)

    def _hold_s(self, one: Occupant) -> float:
        whole_s = self._config.room.hold_s
        if self._zones.bed_among(one.shown.zones):
            whole_s = max(whole_s, BED_HOLD_S)
        elif one.id and one.shown.posture == "lying" and one.lying_s is not None:
            return math.inf  # Until it is an incident.
        share = one.evidence / SETTLED_EVIDENCE
        if share >= 1 or (one.id and (one.has_walked or one.has_sat_down)):
            return whole_s
        # Someone who is alone may pause between their first movements, and the room is not empty.
        shortest_s = LEAVING_S * (2.5 if self.people == [one] else 1)
        if one.id and one.has_shifted:  # It is not the whole hold, since a door moves as far.
            shortest_s = DEFAULT_HOLD_S / 3
        return min(max(DEFAULT_HOLD_S * share**3, shortest_s), whole_s)

    def _is_leaving(self, one: Occupant) -> bool:
        """Whether they were last detected at a walk, or on their way out of the region."""
        posture = one.shown.posture  # Going down moves a track as fast as a walk does.
        is_down = posture in ("lying", "crouching") or (posture == "sitting" and one.has_sat_down)
        if is_down or self._zones.bed_among(one.shown.zones):
            return False
        # Someone who stops beside a fallen person often gives one detection with them.
        if any(
            other.incident and one.distance_m(other.incident.place) < REACH_M
            for other in self._state.occupants
        ):
            return False
        spans = self._config.region.x_m, self._config.region.y_m
        return one.speed_mps > WALKING_MPS or any(
            span is not None and not span[0] < place + velocity * COASTING_S < span[1]
            for place, velocity, span in zip(one.place, one.velocity, spans, strict=True)
        )

    def _time_out(self, one: Occupant) -> None:
        self._state.occupants.remove(one)
        if one.reported_id:
            self.timed_out.append(one.reported_id)

    def _new_id(self) -> int:
        self._state.last_id += 1
        return self._state.last_id


def is_on_floor(height_m: float, incident: Incident) -> bool:
    return height_m < incident.floor_z + KNEE_M / 2


def _observe(one: Occupant, body: Body, step_s: float) -> None:
    vx, vy, _ = body.tracked.velocity.tolist()
    one.place, one.velocity = body.person.position[:2], (vx, vy)
    one.unseen_s = one.unwatched_s = 0.0
    height_m = body.points.height_m
    one.height_m = body.person.position[2] if height_m is None else height_m
    # This sinks slowly, since the network may report a fall 2 s after the drop began.
    one.highest_m = max(one.height_m, one.highest_m - step_s * KNEE_M / (2 * LEAVING_S))
    one.has_walked |= one.distance_m(one.start) > REACH_M
