"""A file's results, kept on disk so that the page can seek in them."""

import threading
import weakref
from contextlib import suppress
from typing import IO


class SpoolFullError(Exception):
    """No more lines can be kept. The message gives the cause."""


class Spool:
    """A file of lines that only grows. Any thread may use it, and it closes with its last user."""

    def __init__(self, file: IO[bytes], limit_mb: float) -> None:
        self._file, self._limit_bytes = file, limit_mb * 1e6
        self._size = 0
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, _close, file)

    def append(self, line: bytes) -> int:
        """Write a line, and give its offset."""
        with self._lock:
            offset = self._size
            if offset + len(line) > self._limit_bytes:
                raise SpoolFullError("Raise view.spool_mb to see more")
            try:
                self._file.seek(offset)
                self._file.write(line)
                self._file.flush()
            except OSError:
                raise SpoolFullError("The temporary folder is full") from None
            self._size += len(line)
            return offset

    def line_at(self, offset: int) -> bytes | None:
        """None unless the whole line has been written."""
        with self._lock:
            self._file.seek(offset)
            line = self._file.readline()
        return line if line.endswith(b"\n") else None


def _close(file: IO[bytes]) -> None:
    with suppress(OSError):  # On a full disk, closing tries the failed write again.
        file.close()
