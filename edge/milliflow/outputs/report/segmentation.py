"""Cutting a stream of results into spans.

Spans come from each result's list of people, not from its events, so a file that begins or ends
in the middle of a visit still has that visit.
"""

import itertools
import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field

from milliflow.body.repetitions import BREAK_S
from milliflow.outputs.report.snapshots import EventSnapshot, Snapshot
from milliflow.outputs.report.spans import ALREADY_DOWN, END_OF_RESULTS, NO_POSTURE, Kind, Span
from milliflow.preprocess.clock import LONG_GAP_S
from milliflow.results import BLIND_REGION, UNKNOWN_ACTIVITY

CLOCK_STEP_S = 31 * 86_400.0
"""Time that jumps further ahead than this is a clock being set, not a gap."""

_MAX_OPEN_INCIDENTS = 64

_Key = tuple[Kind, int | None, str | None]
"""A span's kind, person and label."""

_GAP: list[_Key] = [("room", None, "gap"), ("outage", None, None)]


@dataclass
class _Visit:
    id: int
    slot: int
    counted: dict[str | None, tuple[int, float]] = field(default_factory=dict)
    """The latest exercise, with the count and the time at which it broke off."""
    earlier_repetitions: int = 0
    """The part of the person's running count that belongs to earlier spans."""
    left_zone_s: float = -math.inf


class Segmenter:
    """Calls `on_span` with each span as it ends."""

    def __init__(self, on_span: Callable[[Span], None]) -> None:
        self._on_span = on_span
        self._ids = itertools.count()
        self._open: dict[_Key, Span] = {}
        self._visits: dict[int, _Visit] = {}
        self._incidents: dict[int | None, Span] = {}
        """The open ones, by person."""
        self._run: Span | None = None
        self._earlier_run: Span | None = None
        self._previous: Snapshot | None = None
        self._event_id = 0

    def add(self, result: Snapshot) -> float:
        """Take the next result, and give the seconds of unbroken stream since the one before."""
        if result.blind == BLIND_REGION and result.state == "empty":
            result = result.model_copy(update={"state": "fault", "cause": result.blind})
        run, previous, self._previous = self._run, self._previous, result
        restarted = self._restarted(result)
        if run is None or not -LONG_GAP_S <= result.time_s - run.end_s <= CLOCK_STEP_S:
            self._end_run()
            number = next(self._ids)
            run = self._run = Span(number, number, "run", None, result.time_s, result.time_s)
            previous = None
        if restarted or previous is None:
            self._end_incidents(keep=result.fallen)
        # Host timestamps can step back a little. A span never ends before it starts.
        elapsed_s = max(result.time_s - run.end_s, 0.0)
        for incident in self._incidents.values():
            incident.end_s += elapsed_s
        keys, cause = list(_keys(result)), "fault" if result.state == "fault" else None
        if previous is not None and previous.state != "fault":
            silent = elapsed_s > LONG_GAP_S * 1.01 + (previous.dt_s or 0)
            if silent or (restarted and previous.people):
                # Nothing is known of the time between, so every span ends at the result before.
                self._update(run, keys if cause else _GAP, cause or "gap")
                elapsed_s = 0.0
        run.end_s = max(run.end_s, result.time_s)
        self._update(run, keys, cause, result)
        self._count_repetitions(result)
        self._follow_incidents(run, result)
        return 0.0 if previous is not None and previous.state == "fault" else elapsed_s

    def finish(self) -> None:
        """End whatever is still going on, at the latest result's time."""
        self._end_run()
        self._end_incidents()

    def _end_run(self) -> None:
        run, self._run = self._run, None
        if run is not None:
            self._update(run, [], END_OF_RESULTS)
            self._on_span(run)
            self._earlier_run = run

    def _restarted(self, result: Snapshot) -> bool:
        """Whether milliflow was started again, after which ids are used a second time."""
        ids = [event.id for event in result.events if event.id is not None]
        last, self._event_id = self._event_id, max(ids, default=self._event_id)
        return bool(ids) and min(ids) <= last

    def _update(
        self, run: Span, keys: list[_Key], cause: str | None, result: Snapshot | None = None
    ) -> None:
        """Make `keys` the open spans, at the time to which `run` has come."""
        for key in [key for key in reversed(self._open) if key not in keys]:
            span = self._open.pop(key)
            span.end_s, span.cause = run.end_s, cause or _cause_of_leaving(span.person, result)
            self._end(span)
        for key in keys:
            if key not in self._open:
                self._open[key] = self._begin(run, *key)

    def _begin(self, run: Span, kind: Kind, person: int | None, label: str | None) -> Span:
        span = Span(next(self._ids), run.id, kind, label, run.end_s, run.end_s, person)
        if kind == "visit" and person is not None:
            taken = {visit.slot for visit in self._visits.values()}
            slot = next(slot for slot in itertools.count() if slot not in taken)
            self._visits[person] = _Visit(span.id, slot)
        if person is not None and (visit := self._visits.get(person)):
            span.visit, span.slot = visit.id, visit.slot
        return span

    def _end(self, span: Span) -> None:
        if span.person is not None and span.kind == "visit":
            del self._visits[span.person]
        elif span.person is not None and span.kind == "zone":
            self._visits[span.person].left_zone_s = span.end_s
        elif span.person is not None and span.repetitions is not None:
            visit = self._visits[span.person]
            visit.counted = {span.label: (span.repetitions, span.end_s)}
            span.repetitions = max(span.repetitions - visit.earlier_repetitions, 0)
        self._on_span(span)

    def _count_repetitions(self, result: Snapshot) -> None:
        """The pipeline's count runs on through a short break. Each span gets only its own share."""
        for person in result.people:
            span = self._open.get(("activity", person.id, person.activity))
            if span is None or person.repetitions is None:
                continue
            if span.repetitions is None:
                visit = self._visits[person.id]
                count, until_s = visit.counted.get(span.label, (0, span.start_s))
                resumed = span.start_s - until_s < BREAK_S and person.repetitions >= count
                visit.earlier_repetitions = count if resumed else 0
            span.repetitions = person.repetitions

    def _follow_incidents(self, run: Span, result: Snapshot) -> None:
        """An incident outlasts a fault, a gap or a step of the clock, and so its visit too."""
        for event in result.events:
            person = event.person
            if event.type == "got_up":
                self._end_incident(person, event.cause)
            elif event.type == "fall":
                self._end_incident(person, END_OF_RESULTS)
                self._backdate_fall(self._begin_incident(run, result, person, "fall"), run, event)
            elif event.type == "long_lie" and person not in self._incidents:
                self._backdate_long_lie(self._begin_incident(run, result, person, "long_lie"))
            elif event.type in ("bed_exit", "inactive"):
                self._on_span(self._begin(run, "notice", person, event.type))
        for person in result.fallen:
            if person not in self._incidents:
                self._begin_incident(run, result, person, ALREADY_DOWN)
            self._incidents[person].long_lie |= person in result.long_lie

    def _backdate_fall(self, fall: Span, run: Span, event: EventSnapshot) -> None:
        """The event comes some seconds after the fall, and the clock may have stepped between."""
        earlier, down_s = self._earlier_run, run.end_s - event.time_s
        if earlier and not 0 <= down_s <= run.duration_s:
            fall.run, down_s = earlier.id, earlier.end_s - event.time_s + run.duration_s
        fall.start_s, fall.end_s = event.time_s, event.time_s + max(down_s, 0.0)
        fall.confidence = event.confidence

    def _backdate_long_lie(self, lie: Span) -> None:
        """To when they were first seen lying, unless that was in a zone that may be a bed."""
        if lie.person is not None and (lying := self._open.get(("posture", lie.person, "lying"))):
            lie.start_s = max(lying.start_s, self._visits[lie.person].left_zone_s)

    def _begin_incident(self, run: Span, result: Snapshot, person: int | None, label: str) -> Span:
        if len(self._incidents) >= _MAX_OPEN_INCIDENTS:
            self._end_incident(next(iter(self._incidents)), END_OF_RESULTS)
        span = self._incidents[person] = self._begin(run, "incident", person, label)
        for listed in result.people:
            if listed.id == person:
                span.x_m, span.y_m, _ = listed.position
        return span

    def _end_incident(self, person: int | None, cause: str | None) -> None:
        if span := self._incidents.pop(person, None):
            span.cause = cause
            self._on_span(span)

    def _end_incidents(self, keep: Collection[int] = ()) -> None:
        for person in [person for person in self._incidents if person not in keep]:
            self._end_incident(person, END_OF_RESULTS)


def _keys(result: Snapshot) -> Iterator[_Key]:
    """What holds in a result. A person's visit comes before their other spans."""
    yield "room", None, result.state
    if result.state == "fault":
        yield "outage", None, result.cause or "no cause given"
    elif result.blind or any(person.posture is None for person in result.people):
        yield "blind", None, result.blind or NO_POSTURE
    if result.people:
        yield "count", None, str(len(result.people))
    if result.crowded:
        yield "crowded", None, None
    for person in result.people:
        yield "visit", person.id, None
        yield "motion", person.id, person.state
        if person.posture not in (None, "unknown"):
            yield "posture", person.id, person.posture
        if person.activity not in (None, UNKNOWN_ACTIVITY):
            yield "activity", person.id, person.activity
        for zone in person.zones:
            yield "zone", person.id, zone
            yield "occupied", None, zone


def _cause_of_leaving(person: int | None, result: Snapshot | None) -> str | None:
    events = result.events if result else ()
    return next((one.cause for one in events if (one.type, one.person) == ("left", person)), None)
