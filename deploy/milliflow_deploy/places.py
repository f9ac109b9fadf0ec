"""Where the service's files are: the system's folders for the package, the user's own for pip."""

import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import platformdirs

UNIT = "milliflow.service"
USER = "milliflow"
GPU_GROUPS = ("video", "render")


@dataclass(frozen=True)
class Places:
    config: Path
    models: Path
    data: Path
    """Recordings and results."""
    cache: Path
    status: Path
    """What a running service says about itself."""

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


def places() -> Places:
    if is_packaged():
        return SYSTEM
    data, cache = platformdirs.user_data_path(USER), platformdirs.user_cache_path(USER)
    config = platformdirs.user_config_path(USER) / "config.toml"
    return Places(config, data / "models", data / "data", cache, cache / "status.json")


def unit_state() -> str | None:
    """Such as `active` or `failed`. None for a pip install, and in a chroot."""
    if not (is_packaged() and Path("/run/systemd/system").is_dir()):
        return None
    command = ["systemctl", "is-active", UNIT]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
