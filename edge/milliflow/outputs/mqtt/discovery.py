"""The device as Home Assistant's MQTT discovery takes it. Users' names never enter a template."""

import json
import math
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from typing import Any

from milliflow.config.mqtt import MqttSettings
from milliflow.outputs.mqtt.names import Topics
from milliflow.outputs.mqtt.payloads import EVENT_TYPES
from milliflow.results import UNKNOWN_ACTIVITY

LATE_S = 10
"""An event that has waited this long for the broker triggers nothing in Home Assistant."""

_FAULT = "value_json.state == 'fault'"
_NOBODY = "nobody"
_MISSED_HEARTBEATS = 3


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
        # It has no availability: each return would look like its last event happening again.
        "event": {
            "platform": "event",
            "name": "Event",
            "state_topic": topics.event,
            "event_types": list(EVENT_TYPES),
            "value_template": _template(f"value if value_json.delay_s < {LATE_S} else ''"),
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
        # A zone's entity outlives it for a moment, when it is taken out of the settings.
        blind = f"{_FAULT} or '{key}' not in value_json.zones"
        occupied = f"value_json.zones['{key}'].count"
        components[f"zone_{key}"] = sensed | _binary(name, "occupancy", occupied, blind)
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


def removal_payload(earlier: bytes, present: dict[str, Any]) -> dict[str, Any] | None:
    """What removes the entities that only `earlier` has: leaving them out is not enough."""
    try:
        gone = {
            key: {"platform": component["platform"]}
            for key, component in json.loads(earlier)["components"].items()
            if key not in present["components"]
        }
    except (ValueError, KeyError, TypeError, AttributeError):
        return None
    return present | {"components": present["components"] | gone} if gone else None


def _binary(name: str, device_class: str, test: str, blind: str = _FAULT) -> dict[str, Any]:
    """Home Assistant reads `None` as unknown."""
    value = f"None if {blind} else 'ON' if {test} else 'OFF'"
    return {
        "platform": "binary_sensor",
        "name": name,
        "device_class": device_class,
        "value_template": _template(value),
    }


def _template(expression: str) -> str:
    return "{{ " + expression + " }}"
