"""One pass over the results, then the report's folder."""

from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.files import atomic_folder
from milliflow.outputs.report import page, tables
from milliflow.outputs.report.floor import DwellGrid
from milliflow.outputs.report.nights import bed_names
from milliflow.outputs.report.segmentation import Segmenter
from milliflow.outputs.report.snapshots import Snapshot
from milliflow.outputs.report.spans import SpanStore, span_store
from milliflow.outputs.report.summary import Summary

INDEX = "index.html"

_RATE_ASSUMED = (
    "The source has no usable time, so its frame rate was assumed and every time here may be "
    "scaled. Give the true rate with --rate."
)


def write_report(
    results: Iterable[Snapshot],
    folder: Path,
    name: str,
    config: Config | None = None,
    *,
    force: bool = False,
    notes: Callable[[], Sequence[str]] = tuple,
) -> Summary:
    """Write `index.html` and the CSV files. The folder appears only when it is complete.

    `name` is the page's title. `config` gives the beds, and the floor plan its zones and sensor.
    `notes` is called after the last result, for caveats about the input.
    """
    with atomic_folder(folder, force=force, marker=tables.VISITS) as draft:
        scratch = draft / "spans.sqlite"
        with span_store(scratch) as store:
            dwell, rate_assumed = _scan(results, store, draft)
            if not store.count("run"):
                raise InputError(f"{name} gives no results, so there is nothing to report")
            tables.write_span_tables(draft, store, bed_names(config))
            summary = Summary.of(store)
            caveats = [*notes(), *([_RATE_ASSUMED] if rate_assumed else [])]
            text = page.render(name, store, summary, dwell, config, caveats)
        (draft / INDEX).write_text(text, encoding="utf-8", errors="replace")
        scratch.unlink()
    return summary


def _scan(results: Iterable[Snapshot], store: SpanStore, folder: Path) -> tuple[DwellGrid, bool]:
    """Fill `store` and `events.csv`. Gives where people were, and whether a rate was assumed."""
    segmenter, dwell, rate_assumed = Segmenter(store.add), DwellGrid(), False
    with tables.event_table(folder) as write_event:
        for result in results:
            elapsed_s = segmenter.add(result)
            for person in result.people:
                dwell.add(*person.position[:2], elapsed_s)
            for event in result.events:
                write_event(event)
            rate_assumed |= result.rate_assumed
    segmenter.finish()
    return dwell, rate_assumed
