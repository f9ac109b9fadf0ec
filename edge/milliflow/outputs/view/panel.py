"""The words beside the scene, as HTML. All text goes through `_text`, so it stays text."""

from collections.abc import Iterable
from html import escape

from milliflow.outputs.view import palette
from milliflow.outputs.view.snapshots import Snapshot
from milliflow.results import UNKNOWN_ACTIVITY, Event, Person, Result

_DIM = "opacity:.62"
_VERBS = {
    "entered": "entered",
    "left": "left",
    "zone_entered": "entered",
    "zone_left": "left",
    "activity_started": "started",
    "activity_ended": "ended",
}


def headline(source: str, snapshot: Snapshot | None) -> str:
    """Of a fixed height, so that the controls below it stay put."""
    line = "white-space:nowrap;overflow:hidden;text-overflow:ellipsis"
    state, count, timing = "waiting", "", "no results yet"
    if snapshot is not None:
        result, people = snapshot.result, len(snapshot.result.people)
        state, timing = result.state, "no frames"
        if result.state != "fault":
            count = {0: "nobody", 1: "1 person"}.get(people, f"{people} people")
            timing = f"frame {result.frame} · latency {1000 * snapshot.latency_s:.1f} ms"
    model = f" · {snapshot.model}" if snapshot and snapshot.model else ""
    colour = palette.STATES.get(state, palette.NOBODY)
    return _block(
        "headline",
        _row(_text(state, f"font-size:1.7em;font-weight:600;color:rgb{colour}"), _text(count)),
        _text(source + model, f"{_DIM};{line}"),
        _text(timing, f"{_DIM};{line}"),
    )


def details(snapshot: Snapshot, zones: Iterable[str]) -> str:
    result = snapshot.result
    alarm = f"color:rgb{palette.STATES['fault']}"
    events = (_event(event, result) for event in reversed(snapshot.events))
    return _block(
        "details",
        _section("Cause", [_text(result.cause, alarm)] if result.cause else []),
        _section("People", map(_person, result.people)),
        _section("Zones", (_zone(name, result) for name in zones)),
        _section("Events", events),
    )


def legend() -> str:
    chips = (_chip(colour, _spaced(part)) for part, colour in palette.OF_PART.items())
    grid = "display:grid;grid-template-columns:repeat(3,1fr)"
    return _block("legend", f'<div style="{grid}">{"".join(chips)}</div>')


def _person(person: Person) -> str:
    title = _spaced(person.activity) or person.state
    # Beside `unknown`, the confidence is another class's.
    named = person.confidence is not None and person.activity != UNKNOWN_ACTIVITY
    sure = f"{person.confidence:.0%}" if named else ""
    notes: list[str] = [person.state]
    if person.speed_mps is not None:
        notes.append(f"{person.speed_mps:.1f} m/s")
    if person.repetitions is not None:
        notes.append(f"{person.repetitions} repetition{'' if person.repetitions == 1 else 's'}")
    first = _row(_text(f"{person.id} · {title}", "font-weight:600"), _text(sure))
    second = _text(" · ".join([*notes, *person.zones]), _DIM)
    edge = f"border-left:3px solid rgb{palette.of_person(person.id)}"
    return f'<div style="{edge};padding-left:.6em;margin:.35em 0">{first}{second}</div>'


def _zone(name: str, result: Result) -> str:
    count = sum(name in person.zones for person in result.people)
    value = "unknown" if result.state == "fault" else str(count or "empty")
    colour = palette.OCCUPIED if count else palette.ZONE
    return _row(_chip(colour, name), _text(value, "" if count else _DIM))


def _event(event: Event, result: Result) -> str:
    words = [str(event.person), _VERBS[event.type], event.zone or _spaced(event.activity)]
    if event.cause:  # Nobody was seen to leave.
        words = [words[0], f"lost ({event.cause})", words[2]]
    ago = f"{max(result.time_s - event.time_s, 0):.0f} s ago"
    return _row(_text(" ".join(filter(None, words))), _text(ago, f"{_DIM};white-space:nowrap"))


def _spaced(name: str | None) -> str:
    return (name or "").replace("_", " ")


def _text(text: str, style: str = "") -> str:
    return f'<div style="{style}">{escape(text)}</div>'


def _chip(colour: palette.Colour, text: str) -> str:
    dot = _text("●", f"color:rgb{colour}")
    return f'<div style="display:flex;gap:.4em">{dot}{_text(text)}</div>'


def _row(left: str, right: str) -> str:
    style = "display:flex;justify-content:space-between;align-items:baseline;gap:1em"
    return f'<div style="{style}">{left}{right}</div>'


def _section(title: str, rows: Iterable[str]) -> str:
    style = f"{_DIM};font-size:.82em;letter-spacing:.08em;text-transform:uppercase;margin-top:.9em"
    body = "".join(rows)
    return body and _text(title, style) + body


def _block(name: str, *parts: str) -> str:
    style = "padding:0 .75em .6em;font-size:.82em;line-height:1.5;overflow-wrap:anywhere"
    return f'<div id="{name}" style="{style}">{"".join(parts)}</div>'
