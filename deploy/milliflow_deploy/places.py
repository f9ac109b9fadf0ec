"""Where the service's files are: the system's folders for the package, the user's own for pip."""

import re
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import platformdirs

from milliflow.errors import InputError

UNIT = "milliflow.service"
USER = "milliflow"
ROOM_FILE = "room.json"
GPU_GROUPS = ("video", "render")

_NAME = re.compile(r"[a-z0-9][a-z0-9_-]{0,31}")
"""It goes unescaped into paths, a unit's name and MQTT topics."""


@dataclass(frozen=True)
class Places:
    config: Path
    models: Path
    data: Path
    """Recordings, results and the room's state."""
    cache: Path
    status: Path
    """What a running service says about itself."""
    name: str | None = None
    """The instance's. None is the unnamed service."""

    @property
    def unit(self) -> str:
        return UNIT if self.name is None else f"milliflow@{self.name}.service"

    @property
    def title(self) -> str:
        return "the service" if self.name is None else f"the instance {self.name}"

    @property
    def watch_socket(self) -> Path:
        """Where `milliflow view` finds a running service."""
        return self.status.with_name("view.sock")


SYSTEM = Places(
    config=Path("/etc/milliflow/config.toml"),
    models=Path("/var/lib/milliflow/models"),
    data=Path("/var/lib/milliflow/data"),
    cache=Path("/var/cache/milliflow"),
    status=Path("/run/milliflow/status.json"),
)


def is_packaged() -> bool:
    return sys.prefix == "/opt/milliflow"


def places(name: str | None = None) -> Places:
    """The unnamed service's, or an instance's. All share the models and the cache."""
    unnamed = SYSTEM if is_packaged() else _users_places()
    if name is None:
        return unnamed
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name!r} cannot name an instance. Use up to 32 small letters, digits, - and _, "
            "such as living-room"
        )
    # Beside the unnamed service's folder, which systemd deletes when that service stops.
    running = unnamed.status.parent
    return replace(
        unnamed,
        config=unnamed.config.with_name("instances") / f"{name}.toml",
        data=unnamed.data.with_name("instances") / name,
        status=running.with_name(f"{running.name}@{name}") / unnamed.status.name,
        name=name,
    )


def known_names() -> list[str]:
    """Of the instances that have a settings file, or a folder for their status."""
    unnamed = places()
    running = unnamed.status.parent
    names = {path.stem for path in unnamed.config.with_name("instances").glob("*.toml")}
    names |= {path.name.partition("@")[2] for path in running.parent.glob(f"{running.name}@*")}
    return sorted(filter(_NAME.fullmatch, names))


def unit_state(where: Places) -> str | None:
    """Such as `active` or `failed`. None for a pip install, and in a chroot."""
    if not (is_packaged() and Path("/run/systemd/system").is_dir()):
        return None
    command = ["systemctl", "is-active", where.unit]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()


def _users_places() -> Places:
    data, cache = platformdirs.user_data_path(USER), platformdirs.user_cache_path(USER)
    config = platformdirs.user_config_path(USER) / "config.toml"
    return Places(config, data / "models", data / "data", cache, cache / "status.json")
