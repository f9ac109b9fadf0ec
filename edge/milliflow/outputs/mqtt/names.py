"""The device's id and topics, and its zones' keys. No free text goes into any of them."""

import hashlib
import hmac
import re
import socket
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from milliflow.config.mqtt import MqttSettings
from milliflow.config.room import MAX_ZONES

# A Jetson's serial number outlasts flashing, and differs between boards that share an image.
_IDENTITIES = (Path("/proc/device-tree/serial-number"), Path("/etc/machine-id"))


@dataclass(frozen=True)
class Topics:
    id: str
    root: str
    status: str
    state: str
    event: str
    result: str
    fall: str
    clear: str
    retired: str
    discovery: str
    birth: str

    @classmethod
    def of(cls, settings: MqttSettings) -> "Topics":
        device, discovery_root = settings.id or machine_id(), settings.discovery_prefix
        root = f"{settings.prefix}/{device}"
        return cls(
            id=device,
            root=root,
            status=f"{root}/status",
            state=f"{root}/state",
            event=f"{root}/event",
            result=f"{root}/result",
            fall=f"{root}/fall",
            clear=f"{root}/fall/clear",
            retired=f"{root}/retired",
            discovery=f"{discovery_root}/device/milliflow_{device}/config",
            birth=f"{discovery_root}/status",
        )


def machine_id() -> str:
    """The same at every start. It is a keyed hash, since systemd's id is meant to stay private."""
    identity = b""
    for path in _IDENTITIES:
        with suppress(OSError):
            identity = identity or path.read_bytes().strip(b"\0\n0")
    identity = identity or socket.gethostname().encode()
    return hmac.new(identity, b"milliflow", "sha256").hexdigest()[:8]


@lru_cache(MAX_ZONES)
def zone_key(name: str) -> str:
    """A plain name is its own key. Any other gains a hash, so that keys never collide."""
    plain = re.sub(r"[^a-z0-9]+", "_", name.lower()).strip("_")
    if plain == name:
        return name
    return f"{plain or 'zone'}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
