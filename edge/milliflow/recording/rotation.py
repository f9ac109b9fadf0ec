"""A run's files on disk: rotation, the quota and the space that is left free."""

import errno
import logging
import shutil
import time
from collections import deque
from contextlib import suppress
from pathlib import Path

from milliflow.config.recording import RecordingSettings
from milliflow.files import sync
from milliflow.frames import Reading
from milliflow.recording.backlog import Backlog
from milliflow.recording.sealed import SealedFile
from milliflow.recording.series import Series, is_own
from milliflow.recording.writer import McapFile, Run
from milliflow.results import Result

logger = logging.getLogger(__name__)

_MB = 1_000_000
_FILES_IN_QUOTA = 8
_ENDING_BYTES = 160


class RotatingFiles:
    """Writes a run into the next free names of a series. `replace` first deletes the series."""

    def __init__(self, path: Path, run: Run, settings: RecordingSettings, *, replace: bool) -> None:
        self._series, self._run, self._settings = Series(path), run, settings
        self._replace = replace
        quota_mb = settings.quota_mb or float("inf")
        self._quota_bytes = quota_mb * _MB
        self._file_bytes = min(settings.rotate_mb, quota_mb / _FILES_IN_QUOTA) * _MB
        self._older: deque[tuple[Path, int]] = deque()
        self._current: tuple[McapFile, SealedFile] | None = None
        self._part = -1
        self._opened_s = 0.0
        self._committed_bytes = 0
        self._path: Path | None = None
        self.first_file: Path | None = None
        self._unsynced: deque[Path] = deque(maxlen=1000)

    @property
    def due(self) -> bool:
        """Whether enough is waiting that it should be committed before its time."""
        waiting = self._current[0].message_bytes - self._committed_bytes if self._current else 0
        return waiting >= min(_MB, self._file_bytes / 2)

    def write(self, item: Reading | Result, backlog: Backlog) -> None:
        file, _ = self._current or self._open()
        if isinstance(item, Result):
            file.write_result(item)
        else:
            file.write_reading(item, backlog)

    def commit(self, *, last: bool = False) -> None:
        """Put what has been written on disk, and finish the file if it is full or the last."""
        if self._current is None:
            return
        file, sealed = self._current
        file.flush()
        self._committed_bytes = file.message_bytes
        old = time.monotonic() - self._opened_s >= self._settings.rotate_s
        self._store(sealed)
        if last or old or sealed.committed >= self._file_bytes:
            file.finish()
            self._store(sealed, finished=True)
            self.abandon()
            self._unsynced.append(sealed.path)

    def check_space(self) -> None:
        """Finish the file and raise, if the disk is nearly full."""
        if self._path is None:
            return
        disk = shutil.disk_usage(self._path.parent)
        if disk.free < min(self._settings.keep_free_mb * _MB, disk.total / 20):
            self.commit(last=True)
            raise OSError(errno.ENOSPC, f"the disk has only {disk.free // _MB} MB left")

    def sync(self) -> None:
        """Force what has been committed to the disk. Another thread may do this."""
        paths = [self._unsynced.popleft() for _ in range(len(self._unsynced))]
        for path in filter(None, dict.fromkeys([*paths, self._path])):
            with suppress(OSError):  # It has been pruned, or the writer will report the same error.
                sync(path)

    def abandon(self) -> None:
        """Close the file without finishing it."""
        if self._current is not None:
            self._current[1].close()
        self._current = None

    def _open(self) -> tuple[McapFile, SealedFile]:
        if self._replace:
            self._replace = False
            for path in (*self._series.own_files(), self._series.first):
                path.unlink(missing_ok=True)
        if self._part < 0 and not (self._series.first.exists() or self._series.own_files()):
            self._part = 0
        else:
            self._part = max([self._part, *self._series.matching_files()]) + 1
        if self._settings.quota_mb:
            self._older = deque((path, path.stat().st_size) for path in self._series.own_files())
        sealed = SealedFile(self._series.path(self._part))
        self._current = McapFile(sealed, self._run, sealed.path.name, self._part), sealed
        self._opened_s, self._committed_bytes = time.monotonic(), 0
        self._store(sealed)
        self._path, self.first_file = sealed.path, self.first_file or sealed.path
        self._unsynced.append(sealed.path.parent)
        return self._current

    def _store(self, sealed: SealedFile, *, finished: bool = False) -> None:
        room = self._quota_bytes - sealed.tell() - _ENDING_BYTES
        while self._older and sum(size for _, size in self._older) > room:
            path, _ = self._older.popleft()
            if is_own(path):  # It may have been replaced since it was listed.
                path.unlink(missing_ok=True)
                logger.info("Deleted %s to stay within the quota", path)
        sealed.commit(finished=finished)
