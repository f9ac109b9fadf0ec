"""Reading a bridge."""

import socket
import time
from collections.abc import Iterator
from contextlib import ExitStack

from milliflow.config.sensor import SensorSettings
from milliflow.errors import MilliflowError
from milliflow.frames import Reading
from milliflow.recording import headers
from milliflow.sensors.bridge.protocol import DEFAULT_PORT, HEARTBEAT_S, Decoder
from milliflow.sensors.bridge.security import open_link, tls_context
from milliflow.sensors.sensor import EndOfStream, Sensor, SensorError, host_and_port

_CONNECT_S = 1.0
_READ_S = 0.1


class BridgeClient(Sensor):
    """`tcp://HOST:PORT`. Readings keep the times and numbers that the bridge gave them."""

    relays = True

    def __init__(self, address: str, settings: SensorSettings) -> None:
        super().__init__(address, settings)
        self._address = host, port = host_and_port(address, DEFAULT_PORT)
        self.name = f"the bridge at {host}:{port}"
        self._context = tls_context(settings.secret_file, server=False)
        # The bridge watches the sensor. Only its own heartbeat is watched here.
        self.silence_s = float("inf")

    def connect(self, stack: ExitStack) -> None:
        try:
            plain = stack.enter_context(socket.create_connection(self._address, _CONNECT_S))
            self._link = stack.enter_context(open_link(plain, self._context, server=False))
        except OSError as error:
            raise SensorError(
                f"cannot reach {self.name}: {error.strerror or 'no answer'}. Start `milliflow "
                "bridge` there; to serve other machines it needs --host and --secret-file"
            ) from None
        except MilliflowError as error:
            raise type(error)(f"cannot use {self.name}: {error}") from None
        self._link.settimeout(_READ_S)
        self._decoder = Decoder()
        self._heard_s = time.monotonic()

    def read(self) -> Iterator[Reading]:
        asked_s = time.monotonic()
        try:
            data = self._link.recv(1 << 20)
        except TimeoutError:
            if asked_s - self._heard_s > max(self.settings.silence_s, 3 * HEARTBEAT_S):
                raise SensorError(f"{self.name} is silent. Check the network") from None
            return
        if not data:
            raise SensorError(f"{self.name} has closed the connection")
        self._heard_s = time.monotonic()
        try:
            for item in self._decoder.feed(data):
                if isinstance(item, headers.SensorHeader):
                    self.kind, self.description = item.kind, item.settings
                elif not isinstance(item, headers.SignalHeader):
                    yield item
                elif item.type == "end":
                    raise EndOfStream
        except headers.MessageError as error:
            self.losses.damaged += 1
            raise SensorError(f"{self.name} sends garbage: {error}") from None
