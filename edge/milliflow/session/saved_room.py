"""The room's state on disk, so that a still person and an open incident outlast a restart."""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path

from milliflow.config import Config, Mount
from milliflow.errors import InputError
from milliflow.files import atomic_file
from milliflow.outputs.claim import claim
from milliflow.outputs.mqtt.saved import MqttState
from milliflow.room.room import Room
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
    mqtt: MqttState | None = None


class SavedRoom:
    """A thread does the writing, since a sync can take seconds. Only the latest state waits."""

    def __init__(self, path: Path, mount: Mount) -> None:
        if path.suffix.lower() != ".json":
            raise InputError(f"the room's state is kept in a .json file, not in {path}")
        self._path, self._mount = path, mount
        self._stack = ExitStack()
        refusal = (
            f"another milliflow on this machine keeps its room in {path}. "
            "Stop it, or give each its own mqtt.id and state file"
        )
        self._stack.enter_context(claim(f"state {path.resolve()}", refusal))
        self._writer, self._lock = ThreadPoolExecutor(1, "milliflow-room"), threading.Lock()
        self._waiting: bytes | None = None
        self._saved_s = time.monotonic()
        self._outline: object = None
        self.failure: str | None = None
        """Why the latest write failed."""
        self.mqtt: MqttState | None = None
        """What `load` found of the MQTT output's state."""

    def load(self) -> tuple[RoomState, float] | None:
        """The saved state and its age in seconds, if there is one.

        Of a state that cannot be trusted, only the incidents are kept: they stay open if in doubt.
        """
        try:
            file = read_manifest(_File, self._path, FORMAT_VERSION)
        except FileNotFoundError:
            return None
        except OSError as error:
            logger.warning("Starting with an empty room: %s", error)
            return None
        except InputError as error:
            kept = self._path.with_name(f"{self._path.name}.unread")
            with suppress(OSError):
                self._path.replace(kept)
            logger.warning("Starting with an empty room, and keeping %s: %s", kept, error)
            return None
        self.mqtt = file.mqtt
        # A board with no battery starts with its clock behind, which says nothing of the age.
        age_s = max(time.time() - file.saved_s, 0.0)
        if age_s > STALE_S or file.mount != self._mount:
            reason = "is over a day old" if age_s > STALE_S else "is from another mount"
            logger.warning("Keeping only the room's open incidents: %s %s", self._path, reason)
            Room(Config(), file.room).forget(incidents=False)
        return file.room, age_s

    def update(self, state: RoomState, mqtt: MqttState | None = None) -> None:
        """Save at once if a person, an incident or `mqtt` has changed, and else now and then."""
        outline = [
            (one.reported_id, one.incident and (one.incident.raised, one.incident.long_lie))
            for one in state.occupants
            if one.reported_id
        ]
        every_s = _OCCUPIED_EVERY_S if outline else _EMPTY_EVERY_S
        if (outline, mqtt) != self._outline or time.monotonic() - self._saved_s >= every_s:
            self._outline = outline, mqtt
            self.save(state, mqtt)

    def save(self, state: RoomState, mqtt: MqttState | None = None) -> None:
        self._saved_s = time.monotonic()
        file = _File.model_construct(saved_s=time.time(), mount=self._mount, room=state, mqtt=mqtt)
        content = file.model_dump_json().encode()
        with self._lock:
            was_idle, self._waiting = self._waiting is None, content
        if was_idle:
            self._writer.submit(self._write)

    def close(self) -> None:
        with self._stack:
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
