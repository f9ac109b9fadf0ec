"""Running the pipeline again with the editor's settings, for the page alone.

The run's own pipeline and outputs are never touched, so a zone that is half drawn cannot switch a
light, and a recording still replays to the results that it gave.
"""

import logging
import threading
from collections.abc import Iterable
from contextlib import ExitStack, suppress

from milliflow.config import Config
from milliflow.errors import InputError, MilliflowError
from milliflow.frames import Fault, Frame
from milliflow.outputs.view.messages import SnapshotBuilder
from milliflow.outputs.view.runs import Run
from milliflow.outputs.view.spool import SpoolFullError
from milliflow.pipeline import Pipeline
from milliflow.results import Result

logger = logging.getLogger(__name__)

_SETTLE_S = 0.3
"""A drag sends many changes, and only the last is worth computing."""


class Preview:
    """Computes on a thread, and has the run show the results once they are up to date."""

    def __init__(self, run: Run, config: Config) -> None:
        self._run, self._history = run, run.new_history(config)
        self.ready = False
        self.problem: str | None = None
        self._cancelled = threading.Event()
        self._lock = threading.Lock()
        threading.Thread(target=self._compute, name="preview", daemon=True).start()

    @property
    def progress(self) -> float:
        """From 0 to 1, for a file."""
        return min(self._history.count / max(self._run.original.count, 1), 1.0)

    def cancel(self) -> None:
        with self._lock:
            self._cancelled.set()

    def _compute(self) -> None:
        if self._cancelled.wait(_SETTLE_S):
            return
        try:
            self._replay()
            self._history.finish()
        except SpoolFullError as error:
            self._history.finish(str(error))
        except MilliflowError as error:
            logger.warning("The preview failed: %s", error)
            self.problem = f"The preview failed: {error}"
            return
        self._show()

    def _replay(self) -> None:
        pipeline, snapshots = None, SnapshotBuilder()

        def add(results: Iterable[Result | None]) -> None:
            mismatch = pipeline.room.floor.mismatch if pipeline else None
            for result in filter(None, results):
                self._history.add(snapshots.build(result, None, "preview", mismatch).as_json())

        with ExitStack() as stack:
            for given in self._run.inputs():
                if self._cancelled.is_set():
                    return
                if given is None:
                    self._show()
                    continue
                if pipeline is None and given.bundle is not None:
                    config = self._history.config
                    pipeline = stack.enter_context(Pipeline.load(given.bundle, config))
                add(_process(pipeline, given.item))
            add([pipeline.flush()] if pipeline else [])

    def _show(self) -> None:
        with self._lock:
            if not self.ready and self._history.count and not self._cancelled.is_set():
                self._run.show(self._history)
                self.ready = True


def _process(pipeline: Pipeline | None, item: Frame | Fault) -> list[Result | None]:
    if isinstance(item, Fault):
        if pipeline is None:
            return [Result.fault(item.time_s, item.cause)]
        return [pipeline.flush(), pipeline.fault(item.time_s, item.cause)]
    assert pipeline is not None
    with suppress(InputError):  # The page missed frames, so that the stream seems too slow.
        return [pipeline.step(item)]
    return []
