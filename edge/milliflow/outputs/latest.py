"""The latest result, for outputs that are read at any time, and whether it can rule out a fall."""

import threading
import time
from dataclasses import replace

from milliflow.config import Config
from milliflow.results import Result

GRACE_S = 4.0
"""How long after the sensor's own limit on silence the latest result is still current."""


class LatestResult:
    """A result that no other follows in time becomes a fault. Any thread may read it."""

    def __init__(self, config: Config) -> None:
        self._stale_s = config.sensor.silence_s + GRACE_S
        self._result: Result | None = None
        self._put_s, self._lock = 0.0, threading.Lock()

    def put(self, result: Result) -> None:
        with self._lock:
            self._result, self._put_s = result, time.monotonic()

    def get(self) -> Result | None:
        with self._lock:
            last = self._result
            if last and last.state != "fault" and time.monotonic() - self._put_s > self._stale_s:
                fault = Result.fault(last.time_s, "results have stopped coming")
                self._result = replace(fault, fallen=last.fallen, long_lie=last.long_lie)
            return self._result


def why_blind(result: Result | None) -> str | None:
    """Why a fall could not be seen now, or None if it could. No result means none so far."""
    if result is None:
        return "sensing is only starting"
    return result.cause if result.state == "fault" else result.blind
