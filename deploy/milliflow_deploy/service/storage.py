"""What the service keeps in its data folder."""

import os
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path

from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.recording.incidents import IncidentRecorder
from milliflow.recording.origin import SourceInfo
from milliflow.session import Session
from milliflow_deploy.places import ROOM_FILE
from milliflow_deploy.service.instances import claim_folder
from milliflow_deploy.service.results import ResultLog

INCIDENTS_SHARE = 0.25
"""Of the quota, beside a continuous recording, which could otherwise push incidents out."""

_SMALLEST_QUOTA_MB = 0.1


@dataclass
class _Origin:
    config: Config
    live: bool
    source: SourceInfo


class Storage:
    """Only files that the user asked for need the folder. Without the room's, sensing goes on."""

    def __init__(self, config: Config, folder: Path) -> None:
        self._config, self._folder = config, folder
        settings = config.service
        with suppress(OSError):
            folder.mkdir(0o750, parents=True, exist_ok=True)
        writable = folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)
        if (settings.record or settings.results or settings.incidents) and not writable:
            raise InputError(
                f"the service cannot write to {folder}. Give its user that folder and, under "
                "systemd, add it to the unit's ReadWritePaths"
            )

    def open_session(self, source: str, stack: ExitStack) -> Session:
        """A session that keeps the room, and any recording and results."""
        settings, folder = self._config.service, self._folder
        stack.enter_context(claim_folder(folder))
        recording = [folder / "recording.mcap"] if settings.record else []
        config = self._with_share(self._config, 1 - INCIDENTS_SHARE)
        session = Session(
            source, config, recording, wait=True, append=True, state=folder / ROOM_FILE
        )
        stack.enter_context(session)
        if settings.results:
            path = folder / "results.jsonl"
            results = ResultLog(path, settings.results_mb * 1e6, points=settings.record)
            session.outputs.append(stack.enter_context(closing(results)))
        if settings.incidents:
            config = self._with_share(session.feed.config, INCIDENTS_SHARE)
            origin = _Origin(config, True, session.feed.source)
            incidents = IncidentRecorder(folder / "incident.mcap", origin)
            session.outputs.append(stack.enter_context(closing(incidents)))
            listen_to_frames(session, incidents.write_frame)
        return session

    def _with_share(self, config: Config, share: float) -> Config:
        """`config` with a share of the user's quota, if two kinds of recording divide it."""
        settings, quota_mb = self._config.service, self._config.recording.quota_mb
        if quota_mb is None or not (settings.record and settings.incidents):
            return config
        update = {"quota_mb": max(quota_mb * share, _SMALLEST_QUOTA_MB)}
        return config.model_copy(update={"recording": config.recording.model_copy(update=update)})


def listen_to_frames(session: Session, listener: Callable[[Frame], None]) -> None:
    """Add to the session's `on_frame`."""
    earlier = session.on_frame

    def both(frame: Frame) -> None:
        earlier(frame)
        listener(frame)

    session.on_frame = both
