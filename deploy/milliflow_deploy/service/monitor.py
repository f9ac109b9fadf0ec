"""Turning the stream of results into the watchdog's pings, the status file and the log."""

import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from milliflow.results import Result
from milliflow.session import Session
from milliflow_deploy.service.status import Status
from milliflow_deploy.service.systemd import notify
from milliflow_deploy.store import model_id

log = logging.getLogger(__name__)

_HEARTBEAT_S = 1.0
_STATE_LOG_S = 4.0
"""The least time between two lines about the room, so that flicker cannot flood the log."""


class Monitor:
    """Only the frame loop calls `see`, so a loop that hangs stops feeding the watchdog."""

    def __init__(
        self, session: Session, path: Path, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._session, self._path, self._clock = session, path, clock
        self._settings = session.feed.config.service
        self._latest: Result | None = None
        self._model: str | None = None
        self._frames: deque[tuple[float, int]] = deque(maxlen=6)
        self._logged_headline = "starting"
        self._next_heartbeat_s = self._next_state_log_s = clock()
        self._health_s = clock() + self._settings.health_s

    def see(self, result: Result | None) -> None:
        self._latest, now_s = result or self._latest, self._clock()
        if now_s < self._next_heartbeat_s:
            return
        self._next_heartbeat_s = now_s + _HEARTBEAT_S
        self._frames.append((now_s, self._session.counts.frames))
        status = self._status()
        notify(WATCHDOG=1, STATUS=status.headline)
        status.write(self._path)
        if status.headline != self._logged_headline and now_s >= self._next_state_log_s:
            self._logged_headline, self._next_state_log_s = status.headline, now_s + _STATE_LOG_S
            log.info("State: %s", status.headline)
        if now_s >= self._health_s:
            self._health_s = now_s + self._settings.health_s
            log.info("Health: %s", self.summary())

    def summary(self) -> str:
        status = self._status()
        counts = [f"{name}={count}" for name, count in status.counts.items()]
        rate = [] if status.rate_hz is None else [f"rate_hz={status.rate_hz:.1f}"]
        return "; ".join([" ".join([f"state={status.state}", *rate, *counts]), *status.failures])

    def _status(self) -> Status:
        pipeline, latest, rate_hz = self._session.pipeline, self._latest, None
        if pipeline and self._model is None:
            self._model = model_id(pipeline.bundle)
        if len(self._frames) > 1:
            (first_s, first), (last_s, last) = self._frames[0], self._frames[-1]
            rate_hz = (last - first) / (last_s - first_s)
        activities = [person.activity for person in latest.people] if latest else []
        return Status(
            time_s=time.time(),
            source=self._settings.source or "",
            model=self._model,
            engine=pipeline.engine.name if pipeline else None,
            state=latest.state if latest else "starting",
            activity=", ".join(filter(None, activities)) or None,
            cause=latest.cause if latest else None,
            rate_hz=rate_hz,
            counts=asdict(self._session.counts),
            failures=tuple(filter(None, (output.failure for output in self._session.outputs))),
        )
