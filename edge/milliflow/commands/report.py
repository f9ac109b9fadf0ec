"""`milliflow report`."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tyro.conf import Positional, arg

from milliflow.commands.options import ModelOptions
from milliflow.commands.running import conclude, stop_on_signals
from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.files import refuse_existing

if TYPE_CHECKING:
    from milliflow.outputs.report.snapshots import Snapshot
    from milliflow.outputs.report.summary import Summary

logger = logging.getLogger(__name__)

_REDRAW_S, _LOG_EVERY_S = 0.25, 5.0


@dataclass(frozen=True)
class Report(ModelOptions):
    """Show what happened when, as a web page and CSV files."""

    sources: Annotated[Positional[tuple[str, ...]], arg(metavar="SOURCE [MORE ...]")]
    """Anything that `run` reads, or stored results: .jsonl or .mcap files, oldest first. A live
    sensor is read until Ctrl-C."""
    out: Annotated[Path, arg(metavar="FOLDER")]
    """Gets index.html, activities.csv, visits.csv, events.csv and nights.csv."""
    force: bool = False
    """Replace an existing report."""
    same_mount: bool = False
    """Say that .jsonl results were made with the mount in --config, so that its zones fit them."""

    def run(self) -> int:
        from milliflow.outputs.report.stored import holds_results
        from milliflow.outputs.report.writer import INDEX
        from milliflow.recording.replay import STORED_SETTINGS
        from milliflow.recording.series import read_info

        if not self.sources:
            raise InputError("name a recording, a sensor or a file of results")
        refuse_existing(self.out, force=self.force)
        config, paths = self.settings(), [Path(source) for source in self.sources]
        stored = [holds_results(path) for path in paths]
        recording = stored[0] and read_info(paths[0]) is not None
        # A recording has its frames too, so other settings can be applied to it.
        replay = recording and bool(config.model_fields_set & set(STORED_SETTINGS))
        if all(stored) and not replay:
            summary, status = self._from_results(paths, config), 0
        elif len(paths) == 1:
            summary, status = self._from_source(config)
        elif all(stored):
            raise InputError("with settings of your own, a report replays one recording. Name one")
        else:
            other = paths[stored.index(False)]
            problem = "holds no results" if other.exists() else "does not exist"
            raise InputError(f"{other} {problem}. Only files of results can share one report")
        print(*summary.lines(), f"{'Report':12}{self.out / INDEX}", sep="\n")
        return status

    def _from_results(self, paths: list[Path], config: Config) -> "Summary":
        from milliflow.outputs.report.stored import StoredResults, with_zones
        from milliflow.outputs.report.summary import counted
        from milliflow.outputs.report.writer import write_report
        from milliflow.recording import replay
        from milliflow.recording.series import read_info

        if self.model or self.rate:
            raise InputError(
                f"{paths[0]} holds results, which --model and --rate cannot change. "
                "Give the recording that they came from"
            )
        stored = StoredResults(paths)
        results: Iterable[Snapshot] = stored
        room = config if config.model_fields_set & {"mount", "room"} else None
        if config.room.zones:
            results = with_zones(stored, config, same_mount=self.same_mount)
        if info := read_info(stored.files[0]):
            logger.info("Using the results stored in %s", paths[0])
            room = replay.settings(stored.files[0], info, config, None)

        def notes() -> list[str]:
            skipped = f"Skipped {counted(stored.unreadable, 'unreadable result')}."
            unmoved = "Positions are as the results hold them. A new mount does not move them."
            has_mount = "mount" in config.model_fields_set and not config.room.zones
            return [skipped] * bool(stored.unreadable) + [unmoved] * has_mount

        results = _with_progress(results, lambda: stored.share_read)
        name = paths[-1].name + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
        summary = write_report(results, self.out, name, room, force=self.force, notes=notes)
        for note in notes():
            logger.warning(note)
        return summary

    def _from_source(self, config: Config) -> "tuple[Summary, int]":
        from milliflow.outputs.report.snapshots import Snapshot
        from milliflow.outputs.report.writer import write_report
        from milliflow.session import Session

        # The room's own file may name a broker, and making a report must not switch its lights.
        silent = config.model_copy(update={"mqtt": Config().mqtt, "metrics": Config().metrics})
        (source,) = self.sources
        with Session(source, silent) as session, stop_on_signals(session.stop):
            feed = session.feed

            def results() -> Iterator[Snapshot]:
                yield from map(Snapshot.model_validate, filter(None, session.read_ahead()))
                if feed.stopped and not feed.live:
                    raise KeyboardInterrupt  # A report of half a file must not pass for the whole.

            def notes() -> list[str]:
                losses = feed.source.losses
                lost = losses.damaged + losses.missing + losses.overflowed
                return [f"Frames that were damaged, missing or dropped: {lost:,}."] if lost else []

            if feed.live:
                logger.info("Press Ctrl-C to stop and write the report")
            name = source if feed.live else Path(source).resolve().name
            shown = _with_progress(results(), lambda: None)
            summary = write_report(
                shown, self.out, name, feed.config, force=self.force, notes=notes
            )
        return summary, conclude(feed)


def _with_progress(
    results: "Iterable[Snapshot]", share_read: Callable[[], float | None]
) -> "Iterator[Snapshot]":
    """Show a bar on a terminal, and elsewhere log a line every few seconds."""
    from rich.console import Console
    from rich.progress import Progress

    from milliflow.outputs.report import clock

    console = Console(stderr=True)
    terminal = console.is_terminal
    every_s = _REDRAW_S if terminal else _LOG_EVERY_S
    due_s = time.monotonic() + every_s
    bar = Progress(console=console, transient=True, auto_refresh=False)
    task = bar.add_task("Reading", total=None)
    with bar if terminal else nullcontext():
        for count, result in enumerate(results, 1):
            yield result
            if time.monotonic() >= due_s:
                due_s, share = time.monotonic() + every_s, share_read()
                text = f"Result {count:,}, at {clock.moment(result.time_s)}"
                if terminal:
                    total = None if share is None else 1
                    bar.update(task, description=text, completed=share, total=total, refresh=True)
                else:
                    logger.info("%s%s", text, "" if share is None else f" ({share:.0%})")
