"""`index.html`. It has no script and loads nothing, and its size is bounded at any length."""

import itertools
from collections import deque
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from importlib.resources import files

from milliflow.config import Config
from milliflow.outputs import html
from milliflow.outputs.report import clock, floor, tables
from milliflow.outputs.report.markup import Content, Markup, join, tag
from milliflow.outputs.report.nights import Night, bed_names, nights
from milliflow.outputs.report.spans import END_OF_RESULTS, Kind, Span, SpanStore, Total
from milliflow.outputs.report.summary import (
    Summary,
    activity_name,
    counted,
    describe_incident,
    listed,
)
from milliflow.outputs.report.timeline import MAX_WINDOWS, Timeline, colour
from milliflow.outputs.sentences import describe_event
from milliflow.room.zones import Zones

_MAX_INCIDENTS = 50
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
    incidents, unseen = store.latest("incident", _MAX_INCIDENTS), summary.unseen_text
    plan = floor.render(dwell, config, incidents) if dwell.seconds else None
    body = [
        tag("p.period", summary.period),
        _tiles(summary),
        tag("section.blind", f"Falls could not be seen {unseen}.") if unseen else None,
        _incidents(incidents, summary, config),
        _nights(store, summary, config),
        _section("Timeline", Timeline(store, summary).render()),
        tag(
            "div.columns",
            tag("div", _section("Where people were", plan)),
            tag("div", _activities(summary), _zones(store, summary, config), _postures(summary)),
        ),
        _notices(store),
        _visits(store, summary),
        _sensor(store, summary, notes),
        _footer(),
    ]
    style = files(__package__).joinpath("report.css").read_text(encoding="utf-8")
    return html.page(name, [join(part) for part in body], style)


def _section(
    title: str, content: Content, note: str | None = None, css: str = "section"
) -> Markup | None:
    if content is None:
        return None
    return tag(css, tag("h2", title), tag("p.note", note) if note else None, content)


def _tiles(summary: Summary) -> Markup:
    def tile(name: str, value: str, detail: str, *, alert: bool = False) -> Markup:
        css = "div.alert" if alert else "div"
        return tag(css, tag("dt", name), tag("dd", tag("strong", value), detail))

    total_s = summary.duration_s
    exercises = sum(bool(total.repetitions) for total in summary.activities.values())
    occupied = clock.duration(summary.occupied_s)
    people = f"{summary.most_people}{'' if summary.crowded_s is None else '+'}"
    visits = f"at most, in {counted(summary.visits, 'visit')}"
    if not summary.visits and (visits := summary.nobody_text) == "not known":
        occupied = people = "\N{EN DASH}"
    falls = summary.falls_text.capitalize(), "see the note below"
    if summary.incidents:
        falls = f"{summary.incidents:,}", "listed below"
    elif not summary.unseen_text:
        falls = "0", "none reported"
    return tag(
        "dl.tiles",
        tile("Occupied", occupied, f"of {clock.duration(total_s)}"),
        tile("People at once", people, visits),
        tile(
            "Repetitions",
            f"{summary.repetitions:,}",
            f"of {counted(exercises, 'exercise')}" if exercises else "no exercise counted",
        ),
        tile(_falls_title(summary), *falls, alert=summary.incidents > 0),
        tile(
            "Able to see falls" if summary.blind else "Sensor up",
            _percent(total_s - summary.outage_s - summary.blind_s, total_s),
            summary.outages_text,
        ),
    )


def _falls_title(summary: Summary) -> str:
    return "Falls and long lies" if summary.incidents > summary.falls else "Falls"


def _incidents(incidents: Sequence[Span], summary: Summary, config: Config | None) -> Markup | None:
    zones = Zones(config.room.zones if config else {})

    def row(one: Span) -> Markup:
        *words, what = describe_incident(one)
        # Results that were made before a bed was drawn take its sleeper for a long lie.
        if (
            one.x_m is not None
            and one.y_m is not None
            and zones.bed_among(zones.containing(one.x_m, one.y_m, ()))
        ):
            what += ", in what is now a bed"
        return tag("li", [tag("span", text) for text in (*words, what)])

    content = tag("ul", map(row, incidents)) if incidents else None
    note = _latest_note(len(incidents), summary.incidents)
    return _section(_falls_title(summary), content, note, "section.falls")


def _nights(store: SpanStore, summary: Summary, config: Config | None) -> Markup | None:
    def row(night: Night) -> tuple[str, ...]:
        seen = "Nobody"
        if night.start_s is not None and night.end_s is not None:
            ends = (clock.time_of_day(at, seconds=False) for at in (night.start_s, night.end_s))
            seen = " to ".join(ends) + ", not seen to get up" * bool(night.cause)
        times_s = night.in_bed_s, night.longest_absence_s or 0, night.unknown_s
        in_bed, absence, unknown = (clock.duration(s) if s >= 0.1 else "none" for s in times_s)
        return night.night, night.zone, in_bed, str(night.exits), absence, unknown, seen

    beds = bed_names(config)
    latest = deque(nights(store, beds), MAX_WINDOWS)
    if not latest:
        hint = tag("p.note", "To see each night, give --config with the room's bed zones.")
        return _section("Nights", hint if "bed_exit" in summary.notices and not beds else None)
    note = "A night has its evening's date. Exits include getting up in the morning."
    note += f" These are the last {MAX_WINDOWS} rows." * (len(latest) == MAX_WINDOWS)
    header = ("Night", "Bed", "In bed", "Exits", "Longest absence", "Not known", "Seen in bed")
    return _section("Nights", _table(header, list(map(row, latest))), note, "section.nights")


def _notices(store: SpanStore) -> Markup | None:
    rows = [
        (clock.moment(one.start_s), describe_event({"type": one.label, "person": one.person}))
        for one in store.latest("notice", _MAX_INCIDENTS)
    ]
    note = _latest_note(len(rows), store.count("notice"))
    return _section("Bed exits and inactivity", _table(("When", "What"), rows), note)


def _latest_note(shown: int, total: int) -> str:
    return f"The last {shown} of {total:,}. {tables.EVENTS} has them all." * (total > shown)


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
            rows.append((name, Total(name, 0.0, 0, None), "never entered"))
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
    if store.count("outage") > len(outages):
        lead += f" These are the {len(outages)} longest of {summary.outages_text}."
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
    table = _table(("What", "From", "Lasted", "Cause"), rows)
    return _section("Sensor", [table, [tag("p.remark", remark) for remark in remarks]], lead)


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Markup | None:
    """Leaves out empty columns. Each cell names its column, for screens too narrow for a header."""
    if not rows:
        return None
    filled = [any(column) for column in zip(*rows, strict=True)]

    def kept(cells: Iterable[Markup]) -> Markup:
        return tag("tr", itertools.compress(cells, filled))

    body = [
        kept(tag("td", text, data_name=name) for name, text in zip(header, row, strict=True))
        for row in rows
    ]
    return tag("table", tag("thead", kept(tag("th", name) for name in header)), tag("tbody", body))


def _footer() -> Markup:
    names = (tables.ACTIVITIES, tables.VISITS, tables.EVENTS, tables.NIGHTS)
    return tag(
        "footer",
        tag("p", "Every row is in these files:", [(" ", tag("a", one, href=one)) for one in names]),
        tag(
            "p",
            f"Estimated from radar by milliflow {version('milliflow')}, which is not a medical "
            "device. It can miss a fall, or report one that did not happen.",
        ),
    )


def _percent(part: float, whole: float) -> str:
    """Never 0% of something, nor 100% of less than the whole."""
    share = max(part, 0.0) / whole if whole else 1.0
    if 1e-9 < share < 0.01:
        return "under 1%"
    return f"{min(share, 0.999):.1%}" if 0.99 < share < 1 - 1e-9 else f"{share:.0%}"
