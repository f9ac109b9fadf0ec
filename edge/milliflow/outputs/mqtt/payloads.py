"""What is said about the room. It holds no points and no positions."""

from collections.abc import Mapping
from datetime import datetime, timedelta, timezone
from typing import Any, get_args

from milliflow.results import UNKNOWN_ACTIVITY, Event, EventType, Result

SCHEMA = 1

# An ending that a broken stream forced has its own type, so that no automation takes a fault for
# somebody leaving.
_UNSEEN = {"left": "lost", "zone_left": "zone_lost", "activity_ended": "activity_lost"}
EVENT_TYPES = (*get_args(EventType), *_UNSEEN.values())


def state_payload(result: Result, key_from_zone: Mapping[str, str]) -> dict[str, Any]:
    """In a fault, whatever cannot be known is null."""
    known = result.state != "fault"
    people = sorted(result.people, key=lambda person: person.id)
    activities = [person.activity for person in people if person.activity]
    activities.sort(key=lambda activity: activity == UNKNOWN_ACTIVITY)
    summaries = [
        {
            "id": person.id,
            "state": person.state,
            "activity": person.activity,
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
        "people": summaries if known else None,
        "zones": zones,
        "cause": result.cause,
    }


def event_payload(event: Event, run: str, delay_s: float) -> dict[str, Any]:
    """`run` makes the ids unique, since a pipeline's count starts again at each restart."""
    plain = event.as_json()
    kind = plain.pop("type")
    for key in plain.keys() & {"id", "ends"}:
        plain[key] = f"{run}-{plain[key]}"
    when = datetime.now(timezone.utc) - timedelta(seconds=delay_s)
    return {
        "schema": SCHEMA,
        "event_type": _UNSEEN.get(kind, kind) if event.cause else kind,
        **plain,
        "time": when.isoformat(timespec="milliseconds"),
        "delay_s": round(delay_s, 1),
    }
