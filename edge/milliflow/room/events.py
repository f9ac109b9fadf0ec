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
}
_NO_FALLS: Mapping[int, float] = MappingProxyType({})


class _Condition(NamedTuple):
    """Something that holds for a while, named by the type of event that begins it."""

    type: EventType
    person: int
    zone: str | None = None
    activity: str | None = None


class EventLog:
    """Each event ends at most once. A person's other events nest between `entered` and `left`.

    Someone with an open fall leaves neither the room nor a zone by going unseen.
    """

    def __init__(self) -> None:
        self._id, self._time_s = 0, 0.0
        self._open: dict[_Condition, int] = {}
        """The id of the event that began each, in the order in which they began."""
        self._repetitions: dict[int, int | None] = {}
        self._falls = _NO_FALLS
        self._cleared: set[int] = set()

    def update(
        self,
        time_s: float,
        people: Iterable[Person],
        cause: str | None = None,
        *,
        falls: Mapping[int, float] = _NO_FALLS,
        timed_out: Collection[int] = (),
    ) -> tuple[Event, ...]:
        """A frame's events. `cause` marks endings that come from a gap, a fault or a stop.

        `falls` has the confidence of each open fall by person id, and `timed_out` the ids of
        people who were given up without being seen to leave.
        """
        self._time_s, self._falls = time_s, dict(falls)
        conditions: list[_Condition] = []
        counted, self._repetitions = self._repetitions, {}
        for person in people:
            self._repetitions[person.id] = person.repetitions
            conditions.append(_Condition("entered", person.id))
            conditions += [_Condition("zone_entered", person.id, zone) for zone in person.zones]
            if person.activity not in (None, UNKNOWN_ACTIVITY):
                conditions.append(_Condition("activity_started", person.id, None, person.activity))
        for who in falls:
            if who not in self._repetitions:
                conditions += [one for one in self._open if one.person == who and not one.activity]
            conditions.append(_Condition("fall", who))

        events = []
        for ended in [one for one in reversed(self._open) if one not in conditions]:
            kind, who, zone, activity = ended
            why = "timeout" if who in timed_out else cause
            if kind == "fall" and who in self._cleared:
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
                confidence = falls[who] if kind == "fall" else None
                events.append(
                    Event(self._id, kind, time_s, who, zone, activity, confidence=confidence)
                )
        return tuple(events)

    def mark_cleared(self, people: Iterable[int]) -> None:
        """Say that these people's falls, which the next update lacks, were cleared by a user."""
        self._cleared.update(people)

    def stop(self) -> tuple[Event, ...]:
        """End whatever is open, at the latest frame's time. A fall stays open: nobody got up."""
        falls = {who: value for who, value in self._falls.items() if who not in self._cleared}
        return self.update(self._time_s, (), "stop", falls=falls)
