"""What waits between the frame loop and the broker: one result, and a bounded queue of events."""

import logging
import threading
import time
from collections import deque
from collections.abc import Sequence

from milliflow.results import Event, Result

logger = logging.getLogger(__name__)

MAX_EVENTS = 1000
SETTLING_S = 2.0
"""Finding someone takes a few frames, so a stream that has just begun is not yet called empty."""


class Outbox:
    """A result that is not followed within `stale_s` gives way to a fault."""

    def __init__(self, stale_s: float) -> None:
        self.dropped = 0
        """Events that newer ones pushed out."""
        self._stale_s = stale_s
        self._result: Result | None = None
        self._result_s = self._settled_s = 0.0
        self._events: deque[tuple[Event, float]] = deque(maxlen=MAX_EVENTS)
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._events)

    def put(self, result: Result) -> None:
        with self._lock:
            now_s, last = time.monotonic(), self._result
            if result.people:
                self._settled_s = now_s
            elif last is None or last.state == "fault" or any(e.cause for e in result.events):
                self._settled_s = now_s + SETTLING_S
            self._result, self._result_s = result, now_s
        self.queue(result.events)

    def queue(self, events: Sequence[Event]) -> None:
        now_s, dropped = time.monotonic(), self.dropped
        with self._lock:
            self.dropped += max(len(self._events) + len(events) - MAX_EVENTS, 0)
            self._events.extend((event, now_s) for event in events)
        if self.dropped and not dropped:
            logger.warning("MQTT: %d events are waiting, so the oldest are dropped", MAX_EVENTS)

    def peek(self, most: int) -> tuple[Result | None, list[tuple[Event, float]]]:
        """The latest result once the room is known, and the oldest events with their waits."""
        with self._lock:
            now_s, result = time.monotonic(), self._result
            if result and result.state != "fault" and now_s - self._result_s > self._stale_s:
                result = self._result = Result.fault(result.time_s, "results have stopped coming")
            elif result and result.state == "empty" and now_s < self._settled_s:
                result = None
            oldest = zip(range(most), self._events, strict=False)
            return result, [(event, now_s - since_s) for _, (event, since_s) in oldest]

    def discard(self, delivered: list[tuple[Event, float]]) -> None:
        with self._lock:
            for event, _ in delivered:
                if self._events and self._events[0][0] is event:
                    self._events.popleft()
