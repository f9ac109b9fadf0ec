"""Stretches of time in which something held, and the scratch database that keeps them.

A month of results gives millions of spans. SQLite sorts and sums them on disk, so memory is flat.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Literal, NamedTuple

from milliflow.errors import MilliflowError

Kind = Literal[
    "run", "room", "outage", "blind", "count", "crowded", "occupied",
    "visit", "motion", "posture", "activity", "zone", "incident", "notice",
]  # fmt: skip
"""What a span is about. Those of the second line belong to one person.

| Kind | Holds while | Label |
|---|---|---|
| `run` | The results' clock runs on without being reset | |
| `room` | The room is in one state | A result's `state`, or `gap` |
| `outage` | The sensor has a fault, or there are no results | The fault's cause, or None |
| `blind` | The sensor works, but could not see a fall | The reason |
| `count`, `crowded` | So many people are listed; there seem to be more | The number, for `count` |
| `occupied` | Anyone is in a zone | The zone |
| `visit` | A person is listed | |
| `motion`, `posture`, `activity`, `zone` | That key of the person has a value | The value |
| `incident` | A person is down | The type of its first event, or `ALREADY_DOWN` |
| `notice` | For no time: it is a `bed_exit` or an `inactive` event | The type |
"""

END_OF_RESULTS = "end"
"""The cause of a span that was still going on at the last result."""
ALREADY_DOWN = "already down"
"""The label of an incident that was open when the results began."""
NO_POSTURE = "the source has no elevation, or the model has no posture output"
"""The label of a `blind` span in which someone has no posture, and the results give no reason."""


@dataclass(slots=True)
class Span:
    id: int
    """Counts up in order of start."""
    run: int
    kind: Kind
    label: str | None
    start_s: float
    end_s: float
    """Both are the `time_s` of a result. An incident's end ignores any step of the clock."""
    person: int | None = None
    visit: int | None = None
    """The `id` of the person's visit. Unlike `person`, it never repeats after a restart."""
    slot: int | None = None
    """The lowest number, from 0, that nobody else in the room had when the person came."""
    repetitions: int | None = None
    cause: str | None = None
    """Why it ended, where the end was not seen."""
    x_m: float | None = None
    y_m: float | None = None
    confidence: float | None = None
    long_lie: bool = False
    """The last four are an incident's."""

    @property
    def duration_s(self) -> float:
        return self.end_s - self.start_s


class Total(NamedTuple):
    """The sum of the spans that share a kind and a label."""

    label: str
    duration_s: float
    spans: int
    repetitions: int | None


# In the queries, a unary + before a column stops SQLite from choosing an index for it.
_COLUMNS = tuple(field.name for field in fields(Span))
_DURATION = "end_s - start_s"


class SpanStore:
    def __init__(self, database: sqlite3.Connection) -> None:
        self._database = database
        self._database.executescript(
            "PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;"
            f"CREATE TABLE spans (id INTEGER PRIMARY KEY, {', '.join(_COLUMNS[1:])});"
            "CREATE INDEX by_time ON spans (kind, run, end_s, start_s);"
            "CREATE INDEX by_visit ON spans (visit, kind);"
        )

    def add(self, span: Span) -> None:
        marks = ", ".join("?" * len(_COLUMNS))
        values = [getattr(span, name) for name in _COLUMNS]
        self._database.execute(f"INSERT INTO spans VALUES ({marks})", values)

    def all(self, *kinds: Kind) -> Iterator[Span]:
        """In order of start."""
        return self._select(f"+kind IN ({', '.join('?' * len(kinds))}) ORDER BY id", *kinds)

    def during(self, kind: Kind, run: int, start_s: float, end_s: float) -> Iterator[Span]:
        """Those that touch a stretch of one run, in order of start."""
        where = "kind = ? AND run = ? AND end_s >= ? AND start_s <= ? ORDER BY +id"
        return self._select(where, kind, run, start_s, end_s)

    def longest(self, kind: Kind, count: int) -> list[Span]:
        """The `count` longest, in order of start."""
        spans = self._select(f"kind = ? ORDER BY {_DURATION} DESC, id LIMIT ?", kind, count)
        return sorted(spans, key=lambda span: span.id)

    def latest(self, kind: Kind, count: int) -> list[Span]:
        """The last `count`, in order of start."""
        return list(self._select("kind = ? ORDER BY id DESC LIMIT ?", kind, count))[::-1]

    def count(self, kind: Kind) -> int:
        query = "SELECT count(*) FROM spans WHERE kind = ?"
        return int(self._database.execute(query, [kind]).fetchone()[0])

    def totals(self, kind: Kind, visit: int | None = None) -> dict[str, Total]:
        """By label, from the most time to the least. With `visit`, of that visit alone."""
        where = "kind = :kind" if visit is None else "kind = :kind AND visit = :visit"
        rows = self._database.execute(
            f"SELECT coalesce(label, ''), total({_DURATION}), count(*), sum(repetitions) "
            f"FROM spans WHERE {where} GROUP BY 1 ORDER BY 2 DESC, 1",
            {"kind": kind, "visit": visit},
        )
        return {row[0]: Total(*row) for row in rows}

    def _select(self, where: str, *values: object) -> Iterator[Span]:
        rows = self._database.execute(f"SELECT * FROM spans WHERE {where}", values)
        return (Span(*row) for row in rows)


@contextmanager
def span_store(path: Path) -> Iterator[SpanStore]:
    try:
        with closing(sqlite3.connect(path)) as database:
            yield SpanStore(database)
    except sqlite3.OperationalError as error:
        raise MilliflowError(
            f"cannot write the report: {error}. Free some space, or choose another --out"
        ) from None
