"""What `milliflow run --each` shows: its progress, and then what went wrong."""

import logging
import os
from collections import defaultdict
from pathlib import Path

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress

from milliflow.bundle import Bundle
from milliflow.config import Config
from milliflow.session.each import plan_jobs, run_jobs

logger = logging.getLogger(__name__)


def run_each(
    root: Path,
    out: Path,
    suffix: str,
    config: Config,
    processes: int | None,
    *,
    force: bool,
    all_frames: bool,
) -> int:
    if config.model:
        Bundle.open(config.model)  # A wrong name is refused once, and not for each recording.
    jobs = plan_jobs(root, out, suffix, config)
    left = [job for job in jobs if force or not job.target.exists()]
    errors: dict[Path, str] = {}
    sources_from_warning = defaultdict(list)
    # A thread that refreshed the bar would be running as the processes fork.
    columns, console = (*Progress.get_default_columns(), MofNCompleteColumn()), Console(stderr=True)
    with Progress(*columns, console=console, auto_refresh=False, disable=not left) as progress:
        task = progress.add_task("Recordings", total=len(left))
        for outcome in run_jobs(left, config, processes or _cores(), all_frames=all_frames):
            progress.update(task, advance=1, refresh=True)
            if outcome.error is not None:
                errors[outcome.source] = outcome.error
            for warning in outcome.warnings:
                sources_from_warning[warning].append(outcome.source)
    for warning, sources in sorted(sources_from_warning.items()):
        others = f" and {len(sources) - 1} more" * (len(sources) > 1)
        logger.warning("%s%s: %s", min(sources), others, warning)
    kept = len(jobs) - len(left)
    logger.info(
        "%d written to %s, %d there already%s, %d failed",
        *(len(left) - len(errors), out, kept, " (--force replaces them)" * bool(kept), len(errors)),
    )
    for source, error in sorted(errors.items()):
        logger.error("Failed: %s", error if str(source) in error else f"{source}: {error}")
    return 1 if errors else 0


def _cores() -> int:
    """Those that this process may use, which in a container or a batch job are not all."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
