"""The report's CSV files."""

import csv
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from milliflow.outputs.report.nights import Night, nights
from milliflow.outputs.report.snapshots import EventSnapshot
from milliflow.outputs.report.spans import SpanStore

ACTIVITIES, VISITS, EVENTS, NIGHTS = "activities.csv", "visits.csv", "events.csv", "nights.csv"

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


@contextmanager
def event_table(folder: Path) -> Iterator[Callable[[EventSnapshot], None]]:
    """Gives the function that adds an event to `events.csv`."""
    with _table(folder / EVENTS, list(EventSnapshot.model_fields)) as write:
        yield lambda event: write(event.model_dump().values())


def write_span_tables(folder: Path, store: SpanStore, beds: Sequence[str]) -> None:
    header = ("person", "activity", "start_s", "end_s", "repetitions")
    with _table(folder / ACTIVITIES, header) as write:
        for span in store.all("activity"):
            write((span.person, span.label, span.start_s, span.end_s, span.repetitions))
    with _table(folder / VISITS, ("person", "zone", "start_s", "end_s", "cause")) as write:
        for span in store.all("visit", "zone"):
            write((span.person, span.label, span.start_s, span.end_s, span.cause))
    with _table(folder / NIGHTS, Night._fields) as write:
        for night in nights(store, beds):
            write(night)


@contextmanager
def _table(path: Path, header: Sequence[str]) -> Iterator[Callable[[Iterable[object]], None]]:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(header)
        yield lambda row: writer.writerow(map(_cell, row))


def _cell(value: object) -> object:
    """Numbers as the JSON results round them, and text that a spreadsheet will not evaluate."""
    if isinstance(value, float):
        return round(value, 6)
    if isinstance(value, str) and value.lstrip(" ").startswith(_FORMULA_STARTS):
        return f"'{value}"
    return value
