"""The room's state on disk, so that a still person and an open incident outlast a restart."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from milliflow.config import Mount
from milliflow.errors import InputError
from milliflow.files import atomic_file
from milliflow.room.state import RoomState
from milliflow.schema import Strict, read_manifest

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1
STALE_S = 86_400.0
"""After this long, the radar may well be in another room."""

_OCCUPIED_EVERY_S, _EMPTY_EVERY_S = 30.0, 1800.0  # Rarely, to spare an SD card.


class _File(Strict):
    format_version: int = FORMAT_VERSION
    saved_s: float
    """Unix time."""
    mount: Mount
    room: RoomState


class SavedRoom:
    """A thread does the writing, since a sync can take seconds. Only the latest state waits."""

    def __init__(self, path: Path, mount: Mount) -> None:
        self._path, self._mount = path, mount
        self._writer, self._lock = ThreadPoolExecutor(1, "milliflow-room"), threading.Lock()
        self._waiting: bytes | None = None
        self._saved_s = time.monotonic()
        self._outline: object = None
        self.failure: str | None = None
        """Why the latest write failed."""

    def load(self) -> tuple[RoomState, float] | None:
        """The saved state and its age in seconds, unless there is none that can be trusted."""
        if not self._path.exists():
            return None
        try:
            file = read_manifest(_File, self._path, FORMAT_VERSION)
        except (InputError, OSError) as error:
            logger.warning("Starting with an empty room: %s", error)
            return None
        # A board with no battery starts with its clock behind, which says nothing of the age.
        age_s = max(time.time() - file.saved_s, 0.0)
        if age_s <= STALE_S and file.mount == self._mount:
            return file.room, age_s
        reason = "is over a day old" if age_s > STALE_S else "is from another mount"
        logger.warning("Starting with an empty room: %s %s", self._path, reason)
        return None

    def update(self, state: RoomState) -> None:
        """Save at once if a person or an incident has come or gone, and otherwise now and then."""
        outline = [
            (one.id, one.incident and (one.incident.raised, one.incident.long_lie))
            for one in state.occupants
            if one.id
        ]
        every_s = _OCCUPIED_EVERY_S if outline else _EMPTY_EVERY_S
        if outline != self._outline or time.monotonic() - self._saved_s >= every_s:
            self._outline = outline
            self.save(state)

    def save(self, state: RoomState) -> None:
        self._saved_s = time.monotonic()
        file = _File.model_construct(saved_s=time.time(), mount=self._mount, room=state)
        content = file.model_dump_json().encode()
        with self._lock:
            was_idle, self._waiting = self._waiting is None, content
        if was_idle:
            self._writer.submit(self._write)

    def close(self) -> None:
        self._writer.shutdown()

    def _write(self) -> None:
        with self._lock:
            content, self._waiting = self._waiting or b"", None
        try:
            with atomic_file(self._path, permissions=0o600) as file:
                file.write(content)
            self.failure = None
        except OSError as error:
            if self.failure is None:
                self.failure = f"cannot write {self._path}: {error.strerror}"
                logger.warning("The room would not outlast a restart: %s", self.failure)
