"""One connection to a broker, driven by the thread that owns it.

Each connection has a paho client of its own. One that reconnected by itself would first replay
what it had queued, such as a stale `online`, and would not say why it could not connect.
"""

import math
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode

from milliflow.errors import MilliflowError
from milliflow.outputs.mqtt.credentials import Credentials

KEEPALIVE_S = 10
"""The broker sends the will after one and a half times this much silence."""
POLL_S = 0.05

_CONNECT_S = 3.0
_HEADER_BYTES = 10
"""The most that a PUBLISH packet with no properties adds to its topic and payload."""


class BrokerError(MilliflowError):
    """The broker is unreachable, or refuses this client. Connecting again may help."""


class Connection:
    """`will` is a topic and a payload to retain. `cancelled` ends any wait for the broker."""

    def __init__(
        self,
        credentials: Credentials,
        client_id: str,
        will: tuple[str, str] | None = None,
        cancelled: Callable[[], bool] = lambda: False,
    ) -> None:
        self.inbox: deque[MQTTMessage] = deque(maxlen=32)
        self.refusal: str | None = None
        """Why the broker refused a message or a subscription, if it has."""
        self._credentials, self._cancelled = credentials, cancelled
        self._unacknowledged: dict[int, str] = {}
        self._connack: ReasonCode | None = None
        # A broker may disconnect a client that exceeds either, and paho looks at neither.
        self._receive_maximum = self._maximum_packet_bytes = math.inf
        client = self._client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=MQTTv5)
        client.connect_timeout = _CONNECT_S
        client.on_connect, client.on_publish = self._on_connect, self._on_publish
        client.on_subscribe = self._on_subscribe
        client.on_message = lambda _, __, message: self.inbox.append(message)
        if credentials.username:
            client.username_pw_set(credentials.username, credentials.password)
        if credentials.tls:
            client.tls_set_context(credentials.tls)
        if will:
            client.will_set(*will, qos=1, retain=True)
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def subscribe(self, *topics: str) -> None:
        """Subscribe, and wait until the broker has acknowledged it."""
        _, mid = self._client.subscribe([(topic, 0) for topic in topics])
        self._unacknowledged[mid or 0] = ", ".join(topics)
        self.flush()

    def wait_for_message(self, topic: str, timeout_s: float) -> None:
        """Wait until the inbox has a message on `topic`. It is no error if none comes."""
        deadline_s = time.monotonic() + timeout_s
        while time.monotonic() < deadline_s and not any(one.topic == topic for one in self.inbox):
            self.poll()

    def send(self, topic: str, payload: str, *, retain: bool = False) -> None:
        """Publish at least once. `flush` must follow, which bounds paho's queue."""
        if self._fits(topic, payload):
            self._wait(lambda: len(self._unacknowledged) < self._receive_maximum, KEEPALIVE_S)
            self._unacknowledged[self._client.publish(topic, payload, 1, retain).mid] = topic

    def send_if_idle(self, topic: str, payload: str) -> None:
        """Publish at most once, and not at all while earlier bytes are still waiting."""
        if not self._client.want_write() and self._fits(topic, payload):
            self._client.publish(topic, payload)

    def flush(self) -> None:
        """Wait until the broker has acknowledged all that was sent."""
        self._wait(lambda: not self._unacknowledged, KEEPALIVE_S)

    def poll(self) -> None:
        """Read and write, waiting `POLL_S` at most."""
        try:
            code = self._client.loop(POLL_S)
        except Exception:  # paho raises whatever bytes that are not MQTT lead to.
            code = MQTTErrorCode.MQTT_ERR_PROTOCOL
        if code != MQTTErrorCode.MQTT_ERR_SUCCESS:
            raise BrokerError(f"the broker {self._credentials.url} {self._disconnect_cause()}")

    def disconnect(self) -> None:
        """Disconnect cleanly, so that the broker discards the will."""
        self._client.disconnect()

    def close(self) -> None:
        client = self._client
        if sock := client.socket():
            sock.close()
        # paho closes its other sockets when it is freed, which these references would delay.
        client.on_connect = client.on_publish = client.on_subscribe = client.on_message = None

    def _open(self) -> None:
        url, (host, port, _) = self._credentials.url, self._credentials.address
        try:
            self._client.connect(host, port, KEEPALIVE_S)
        except ssl.SSLCertVerificationError as error:
            raise BrokerError(
                f"the certificate of {url} is not trusted: {error.verify_message.rstrip('.')}. "
                "Check mqtt.ca_file, the host's name and this machine's clock"
            ) from None
        except OSError as error:
            raise BrokerError(
                f"cannot reach the broker {url}: {error.strerror or error}. Check that it runs, "
                "and that the port suits mqtt:// or mqtts://"
            ) from None
        if isinstance(sock := self._client.socket(), socket.socket):
            sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._wait(self._client.is_connected, _CONNECT_S)

    def _fits(self, topic: str, payload: str) -> bool:
        size = _HEADER_BYTES + len(topic.encode()) + len(payload.encode())
        if size > self._maximum_packet_bytes:
            self.refusal = self.refusal or (
                f"the broker {self._credentials.url} takes {self._maximum_packet_bytes} bytes at "
                f"most, and a message to {topic} has {size}. Raise its maximum packet size"
            )
        return size <= self._maximum_packet_bytes

    def _wait(self, done: Callable[[], bool], timeout_s: float) -> None:
        deadline_s = time.monotonic() + timeout_s
        while not done():
            if time.monotonic() > deadline_s or self._cancelled():
                raise BrokerError(f"the broker {self._credentials.url} does not answer. Check it")
            self.poll()

    def _disconnect_cause(self) -> str:
        if self._connack is None:
            return (
                "hung up at once. Check that the port suits mqtt:// or mqtts://, and whether it "
                "wants a client certificate"
            )
        if self._connack == "Unsupported protocol version":
            return "does not speak MQTT 5. Upgrade it"
        if self._connack in ("QoS not supported", "Retain not supported"):
            return f"refused us: {self._connack}. Let it take QoS 1 and retained messages"
        if self._connack.is_failure:
            return f"refused us: {self._connack}. Check mqtt.username and mqtt.password_file"
        return "has gone. If that keeps happening, check that no other device has this mqtt.id"

    def _on_connect(
        self, _: Client, __: Any, ___: Any, reason: ReasonCode, limits: Properties | None
    ) -> None:
        self._connack = reason
        self._receive_maximum = getattr(limits, "ReceiveMaximum", math.inf)
        self._maximum_packet_bytes = getattr(limits, "MaximumPacketSize", math.inf)

    def _on_subscribe(
        self, _: Client, __: Any, mid: int, reasons: list[ReasonCode], ___: Any
    ) -> None:
        topics = self._unacknowledged.pop(mid, None)
        if any(reason.is_failure for reason in reasons):
            self.refusal = self.refusal or (
                f"the broker {self._credentials.url} refused a subscription to {topics}. "
                "Let this user read there"
            )

    def _on_publish(self, _: Client, __: Any, mid: int, reason: ReasonCode, ___: Any) -> None:
        topic = self._unacknowledged.pop(mid, None)
        if reason.is_failure:
            self.refusal = self.refusal or (
                f"the broker {self._credentials.url} refused a message to {topic}: {reason}. "
                "Let this user write there"
            )
