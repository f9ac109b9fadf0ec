"""The MQTT output. Its own thread does all the talking, so no broker can hold up a frame."""

import logging
import math
import secrets
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing

from milliflow.config import Config
from milliflow.frames import Reading
from milliflow.outputs.mqtt.connection import BrokerError, Connection
from milliflow.outputs.mqtt.credentials import Credentials
from milliflow.outputs.mqtt.names import Topics, claim, zone_key
from milliflow.outputs.mqtt.outbox import Outbox
from milliflow.outputs.mqtt.session import OFFLINE, Device, MqttSession
from milliflow.results import Event, Result

logger = logging.getLogger(__name__)

RETRY_S = 1.0
GRACE_S = 4.0
"""How long after the sensor's own limit on silence the latest result still stands."""

_CLOSING_S = 2.0
_STEADY_S = 5.0
"""A connection that ends sooner is not told of again, so that flapping cannot flood the log."""


class Publisher:
    """Keeps trying from the start until it is closed.

    `classes` gives the model's activities, and `endings` the events that end whatever has begun.
    """

    unwritten = 0

    def __init__(
        self,
        config: Config,
        classes: Callable[[], Sequence[str]],
        endings: Callable[[], Sequence[Event]],
    ) -> None:
        self.failure: str | None = None
        self.topics = Topics.of(config.mqtt)
        self._access = Credentials.of(config.mqtt)
        zones = {name: zone_key(name) for name in config.room.zones}
        self._device = Device(config.mqtt, self.topics, zones, secrets.token_hex(6), classes)
        self._outbox = Outbox(config.sensor.silence_s + GRACE_S)
        self._endings = endings
        self._connections, self._connected = 0, False
        self._told: set[str] = set()
        self._closing, self._deadline_s = threading.Event(), math.inf
        self._stack = ExitStack()
        self._stack.enter_context(claim(self._access.address, self.topics.id))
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

    def write_reading(self, reading: Reading) -> None:
        pass

    def write_result(self, result: Result) -> None:
        self._outbox.put(result)

    def close(self) -> None:
        """Deliver what is waiting, if the broker takes it within two seconds."""
        if self._closing.is_set():
            return
        self._outbox.queue(self._endings())
        self._deadline_s = time.monotonic() + _CLOSING_S
        self._closing.set()
        with self._stack:
            self._thread.join(_CLOSING_S + 0.5)
        if self._thread.is_alive():  # It is stuck looking the host up, or connecting.
            self._fail(f"cannot reach the broker {self._access.url}. Check its address")
        if lost := self.dropped + len(self._outbox):
            logger.warning("MQTT: %d events were not delivered", lost)

    def _run(self) -> None:
        while True:
            began_s = time.monotonic()
            try:
                self._converse()
                return
            except BrokerError as error:
                if self._connected and time.monotonic() - began_s > _STEADY_S:
                    self._told.clear()
                self._fail(str(error))
            finally:
                self._connected = False
            if self._closing.wait(RETRY_S):
                return

    def _converse(self) -> None:
        # With one client id, the broker ends a dead connection, will and all, before the next.
        client_id, will = f"milliflow-{self.topics.id}", (self.topics.status, OFFLINE)
        with closing(Connection(self._access, client_id, will, self._is_overdue)) as link:
            self._connections += 1
            self._connected, self.failure = True, None
            self._tell(logging.INFO, f"publishing to {self._access.url} under {self.topics.root}")
            conversation = MqttSession(link, self._device, self._outbox)
            while not self._closing.is_set():
                conversation.catch_up()
                if link.refusal:
                    self._fail(link.refusal)
                link.turn()
            conversation.sign_off()
            if link.refusal:
                self._fail(link.refusal)

    def _is_overdue(self) -> bool:
        return time.monotonic() > self._deadline_s

    def _fail(self, cause: str) -> None:
        self.failure = cause
        self._tell(logging.WARNING, cause)

    def _tell(self, level: int, news: str) -> None:
        if news not in self._told:
            self._told.add(news)
            logger.log(level, "MQTT: %s", news)
