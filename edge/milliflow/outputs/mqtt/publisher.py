"""The MQTT output. Its own thread does all the I/O, so no broker can hold up a frame."""

import logging
import math
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from milliflow.config import Config
from milliflow.frames import Reading
from milliflow.outputs.claim import claim
from milliflow.outputs.latest import LatestResult
from milliflow.outputs.mqtt.connection import BrokerError, Connection
from milliflow.outputs.mqtt.credentials import Credentials
from milliflow.outputs.mqtt.incidents import IncidentLog
from milliflow.outputs.mqtt.names import Topics
from milliflow.outputs.mqtt.outbox import Outbox
from milliflow.outputs.mqtt.saved import MqttState
from milliflow.outputs.mqtt.session import OFFLINE, Device, MqttSession
from milliflow.results import Event, Result
from milliflow.room.state import RoomState

logger = logging.getLogger(__name__)

RETRY_S = 1.0

_CLOSING_S = 2.0
_STEADY_S = 5.0
"""A connection that ends sooner is not logged again, so that flapping cannot flood the log."""


class Publisher:
    """Keeps trying from the start until it is closed.

    `classes` gives the model's activities, and `endings` the events that end whatever has begun.
    `clear_falls` is called on the publisher's thread when a user asks to clear the open falls.
    `room` is the room before the first result, and `saved` the `state` that was kept with it.
    """

    unwritten = 0

    def __init__(
        self,
        config: Config,
        classes: Callable[[], Sequence[str]],
        endings: Callable[[], Sequence[Event]],
        clear_falls: Callable[[], None],
        room: RoomState | None = None,
        saved: MqttState | None = None,
    ) -> None:
        self.failure: str | None = None
        self.topics = Topics.of(config.mqtt)
        self._credentials = Credentials.of(config.mqtt)
        saved = saved or MqttState()
        self._incidents = IncidentLog(room or RoomState(), saved)
        self._device = Device(config, self.topics, classes, self._incidents, clear_falls)
        self._outbox = Outbox(LatestResult(config), saved.undelivered)
        self._endings = endings
        self._connections, self._connected = 0, False
        self._logged: set[str] = set()
        self._closing, self._deadline_s = threading.Event(), math.inf
        self._stack = ExitStack()
        (host, port, _), device = self._credentials.address, self.topics.id
        refusal = (
            f"another milliflow on this machine publishes as {device}. "
            "Stop it, or give each its own mqtt.id"
        )
        self._stack.enter_context(claim(f"mqtt {host} {port} {device}", refusal))
        self._thread = threading.Thread(target=self._run, name="mqtt", daemon=True)
        self._thread.start()

    @property
    def working(self) -> bool:
        return self._connected and self.failure is None

    @property
    def reconnects(self) -> int:
        return max(self._connections - 1, 0)

    @property
    def dropped(self) -> int:
        return self._outbox.dropped

    def state(self, room: RoomState) -> MqttState:
        """What the next run needs, beside the latest result's `room`, to go on from this one."""
        incidents = self._incidents
        return MqttState(incidents.open_in(room), incidents.last_fall, self._outbox.undelivered)

    def write_reading(self, reading: Reading) -> None:
        pass

    def write_result(self, result: Result) -> None:
        # Events first, so that the result of a fall is never published beside "no fall".
        self._queue(result.events, result.time_s)
        self._outbox.put(result)

    def close(self) -> None:
        """Deliver what is waiting, if the broker takes it within two seconds."""
        if self._closing.is_set():
            return
        if endings := self._endings():
            self._queue(endings, endings[-1].time_s)
        self._deadline_s = time.monotonic() + _CLOSING_S
        self._closing.set()
        with self._stack:
            self._thread.join(_CLOSING_S + 0.5)
        if self._thread.is_alive():  # It is stuck looking the host up, or connecting.
            self._fail(f"cannot reach the broker {self._credentials.url}. Check its address")
        if lost := self.dropped + len(self._outbox):
            logger.warning("MQTT: %d events were not delivered", lost)

    def _queue(self, events: Sequence[Event], time_s: float) -> None:
        if events:
            self._outbox.queue(self._incidents.record(events, time_s))

    def _run(self) -> None:
        while True:
            began_s = time.monotonic()
            try:
                self._serve_connection()
                return
            except BrokerError as error:
                if self._connected and time.monotonic() - began_s > _STEADY_S:
                    self._logged.clear()
                self._fail(str(error))
            finally:
                self._connected = False
            if self._closing.wait(RETRY_S):
                return

    def _serve_connection(self) -> None:
        # With one client id, the broker sends a dead connection's will before it accepts the next.
        client_id, will = f"milliflow-{self.topics.id}", (self.topics.status, OFFLINE)
        connection = Connection(self._credentials, client_id, will, self._is_overdue)
        with closing(connection):
            self._connections += 1
            self._connected, self.failure = True, None
            self._log_once(
                logging.INFO, f"publishing to {self._credentials.url} under {self.topics.root}"
            )
            session = MqttSession(connection, self._device, self._outbox)
            if self._connections == 1:
                session.wait_for_earlier_discovery()
            while not self._closing.is_set():
                session.send_pending()
                if connection.refusal:
                    self._fail(connection.refusal)
                connection.poll()
            session.close()
            if connection.refusal:
                self._fail(connection.refusal)

    def _is_overdue(self) -> bool:
        return time.monotonic() > self._deadline_s

    def _fail(self, cause: str) -> None:
        self.failure = cause
        self._log_once(logging.WARNING, cause)

    def _log_once(self, level: int, message: str) -> None:
        if message not in self._logged:
            self._logged.add(message)
            logger.log(level, "MQTT: %s", message)
