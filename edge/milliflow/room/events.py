"""What began and ended, from one frame's people to the next's."""

from collections.abc import Collection, Iterable, Mapping
from types import MappingProxyType
from typing import NamedTuple

from milliflow.results import UNKNOWN_ACTIVITY, Event, EventType, Person

_ENDINGS: dict[EventType, EventType] = {
    "entered": "left",
    "zone_entered": "zone_left",
    "activity_started": "activity_ended",
    "fall": "got_up",
    "long_lie": "got_up",
}


class Raised(NamedTuple):
    """A person's open incident."""

    fall_time_s: float | None
    confidence: float | None
    """Both are None unless a fall was seen."""
    long_lie: bool = False


_NO_INCIDENTS: Mapping[int, Raised] = MappingProxyType({})
Notice = tuple[EventType, int, str | None]
"""The type, person and zone of an event that has no ending."""
OpenEvent = tuple[EventType, int, str | None, int]
"""The type, person, zone and id of an event that has not ended."""


class _Condition(NamedTuple):
    """Something that holds for a while, named by the type of event that begins it."""

    type: EventType
    person: int
    zone: str | None = None
    activity: str | None = None


class EventLog:
    """Each event ends at most once. A person's other events nest between `entered` and `left`.

    Someone with an open incident leaves neither the room nor a zone by going unseen.
    """

    def __init__(self, last_id: int = 0, still_open: Iterable[OpenEvent] = ()) -> None:
        """The arguments are those that `state` gave."""
        self._id, self._time_s = last_id, 0.0
        self._open = {_Condition(kind, who, zone): id_ for kind, who, zone, id_ in still_open}
        """The id of the event that began each, in the order in which they began."""
        self._repetitions: dict[int, int | None] = {}
        kinds = {(one.type, one.person) for one in self._open}
        self._incidents: Mapping[int, Raised] = {
            who: Raised(0.0 if ("fall", who) in kinds else None, None, ("long_lie", who) in kinds)
            for kind, who in kinds
            if _ENDINGS[kind] == "got_up"
        }
        self._cleared: set[int] = set()

    def update(
        self,
        time_s: float,
        people: Iterable[Person],
        cause: str | None = None,
        *,
        incidents: Mapping[int, Raised] = _NO_INCIDENTS,
        notices: Iterable[Notice] = (),
        timed_out: Collection[int] = (),
    ) -> tuple[Event, ...]:
        """A frame's events. `cause` marks endings that come from a gap, a fault or a stop.

        `incidents` are by person id. `timed_out` are those who were given up without being seen
        to leave.
        """
        self._time_s, self._incidents = time_s, incidents
        conditions: list[_Condition] = []
        counted, self._repetitions = self._repetitions, {}
        for person in people:
            self._repetitions[person.id] = person.repetitions
            conditions.append(_Condition("entered", person.id))
            conditions += [_Condition("zone_entered", person.id, zone) for zone in person.zones]
            if person.activity not in (None, UNKNOWN_ACTIVITY):
                conditions.append(_Condition("activity_started", person.id, None, person.activity))
        for who, incident in incidents.items():
            if who not in self._repetitions:
                conditions += [one for one in self._open if one.person == who and not one.activity]
            conditions += [_Condition("fall", who)] * (incident.fall_time_s is not None)
            conditions += [_Condition("long_lie", who)] * incident.long_lie

        events = []
        for ended in [one for one in reversed(self._open) if one not in conditions]:
            kind, who, zone, activity = ended
            why = "timeout" if who in timed_out else cause
            if _ENDINGS[kind] == "got_up" and who in self._cleared:
                why = "cleared"
            self._id += 1
            began, count = self._open.pop(ended), counted[who] if activity else None
            events.append(
                Event(self._id, _ENDINGS[kind], time_s, who, zone, activity, began, count, why)
            )
        self._cleared.clear()
        for begun in conditions:
            if begun not in self._open:
                kind, who, zone, activity = begun
                self._id = self._open[begun] = self._id + 1
                at_s, confidence = incidents[who][:2] if kind == "fall" else (time_s, None)
                assert at_s is not None
                events.append(
                    Event(self._id, kind, at_s, who, zone, activity, confidence=confidence)
                )
        for kind, who, zone in notices:
            self._id += 1
            events.append(Event(self._id, kind, time_s, who, zone))
        return tuple(events)

    def state(self) -> tuple[int, list[OpenEvent]]:
        """The last id, and the events that a stop leaves open."""
        lasting = {one.person for one in self._open if _ENDINGS[one.type] == "got_up"}
        return self._id, [
            (kind, who, zone, id_)
            for (kind, who, zone, activity), id_ in self._open.items()
            if who in lasting and not activity
        ]

    def mark_cleared(self, people: Iterable[int]) -> None:
        """Say that a user cleared these people's incidents, which the next update lacks."""
        self._cleared.update(people)

    def stop(self) -> tuple[Event, ...]:
        """End whatever is open, at the latest frame's time, but no incident: nobody got up."""
        incidents = {who: one for who, one in self._incidents.items() if who not in self._cleared}
        return self.update(self._time_s, (), "stop", incidents=incidents)
