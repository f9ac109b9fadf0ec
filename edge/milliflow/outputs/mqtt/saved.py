"""What the MQTT output keeps in the room's state file, from one run to the next."""

from dataclasses import dataclass, field
from typing import Any

from milliflow.results import EventType


@dataclass(frozen=True)
class OpenEvent:
    """An event that has not ended."""

    id: str
    """As published."""
    type: EventType
    person: int
    time: str | None
    """When an incident began, unless that was in a run that did not publish."""


@dataclass(frozen=True)
class MqttState:
    open_events: dict[int, OpenEvent] = field(default_factory=dict)
    """Of the people in an incident, by the room's event id."""
    last_fall: str | None = None
    undelivered: tuple[tuple[float, dict[str, Any]], ...] = ()
    """The payloads of alerts that wait for the broker, each after the Unix time of its queuing."""
