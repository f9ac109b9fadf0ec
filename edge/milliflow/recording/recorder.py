"""Recording on threads of its own, so that the disk never holds up a live sensor."""

import logging
import threading
import time
from collections import deque
from pathlib import Path

from milliflow.frames import Frame, Reading, Sweep
from milliflow.recording.backlog import NO_BACKLOG, Backlog
from milliflow.recording.origin import Origin
from milliflow.recording.rotation import RotatingFiles
from milliflow.recording.writer import Run
from milliflow.results import Result

logger = logging.getLogger(__name__)

COMMIT_S = 0.4
SYNC_S = 1.0
MAX_WAITING_BYTES = 32_000_000


class Recorder:
    """An output that keeps readings and results in `path` and the files that follow it.

    When too much is waiting, a file source waits too, while a live source's newest frames go
    unrecorded. After a write has failed, nothing more is recorded. Any thread may write.
    """

    def __init__(self, path: Path, origin: Origin, *, replace: bool = False) -> None:
        self.unwritten = 0
        self.failure: str | None = None
        self._path, self._live = path, origin.live
        self._files = RotatingFiles(path, Run(origin), origin.config.recording, replace=replace)
        self._waiting: deque[tuple[Reading | Result, Backlog]] = deque()
        self._waiting_bytes = self._uncommitted = 0
        self._changed = threading.Condition()
        self._closing = False
        self._done = threading.Event()
        self._threads: list[threading.Thread] = []

    @property
    def first_file(self) -> Path | None:
        """Where the run begins. None until something has been written."""
        return self._files.first_file

    def write_reading(self, reading: Reading, backlog: Backlog = NO_BACKLOG) -> None:
        self._put(reading, backlog)

    def write_result(self, result: Result) -> None:
        self._put(result, NO_BACKLOG)

    def close(self) -> None:
        with self._changed:
            self._closing = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join()

    def _put(self, item: Reading | Result, backlog: Backlog) -> None:
        with self._changed:
            if self._closing:
                return
            if not self._live:
                self._changed.wait_for(lambda: self._waiting_bytes < MAX_WAITING_BYTES)
            if self.failure is None and self._waiting_bytes < MAX_WAITING_BYTES:
                self._waiting.append((item, backlog))
                self._waiting_bytes += size_bytes(item)
                self._changed.notify_all()
            elif isinstance(item, Frame | Sweep):
                if self.failure is None and not self.unwritten:
                    logger.warning("The disk is too slow: %s will lack some frames", self._path)
                self.unwritten += 1
            if not self._threads:
                for target in (self._write, self._sync):
                    thread = threading.Thread(target=target, name="recorder", daemon=True)
                    thread.start()
                    self._threads.append(thread)

    def _take(self, timeout_s: float) -> tuple[Reading | Result, Backlog] | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closing, timeout_s)
            if not self._waiting:
                return None
            self._waiting_bytes -= size_bytes(self._waiting[0][0])
            self._changed.notify_all()
            return self._waiting.popleft()

    def _write(self) -> None:
        try:
            self._copy_to_disk()
        except Exception as error:  # Whatever it is, sensing goes on.
            self._fail(error)
        finally:
            self._files.abandon()
            self._done.set()

    def _copy_to_disk(self) -> None:
        due_s = time.monotonic()
        while True:
            closing = self._closing
            if (taken := self._take(due_s - time.monotonic())) is not None:
                self._uncommitted += isinstance(taken[0], Frame | Sweep)
                self._files.write(*taken)
            elif closing:
                self._files.commit(last=True)
                return
            if time.monotonic() >= due_s or self._files.due:
                due_s = time.monotonic() + COMMIT_S
                self._files.commit()
                self._uncommitted = 0
                self._files.check_space()

    def _fail(self, error: Exception) -> None:
        cause = (error.strerror if isinstance(error, OSError) else None) or repr(error)
        logger.error(
            "Recording to %s has stopped: %s. What it holds is readable", self._path, cause
        )
        with self._changed:
            self.failure = cause
            self.unwritten += self._uncommitted
            self.unwritten += sum(isinstance(item, Frame | Sweep) for item, _ in self._waiting)
            self._waiting.clear()
            self._waiting_bytes = 0
            self._changed.notify_all()

    def _sync(self) -> None:
        """On a thread of its own, because a sync can take seconds on an SD card."""
        while not self._done.wait(SYNC_S):
            self._files.sync()
        self._files.sync()


def size_bytes(item: Reading | Result) -> int:
    """Roughly the memory that it holds."""
    if isinstance(item, Sweep):
        return 4000 + item.iq.nbytes
    if isinstance(item, Frame):
        return 4000 + 20 * len(item.xyz)
    return 4000 + (40 * len(item.points) if isinstance(item, Result) else 0)
