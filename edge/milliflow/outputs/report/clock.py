"""Times as a reader wants them: dates where the results have them, days, and an axis's ticks."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, time, timedelta

from milliflow.outputs.report.spans import Span

DAY_S = 86_400
LONGEST_UNSPLIT_S = 30 * 3600
"""A longer run is drawn day by day."""

_UNIX_TIMES_S = (1e9, 4e9)  # From 2001 to 2096. Smaller times count from the start of something.
_TICKS_S = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600)


@dataclass(frozen=True)
class Window:
    """The stretch of one run that one timeline shows."""

    run: int
    start_s: float
    end_s: float
    title: str | None
    """None for a short run with no date."""

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s

    def percent(self, time_s: float) -> float:
        """How far across the timeline a time lies."""
        return 100 * min(max((time_s - self.start_s) / self.duration_s, 0), 1)

    def overlap_s(self, span: Span) -> float:
        return max(min(span.end_s, self.end_s) - max(span.start_s, self.start_s), 0)

    def ticks(self, most: int) -> Iterator[tuple[float, str]]:
        """At most about `most` round times, each with its label."""
        step_s = next((s for s in _TICKS_S if self.duration_s / s <= most * 1.05), _TICKS_S[-1])
        first = math.ceil((self.start_s + _utc_offset_s(self.start_s)) / step_s)
        for index in range(first, first + most + 2):
            wall_s = index * step_s
            time_s = wall_s - _utc_offset_s(wall_s - _utc_offset_s(self.start_s))
            if self.start_s <= time_s <= self.end_s:
                yield time_s, time_of_day(time_s, seconds=step_s < 60)


def windows(run: Span) -> Iterator[Window]:
    """One for a short run, and one for each day of a long one."""
    if run.duration_s <= LONGEST_UNSPLIT_S:
        end_s = max(run.end_s, run.start_s + 1)
        yield Window(run.id, run.start_s, end_s, moment(run.start_s) if is_dated(end_s) else None)
    elif is_dated(run.start_s):
        yield from days(run, 0)
    else:
        for day_number in range(math.floor(run.start_s / DAY_S), math.ceil(run.end_s / DAY_S)):
            start_s = day_number * DAY_S
            yield Window(run.id, start_s, start_s + DAY_S, f"From {start_s // 3600} h")


def days(run: Span, hour: int) -> Iterator[Window]:
    """The days of a run with Unix times, each from `hour` o'clock to the same on the next day."""
    day = datetime.combine(datetime.fromtimestamp(run.start_s) - timedelta(hours=hour), time(hour))
    while day.timestamp() < run.end_s:
        following = day + timedelta(days=1)  # 23 or 25 hours on, where the clocks change.
        yield Window(run.id, day.timestamp(), following.timestamp(), _day(day))
        day = following


def at_hour(time_s: float, hour: int) -> float:
    """`hour` o'clock on the date of a Unix time."""
    return datetime.combine(datetime.fromtimestamp(time_s), time(hour)).timestamp()


def date(time_s: float) -> str | None:
    """`2027-01-04`, or None for a time with no date."""
    return datetime.fromtimestamp(time_s).date().isoformat() if is_dated(time_s) else None


def is_dated(time_s: float) -> bool:
    """Whether a result's time is a Unix time. Those are shown in this computer's time zone."""
    return _UNIX_TIMES_S[0] <= time_s < _UNIX_TIMES_S[1]


def time_of_day(time_s: float, *, seconds: bool = True) -> str:
    """`14:05:09`, or for a time with no date `5:09` or `2:05:09`."""
    if is_dated(time_s):
        return datetime.fromtimestamp(time_s).strftime("%H:%M:%S" if seconds else "%H:%M")
    minutes, second = divmod(int(abs(time_s) + 1e-3), 60)
    hour, minute = divmod(minutes, 60)
    sign = "-" if time_s <= -1 else ""
    return f"{sign}{hour}:{minute:02}:{second:02}" if hour else f"{sign}{minute}:{second:02}"


def moment(time_s: float) -> str:
    """`Mon 4 Jan, 14:05:09`, or the time alone where there is no date."""
    if not is_dated(time_s):
        return time_of_day(time_s)
    return f"{_day(datetime.fromtimestamp(time_s))}, {time_of_day(time_s)}"


def period(start_s: float, end_s: float) -> str:
    """From when to when, with the year and the time zone."""
    if not (is_dated(start_s) and is_dated(end_s)):
        return f"{moment(start_s)} to {moment(end_s)} on the recording's own clock"
    start, end = (datetime.fromtimestamp(time_s).astimezone() for time_s in (start_s, end_s))
    last_day = "" if start.date() == end.date() else f"{_day(end)} {end.year}, "
    return f"{_day(start)} {start.year}, {start:%H:%M} to {last_day}{end:%H:%M %Z}"


def duration(seconds: float) -> str:
    """To about three figures: `4.2 s`, `3 min 20 s` or `93 h 5 min`."""
    if 0 < seconds < 9.95:
        return f"{max(round(seconds, 1), 0.1):g} s"
    minutes, second = divmod(round(seconds), 60)
    if minutes < 10:
        parts = [(minutes, "min"), (second, "s")]
    else:
        hour, minute = divmod(round(seconds / 60), 60)
        parts = [(hour, "h"), (minute if hour < 100 else 0, "min")]
    return " ".join(f"{count:,} {unit}" for count, unit in parts if count) or "0 s"


def _day(day: datetime) -> str:
    return f"{day:%a} {day.day} {day:%b}"


def _utc_offset_s(time_s: float) -> float:
    offset = datetime.fromtimestamp(time_s).astimezone().utcoffset() if is_dated(time_s) else None
    return offset.total_seconds() if offset else 0.0
