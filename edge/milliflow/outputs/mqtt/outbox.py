"""What waits between the frame loop and the broker: one result, and a bounded queue of events."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from milliflow.outputs.latest import LatestResult
from milliflow.outputs.mqtt.payloads import ALERTS, BREAKS
from milliflow.results import Result

logger = logging.getLogger(__name__)

MAX_EVENTS = 1000
SETTLING_S = 2.0
"""Finding someone takes a few frames, so a stream that has just begun is not yet called empty."""


class QueuedEvent(NamedTuple):
    payload: dict[str, Any]
    queued_s: float
    """By the monotonic clock."""

    @property
    def is_alert(self) -> bool:
        return self.payload.get("event_type") in ALERTS

    def message(self) -> dict[str, Any]:
        """The payload, with how long it has waited."""
        return self.payload | {"delay_s": round(time.monotonic() - self.queued_s, 1)}


class Outbox:
    """It starts with the alerts that an earlier run left `undelivered`."""

    def __init__(
        self, latest: LatestResult, undelivered: tuple[tuple[float, dict[str, Any]], ...] = ()
    ) -> None:
        self.dropped = 0
        """Events that newer ones pushed out. Alerts are the last to go."""
        self.undelivered = undelivered[-MAX_EVENTS:]
        """The alerts that wait, as `MqttState` keeps them."""
        self._latest, self._settled_s = latest, 0.0
        self._events = deque(
            QueuedEvent(payload, time.monotonic() - max(time.time() - unix_s, 0.0))
            for unix_s, payload in self.undelivered
        )
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._events)

    def put(self, result: Result) -> None:
        with self._lock:
            last = self._latest.get()
            broke_off = any(event.cause in BREAKS for event in result.events)
            if result.people:
                self._settled_s = time.monotonic()
            elif last is None or last.state == "fault" or broke_off:
                self._settled_s = time.monotonic() + SETTLING_S
            self._latest.put(result)

    def queue(self, payloads: Iterable[dict[str, Any]]) -> None:
        dropped = self.dropped
        with self._lock:
            events, fresh = self._events, [QueuedEvent(one, time.monotonic()) for one in payloads]
            for event in fresh:
                events.append(event)
                if len(events) > MAX_EVENTS:
                    self.dropped += 1
                    del events[next((i for i, e in enumerate(events) if not e.is_alert), 0)]
            self._list_undelivered(fresh)
        if self.dropped and not dropped:
            logger.warning("MQTT: %d events are waiting, so the oldest are dropped", MAX_EVENTS)

    def peek(self, most: int) -> tuple[Result | None, list[QueuedEvent]]:
        """The latest result, once the room's state is known, and the oldest events."""
        with self._lock:
            result = self._latest.get()
            if result and result.state == "empty" and time.monotonic() < self._settled_s:
                result = None
            return result, list(islice(self._events, most))

    def discard(self, delivered: Sequence[QueuedEvent]) -> None:
        with self._lock:
            for event in delivered:
                if self._events and self._events[0] is event:
                    self._events.popleft()
            self._list_undelivered(delivered)

    def _list_undelivered(self, changed: Sequence[QueuedEvent]) -> None:
        if any(event.is_alert for event in changed):
            offset_s = time.time() - time.monotonic()
            alerts = (event for event in self._events if event.is_alert)
            self.undelivered = tuple((one.queued_s + offset_s, one.payload) for one in alerts)
