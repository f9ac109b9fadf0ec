"""Running every recording under a folder, each into a file of its own, in several processes."""

import functools
import logging
import multiprocessing
import os
import signal
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path
from typing import NamedTuple

from milliflow.config import Config
from milliflow.errors import InputError, MilliflowError
from milliflow.files import atomic_path
from milliflow.pipeline import Pipeline
from milliflow.sensors.folder_tree import list_recordings
from milliflow.session import Session

_MOST_WARNINGS = 20  # Of one recording.
_ONE_FILE = {"rotate_mb": 1e9, "rotate_s": 86_400.0, "quota_mb": None}


class Job(NamedTuple):
    source: Path
    target: Path


class Outcome(NamedTuple):
    source: Path
    error: str | None = None
    warnings: Sequence[str] = ()


def plan_jobs(root: Path, out: Path, suffix: str, config: Config) -> list[Job]:
    """Each target has its source's place in the tree, and its name with `suffix` for the last one.

    Sources that would then share a name keep their own suffix too.
    """
    if out.exists() and not out.is_dir():
        raise InputError(f"{out} is a file. With --each, --out names a folder")
    if root.resolve().is_relative_to(out.resolve()) or out.resolve().is_relative_to(root.resolve()):
        raise InputError(
            f"results in {out} could be mistaken for recordings. "
            f"Give an --out that is outside {root} and does not contain it"
        )
    found = list_recordings(root, config)
    sources = [path for path in found if not path.resolve().is_relative_to(out.resolve())]
    if not sources:
        raise InputError(f"{root} holds no recordings outside {out}")
    places = [
        out / (root.resolve().name if one == root else one.relative_to(root)) for one in sources
    ]
    short = [
        place if source.is_dir() else place.with_suffix("")
        for source, place in zip(sources, places, strict=True)
    ]
    uses = Counter(
        str(name).lower() for both in zip(places, short, strict=True) for name in {*both}
    )
    return [
        Job(source, Path(f"{stem if uses[str(stem).lower()] == 1 else place}{suffix}"))
        for source, place, stem in zip(sources, places, short, strict=True)
    ]


def run_jobs(
    jobs: Sequence[Job], config: Config, processes: int, *, all_frames: bool = False
) -> Iterator[Outcome]:
    """In the order in which they finish. A target appears only once it is whole."""
    recording = config.recording.model_copy(update=_ONE_FILE)
    unreported = {"mqtt": Config().mqtt, "metrics": Config().metrics}
    config = config.model_copy(update={"recording": recording} | unreported)
    with ProcessPoolExecutor(min(processes, len(jobs) or 1), initializer=_start_worker) as pool:
        try:
            # The largest go first, so that no process is left with one at the end.
            ordered = sorted(jobs, key=_size_bytes, reverse=True)
            futures = {pool.submit(_run, job, config, all_frames): job for job in ordered}
            for future in as_completed(futures):
                try:
                    yield future.result()
                except BrokenProcessPool:
                    yield Outcome(futures[future].source, "a process died, perhaps out of memory")
        finally:
            pool.shutdown(cancel_futures=True)


def _size_bytes(job: Job) -> int:
    return job.source.stat().st_size if job.source.is_file() else 0


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # The next run removes an abandoned draft.
    logging.getLogger("milliflow").propagate = False
    threading.Thread(target=_exit_with_parent, daemon=True).start()


def _exit_with_parent() -> None:
    """A parent that is killed cannot stop its workers, which would wait for jobs for ever."""
    if parent := multiprocessing.parent_process():
        parent.join()
        os._exit(1)


def _run(job: Job, config: Config, all_frames: bool) -> Outcome:
    warnings, error = _Warnings(logging.WARNING), None
    logging.getLogger("milliflow").handlers = [warnings]
    try:
        with atomic_path(job.target) as draft:
            with Session(
                job.source, config, [draft], series_only=True, all_frames=all_frames, load=_load
            ) as session:
                session.run()
            if failure := session.outputs[0].failure:
                raise MilliflowError(f"cannot write {job.target}: {failure}")
            if not session.counts.results:
                raise InputError("it has no frames")
    except (MilliflowError, OSError) as raised:
        error = str(raised)
    except Exception as raised:  # Whatever it is, the other recordings go on.
        error = repr(raised)
    return Outcome(job.source, error, list(warnings.messages))


class _Warnings(logging.Handler):
    def __init__(self, level: int) -> None:
        super().__init__(level)
        self.messages: dict[str, None] = {}

    def emit(self, record: logging.LogRecord) -> None:
        if len(self.messages) < _MOST_WARNINGS:
            self.messages[record.getMessage()] = None


def _load(model: str, config: Config) -> Pipeline:
    """Opening a model takes longer than running a short clip, so a process keeps it open."""
    needs = {key: getattr(config, key) for key in ("detector", "engine", "precision")}
    return _opened(model, config.room.max_people, **needs).for_another_stream(config)


@functools.lru_cache(2)
def _opened(model: str, max_people: int, **needs: str) -> Pipeline:
    return Pipeline.load(model, Config.model_validate(needs | {"room": {"max_people": max_people}}))
