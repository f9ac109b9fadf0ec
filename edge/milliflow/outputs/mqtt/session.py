"""What is sent over one connection, and when."""

import json
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from milliflow.config.mqtt import MqttSettings
from milliflow.outputs.mqtt.connection import Connection
from milliflow.outputs.mqtt.discovery import discovery_payload, removal_payload
from milliflow.outputs.mqtt.names import Topics
from milliflow.outputs.mqtt.outbox import Outbox
from milliflow.outputs.mqtt.payloads import event_payload, state_payload
from milliflow.results import Result

ONLINE, OFFLINE = "online", "offline"

_BATCH = 12
_EAGER_S = 5.0
"""After discovery, the state goes out each second for this long. It is not retained, and Home
Assistant subscribes to it only once it has made the entities."""


@dataclass(frozen=True)
class Device:
    """What stays the same from one connection to the next."""

    settings: MqttSettings
    topics: Topics
    key_from_zone: dict[str, str]
    run: str
    classes: Callable[[], Sequence[str]]
    """Those of the model, which a bridge's first frame may still choose."""


class MqttSession:
    def __init__(self, link: Connection, device: Device, outbox: Outbox) -> None:
        self._link, self._device, self._outbox = link, device, outbox
        self._topics = device.topics
        self._announced: Sequence[str] | None = None
        self._status: str | None = None
        self._result: Result | None = None
        self._state: dict[str, Any] | None = None
        self._eager_until_s = time.monotonic() + _EAGER_S
        self._repeat_s = 0.0
        if device.settings.discovery:
            link.subscribe(self._topics.birth)
            link.subscribe(self._topics.discovery)  # For what an earlier run left there.

    def catch_up(self) -> None:
        """Send what is new or due, and wait until the broker has it."""
        if self._device.settings.discovery:
            self._announce()
        result, events = self._outbox.peek(_BATCH)
        sensing = result is not None and result.state != "fault"
        # Entities become available after their state is fresh, and unavailable before it is null.
        if sensing:
            self._tell_state(result)
            self._tell_status(ONLINE)
        for event, delay_s in events:
            self._send(self._topics.event, event_payload(event, self._device.run, delay_s))
        if not sensing:
            self._tell_status(OFFLINE)
            self._tell_state(result)
        self._link.settle()
        self._outbox.discard(events)

    def sign_off(self) -> None:
        """A clean goodbye sends no will."""
        self.catch_up()
        while len(self._outbox):
            self.catch_up()
        self._tell_status(OFFLINE)
        self._link.settle()
        self._link.leave()

    def _announce(self) -> None:
        earlier = b""
        while self._link.inbox:
            message = self._link.inbox.popleft()
            if message.topic == self._topics.birth and message.payload == ONLINE.encode():
                self._announced = None
            elif message.topic == self._topics.discovery and message.retain:
                earlier = bytes(message.payload)
        device, classes = self._device, self._device.classes()
        if classes == self._announced and not earlier:
            return
        config = discovery_payload(device.settings, self._topics, device.key_from_zone, classes)
        if removal := removal_payload(earlier, config):
            self._send(self._topics.discovery, removal, retain=True)
        if removal or classes != self._announced:
            self._send(self._topics.discovery, config, retain=True)
            self._announced, self._status, self._repeat_s = classes, None, 0.0
            self._eager_until_s = time.monotonic() + _EAGER_S

    def _tell_status(self, status: str) -> None:
        if status != self._status:
            self._status = status
            self._link.send(self._topics.status, status, retain=True)

    def _tell_state(self, result: Result | None) -> None:
        now_s, settings = time.monotonic(), self._device.settings
        if result is None or (result is self._result and now_s < self._repeat_s):
            return
        state = state_payload(result, self._device.key_from_zone)
        if state != self._state or now_s >= self._repeat_s:
            self._send(self._topics.state, state)
            self._repeat_s = now_s + (1 if now_s < self._eager_until_s else settings.heartbeat_s)
        if settings.points and result is not self._result:
            whole = result.as_json()
            del whole["events"]  # They have their own topic, and other ids there.
            self._link.offer(self._topics.result, _text(whole))
        self._result, self._state = result, state

    def _send(self, topic: str, payload: dict[str, Any], *, retain: bool = False) -> None:
        self._link.send(topic, _text(payload), retain=retain)


def _text(payload: dict[str, Any]) -> str:
    return json.dumps(payload, separators=(",", ":"))
