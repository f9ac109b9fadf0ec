"""The room: from each frame's bodies to its people, incidents and events."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from milliflow.body.posture import FLOOR_DROP_M
from milliflow.body.state import Body
from milliflow.config import Config
from milliflow.results import UNKNOWN_ACTIVITY, Event, Person, Result
from milliflow.room.events import EventLog, Notice, Raised
from milliflow.room.floor import Floor
from milliflow.room.incidents import Incidents
from milliflow.room.presence import Presence, is_on_floor
from milliflow.room.state import Occupant, RoomState
from milliflow.room.zones import Zones
from milliflow.tracking.track import WALKING_MPS


class RoomOutputs(NamedTuple):
    people: tuple[Person, ...]
    id_from_track: dict[int, int]
    events: tuple[Event, ...]
    fallen: tuple[int, ...]
    long_lie: tuple[int, ...]
    crowded: bool = False

    def added_to(self, fault: Result) -> Result:
        return replace(fault, events=self.events, fallen=self.fallen, long_lie=self.long_lie)


class Room:
    """Goes on from `state`, which it changes in place."""

    def __init__(self, config: Config, state: RoomState | None = None) -> None:
        self._state = state = state or RoomState()
        self._zones = Zones(config.room.zones)
        self.floor = Floor(config.mount, state.floor)
        self._presence = Presence(config, state, self._zones)
        self._incidents = Incidents(config, state, self._zones)
        self.events = EventLog(state.last_event_id, state.open_events)

    @property
    def state(self) -> RoomState:
        self._state.last_event_id, self._state.open_events = self.events.state()
        return self._state

    def update(
        self,
        time_s: float,
        step_s: float,
        bodies: Sequence[Body],
        cause: str | None,
        *,
        has_elevation: bool,
        last: bool = False,
    ) -> RoomOutputs:
        """Take a frame, `step_s` after the one before. `cause` marks the endings of a break."""
        body_from_track = {body.tracked.id: body for body in bodies}
        self._presence.update(body_from_track, step_s, has_elevation=has_elevation)
        for one in self._state.occupants:
            body = None if one.track is None else body_from_track[one.track]
            self._show(one, body)
            walks = one.id and not one.unseen_s and one.speed_mps > WALKING_MPS and one.has_walked
            if walks and has_elevation and body and body.points.is_tall and not one.incident:
                self.floor.add_walker(*one.place, one.height_m, step_s)
        notices = self._incidents.update(body_from_track, time_s, step_s)
        if last:
            self._incidents.raise_pending()
        reported = (one for one in self._state.occupants if one.reported_id)
        people = sorted(reported, key=lambda one: one.reported_id)
        return self._outputs(time_s, people, cause, notices, self._presence.timed_out)

    def fault(self, time_s: float) -> RoomOutputs:
        """Nothing is known of the room, but an incident stays open."""
        self._incidents.raise_pending()
        outputs = self._outputs(time_s, [], "fault", [], [])
        self._presence.interrupt(0.0)
        self._presence.renumber()
        return outputs

    def interrupt(self, outage_s: float) -> None:
        """The stream goes on after a break of this long."""
        self._presence.interrupt(outage_s)

    def forget(self, *, incidents: bool) -> None:
        """The radar has been moved, or another stream begins."""
        state = self._state
        state.occupants[:] = [one for one in state.occupants if one.incident and not incidents]
        state.ghost_places.clear()
        self._presence.begin_stream()
        self.floor.forget()

    def clear_incidents(self, person: int | None) -> None:
        self.events.mark_cleared(self._incidents.clear(person))

    def _show(self, one: Occupant, body: Body | None) -> None:
        """Posture cannot change without motion, so it is held from one track to the next."""
        before = one.shown
        if body is None or (one.incident and not one.incident.watched_s):
            position = (*(one.incident.place if one.incident else one.place), before.position[2])
            if (
                before.speed_mps is not None
                or before.position != position
                or before.state == "active"
            ):
                activity = before.activity and UNKNOWN_ACTIVITY
                one.shown = Person(
                    one.reported_id,
                    position,
                    activity,
                    None,
                    before.joints,
                    "still",
                    posture=before.posture,
                    heading_rad=before.heading_rad,
                    zones=before.zones,
                )
        else:
            one.shown = body.person
            is_doubted = body.has_moved and before.posture == "standing"
            is_quiet = body.person.state == "still" or body.tracked.unseen_s > 0
            is_held = body.person.posture == "unknown" and is_quiet
            if is_held and before.posture and not is_doubted:
                one.shown = replace(body.person, posture=before.posture)
        if one.incident and one.incident.raised and is_on_floor(one.height_m, one.incident):
            posture = one.shown.posture
            if posture in ("standing", "unknown"):  # The network's guess for a new track.
                one.shown = replace(one.shown, posture="lying", heading_rad=None)
            if one.shown.activity not in (None, UNKNOWN_ACTIVITY):  # Struggling is no exercise.
                one.shown = replace(
                    one.shown, activity=UNKNOWN_ACTIVITY, confidence=None, repetitions=None
                )
        # Someone on the floor beside a bed is out of it, however near its edge they lie.
        is_out = body and (body.drop_m or 0) > FLOOR_DROP_M and self._zones.bed_among(before.zones)
        zones = self._zones.containing(*one.shown.position[:2], () if is_out else before.zones)
        if (one.shown.id, one.shown.zones) != (one.reported_id, zones):
            one.shown = replace(one.shown, id=one.reported_id, zones=zones)

    def _outputs(
        self,
        time_s: float,
        people: list[Occupant],
        cause: str | None,
        notices: list[Notice],
        timed_out: list[int],
    ) -> RoomOutputs:
        raised = {
            one.id: Raised(incident.fall_time_s, incident.confidence, incident.long_lie)
            for one in self._state.occupants
            if (incident := one.incident) and incident.raised
        }
        shown = tuple(one.shown for one in people)
        events = self.events.update(
            time_s, shown, cause, incidents=raised, notices=notices, timed_out=timed_out
        )
        return RoomOutputs(
            shown,
            {one.track: one.reported_id for one in people if one.track is not None},
            events,
            tuple(raised),
            tuple(person for person, incident in raised.items() if incident.long_lie),
            self._presence.crowded and bool(people),
        )
