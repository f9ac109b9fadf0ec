"""The open falls, as a retained message that outlasts a restart of either side."""

import threading
import time
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from milliflow.outputs.mqtt.payloads import SCHEMA, clock_time, event_payload
from milliflow.results import Result

_MAX_INHERITED = 64


class _OpenFall(BaseModel):
    id: str
    """That of the `fall` event."""
    person: int
    time: str


class _Retained(BaseModel):
    open: list[_OpenFall] = Field(max_length=10 * _MAX_INHERITED)
    last_fall: str | None


class FallState:
    """This run's open falls and those inherited from earlier runs. Any thread may use it.

    No track carries over a restart, so only a user can close an inherited fall.
    """

    def __init__(self, run: str) -> None:
        self._run = run
        self._own: dict[int, _OpenFall] = {}
        self._inherited: list[_OpenFall] | None = None
        """None until the broker has been asked for them."""
        self._last_fall: str | None = None
        self._sees_falls = True
        self._lock = threading.Lock()

    def update(self, result: Result) -> None:
        with self._lock:
            for event in result.events:
                if event.type == "fall":
                    fall = self._own[event.person] = _OpenFall(**event_payload(event, self._run))
                    self._last_fall = fall.time
                elif event.type == "got_up":
                    self._own.pop(event.person, None)
            for person in result.people:
                if person.posture is not None or person.state == "active":
                    self._sees_falls = person.posture is not None

    def inherit(self, retained: bytes) -> None:
        """Take over what an earlier run retained. Only the first call counts."""
        try:
            earlier = _Retained.model_validate_json(retained)
        except ValidationError:
            earlier = _Retained(open=[], last_fall=None)
        with self._lock:
            if self._inherited is None:
                self._inherited = earlier.open[-_MAX_INHERITED:]
                self._last_fall = self._last_fall or earlier.last_fall

    def clear_inherited(self) -> list[dict[str, Any]]:
        """Close the inherited falls, and give the payload of a `got_up` for each."""
        with self._lock:
            cleared = list(self._inherited or ())
            if cleared:
                self._inherited = []
        return [
            {
                "schema": SCHEMA,
                "event_type": "got_up",
                "id": f"{fall.id}-cleared",
                "time_s": round(time.time(), 6),
                "person": fall.person,
                "ends": fall.id,
                "cause": "cleared",
                "time": clock_time(),
            }
            for fall in cleared
        ]

    def payload(self) -> dict[str, Any]:
        """`fall` is null if none is open and the source or the model cannot see falls."""
        with self._lock:
            falls = [*(self._inherited or ()), *self._own.values()]
            return {
                "schema": SCHEMA,
                "fall": bool(falls) if falls or self._sees_falls else None,
                "open": [fall.model_dump() for fall in falls],
                "last_fall": self._last_fall,
            }
