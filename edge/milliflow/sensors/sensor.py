"""What a driver for a live radar provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import Any
from urllib.parse import urlsplit

from milliflow.config.sensor import SensorSettings
from milliflow.errors import InputError, MilliflowError
from milliflow.frames import Reading
from milliflow.sensors.source import DropCounts


class SensorError(MilliflowError):
    """A sensor is absent or misbehaving. Connecting again may help."""


class EndOfStream(Exception):  # noqa: N818
    """The sensor has nothing more to give, and that is no fault."""


class Sensor(ABC):
    """A driver connects and reads. Threads, times, faults and retries are done for it.

    An `OSError` or `SensorError` from either method is a fault, after which the connection is
    closed and made again.
    """

    kind: str | None = None
    """The shipped model that suits its points, if that is known."""
    startup_s = 1.0
    """How much longer than later frames the first may take."""
    connect_s = 2.0
    """How long the first `connect` may take before the sensor is taken to have hung."""
    relays = False
    """Whether its readings have already been timed and watched by another milliflow."""

    def __init__(self, address: str, settings: SensorSettings) -> None:
        """`address` is what follows the scheme. Check settings here, but touch no device."""
        self.address, self.settings = address, settings
        self.name = address or type(self).__name__
        self.silence_s = settings.silence_s
        self.losses = DropCounts()
        self.description: Mapping[str, Any] = {}
        """The sensor's own configuration, as plain JSON values, for recordings."""

    @abstractmethod
    def connect(self, stack: ExitStack) -> None:
        """Open and start the device, leaving on `stack` whatever must be closed."""

    @abstractmethod
    def read(self) -> Iterable[Reading]:
        """What has arrived, if anything, after waiting a fraction of a second at most."""

    def symptom(self) -> str:
        """Why `read` has given nothing for too long, worded to follow the sensor's name."""
        return "is silent"


def host_and_port(address: str, default_port: int) -> tuple[str, int]:
    """Split `HOST:PORT`. The host defaults to this machine."""
    try:
        parts = urlsplit(f"//{address}")
        host = parts.hostname or "127.0.0.1"
        host.encode("idna")
        return host, default_port if parts.port is None else parts.port
    except ValueError:
        raise InputError(
            f"{address!r} is not HOST:PORT, such as localhost:{default_port}"
        ) from None
