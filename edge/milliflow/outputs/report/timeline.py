"""Spans as lanes of bars along a time axis. A lane has a bounded number of bars at any length."""

import itertools
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace

from milliflow.outputs.report import clock
from milliflow.outputs.report.clock import Window
from milliflow.outputs.report.markup import Content, Markup, tag
from milliflow.outputs.report.spans import Kind, Span, SpanStore
from milliflow.outputs.report.summary import Summary, activity_name, counted, describe_incident
from milliflow.room.incidents import CONFIRMING_S

MAX_WINDOWS = 62
STATE_NAMES = {
    "active": "Someone moving",
    "still": "Someone still",
    "empty": "Empty",
    "fault": "Sensor fault",
    "gap": "No data",
}

_ACTIVITY_COLOURS = 9
_POSTURES = ("standing", "bending", "sitting", "crouching", "lying")  # From light to dark.
_COLUMNS, _COLUMNS_OF_A_DAY = 1200, 480
_MAX_PEOPLE_LANES = 12
_MAX_UNFOLDED = 3
_MAX_ZONE_LANES = 8
_MAX_FALL_MARKS = 200
_ZOOMS = (1, 4, 16)
_TICKS = 8
_MERGED = -1
"""The id of a bar that stands for several spans."""
_SLOT_NAMES = ("First", "Second", "Third", "Fourth", "Fifth", "Sixth", "Seventh", "Eighth")


def colour(summary: Summary, kind: Kind, label: str | None) -> str:
    """The CSS class that colours a span. No part of it comes from users' text."""
    if kind == "activity":
        ranked = list(itertools.islice(summary.activities, _ACTIVITY_COLOURS))
        return f"activity-{ranked.index(label)}" if label in ranked else "other"
    if kind in ("room", "motion", "posture"):
        return str(label) if label in (*STATE_NAMES, *_POSTURES) else "other"
    return kind


def bars(spans: Iterable[Span], window: Window, columns: int) -> Iterator[Span]:
    """Clip spans to the window, and merge neighbours that are too short to draw.

    Merged spans take the label that has most of their time, and their summed length, so that a
    lane is as full as the time that it covers. `spans` are in order and do not overlap.
    """
    column_s = window.duration_s / columns
    first: Span | None = None
    seconds: defaultdict[str | None, float] = defaultdict(float)
    members = 0

    def merged(first: Span) -> Span:
        if members == 1:
            return first
        label, end_s = max(seconds, key=seconds.__getitem__), first.start_s + sum(seconds.values())
        return Span(_MERGED, first.run, first.kind, label, first.start_s, end_s)

    for whole in spans:
        start_s, end_s = max(whole.start_s, window.start_s), min(whole.end_s, window.end_s)
        if first is not None and end_s - first.start_s > column_s:
            yield merged(first)
            first = None
        if first is None:
            first, members = replace(whole, start_s=start_s, end_s=end_s), 0
            seconds.clear()
        seconds[whole.label] += end_s - start_s
        members += 1
    if first is not None:
        yield merged(first)


class Timeline:
    def __init__(self, store: SpanStore, summary: Summary) -> None:
        self._store, self._summary = store, summary
        self._windows: deque[Window] = deque(maxlen=MAX_WINDOWS)
        for run in store.latest("run", MAX_WINDOWS):
            self._windows.extend(clock.windows(run))
        self._columns = _COLUMNS if len(self._windows) == 1 else _COLUMNS_OF_A_DAY

    def render(self) -> Content:
        if len(self._windows) == 1:
            return [self._lanes(self._windows[0], 0), self._key()]
        days = all(window.duration_s >= 23 * 3600 for window in self._windows)
        note = "Open a day for its people and zones."
        if not days:
            note = "Each row gives its time occupied, and opens for its people and zones."
        if self._windows[0].start_s > self._summary.first_s or self._summary.runs > MAX_WINDOWS:
            note += f" These are the last {MAX_WINDOWS}; the totals and CSV files cover everything."
        if self._summary.runs > 1:
            note += " The results' clock was reset between some rows."
        hours, unfold = None, not days and len(self._windows) <= _MAX_UNFOLDED
        if days and self._summary.runs == 1 and clock.is_dated(self._windows[0].start_s):
            usual = min(self._windows, key=lambda window: abs(window.duration_s - clock.DAY_S))
            hours = tag("div.row.hours", tag("span"), _axis(usual, 1), tag("span.sum", "Occupied"))
        return [
            tag("p.note.screen", note),
            hours,
            [self._folded(window, number, unfold) for number, window in enumerate(self._windows)],
            self._key(),
        ]

    def _folded(self, window: Window, number: int, unfold: bool) -> Markup:
        """One row for the room's state, which opens into all the lanes."""
        occupied_s = sum(map(window.overlap_s, self._spans("count", window)))
        row = tag(
            "summary.row",
            tag("span.name", window.title or f"Part {number + 1}"),
            self._track(window, self._spans("room", window), self._spans("incident", window)),
            tag("span.sum", clock.duration(occupied_s)),
        )
        return tag("details.day", row, self._lanes(window, number), open="" if unfold else None)

    def _lanes(self, window: Window, number: int) -> Markup:
        zoom = [
            tag(
                "label",
                tag(
                    f"input.times-{factor}",
                    type="radio",
                    name=f"zoom-{number}",
                    checked="" if factor == 1 else None,
                ),
                f"{factor}\N{MULTIPLICATION SIGN}",
            )
            for factor in _ZOOMS
        ]
        axes = tag("div.lane", tag("span.name"), [_axis(window, factor) for factor in _ZOOMS])
        groups = [self._room_lanes(window), *self._people_lanes(window)]
        return tag(
            "div.timeline",
            tag("div.zoom.screen", "Zoom", zoom, role="radiogroup", aria_label="Zoom"),
            tag("div.scroll", tag("div.lanes", axes, [tag("div.group", one) for one in groups])),
        )

    def _room_lanes(self, window: Window) -> Iterator[Markup | None]:
        yield self._lane(
            "Room", window, self._spans("room", window), self._spans("incident", window)
        )
        if self._summary.most_people > 1:
            yield self._lane("People", window, self._spans("count", window))
        yield self._lane("Blind to falls", window, self._spans("blind", window))
        yield self._lane("Crowded", window, self._spans("crowded", window))
        for zone in itertools.islice(self._summary.zones, _MAX_ZONE_LANES):
            spans = (span for span in self._spans("occupied", window) if span.label == zone)
            yield self._lane(zone, window, spans)

    def _people_lanes(self, window: Window) -> Iterator[Content]:
        """Lanes for each visit if there are few. Otherwise visits that do not overlap share."""
        visits = list(itertools.islice(self._spans("visit", window), _MAX_PEOPLE_LANES + 1))
        if len(visits) <= _MAX_PEOPLE_LANES:
            for visit in visits:
                name = f"Person {visit.person}"
                yield self._person_lanes(name, window, lambda span: span.visit, visit.id)
        else:
            slots = {visit.slot for visit in self._spans("visit", window)}
            yield tag("p.note", "Visits share these rows, in order of arrival.")
            for slot, name in enumerate(_SLOT_NAMES):
                if slot in slots:
                    yield self._person_lanes(f"{name} person", window, lambda span: span.slot, slot)

    def _person_lanes(
        self, name: str, window: Window, owner: Callable[[Span], int | None], wanted: int
    ) -> Content:
        def spans(kind: Kind) -> Iterator[Span]:
            return (span for span in self._spans(kind, window) if owner(span) == wanted)

        return [
            self._lane(name, window, spans("motion"), spans("incident")),
            self._lane("Activity", window, spans("activity")),
            self._lane("Posture", window, spans("posture")),
        ]

    def _lane(
        self, name: str, window: Window, spans: Iterator[Span], marks: Iterator[Span] | None = None
    ) -> Markup | None:
        """None for a lane with nothing in it. A group's top lane has its incidents as `marks`."""
        if (first := next(spans, None)) is None:
            return None
        track = self._track(window, itertools.chain([first], spans), marks or ())
        return tag(
            "div.lane.top" if marks else "div.lane", tag("span.name", name, title=name), track
        )

    def _track(self, window: Window, spans: Iterable[Span], incidents: Iterable[Span]) -> Markup:
        drawn = [self._bar(bar, window) for bar in bars(spans, window, self._columns)]
        for one in itertools.islice(incidents, _MAX_FALL_MARKS):
            if one.start_s >= window.start_s - 2 * CONFIRMING_S:  # The results may begin after it.
                style = f"left:{window.percent(one.start_s):.3f}%"
                drawn.append(
                    tag("em.fall", "!", style=style, title=". ".join(describe_incident(one)))
                )
        return tag("span.track", drawn)

    def _bar(self, bar: Span, window: Window) -> Markup:
        text, tip = _caption(bar), _caption(bar) or _tip(bar)
        if bar.id == _MERGED:
            text, tip = "", f"Mostly: {tip}"
        elif bar.person is not None:
            tip = f"Person {bar.person}: {tip}"
        left = window.percent(bar.start_s)
        style = f"left:{left:.3f}%;width:{window.percent(bar.end_s) - left:.3f}%"
        if bar.kind == "count":
            style += f";--share:{int(bar.label or 0) / self._summary.most_people:.2f}"
        when = f"from {clock.time_of_day(bar.start_s)} for {clock.duration(bar.duration_s)}"
        return tag(
            f"i.{colour(self._summary, bar.kind, bar.label)}",
            tag("b", text) if text else None,
            style=style,
            title=f"{tip}, {when}",
        )

    def _spans(self, kind: Kind, window: Window) -> Iterator[Span]:
        return self._store.during(kind, window.run, window.start_s, window.end_s)

    def _key(self) -> Markup:
        summary = self._summary
        shown = {*self._store.totals("room"), *self._store.totals("motion")}
        room = [(state, name) for state, name in STATE_NAMES.items() if state in shown]
        people = [("count", f"How many, up to {summary.most_people}")] * (summary.most_people > 1)
        people += [("occupied", "Someone in the zone")] * bool(summary.zones)
        activities = [
            (colour(summary, "activity", label), activity_name(label))
            for label in itertools.islice(summary.activities, _ACTIVITY_COLOURS)
        ]
        if len(summary.activities) > _ACTIVITY_COLOURS:
            activities.append(("other", "other"))
        postures = [(name, name) for name in _POSTURES if name in summary.postures]
        rows = {"Room": room, "People": people, "Activity": activities, "Posture": postures}
        items = {
            name: [tag("span", tag(f"i.{css}"), text) for css, text in entries]
            for name, entries in rows.items()
        }
        if summary.incidents:
            items["Room"].append(tag("span", tag("em.fall", "!"), "Fall or long lie"))
        return tag(
            "dl.key",
            [
                tag(
                    "div" if name == "Room" else "div.of-lanes", tag("dt", name), tag("dd", entries)
                )
                for name, entries in items.items()
                if entries
            ],
        )


def _axis(window: Window, zoom: int) -> Markup:
    ticks = [
        tag("span", tag("b", text), style=f"left:{window.percent(time_s):.3f}%")
        for time_s, text in window.ticks(_TICKS * zoom)
    ]
    return tag(f"span.axis.at-{zoom}", ticks)


def _caption(bar: Span) -> str:
    """What is written in a bar that is wide enough."""
    label = bar.label or ""
    if bar.kind == "activity":
        count = f" \N{MULTIPLICATION SIGN}{bar.repetitions}" if bar.repetitions else ""
        return activity_name(label) + count
    if bar.kind == "room":
        return STATE_NAMES[label] if label in ("fault", "gap") else ""
    return label if bar.kind in ("posture", "blind") else ""


def _tip(bar: Span) -> str:
    label = bar.label or ""
    if bar.kind == "count":
        return counted(int(label), "person", "people")
    if bar.kind == "crowded":
        return "More people than are listed"
    if bar.kind == "occupied":
        return f"Someone in {label}"
    return STATE_NAMES[label] if bar.kind == "room" else label
