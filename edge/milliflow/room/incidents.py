"""Falls and long lies. An incident belongs to a place, and stays open whenever there is doubt."""

import math
from collections.abc import Mapping

from milliflow.body.posture import FLOOR_DROP_M
from milliflow.body.state import Body
from milliflow.config import Config
from milliflow.room.events import Notice
from milliflow.room.evidence import KNEE_M, PRESENT_EVIDENCE
from milliflow.room.presence import LEAVING_S, is_on_floor
from milliflow.room.state import Incident, Occupant, RoomState
from milliflow.room.zones import Zones
from milliflow.tracking.members import REACH_M, TRUNK_M
from milliflow.tracking.track import COASTING_S, WALKING_MPS

FALL_PROBABILITY = {"low": 0.75, "normal": 0.5, "high": 0.3}
"""By `room.fall_sensitivity`: the chance of a fall from which one is suspected."""
CONFIRMING_S = 6.0
"""How long a suspected fall waits. A runner whom the tracker has lost is found again in less."""
UP_S = 1.5
"""For how long someone must be seen upright, since a single frame's height is noisy."""
IN_BED_S = 60.0
"""Someone who has only sat on a bed for less than this has not been in it."""


class Incidents:
    def __init__(self, config: Config, state: RoomState, zones: Zones) -> None:
        self._state, self._zones, self._alerts = state, zones, config.alerts
        self._threshold = FALL_PROBABILITY[config.room.fall_sensitivity]
        self._falling: set[int] = set()
        """The tracks whose fall has been acted on. The output stays high while they are silent."""

    def update(self, bodies: Mapping[int, Body], time_s: float, step_s: float) -> list[Notice]:
        """Open and close incidents."""
        notices: list[Notice] = []
        self._falling.intersection_update(bodies)
        for one in list(self._state.occupants):
            body = None if one.track is None else bodies.get(one.track)
            if body is not None:
                self._watch_for_fall(one, body, time_s)
            if one.incident is not None:
                self._follow(one, one.incident, body, step_s)
            if one.id:
                notices += self._keep_time(one, time_s, step_s)
        return notices

    def raise_pending(self) -> None:
        """The stream has ended or broken, so nothing more can clear a suspected fall."""
        for one in self._state.occupants:
            if one.incident is not None and not one.incident.raised:
                self._confirm(one, one.incident)

    def clear(self, person: int | None) -> list[int]:
        """Close one person's incident, or all, and say whose."""
        cleared = [
            one
            for one in self._state.occupants
            if one.incident and one.incident.raised and person in (None, one.id)
        ]
        for one in cleared:
            one.incident, one.lying_s, one.unseen_s, one.velocity = None, None, 0.0, (0.0, 0.0)
        return [one.id for one in cleared]

    def _watch_for_fall(self, one: Occupant, body: Body, time_s: float) -> None:
        track, was_falling = body.tracked.id, body.tracked.id in self._falling
        if body.fall < self._threshold:
            self._falling.discard(track)
            return
        if one.id:
            self._falling.add(track)
        if one.incident is not None and not one.incident.raised:
            one.incident.confidence = max(one.incident.confidence or 0.0, body.fall)
        elif one.id and one.incident is None and not was_falling:
            one.incident = Incident(one.place, one.highest_m, one.height_m, time_s, body.fall)
            # Toppling moves a track too, but not far, and less quickly than a run.
            travels = one.has_walked or one.speed_mps > 4 * WALKING_MPS
            one.incident.speed_mps = one.speed_mps * travels
        elif not one.id and one.evidence and (body.drop_m is None or one.was_upright):
            # A fall from above the knee earns presence, unless it may be another fall's ghost.
            incidents = (other.incident for other in self._state.occupants if other.incident)
            if all(incident.raised for incident in incidents):
                one.clear_evidence = max(one.clear_evidence, PRESENT_EVIDENCE)

    def _follow(
        self,
        one: Occupant,
        incident: Incident,
        body: Body | None,
        step_s: float,
    ) -> None:
        incident.age_s += step_s
        if body is None or one.unseen_s > COASTING_S / 2:
            incident.watched_s = incident.up_s = 0.0
        elif not one.unseen_s:
            self._weigh_rising(one, incident, body, step_s)
        if not (incident.raised or incident.walked_on):
            incident.walked_on = self._someone_walked_on(incident)
        if incident.up_s >= UP_S and (incident.raised or not _was_seen_down(incident)):
            one.incident, one.lying_s = None, 0.0
        elif not incident.raised and (incident.age_s >= CONFIRMING_S or incident.up_s >= UP_S):
            self._confirm(one, incident)
        incident.long_lie |= incident.age_s >= self._alerts.long_lie_s

    def _weigh_rising(self, one: Occupant, incident: Incident, body: Body, step_s: float) -> None:
        posture = body.person.posture
        if incident.age_s < COASTING_S:  # The smoothed height is still on its way down.
            incident.floor_z = min(incident.floor_z, one.height_m)
        walks = one.speed_mps > WALKING_MPS and body.points.is_tall and posture == "standing"
        if is_on_floor(one.height_m, incident) and not walks:
            incident.place, incident.up_s = one.place, 0.0  # They may crawl.
            incident.watched_s += step_s
            incident.floor_z += step_s / LEAVING_S * (one.height_m - incident.floor_z)
            incident.lying_s += step_s * (posture == "lying")
            if body.drop_m is not None and body.points.is_quick:
                incident.below_beds = body.drop_m > FLOOR_DROP_M
            return
        # With the tilt unknown, a fall along the line of sight seems deeper or shallower.
        risen_m, drop_m = one.height_m - incident.floor_z, incident.former_z - incident.floor_z
        is_high = risen_m > min(max(0.7 * drop_m, KNEE_M), 1.25 * KNEE_M)
        # Someone who is as high as before is off the floor, on a chair or taken for a sitter.
        is_up = posture in ("standing", "unknown") or (
            posture == "sitting" and risen_m > max(0.9 * drop_m, 1.25 * KNEE_M)
        )
        if incident.watched_s < COASTING_S / 2 or self._unseen_neighbours(one, incident):
            if is_high or one.distance_m(incident.place) > REACH_M:
                self._give_up_track(one, incident)
        elif walks or (is_high and is_up):
            incident.up_s += step_s
        else:
            incident.up_s = max(incident.up_s - step_s, 0.0)

    def _unseen_neighbours(self, one: Occupant, incident: Incident) -> list[Occupant]:
        """Other people nearby whose points the fallen person's track may have taken."""
        return [
            other
            for other in self._state.occupants
            if other.id
            and other.incident is None
            and other.unseen_s > COASTING_S / 2
            and other.distance_m(incident.place) < REACH_M + TRUNK_M
        ]

    def _give_up_track(self, one: Occupant, incident: Incident) -> None:
        """It follows someone who was not seen to rise from the floor, so it is somebody else's."""
        if neighbours := self._unseen_neighbours(one, incident):
            min(neighbours, key=lambda other: other.distance_m(one.place)).track = one.track
        one.track, one.place, one.height_m = None, incident.place, incident.floor_z
        incident.watched_s = incident.up_s = 0.0

    def _someone_walked_on(self, incident: Incident) -> bool:
        """Whether a walker's track has begun since, where the same person could have got to.

        If no body was seen lying at all, the suspected fall may also be that walker's ghost.
        """
        never_lay = incident.age_s > COASTING_S and not incident.lying_s
        return any(
            (lost_s := incident.age_s + COASTING_S - other.age_s) > 0
            and other.has_walked
            and other.speed_mps > max(WALKING_MPS, incident.speed_mps / 2)
            and math.dist(other.start, incident.place)
            < max(incident.speed_mps * lost_s, 2 * REACH_M * never_lay)
            and other.distance_m(incident.place) > REACH_M
            for other in self._state.occupants
        )

    def _confirm(self, one: Occupant, incident: Incident) -> None:
        bed = self._zones.bed_among(self._zones.containing(*incident.place, ()))
        lay = incident.lying_s or one.shown.posture == "lying"
        went_down = lay or incident.former_z - incident.floor_z > KNEE_M / 2
        if incident.walked_on and not _was_seen_down(incident):
            one.incident, one.evidence = None, 0.0  # They are the walker, so nobody is here.
        elif not went_down or (bed and not incident.below_beds):
            one.incident = None
        else:
            incident.raised = True

    def _keep_time(self, one: Occupant, time_s: float, step_s: float) -> list[Notice]:
        """How long they have been in bed, out of it, lying and still."""
        notices: list[Notice] = []
        bed, lying = self._zones.bed_among(one.shown.zones), one.shown.posture == "lying"
        if bed:
            one.bed, one.bed_s, one.bed_z = bed, one.bed_s + step_s, one.highest_m
            one.out_of_bed_s = one.still_s = one.lying_s = 0.0
            return notices
        one.out_of_bed_s += step_s
        if one.bed_s and one.out_of_bed_s >= UP_S:
            notices += [("bed_exit", one.id, one.bed)] if one.bed_s >= IN_BED_S else []
            one.bed_s = 0.0
            # The network has learnt a fall out of bed less well than one from standing.
            if lying and one.incident is None and one.bed_z - one.height_m > KNEE_M / 2:
                fall = time_s - one.out_of_bed_s, self._threshold
                one.incident = Incident(one.place, one.bed_z, one.height_m, *fall)
        if lying and one.lying_s is not None:
            one.lying_s += step_s
            if one.lying_s >= self._alerts.long_lie_s and one.incident is None:
                one.incident = Incident(
                    one.place,
                    one.height_m,
                    one.height_m,
                    raised=True,
                    long_lie=True,
                    age_s=one.lying_s,
                )
        elif one.shown.posture == "standing":
            one.lying_s = 0.0
        elif not lying and one.shown.posture != "unknown":  # They may have sat up on the floor.
            one.lying_s = max((one.lying_s or 0.0) - step_s, 0.0)
        before_s, limit_s = one.still_s, self._alerts.inactive_s
        one.still_s = 0.0 if one.shown.state == "active" else before_s + step_s
        if limit_s is not None and before_s < limit_s <= one.still_s:
            notices.append(("inactive", one.id, None))
        return notices


def _was_seen_down(incident: Incident) -> bool:
    """Whether the points bore the fall out, so that nothing can cancel it."""
    has_dropped = incident.former_z - incident.floor_z > KNEE_M
    return incident.lying_s > (0 if has_dropped else COASTING_S)
