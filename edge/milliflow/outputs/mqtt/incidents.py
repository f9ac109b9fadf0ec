"""The open falls and long lies, and the ids under which events are published."""

import secrets
import threading
from collections.abc import Sequence
from typing import Any

from milliflow.outputs.mqtt.payloads import INCIDENTS, SCHEMA, event_payload
from milliflow.outputs.mqtt.saved import MqttState, OpenEvent
from milliflow.results import Event
from milliflow.room.state import RoomState


class IncidentLog:
    """Goes on from the events that are open in `room`. Any thread may use it.

    A room that was not saved at its end gives some event ids again, so each run has its own prefix
    for them. An event that an earlier run left open keeps the id that it was published under.
    """

    def __init__(self, room: RoomState, saved: MqttState) -> None:
        self.last_fall = saved.last_fall
        self._run = secrets.token_hex(6)
        self._open = self._named(room, saved.open_events)
        """The open incidents, and whatever else an earlier run left open."""
        self._lock = threading.Lock()

    def open_in(self, room: RoomState) -> dict[int, OpenEvent]:
        """The events that `room` would carry over a restart."""
        with self._lock:
            return self._named(room, self._open)

    def record(self, events: Sequence[Event], time_s: float) -> list[dict[str, Any]]:
        """Take the events of the frame at `time_s`, and give their payloads."""
        with self._lock:
            return [self._record(event, time_s) for event in events]

    def payload(self, blind: str | None) -> dict[str, Any]:
        """`blind` is why falls cannot be seen, in which case nothing is said to be false."""
        with self._lock:
            incidents, last_fall = list(self._incidents().values()), self.last_fall
        none_seen = None if blind else False
        return {
            "schema": SCHEMA,
            "fall": bool(incidents) or none_seen,
            "long_lie": any(one["long_lie"] for one in incidents) or none_seen,
            "blind": blind,
            "open": incidents,
            "last_fall": last_fall,
        }

    def _record(self, event: Event, time_s: float) -> dict[str, Any]:
        ids = {"id": self._published(event.id)}
        if event.ends is not None:
            began = self._open.pop(event.ends, None)
            ids["ends"] = began.id if began else self._published(event.ends)
        payload = event_payload(event, time_s) | ids
        if event.type in INCIDENTS:
            if event.person not in self._incidents():
                self.last_fall = payload["time"]
            self._open[event.id] = OpenEvent(ids["id"], event.type, event.person, payload["time"])
        return payload

    def _incidents(self) -> dict[int, dict[str, Any]]:
        """One for each person who is down, with the id and time of the event that opened it."""
        incidents: dict[int, dict[str, Any]] = {}
        for one in self._open.values():
            if one.type in INCIDENTS:
                first = {"id": one.id, "person": one.person, "time": one.time, "long_lie": False}
                incidents.setdefault(one.person, first)["long_lie"] |= one.type == "long_lie"
        return incidents

    def _named(self, room: RoomState, known: dict[int, OpenEvent]) -> dict[int, OpenEvent]:
        return {
            id_: known.get(id_) or OpenEvent(self._published(id_), kind, person, None)
            for kind, person, _, id_ in room.open_events
        }

    def _published(self, event_id: int) -> str:
        return f"{self._run}-{event_id}"
