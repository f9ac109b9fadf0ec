"""Events as plain sentences, in which a person's id cannot be mistaken for a count."""

from collections.abc import Mapping
from typing import Any

_SEEN = {
    "entered": "{who} entered the room",
    "left": "{who} left the room",
    "zone_entered": "{who} entered “{zone}”",
    "zone_left": "{who} left “{zone}”",
    "activity_started": "{who} started “{activity}”",
    "activity_ended": "{who} finished “{activity}”{count}",
    "fall": "{who} fell",
    "long_lie": "{who} had been down for a long time",
    "got_up": "{who} got up",
    "bed_exit": "{who} got out of bed",
    "inactive": "{who} had not moved for a long time",
}
_NOT_SEEN = {
    "left": "{who} was lost from view {why}",
    "zone_left": "{who} was lost from “{zone}” {why}",
    "activity_ended": "{who}'s “{activity}” was cut off{count} {why}",
    "got_up": "{who}'s incident was closed {why}",
}
_CAUSES = {
    "gap": "at a gap in the data",
    "fault": "when the sensor failed",
    "stop": "when sensing stopped",
    "timeout": "when they were lost from view",
    "cleared": "by a user",
}


def describe_event(event: Mapping[str, Any]) -> str:
    """One sentence, as plain text with no full stop, for an event as `Event.as_json` gives it."""
    cause, repetitions = event.get("cause"), event.get("repetitions")
    template = (cause and _NOT_SEEN.get(event["type"])) or _SEEN[event["type"]]
    why = _CAUSES.get(cause or "", f"({cause})")
    if cause == "timeout" and event["type"] in ("left", "zone_left"):
        why = "without being seen to leave"
    plural = "" if repetitions == 1 else "s"
    return template.format(
        who=f"Person {event['person']}",
        zone=event.get("zone"),
        activity=(event.get("activity") or "").replace("_", " "),
        count=f" after {repetitions} repetition{plural}" if repetitions else "",
        why=why,
    )
