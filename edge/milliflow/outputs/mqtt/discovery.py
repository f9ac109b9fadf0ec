"""The device as Home Assistant's MQTT discovery takes it. Users' names never enter a template."""

import math
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel, ValidationError

from milliflow.config.mqtt import MqttSettings
from milliflow.outputs.mqtt.names import Topics
from milliflow.outputs.mqtt.payloads import EVENT_TYPES, FALL_EVENTS
from milliflow.results import POSTURES, UNKNOWN_ACTIVITY

LATE_S = 10
"""An event that has waited this long for the broker triggers nothing in Home Assistant, unless it
is about a fall."""

_FAULT = "value_json.state == 'fault'"
_NOBODY = "nobody"
_MISSED_HEARTBEATS = 3


class _Retained(BaseModel):
    components: dict[str, dict[str, Any]]


def discovery_payload(
    settings: MqttSettings, topics: Topics, key_from_zone: Mapping[str, str], classes: Sequence[str]
) -> dict[str, Any]:
    reported = {
        "state_topic": topics.state,
        "expire_after": math.ceil(_MISSED_HEARTBEATS * settings.heartbeat_s),
    }
    sensed = reported | {"availability_topic": topics.status}
    components: dict[str, dict[str, Any]] = {
        "presence": sensed | _binary("Presence", "occupancy", "value_json.count"),
        "motion": sensed | _binary("Motion", "motion", "value_json.state == 'active'"),
        "people": {
            **sensed,
            "platform": "sensor",
            "name": "People",
            "icon": "mdi:account-multiple",
            "state_class": "measurement",
            "value_template": "{{ value_json.count }}",
        },
        "activity": {
            **sensed,
            "platform": "sensor",
            "name": "Activity",
            "icon": "mdi:run",
            "device_class": "enum",
            "options": list(dict.fromkeys([*classes, UNKNOWN_ACTIVITY, _NOBODY])),
            "value_template": _template(
                f"'{_NOBODY}' if value_json.state == 'empty' else value_json.activity"
            ),
        },
        "posture": {
            **sensed,
            "platform": "sensor",
            "name": "Posture",
            "icon": "mdi:human-handsdown",
            "device_class": "enum",
            "options": [*POSTURES, _NOBODY],
            "value_template": _template(
                f"'{_NOBODY}' if value_json.state == 'empty' else value_json.posture"
            ),
        },
        "crowded": sensed | _binary("Crowded", "occupancy", "value_json.crowded"),
        **_fall_components(topics),
        # It has no availability: each return would look like its last event happening again.
        "event": {
            "platform": "event",
            "name": "Event",
            "state_topic": topics.event,
            "event_types": list(EVENT_TYPES),
            "value_template": _template(
                f"value if value_json.delay_s < {LATE_S} or value_json.event_type in {FALL_EVENTS} "
                "else ''"
            ),
        },
        # This one stays available in a fault, to say why the others are not.
        "fault": {
            **reported,
            "platform": "binary_sensor",
            "name": "Radar fault",
            "device_class": "problem",
            "entity_category": "diagnostic",
            "value_template": _template(f"'ON' if {_FAULT} else 'OFF'"),
            "json_attributes_topic": topics.state,
            "json_attributes_template": "{{ {'cause': value_json.cause} | tojson }}",
        },
    }
    for name, key in key_from_zone.items():
        # The entity of a zone that was removed from the settings exists for a moment longer.
        unknown_if = f"{_FAULT} or '{key}' not in value_json.zones"
        occupied = f"value_json.zones['{key}'].count"
        components[f"zone_{key}"] = sensed | _binary(name, "occupancy", occupied, unknown_if)
    device, software = f"milliflow_{topics.id}", {"sw_version": version("milliflow")}
    return {
        "device": {"identifiers": [device], "name": settings.name, "model": "milliflow"} | software,
        "origin": {"name": "milliflow"} | software,
        "qos": 1,
        "components": {
            key: component | {"unique_id": f"{device}_{key}"}
            for key, component in components.items()
        },
    }


def _fall_components(topics: Topics) -> dict[str, dict[str, Any]]:
    """The fall sensor is available while sensing and, whatever happens, while a fall is open."""
    while_open = _template("'online' if value_json.fall else 'offline'")
    return {
        "fall": {
            **_binary("Fall", "safety", "value_json.fall", "value_json.fall is none"),
            "state_topic": topics.fall,
            "availability": [
                {"topic": topics.status},
                {"topic": topics.fall, "value_template": while_open},
            ],
            "availability_mode": "any",
        },
        "last_fall": {
            "platform": "sensor",
            "name": "Last fall",
            "device_class": "timestamp",
            "state_topic": topics.fall,
            "value_template": _template("value_json.last_fall"),
        },
        "clear_fall": {
            "platform": "button",
            "name": "Clear fall",
            "icon": "mdi:check",
            "command_topic": topics.clear,
        },
    }


def components_in(retained: bytes) -> dict[str, dict[str, Any]]:
    """The whole components of a retained discovery message, or none if it is anything else."""
    try:
        components = _Retained.model_validate_json(retained).components
    except ValidationError:
        return {}
    return {key: one for key, one in components.items() if {"platform", "unique_id"} <= one.keys()}


def with_components(config: dict[str, Any], extra: Mapping[str, dict[str, Any]]) -> dict[str, Any]:
    return config | {"components": config["components"] | dict(extra)}


def removals(components: Mapping[str, dict[str, Any]]) -> dict[str, dict[str, Any]]:
    """What makes Home Assistant remove these components: leaving them out is not enough."""
    return {key: {"platform": component["platform"]} for key, component in components.items()}


def _binary(name: str, device_class: str, test: str, unknown_if: str = _FAULT) -> dict[str, Any]:
    """Home Assistant reads `None` as unknown."""
    value = f"None if {unknown_if} else 'ON' if {test} else 'OFF'"
    return {
        "platform": "binary_sensor",
        "name": name,
        "device_class": device_class,
        "value_template": _template(value),
    }


def _template(expression: str) -> str:
    return "{{ " + expression + " }}"
