"""One connection to a broker, driven by the thread that owns it.

Each connection has a paho client of its own. One that reconnected by itself would first replay
what it had queued, such as a stale `online`, and would not say why it could not connect.
"""

import socket
import ssl
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from paho.mqtt.client import Client, MQTTMessage, MQTTv5
from paho.mqtt.enums import CallbackAPIVersion, MQTTErrorCode
from paho.mqtt.reasoncodes import ReasonCode

from milliflow.errors import MilliflowError
from milliflow.outputs.mqtt.credentials import Credentials

KEEPALIVE_S = 10
"""The broker sends the will after one and a half times this much silence."""
TURN_S = 0.05

_CONNECT_S = 3.0


class BrokerError(MilliflowError):
    """The broker is absent, or will not have us. Connecting again may help."""


class Connection:
    """`will` is a topic and a payload to retain. `given_up` ends any wait for the broker."""

    def __init__(
        self,
        access: Credentials,
        client_id: str,
        will: tuple[str, str] | None = None,
        given_up: Callable[[], bool] = lambda: False,
    ) -> None:
        self.inbox: deque[MQTTMessage] = deque(maxlen=8)
        self.refusal: str | None = None
        """Why the broker turned a message down, if it has."""
        self._access, self._given_up = access, given_up
        self._unconfirmed: dict[int, str] = {}
        self._verdict: ReasonCode | None = None
        client = self._client = Client(CallbackAPIVersion.VERSION2, client_id, protocol=MQTTv5)
        client.connect_timeout = _CONNECT_S
        client.on_connect, client.on_publish = self._on_connect, self._on_publish
        client.on_message = lambda _, __, message: self.inbox.append(message)
        if access.username:
            client.username_pw_set(access.username, access.password)
        if access.tls:
            client.tls_set_context(access.tls)
        if will:
            client.will_set(*will, qos=1, retain=True)
        try:
            self._open()
        except BaseException:
            self.close()
            raise

    def subscribe(self, topic: str) -> None:
        self._client.subscribe(topic)

    def send(self, topic: str, payload: str, *, retain: bool = False) -> None:
        """Publish at least once. `settle` must follow, which is what bounds paho's queue."""
        self._unconfirmed[self._client.publish(topic, payload, 1, retain).mid] = topic

    def offer(self, topic: str, payload: str) -> None:
        """Publish at most once, and not at all while earlier bytes are still waiting."""
        if not self._client.want_write():
            self._client.publish(topic, payload)

    def settle(self) -> None:
        """Wait until the broker has answered all that was sent."""
        self._wait(lambda: not self._unconfirmed, KEEPALIVE_S)

    def turn(self) -> None:
        """Read and write, waiting `TURN_S` at most."""
        try:
            code = self._client.loop(TURN_S)
        except Exception:  # paho raises whatever bytes that are not MQTT lead to.
            code = MQTTErrorCode.MQTT_ERR_PROTOCOL
        if code != MQTTErrorCode.MQTT_ERR_SUCCESS:
            raise BrokerError(f"the broker {self._access.url} {self._ending()}")

    def leave(self) -> None:
        """Say goodbye, so that the broker discards the will."""
        self._client.disconnect()

    def close(self) -> None:
        client = self._client
        if link := client.socket():
            link.close()
        # paho closes its other sockets when it is freed, which these would put off.
        client.on_connect = client.on_publish = client.on_message = None

    def _open(self) -> None:
        url, (host, port, _) = self._access.url, self._access.address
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
        if isinstance(link := self._client.socket(), socket.socket):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._wait(self._client.is_connected, _CONNECT_S)

    def _wait(self, done: Callable[[], bool], patience_s: float) -> None:
        deadline_s = time.monotonic() + patience_s
        while not done():
            if time.monotonic() > deadline_s or self._given_up():
                raise BrokerError(f"the broker {self._access.url} does not answer. Check it")
            self.turn()

    def _ending(self) -> str:
        if self._verdict is None:
            return (
                "hung up at once. Check that the port suits mqtt:// or mqtts://, and whether it "
                "wants a client certificate"
            )
        if self._verdict == "Unsupported protocol version":
            return "does not speak MQTT 5. Upgrade it"
        if self._verdict.is_failure:
            return f"refused us: {self._verdict}. Check mqtt.username and mqtt.password_file"
        return "has gone. If that keeps happening, check that no other device has this mqtt.id"

    def _on_connect(self, _: Client, __: Any, ___: Any, verdict: ReasonCode, ____: Any) -> None:
        self._verdict = verdict

    def _on_publish(self, _: Client, __: Any, mid: int, verdict: ReasonCode, ___: Any) -> None:
        topic = self._unconfirmed.pop(mid, None)
        if verdict.is_failure:
            self.refusal = self.refusal or (
                f"the broker {self._access.url} refused a message to {topic}: {verdict}. "
                "Let this user write there"
            )
