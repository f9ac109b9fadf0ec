"""`index.html`. It has no script and loads nothing, and its size is bounded at any length."""

import itertools
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from importlib.resources import files

from milliflow.config import Config
from milliflow.outputs import html
from milliflow.outputs.report import clock, floor, tables
from milliflow.outputs.report.markup import Content, Markup, join, tag
from milliflow.outputs.report.spans import (
    ALREADY_DOWN,
    END_OF_RESULTS,
    Kind,
    Span,
    SpanStore,
    Total,
)
from milliflow.outputs.report.summary import Summary, activity_name, counted, fall_outcome, listed
from milliflow.outputs.report.timeline import Timeline, colour

_MAX_FALLS = 50
_MAX_ROWS = 10
_MAX_BARS = 40
_VISIT_ENDS = {
    None: "Left",
    END_OF_RESULTS: "Still there",
    "fault": "Sensor fault",
    "gap": "Data stopped",
    "stop": "Sensing stopped",
    "timeout": "Not seen to leave",
}


def render(
    name: str,
    store: SpanStore,
    summary: Summary,
    dwell: floor.DwellGrid,
    config: Config | None,
    notes: Sequence[str],
) -> str:
    """`config` is the room's, where that is known. `notes` are caveats about the input."""
    falls = store.latest("fall", _MAX_FALLS)
    plan = floor.render(dwell, config, falls) if dwell.seconds else None
    body = [
        tag("p.period", summary.period),
        _tiles(summary),
        _falls(falls, summary),
        _section("Timeline", Timeline(store, summary).render()),
        tag(
            "div.columns",
            tag("div", _section("Where people were", plan)),
            tag("div", _activities(summary), _zones(store, summary, config), _postures(summary)),
        ),
        _visits(store, summary),
        _sensor(store, summary, notes),
        _footer(),
    ]
    style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
    return html.page(name, [join(part) for part in body], style)


def _section(title: str, content: Content, note: str | None = None) -> Markup | None:
    if content is None:
        return None
    return tag("section", tag("h2", title), tag("p.note", note) if note else None, content)


def _tiles(summary: Summary) -> Markup:
    def tile(name: str, value: str, detail: str, *, alert: bool = False) -> Markup:
        css = "div.alert" if alert else "div"
        return tag(css, tag("dt", name), tag("dd", tag("strong", value), detail))

    total_s = summary.duration_s
    exercises = sum(bool(total.repetitions) for total in summary.activities.values())
    falls = ("\N{EN DASH}", "not known: the results have no posture")
    if summary.knows_falls:
        falls = (f"{summary.falls:,}", "listed below" if summary.falls else "none reported")
    outages = counted(summary.outages, "fault or gap", "faults or gaps")
    return tag(
        "dl.tiles",
        tile("Occupied", clock.duration(summary.occupied_s), f"of {clock.duration(total_s)}"),
        tile(
            "People at once",
            f"{summary.most_people}{'' if summary.crowded_s is None else '+'}",
            f"at most, in {counted(summary.visits, 'visit')}" if summary.visits else "nobody came",
        ),
        tile(
            "Repetitions",
            f"{summary.repetitions:,}",
            f"of {counted(exercises, 'exercise')}" if exercises else "no exercise counted",
        ),
        tile("Falls", *falls, alert=summary.falls > 0),
        tile(
            "Sensor up",
            _percent(total_s - summary.outage_s, total_s),
            outages if summary.outages else "no faults or gaps",
        ),
    )


def _falls(falls: Sequence[Span], summary: Summary) -> Markup | None:
    if not falls:
        return None
    rows = [
        (
            ("Before " if fall.label == ALREADY_DOWN else "") + clock.moment(fall.start_s),
            f"Person {fall.person}",
            fall_outcome(fall),
            "" if fall.confidence is None else f"confidence {fall.confidence:.0%}",
        )
        for fall in falls
    ]
    more = f"The last {len(falls)} of {summary.falls:,}. {tables.EVENTS} has them all."
    return tag(
        "section.falls",
        tag("h2", "Falls"),
        tag("p.note", more) if summary.falls > len(falls) else None,
        tag("ul", [tag("li", [tag("span", text) for text in row]) for row in rows]),
    )


def _activities(summary: Summary) -> Markup | None:
    def detail(total: Total) -> str:
        if total.repetitions:
            return f"{counted(total.repetitions, 'repetition')} in {counted(total.spans, 'set')}"
        return "once" if total.spans == 1 else f"{total.spans:,} times"

    rows = [(activity_name(one.label), one, detail(one)) for one in summary.activities.values()]
    return _section("Activities", _bar_chart(summary, "activity", rows))


def _postures(summary: Summary) -> Markup | None:
    all_s = sum(total.duration_s for total in summary.postures.values())
    rows = [(one.label, one, _percent(one.duration_s, all_s)) for one in summary.postures.values()]
    return _section("Posture", _bar_chart(summary, "posture", rows))


def _zones(store: SpanStore, summary: Summary, config: Config | None) -> Markup | None:
    stays = store.totals("zone")
    rows = [
        (name, total, counted(stays[name].spans, "stay")) for name, total in summary.zones.items()
    ]
    for name in config.room.zones if config else ():
        if name not in summary.zones:
            rows.append((name, Total(name, 0.0, 0, 0.0, None), "never entered"))
    return _section("Time in each zone", _bar_chart(summary, "occupied", rows))


def _bar_chart(
    summary: Summary, kind: Kind, rows: Sequence[tuple[str, Total, str]]
) -> Markup | None:
    """Each row is a name, its total and a few more words. The first is the longest."""
    if not rows:
        return None
    longest_s = rows[0][1].duration_s or 1.0
    items = [
        tag(
            "li",
            tag("span.name", name),
            tag("span.detail", detail),
            tag("span.time", clock.duration(total.duration_s)),
            tag(
                "span.meter",
                tag(
                    f"i.{colour(summary, kind, total.label)}",
                    style=f"width:{100 * total.duration_s / longest_s:.1f}%",
                ),
            ),
        )
        for name, total, detail in rows[:_MAX_BARS]
    ]
    if len(rows) > _MAX_BARS:
        items.append(tag("li.note", f"and {len(rows) - _MAX_BARS:,} more"))
    return tag("ul.chart", items)


def _visits(store: SpanStore, summary: Summary) -> Markup | None:
    visits = store.longest("visit", _MAX_ROWS)
    if not visits:
        return None
    rows = [
        (
            f"Person {visit.person}",
            clock.moment(visit.start_s),
            clock.duration(visit.duration_s),
            listed(store.totals("activity", visit.id), 3, activities=True),
            listed(store.totals("zone", visit.id), 3),
            _VISIT_ENDS.get(visit.cause, visit.cause or ""),
        )
        for visit in visits
    ]
    note = "A number follows one person for one visit. The radar does not recognise who returns."
    if summary.visits > len(visits):
        note = f"The {len(visits)} longest of {summary.visits:,}. {note}"
    header = ("Who", "From", "Stayed", "Activities", "Zones", "Ended")
    return _section("Visits", _table(header, rows), note)


def _sensor(store: SpanStore, summary: Summary, notes: Sequence[str]) -> Markup | None:
    outages = store.longest("outage", _MAX_ROWS)
    remarks = list(notes)
    if summary.crowded_s is not None:
        crowded = clock.duration(summary.crowded_s)
        remarks.append(f"For {crowded} there seemed to be more people than the results list.")
    lead = "The sensor gave results throughout."
    if outages:
        lead = f"Nothing is known of the room for {clock.duration(summary.outage_s)}."
    if summary.outages > len(outages):
        lead += f" These are the {len(outages)} longest of {summary.outages:,} faults and gaps."
    rows = [
        (
            "Gap" if outage.label is None else "Fault",
            clock.moment(outage.start_s),
            clock.duration(outage.duration_s)
            + (" or more" if outage.cause == END_OF_RESULTS else ""),
            outage.label or "There are no results for this time",
        )
        for outage in outages
    ]
    table = _table(("What", "From", "Lasted", "Cause"), rows) if rows else None
    return _section("Sensor", [table, [tag("p.remark", remark) for remark in remarks]], lead)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Markup:
    """Leaves out empty columns. Each cell names its column, for screens too narrow for a header."""
    filled = [any(column) for column in zip(*rows, strict=True)]

    def kept(cells: Iterable[Markup]) -> Markup:
        return tag("tr", itertools.compress(cells, filled))

    body = [
        kept(tag("td", text, data_name=name) for name, text in zip(header, row, strict=True))
        for row in rows
    ]
    return tag("table", tag("thead", kept(tag("th", name) for name in header)), tag("tbody", body))


def _footer() -> Markup:
    activities, visits, events = (
        tag("a", name, href=name) for name in (tables.ACTIVITIES, tables.VISITS, tables.EVENTS)
    )
    return tag(
        "footer",
        tag("p", "Every row is in ", activities, ", ", visits, " and ", events, "."),
        tag(
            "p",
            f"Estimated from radar by milliflow {version('milliflow')}, which is not a medical "
            "device. It can miss a fall, or report one that did not happen.",
        ),
    )


def _percent(part: float, whole: float) -> str:
    """Never 0% of something, nor 100% of less than the whole."""
    share = part / whole if whole else 1.0
    if 0 < share < 0.01:
        return "under 1%"
    return f"{min(share, 0.999):.1%}" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"
