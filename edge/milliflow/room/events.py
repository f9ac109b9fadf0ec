"""What began and ended, from one frame's people to the next's."""

from collections.abc import Iterable

from milliflow.results import UNKNOWN_ACTIVITY, Event, EventType, Person

_ENDINGS: dict[EventType, EventType] = {
    "entered": "left",
    "zone_entered": "zone_left",
    "activity_started": "activity_ended",
}

_Fact = tuple[EventType, int, str | None, str | None]
"""A state that holds for a while: the event that begins it, the person, zone and activity."""


class EventLog:
    """Each event ends at most once. Zone and activity events nest between `entered` and `left`."""

    def __init__(self) -> None:
        self._id, self._time_s = 0, 0.0
        self._open: dict[_Fact, int] = {}
        self._repetitions: dict[int, int | None] = {}

    def update(
        self, time_s: float, people: Iterable[Person], cause: str | None = None
    ) -> tuple[Event, ...]:
        """A frame's events. `cause` marks endings that come from a gap, a fault or a stop."""
        self._time_s = time_s
        facts: list[_Fact] = []
        counted, self._repetitions = self._repetitions, {}
        for person in people:
            self._repetitions[person.id] = person.repetitions
            facts.append(("entered", person.id, None, None))
            facts += [("zone_entered", person.id, zone, None) for zone in person.zones]
            if person.activity not in (None, UNKNOWN_ACTIVITY):
                facts.append(("activity_started", person.id, None, person.activity))
        events = []
        for fact in [fact for fact in reversed(self._open) if fact not in facts]:
            kind, who, zone, activity = fact
            self._id += 1
            began, count = self._open.pop(fact), counted[who] if activity else None
            events.append(
                Event(self._id, _ENDINGS[kind], time_s, who, zone, activity, began, count, cause)
            )
        for fact in facts:
            if fact not in self._open:
                self._id = self._open[fact] = self._id + 1
                events.append(Event(self._id, fact[0], time_s, *fact[1:]))
        return tuple(events)

    def stop(self) -> tuple[Event, ...]:
        """End whatever is open, at the latest frame's time."""
        return self.update(self._time_s, (), "stop")
