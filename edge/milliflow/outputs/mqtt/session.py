"""What is sent over one connection, and when."""

import json
import logging
import time
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from milliflow.config import Config
from milliflow.outputs.latest import why_blind
from milliflow.outputs.mqtt import discovery
from milliflow.outputs.mqtt.connection import Connection
from milliflow.outputs.mqtt.incidents import IncidentLog
from milliflow.outputs.mqtt.names import Topics
from milliflow.outputs.mqtt.outbox import Outbox, QueuedEvent
from milliflow.outputs.mqtt.payloads import state_payload
from milliflow.results import Result

logger = logging.getLogger(__name__)

ONLINE, OFFLINE = "online", "offline"

_BATCH = 12
_EAGER_S = 5.0
"""After discovery, the state goes out each second for this long. It is not retained, and Home
Assistant subscribes to it only once it has made the entities."""
_RECONNECT_S = 30.0
"""Home Assistant retries a broker every 10 s, so it can return this much later than we do."""
_RETAINED_S = 1.0
"""How long the discovery message of an earlier run is waited for. A broker may send it at any time
after the subscription, as EMQX does, and says nothing if there is none."""
_MAX_REPEATS = 64
_MAX_RETIRED = 256


@dataclass(frozen=True)
class Device:
    """What stays the same from one connection to the next."""

    config: Config
    topics: Topics
    classes: Callable[[], Sequence[str]]
    """The model's activities. They can change once, when a bridge's first frame picks a model."""
    incidents: IncidentLog
    clear_falls: Callable[[], None]


class MqttSession:
    def __init__(self, connection: Connection, device: Device, outbox: Outbox) -> None:
        self._connection, self._device, self._outbox = connection, device, outbox
        self._topics = topics = device.topics
        self._announced: Sequence[str] | None = None
        self._status: str | None = None
        self._result: Result | None = None
        self._state: dict[str, Any] | None = None
        self._falls: dict[str, Any] | None = None
        self._connected_s = time.monotonic()
        self._eager_until_s = self._connected_s + _EAGER_S
        self._repeat_s = 0.0
        self._early_alerts: deque[QueuedEvent] = deque(maxlen=_MAX_REPEATS)
        """Alerts that were sent before Home Assistant can be expected to have reconnected."""
        self._earlier: discovery.Components = {}
        """Those of retained messages that have been read since the latest announcement."""
        self._retired: discovery.Components = {}
        """Those that the broker holds under `retired`."""
        self._warned_of_payload = False
        for_discovery = [topics.birth, topics.retired, topics.discovery]
        connection.subscribe(topics.clear, *for_discovery * device.config.mqtt.discovery)

    def wait_for_earlier_discovery(self) -> None:
        """It names the entities to remove, and this run's own would overwrite it."""
        if self._device.config.mqtt.discovery:
            self._connection.wait_for_message(self._topics.discovery, _RETAINED_S)

    def send_pending(self) -> None:
        """Send what is new or due, and wait until the broker has it."""
        self._read_inbox()
        is_outdated = self._earlier or self._device.classes() != self._announced
        if self._device.config.mqtt.discovery and is_outdated:
            self._announce(reborn=False)
        result, events = self._outbox.peek(_BATCH)
        sensing = result is not None and result.state != "fault"
        self._send_falls(why_blind(result))
        # Entities become available after their state is fresh, and unavailable before it is null.
        if sensing:
            self._send_state(result)
            self._send_status(ONLINE)
        for event in events:
            self._send(self._topics.event, event.message())
            if event.is_alert and self._just_connected():
                self._early_alerts.append(event)
        if not sensing:
            self._send_status(OFFLINE)
            self._send_state(result)
        self._connection.flush()
        self._outbox.discard(events)

    def close(self) -> None:
        """Send all that waits and disconnect cleanly, after which the broker sends no will."""
        self.send_pending()
        while len(self._outbox):
            self.send_pending()
        self._send_status(OFFLINE)
        self._send_falls("milliflow has stopped")
        self._connection.flush()
        self._connection.disconnect()

    def _just_connected(self) -> bool:
        return time.monotonic() < self._connected_s + _RECONNECT_S

    def _read_inbox(self) -> None:
        inbox, topics = self._connection.inbox, self._topics
        while inbox:
            message = inbox.popleft()
            if message.retain:  # A retained press would clear each fall at every reconnection.
                self._read_retained(message.topic, bytes(message.payload))
            elif message.topic == topics.clear:
                self._read_press(bytes(message.payload))
            elif message.topic == topics.birth and message.payload == ONLINE.encode():
                self._announce(reborn=True)
                for event in self._early_alerts if self._just_connected() else ():
                    self._send(topics.event, event.message())
                self._early_alerts.clear()

    def _read_retained(self, topic: str, payload: bytes) -> None:
        if topic == self._topics.discovery:
            self._earlier |= discovery.components_in(payload)
        elif topic == self._topics.retired:
            self._earlier |= self._retired
            self._retired = discovery.components_in(payload)

    def _read_press(self, payload: bytes) -> None:
        """An empty message is no press: it is how a retained one is deleted."""
        if payload.strip().upper() == discovery.PRESS.encode():
            self._device.clear_falls()
        elif payload and not self._warned_of_payload:
            self._warned_of_payload = True
            logger.warning(
                "MQTT: a message to %s was ignored. Send %s to clear the open falls",
                *(self._topics.clear, discovery.PRESS),
            )

    def _announce(self, *, reborn: bool) -> None:
        """Send the discovery message, and remove the entities that an earlier run had.

        Home Assistant removes only entities that it has discovered since it started, and it may
        be down. So removed components are kept under `retired` until its next birth message.
        Then they are discovered and removed once more.
        """
        device, topics, classes = self._device, self._topics, self._device.classes()
        config = discovery.discovery_payload(device.config, topics, classes)
        known = (self._retired | self._earlier).items()
        retired = dict([one for one in known if one[0] not in config["components"]][-_MAX_RETIRED:])
        if retired and reborn:
            self._send(topics.discovery, discovery.with_components(config, retired))
        if retired and (reborn or retired != self._retired):
            removal = discovery.with_components(config, discovery.removals(retired))
            self._send(topics.discovery, removal)
        if reborn:
            retired = {}
        if retired != self._retired:
            text = _text({"components": retired}) if retired else ""
            self._connection.send(topics.retired, text, retain=True)
        self._earlier, self._retired = {}, retired
        self._send(topics.discovery, config, retain=True)
        self._announced, self._status, self._repeat_s = classes, None, 0.0
        self._eager_until_s = time.monotonic() + _EAGER_S

    def _send_falls(self, blind: str | None) -> None:
        if (falls := self._device.incidents.payload(blind)) != self._falls:
            self._falls = falls
            self._send(self._topics.fall, falls, retain=True)

    def _send_status(self, status: str) -> None:
        if status != self._status:
            self._status = status
            self._connection.send(self._topics.status, status, retain=True)

    def _send_state(self, result: Result | None) -> None:
        now_s, settings = time.monotonic(), self._device.config.mqtt
        if result is None or (result is self._result and now_s < self._repeat_s):
            return
        state = state_payload(result, self._device.config.room.zones)
        if state != self._state or now_s >= self._repeat_s:
            self._send(self._topics.state, state)
            self._repeat_s = now_s + (1 if now_s < self._eager_until_s else settings.heartbeat_s)
        if settings.points and result is not self._result:
            whole = result.as_json()
            del whole["events"]  # They have their own topic, and other ids there.
            self._connection.send_if_idle(self._topics.result, _text(whole))
        self._result, self._state = result, state

    def _send(self, topic: str, payload: dict[str, Any], *, retain: bool = False) -> None:
        self._connection.send(topic, _text(payload), retain=retain)


def _text(payload: dict[str, Any]) -> str:
    return json.dumps(payload, separators=(",", ":"))
