"""The state and event messages. They hold no points and no positions."""

from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from typing import Any, get_args

from milliflow.config.room import Zone
from milliflow.outputs.latest import why_blind
from milliflow.outputs.mqtt.names import zone_key
from milliflow.results import UNKNOWN_ACTIVITY, Event, EventType, Result

SCHEMA = 1

BREAKS = ("fault", "gap", "stop")
"""The causes that say that the stream broke off."""

# An ending that a broken stream forced has its own type, so that no automation takes a fault for
# somebody leaving.
_UNSEEN = {"left": "lost", "zone_left": "zone_lost", "activity_ended": "activity_lost"}
EVENT_TYPES = (*get_args(EventType), *_UNSEEN.values())
INCIDENTS = ("fall", "long_lie")
ALERTS = (*INCIDENTS, "got_up", "bed_exit", "inactive")
"""The events that are worth delivering however late."""

_MAX_CONFIRMING_S = 90.0
"""A fall is confirmed within seconds, or at the next fault. More than this is a clock's step."""


def state_payload(result: Result, zones: Mapping[str, Zone]) -> dict[str, Any]:
    """In a fault, whatever cannot be known is null."""
    known = result.state != "fault"
    people = sorted(result.people, key=lambda person: person.id)
    activities = [person.activity for person in people if person.activity]
    activities.sort(key=lambda activity: activity == UNKNOWN_ACTIVITY)
    fallen_first = sorted(people, key=lambda person: person.id not in result.fallen)
    summaries = [
        {
            "id": person.id,
            "state": person.state,
            "activity": person.activity,
            "posture": person.posture,
            "repetitions": person.repetitions,
            "zones": list(person.zones),
        }
        for person in people
    ]
    counts = {}
    for name, zone in zones.items():
        count = sum(name in person.zones for person in people)
        counts[zone_key(name)] = {
            "name": name,
            "kind": zone.kind,
            "count": count if known else None,
        }
    return {
        "schema": SCHEMA,
        "state": result.state,
        "present": result.state != "empty" if known else None,
        "count": len(people) if known else None,
        "activity": next(iter(activities), None),
        "posture": fallen_first[0].posture if people else None,
        "crowded": result.crowded if known else None,
        "people": summaries if known else None,
        "zones": counts,
        "cause": result.cause,
        "blind": why_blind(result),
    }


def event_payload(event: Event, time_s: float) -> dict[str, Any]:
    """An event of the frame at `time_s`, which is now. A fall happened a little before that."""
    plain = event.as_json()
    kind, age_s = plain.pop("type"), time_s - event.time_s
    age = timedelta(seconds=age_s if kind == "fall" and 0 < age_s < _MAX_CONFIRMING_S else 0)
    return {
        "schema": SCHEMA,
        "event_type": _UNSEEN.get(kind, kind) if event.cause in BREAKS else kind,
        **plain,
        "time": (datetime.now(timezone.utc) - age).isoformat(timespec="milliseconds"),
    }
