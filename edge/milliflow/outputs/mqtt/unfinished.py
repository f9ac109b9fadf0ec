"""What has begun and not ended, so that a stop leaves no subscriber waiting for an ending."""

from dataclasses import replace

from milliflow.results import Event, EventType, Result

_ENDING: dict[EventType, EventType] = {
    "entered": "left",
    "zone_entered": "zone_left",
    "activity_started": "activity_ended",
}


class Unfinished:
    def __init__(self) -> None:
        self._begun: dict[tuple[int, str | None, bool], Event] = {}
        self._last: Result | None = None
        self._id = 0

    def note(self, result: Result) -> None:
        self._last = result
        if not result.events:
            return
        for event in result.events:
            self._id, key = event.id, (event.person, event.zone, event.activity is None)
            self._begun.pop(key, None)
            if event.type in _ENDING:
                self._begun[key] = event
        present = {person.id for person in result.people}
        self._begun = {key: one for key, one in self._begun.items() if one.person in present}

    def endings(self) -> list[Event]:
        """The latest beginning ends first, as in a fault."""
        if self._last is None:
            return []
        counts = {person.id: person.repetitions for person in self._last.people}
        return [
            replace(
                begun,
                id=id_,
                type=_ENDING[begun.type],
                time_s=self._last.time_s,
                ends=begun.id,
                repetitions=counts.get(begun.person) if begun.activity else None,
                cause="stop",
            )
            for id_, begun in enumerate(reversed(self._begun.values()), self._id + 1)
        ]
