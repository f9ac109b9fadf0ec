"""The part of a stream between two times that a user typed."""

import math
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime, time, timedelta

from milliflow.errors import InputError
from milliflow.frames import Fault, Frame
from milliflow.outputs.report.clock import is_dated
from milliflow.streams import Feed

_SECONDS = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d{1,2})?) ?s?")
_WITH_COLONS = re.compile(r"\d{1,9}(:[0-5]\d){1,2}(\.\d+)?")
_SLACK = timedelta(minutes=1)
"""A time of day that is this little before the first frame is not taken for the next day's."""


class TimeRange:
    """From `start` until just before `end`. Either may be None, for no limit."""

    def __init__(self, start: str | None, end: str | None) -> None:
        self._limits = _Limit("--start", start, -math.inf), _Limit("--end", end, math.inf)
        self._is_whole = start is None and end is None
        self.frames = 0
        """How many have been selected."""

    def select(self, items: Iterable[Frame | Fault], feed: Feed) -> Iterator[Frame | Fault]:
        """A file is read to its end, since its clock may restart. An empty range is an error."""
        first_s = last_s = None
        inside, start_s, end_s = self._is_whole, -math.inf, math.inf
        for item in items:
            # A frame with no time goes with the one before it.
            if item.time_s is not None and math.isfinite(item.time_s):
                last_s = item.time_s
                if first_s is None:
                    first_s = last_s
                    start_s, end_s = self._span_s(first_s)
                    if start_s >= end_s:
                        raise InputError(f"--start is {_show(start_s)}, so --end must be later")
                if feed.live and last_s >= end_s:
                    break
                inside = start_s <= round(last_s, 6) < end_s
            if inside:
                self.frames += isinstance(item, Frame)
                yield item
        if feed.stopped and not feed.live:
            raise KeyboardInterrupt  # Half a file must not pass for the whole.
        if self.frames or self._is_whole:
            return
        if first_s is None or last_s is None:
            raise InputError("--start and --end need times, and the source has none. Give --rate")
        raise InputError(
            "no frame lies between --start and --end. The source's times run from "
            f"{_show(first_s)} to {_show(last_s)}"
        )

    def _span_s(self, first_s: float) -> tuple[float, float]:
        """An end that is a time of day follows the start, and a start that is one precedes it."""
        start, end = self._limits
        start_s, end_s = start.time_s(first_s), end.time_s(first_s)
        if start_s >= end_s and is_dated(first_s):
            if start.is_time_of_day:
                start_s = start.time_s(end_s - timedelta(days=1).total_seconds())
            elif end.is_time_of_day:
                end_s = end.time_s(start_s)
        return start_s, end_s


class _Limit:
    def __init__(self, flag: str, text: str | None, default_s: float) -> None:
        self._flag, self._text = flag, (text or "").strip()
        self._seconds = default_s
        self._date: datetime | None = None
        self.is_time_of_day = bool(_WITH_COLONS.fullmatch(self._text))
        if seconds := _SECONDS.fullmatch(self._text):
            self._seconds = float(seconds[1])
        elif self.is_time_of_day:
            parts = reversed(self._text.split(":"))
            self._seconds = sum(float(part) * 60**power for power, part in enumerate(parts))
        elif text is not None:
            with suppress(ValueError):
                self._date = datetime.fromisoformat(self._text.replace("Z", "+00:00"))
            if self._date is None or not 1971 < self._date.year < 3000:
                raise InputError(
                    f"{flag} takes seconds or a time, such as 12.5, 3:10 or 2027-01-04T03:10, "
                    f"not {text!r}"
                )

    def time_s(self, first_s: float) -> float:
        """On the clock of a source whose first time is `first_s`, rounded as outputs round it."""
        if not is_dated(first_s):
            if self._date is not None:
                raise InputError(f"{self._flag} has a date, and the source has none. Give seconds")
            return round(self._seconds, 6)
        if self._date is not None:
            return self._date.timestamp()
        if ":" not in self._text:
            return round(self._seconds + first_s * (self._seconds < 1e9), 6)
        since_midnight = timedelta(
            seconds=self._seconds * (60 if self._text.count(":") == 1 else 1)
        )
        if since_midnight > timedelta(days=1):
            raise InputError(f"{self._flag} must be a time of day, or seconds, not {self._text}")
        first = datetime.fromtimestamp(first_s)
        moment = datetime.combine(first, time.min) + since_midnight
        return (moment + timedelta(days=moment < first - _SLACK)).timestamp()


def _show(time_s: float) -> str:
    if is_dated(time_s):
        return datetime.fromtimestamp(time_s).isoformat(timespec="seconds")
    return f"{time_s:.10g} s"
