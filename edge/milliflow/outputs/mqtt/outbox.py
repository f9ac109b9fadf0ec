"""What waits between the frame loop and the broker: one result, and a bounded queue of events."""

import logging
import threading
import time
from collections import deque
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

from milliflow.outputs.mqtt.payloads import BREAKS, FALL_EVENTS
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
    def is_about_a_fall(self) -> bool:
        return self.payload["event_type"] in FALL_EVENTS

    def message(self) -> dict[str, Any]:
        """The payload, with how long it has waited."""
        return self.payload | {"delay_s": round(time.monotonic() - self.queued_s, 1)}


class Outbox:
    """A result that is not followed by another within `stale_s` is replaced by a fault."""

    def __init__(self, stale_s: float) -> None:
        self.dropped = 0
        """Events that newer ones pushed out. Those about falls are the last to go."""
        self._stale_s = stale_s
        self._result: Result | None = None
        self._result_s = self._settled_s = 0.0
        self._events: deque[QueuedEvent] = deque()
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._events)

    def put(self, result: Result) -> None:
        with self._lock:
            now_s, last = time.monotonic(), self._result
            broke_off = any(event.cause in BREAKS for event in result.events)
            if result.people:
                self._settled_s = now_s
            elif last is None or last.state == "fault" or broke_off:
                self._settled_s = now_s + SETTLING_S
            self._result, self._result_s = result, now_s

    def queue(self, payloads: Iterable[dict[str, Any]]) -> None:
        dropped = self.dropped
        with self._lock:
            events = self._events
            for payload in payloads:
                events.append(QueuedEvent(payload, time.monotonic()))
                if len(events) > MAX_EVENTS:
                    self.dropped += 1
                    del events[next((i for i, e in enumerate(events) if not e.is_about_a_fall), 0)]
        if self.dropped and not dropped:
            logger.warning("MQTT: %d events are waiting, so the oldest are dropped", MAX_EVENTS)

    def peek(self, most: int) -> tuple[Result | None, list[QueuedEvent]]:
        """The latest result, once the room's state is known, and the oldest events."""
        with self._lock:
            now_s, result = time.monotonic(), self._result
            if result and result.state != "fault" and now_s - self._result_s > self._stale_s:
                result = self._result = Result.fault(result.time_s, "results have stopped coming")
            elif result and result.state == "empty" and now_s < self._settled_s:
                result = None
            return result, list(islice(self._events, most))

    def discard(self, delivered: Sequence[QueuedEvent]) -> None:
        with self._lock:
            for event in delivered:
                if self._events and self._events[0] is event:
                    self._events.popleft()
