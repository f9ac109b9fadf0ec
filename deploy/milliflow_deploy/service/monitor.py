"""Turning the stream of results into the watchdog's pings, the status file and the log."""

import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path

from milliflow.results import Result
from milliflow.session import Session
from milliflow_deploy.service.status import LearntFloor, Status
from milliflow_deploy.service.systemd import notify
from milliflow_deploy.service.untracked import UntrackedMotion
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
        self._untracked = UntrackedMotion()
        self._frames: deque[tuple[float, int]] = deque(maxlen=6)
        self._newest_frame = clock(), 0
        """When it came, and its count. A slow rate needs that time, not the heartbeat's."""
        self._logged_headline = "starting"
        self._next_heartbeat_s = self._next_state_log_s = clock()
        self._health_s = clock() + self._settings.health_s

    def see(self, result: Result | None) -> None:
        if result is not None:
            self._log_incidents(result)
            self._untracked.see(result, self._session.room.floor)
        self._latest, now_s = result or self._latest, self._clock()
        if self._session.feed.frames != self._newest_frame[1]:
            self._newest_frame = now_s, self._session.feed.frames
        if now_s < self._next_heartbeat_s:
            return
        self._next_heartbeat_s = now_s + _HEARTBEAT_S
        self._frames.append(self._newest_frame)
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
        figures = " ".join([f"state={status.state}", *rate, *counts])
        return "; ".join([figures, *status.alerts, *status.failures])

    def _log_incidents(self, result: Result) -> None:
        """At once, and also for an incident that was open before a restart."""
        before = self._latest
        fallen, long_lie = (before.fallen, before.long_lie) if before else ((), ())
        for person in result.fallen:
            if person in result.long_lie and person not in long_lie:
                log.warning("Incident open: person %d has been down for a long time", person)
            elif person not in fallen:
                log.warning("Incident open: person %d has fallen", person)
        cleared = {event.person for event in result.events if event.cause == "cleared"}
        for person in fallen:
            if person not in result.fallen:
                how = "was cleared by a user" if person in cleared else "got up"
                log.warning("Incident closed: person %d %s", person, how)

    def _status(self) -> Status:
        pipeline, latest, rate_hz = self._session.pipeline, self._latest, None
        if pipeline and self._model is None:
            self._model = model_id(pipeline.bundle)
        if len(self._frames) > 1:
            (first_s, first), (last_s, last) = self._frames[0], self._frames[-1]
            rate_hz = (last - first) / (last_s - first_s) if last_s > first_s else 0.0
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
            failures=self._failures(),
            fallen=latest.fallen if latest else (),
            long_lie=latest.long_lie if latest else (),
            blind=latest.blind if latest else None,
            floor=self._floor(),
            untracked_tilt_rad=self._untracked.tilt_rad,
        )

    def _failures(self) -> tuple[str, ...]:
        writers = (*self._session.outputs, self._session.saved_room)
        return tuple(writer.failure for writer in writers if writer and writer.failure)

    def _floor(self) -> LearntFloor | None:
        floor = self._session.room.floor
        if floor.learnt is None:
            return None
        return LearntFloor(
            height_m=floor.learnt.position_m[2],
            tilt_rad=floor.learnt.tilt_rad,
            mismatch=floor.mismatch,
        )
