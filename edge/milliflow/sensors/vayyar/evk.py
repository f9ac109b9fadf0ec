"""Vayyar's EVK engine: a program that owns the radar and serves its points over a websocket."""

import json
import socket
import time
from contextlib import ExitStack, suppress
from typing import Any

from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from milliflow.config.sensor import SensorSettings
from milliflow.frames import Frame
from milliflow.sensors.sensor import Sensor, SensorError, host_and_port
from milliflow.sensors.vayyar import evk_messages

DEFAULT_PORT = 1234

# Version 7 and the versions before it name their outputs and their clutter filter differently.
_DIALECTS: tuple[tuple[list[str], dict[str, Any]], ...] = (
    (["points_Locs", "points_absValues", "points_pointsCount"], {"Cfg.filterType": "mti"}),
    (["RawPoints"], {"Cfg.imgProcessing.substractionMode": 7}),
)
_CONNECT_S = 1.0
_READ_S = 0.1
_REPEAT_QUERY_S = 0.5


class EvkEngine(Sensor):
    """`vayyar-evk://HOST:PORT`."""

    kind = "vayyar"
    startup_s = 15.0

    def __init__(self, address: str, settings: SensorSettings) -> None:
        super().__init__(address, settings)
        self._address = host, port = host_and_port(address, DEFAULT_PORT)
        self._url = f"ws://[{host}]:{port}/" if ":" in host else f"ws://{host}:{port}/"
        self.name = f"the EVK engine at {self._url}"
        self.description = settings.evk.model_dump(mode="json")
        self._dialect = self._starts = 0
        self._dialect_known = False
        self._symptom: str | None = None
        self._queried_s, self._query_repeated, self._answered = 0.0, False, False

    def connect(self, stack: ExitStack) -> None:
        try:
            # A socket of our own, so that no proxy named in the environment sees the points.
            link = stack.enter_context(socket.create_connection(self._address, _CONNECT_S))
            link.settimeout(None)
            self._socket = stack.enter_context(
                connect(
                    self._url,
                    sock=link,
                    compression=None,
                    open_timeout=_CONNECT_S,
                    close_timeout=0.2,
                    ping_interval=None,
                    max_size=evk_messages.MAX_MESSAGE_BYTES,
                    max_queue=2,
                )
            )
            stack.callback(self._stop)
            self._symptom = None
            self._start()
        except (OSError, WebSocketException) as error:
            raise SensorError(
                f"cannot reach {self.name}: {getattr(error, 'strerror', None) or error}. "
                "Start the engine, and check its host and port"
            ) from None

    def read(self) -> list[Frame]:
        try:
            return self._receive()
        except WebSocketException as error:
            raise SensorError(f"{self.name} has closed the connection: {error}") from None

    def symptom(self) -> str:
        return self._symptom or "is silent. Check that its radar is plugged in"

    def _receive(self) -> list[Frame]:
        try:
            reply = self._socket.recv(_READ_S)
        except TimeoutError:
            reply = ""
        if isinstance(reply, str):  # Nothing, or echoed settings and status.
            if self._answered and not reply:
                self._query()
            elif time.monotonic() - self._queried_s > _REPEAT_QUERY_S and not self._answered:
                self._query(again=True)
            return []
        self._answered = True
        try:
            frame = evk_messages.to_frame(evk_messages.decode(reply), self.settings.evk)
        except evk_messages.GarbageError as error:
            self.losses.damaged += 1
            self._symptom = f"sends garbage: {error}"
            return []
        if frame is None:
            self._symptom = "sends neither points_Locs nor RawPoints"
            if not self._dialect_known and self._starts < len(_DIALECTS):
                self._stop()
                self._start()
            return []
        self._dialect_known, self._symptom = True, None
        # After a repeated query, let its reply come first, or two would always be in flight.
        if not self._query_repeated:
            self._query()
        return [frame]

    def _start(self) -> None:
        """Until points have come, each start tries the other dialect."""
        if not self._dialect_known:
            self._dialect = self._starts % len(_DIALECTS)
        self._starts += 1
        outputs, clutter = _DIALECTS[self._dialect]
        evk = self.settings.evk
        wall = evk.mounting == "wall"
        y_m = evk.y_m or ((0.5, 6.0) if wall else (-3.0, 3.0))
        parameters = {
            "Cfg.MonitoredRoomDims": [*evk.x_m, *y_m, *evk.z_m],
            "Cfg.Common.sensorOrientation.mountPlane": "xz" if wall else "xy",
            "Cfg.Common.sensorOrientation.transVec(3)": evk.height_m,
            "MPR.read_from_file": 0,
            "MPR.save_to_file": 0,  # Raw data.
            "MPR.save_image_to_file": 0,
            "Cfg.OutputData.save_to_file": 0,  # Its log of results.
        }
        self._command("SET_PARAMS", parameters | clutter)
        self._command("SET_OUTPUTS", {"binary_outputs": outputs})
        self._command("START", {})
        self._query()

    def _stop(self) -> None:
        with suppress(WebSocketException):
            self._command("STOP", {})

    def _query(self, *, again: bool = False) -> None:
        self._queried_s, self._query_repeated, self._answered = time.monotonic(), again, False
        self._socket.send(json.dumps({"Type": "QUERY", "ID": "BINARY_DATA"}))

    def _command(self, name: str, payload: dict[str, Any]) -> None:
        self._socket.send(json.dumps({"Type": "COMMAND", "ID": name, "Payload": payload}))
