"""The state and event messages. They hold no points and no positions."""

from collections.abc import Mapping
from datetime import datetime, timezone
from typing import Any, get_args

from milliflow.results import UNKNOWN_ACTIVITY, Event, EventType, Result

SCHEMA = 1

BREAKS = ("fault", "gap", "stop")
"""The causes that say that the stream broke off."""

# An ending that a broken stream forced has its own type, so that no automation takes a fault for
# somebody leaving.
_UNSEEN = {"left": "lost", "zone_left": "zone_lost", "activity_ended": "activity_lost"}
EVENT_TYPES = (*get_args(EventType), *_UNSEEN.values())
FALL_EVENTS = ("fall", "got_up")


def state_payload(result: Result, key_from_zone: Mapping[str, str]) -> dict[str, Any]:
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
    zones = {}
    for name, key in key_from_zone.items():
        count = sum(name in person.zones for person in people)
        zones[key] = {"name": name, "count": count if known else None}
    return {
        "schema": SCHEMA,
        "state": result.state,
        "present": result.state != "empty" if known else None,
        "count": len(people) if known else None,
        "activity": next(iter(activities), None),
        "posture": fallen_first[0].posture if people else None,
        "crowded": result.crowded if known else None,
        "people": summaries if known else None,
        "zones": zones,
        "cause": result.cause,
    }


def event_payload(event: Event, run: str) -> dict[str, Any]:
    """An event that has just happened. `run` keeps its id unique across restarts."""
    plain = event.as_json()
    kind = plain.pop("type")
    for key in plain.keys() & {"id", "ends"}:
        plain[key] = f"{run}-{plain[key]}"
    return {
        "schema": SCHEMA,
        "event_type": _UNSEEN.get(kind, kind) if event.cause in BREAKS else kind,
        **plain,
        "time": clock_time(),
    }


def clock_time() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")
