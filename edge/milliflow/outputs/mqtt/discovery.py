"""The device as Home Assistant's MQTT discovery takes it. Users' names never enter a template."""

import math
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from pydantic import BaseModel, ValidationError

from milliflow.config import Config
from milliflow.outputs.mqtt.names import Topics, zone_key
from milliflow.outputs.mqtt.payloads import ALERTS, EVENT_TYPES
from milliflow.results import POSTURES, UNKNOWN_ACTIVITY

LATE_S = 10
"""An event that has waited this long for the broker triggers nothing in Home Assistant, unless it
is an alert."""
PRESS = "PRESS"

Components = dict[str, dict[str, Any]]

_FAULT = "value_json.state == 'fault'"
_NOBODY = "nobody"
_MISSED_HEARTBEATS = 3


class _Retained(BaseModel):
    components: Components


def discovery_payload(config: Config, topics: Topics, classes: Sequence[str]) -> dict[str, Any]:
    settings = config.mqtt
    reported = {
        "state_topic": topics.state,
        "expire_after": math.ceil(_MISSED_HEARTBEATS * settings.heartbeat_s),
    }
    sensed = reported | {"availability_topic": topics.status}
    components: Components = {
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
        **_event_components(config, topics),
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
    for name, zone in config.room.zones.items():
        key = zone_key(name)
        # The entity of a zone that was removed from the settings exists for a moment longer.
        unknown_if = f"{_FAULT} or '{key}' not in value_json.zones"
        occupied = f"value_json.zones['{key}'].count"
        components[f"zone_{key}"] = sensed | _binary(name, "occupancy", occupied, unknown_if)
        if zone.kind == "bed":
            components[f"zone_{key}"]["icon"] = "mdi:bed"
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


def _fall_components(topics: Topics) -> Components:
    def sensor(name: str, device_class: str, key: str, *, nullable: bool) -> dict[str, Any]:
        """It is available while sensing and, whatever happens to milliflow, while it is on."""
        value = f"value_json.get('{key}')"  # The retained message may be an older release's.
        while_on = _template(f"'online' if {value} else 'offline'")
        return {
            **_binary(name, device_class, value, f"{value} is none" if nullable else "false"),
            "state_topic": topics.fall,
            "json_attributes_topic": topics.fall,
            "json_attributes_template": "{{ {'blind': value_json.get('blind')} | tojson }}",
            "availability": [
                {"topic": topics.status},
                {"topic": topics.fall, "value_template": while_on},
            ],
            "availability_mode": "any",
        }

    return {
        "fall": sensor("Fall", "safety", "fall", nullable=True),
        "long_lie": sensor("Long lie", "safety", "long_lie", nullable=True),
        "fall_detection": {
            **sensor("Fall detection", "problem", "blind", nullable=False),
            "entity_category": "diagnostic",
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
            "payload_press": PRESS,
        },
    }


def _event_components(config: Config, topics: Topics) -> Components:
    """They have no availability: each return would look like the last event happening again."""

    def entity(name: str, types: Sequence[str], counts_if: str) -> dict[str, Any]:
        return {
            "platform": "event",
            "name": name,
            "state_topic": topics.event,
            "event_types": list(types),
            "value_template": _template(f"value if {counts_if} else ''"),
        }

    def alert(name: str, kind: str, icon: str) -> dict[str, Any]:
        return entity(name, [kind], f"value_json.event_type == '{kind}'") | {"icon": icon}

    in_time = f"value_json.delay_s < {LATE_S} or value_json.event_type in {ALERTS}"
    components = {"event": entity("Event", EVENT_TYPES, in_time)}
    if any(zone.kind == "bed" for zone in config.room.zones.values()):
        components["bed_exit"] = alert("Bed exit", "bed_exit", "mdi:bed-empty")
    if config.alerts.inactive_s is not None:
        components["inactive"] = alert("Inactive", "inactive", "mdi:timer-alert-outline")
    return components


def components_in(retained: bytes) -> Components:
    """The whole components of a retained discovery message, or none if it is anything else."""
    try:
        components = _Retained.model_validate_json(retained).components
    except ValidationError:
        return {}
    return {key: one for key, one in components.items() if {"platform", "unique_id"} <= one.keys()}


def with_components(config: dict[str, Any], extra: Components) -> dict[str, Any]:
    return config | {"components": config["components"] | extra}


def removals(components: Components) -> Components:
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
