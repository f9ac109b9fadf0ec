"""Each night in each bed: the time in it, the exits, and the longest absence.

They come from the stays in the bed's zone, and not from `bed_exit` events, so that a bed which was
drawn only for the report has them too.
"""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from milliflow.config import Config
from milliflow.config.room import MAX_PEOPLE
from milliflow.outputs.report import clock
from milliflow.outputs.report.spans import Kind, Span, SpanStore
from milliflow.room.incidents import IN_BED_S, UP_S

_EVENING, _MORNING = 21, 7
"""The local hours between which every night lasts."""
_LONGEST_BREAK_S = 3600.0
"""Outside those hours, a stay that is further than this from the others is a daytime rest."""


class Night(NamedTuple):
    """The fields are the columns of `nights.csv`."""

    night: str
    zone: str
    in_bed_s: float
    exits: int
    longest_absence_s: float | None
    """From an exit that left the bed empty to the next stay. None if there was no such return."""
    unknown_s: float
    start_s: float | None = None
    end_s: float | None = None
    """When anyone was first and last seen in the bed. Both are None if nobody was."""
    cause: str | None = None
    """Why the last stay ended, unless they were seen to get up."""


def bed_names(config: Config | None) -> list[str]:
    return (
        [name for name, zone in config.room.zones.items() if zone.kind == "bed"] if config else []
    )


def nights(store: SpanStore, beds: Sequence[str]) -> Iterator[Night]:
    """In order of time. A night goes on through a step of the clock, which starts another run."""
    windows = (
        window
        for run in (store.all("run") if beds else ())
        for window in (clock.days(run, 12) if clock.is_dated(run.start_s) else clock.windows(run))
    )
    groups = itertools.groupby(windows, lambda window: clock.date(window.start_s) or window)
    for number, (date, parts) in enumerate(groups, 1):
        day, name = _Day(store, list(parts)), date if isinstance(date, str) else str(number)
        yield from filter(None, (day.night(name, bed) for bed in beds))


class _Day:
    """From noon to noon. `parts` are that same stretch of time, once for each run in it."""

    def __init__(self, store: SpanStore, parts: Sequence[clock.Window]) -> None:
        def during(kind: Kind) -> list[Span]:
            return [s for one in parts for s in store.during(kind, one.run, one.start_s, one.end_s)]

        self._runs, self._outages, self._zones = during("run"), during("outage"), during("zone")
        self._day = day = parts[0]
        hours_s = max(day.start_s, self._runs[0].start_s), min(day.end_s, self._runs[0].end_s)
        if clock.is_dated(day.start_s):
            hours_s = clock.at_hour(day.start_s, _EVENING), clock.at_hour(day.end_s, _MORNING)
        self._hours = clock.Window(day.run, *hours_s, None)

    def night(self, name: str, bed: str) -> Night | None:
        """None if the results have neither a stay nor any of the night's hours."""
        day, hours, stays = self._day, self._hours, self._of_the_night(self._stays(bed))
        if not stays:
            unknown_s = hours.duration_s - self._seen_s(hours.start_s, hours.end_s)
            has_results = any(map(hours.overlap_s, self._runs))
            return Night(name, bed, 0.0, 0, None, unknown_s) if has_results else None
        last = stays[0]
        in_bed_s, unexplained_s, absences_s = self._seen_s(last.start_s, last.end_s), 0.0, []
        for stay in stays[1:]:
            if last.cause:  # Nobody was seen to get up, so a sleeper may have been there.
                unexplained_s += self._seen_s(last.end_s, stay.start_s)
            elif stay.start_s > last.end_s:
                absences_s.append(self._seen_s(last.end_s, stay.start_s))
            in_bed_s += self._seen_s(max(stay.start_s, last.end_s), stay.end_s)
            last = stay if stay.end_s > last.end_s else last
        unexplained_s += self._seen_s(last.end_s, hours.end_s) if last.cause else 0.0
        start_s, end_s = max(stays[0].start_s, day.start_s), min(last.end_s, day.end_s)
        from_s, to_s = min(start_s, hours.start_s), max(end_s, hours.end_s)
        unknown_s = to_s - from_s - self._seen_s(from_s, to_s) + unexplained_s
        exits = sum(not stay.cause and stay.end_s <= day.end_s for stay in stays)
        cause = "noon" if last.end_s > day.end_s else last.cause
        longest_s = max(absences_s, default=None)
        return Night(name, bed, in_bed_s, exits, longest_s, unknown_s, start_s, end_s, cause)

    def _stays(self, bed: str) -> list[Span]:
        """Each goes on through a fault, a gap or a moment outside the zone. None is brief."""
        stays: list[Span] = []
        for span in (span for span in self._zones if span.label == bed):
            for stay in stays[-MAX_PEOPLE:]:
                same = stay.person == span.person or stay.cause not in (None, "timeout")
                has_ended = stay.end_s <= span.start_s or stay.run != span.run
                if same and has_ended and self._seen_s(stay.end_s, span.start_s) < UP_S:
                    stay.end_s, stay.cause = span.end_s, span.cause
                    stay.person, stay.run = span.person, span.run
                    break
            else:
                stays.append(span)
        return [stay for stay in stays if stay.duration_s >= IN_BED_S]

    def _of_the_night(self, stays: list[Span]) -> list[Span]:
        """Those in the night's hours, or else the day's longest, and those that come close."""
        inside = [n for n, stay in enumerate(stays) if self._hours.overlap_s(stay)]
        if not inside:
            new = [n for n, stay in enumerate(stays) if stay.start_s >= self._day.start_s]
            if not new:
                return []
            inside = [max(new, key=lambda n: stays[n].duration_s)]
        first, last = inside[0], inside[-1]
        while first and stays[first].start_s - stays[first - 1].end_s <= _LONGEST_BREAK_S:
            first -= 1
        end_s = max(stay.end_s for stay in stays[: last + 1])
        while last + 1 < len(stays) and stays[last + 1].start_s - end_s <= _LONGEST_BREAK_S:
            last, end_s = last + 1, max(end_s, stays[last + 1].end_s)
        return stays[first : last + 1]

    def _seen_s(self, start_s: float, end_s: float) -> float:
        """How much of a stretch of this day has results that are not faults."""
        day = self._day
        part = clock.Window(day.run, max(start_s, day.start_s), min(end_s, day.end_s), None)
        seen_s = sum(map(part.overlap_s, self._runs)) - sum(map(part.overlap_s, self._outages))
        return max(min(seen_s, part.duration_s), 0.0)  # Runs overlap where the clock steps back.
