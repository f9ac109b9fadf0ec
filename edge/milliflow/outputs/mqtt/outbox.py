"""What waits between the frame loop and the broker: one result, and a bounded queue of events."""

import logging
import threading
import time
from collections import deque

from milliflow.results import Event, Result

logger = logging.getLogger(__name__)

MAX_EVENTS = 1000


class Outbox:
    """A result that is not followed within `stale_s` gives way to a fault."""

    def __init__(self, stale_s: float) -> None:
        self.dropped = 0
        """Events that newer ones pushed out."""
        self._stale_s = stale_s
        self._result: Result | None = None
        self._result_s = 0.0
        self._events: deque[tuple[Event, float]] = deque(maxlen=MAX_EVENTS)
        self._lock = threading.Lock()

    def __len__(self) -> int:
        return len(self._events)

    def put(self, result: Result) -> None:
        now_s, dropped = time.monotonic(), self.dropped
        with self._lock:
            self._result, self._result_s = result, now_s
            self.dropped += max(len(self._events) + len(result.events) - MAX_EVENTS, 0)
            self._events.extend((event, now_s) for event in result.events)
        if self.dropped and not dropped:
            logger.warning("MQTT: %d events are waiting, so the oldest are dropped", MAX_EVENTS)

    def peek(self, most: int) -> tuple[Result | None, list[tuple[Event, float]]]:
        """The latest result, and the oldest events with how long each has waited."""
        with self._lock:
            now_s, result = time.monotonic(), self._result
            if result and result.state != "fault" and now_s - self._result_s > self._stale_s:
                result = self._result = Result.fault(result.time_s, "results have stopped coming")
            oldest = zip(range(most), self._events, strict=False)
            return result, [(event, now_s - since_s) for _, (event, since_s) in oldest]

    def discard(self, delivered: list[tuple[Event, float]]) -> None:
        with self._lock:
            for event, _ in delivered:
                if self._events and self._events[0][0] is event:
                    self._events.popleft()
