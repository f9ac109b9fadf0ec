"""The service's file of results: bounded, and with no points unless recording is on."""

import logging
from pathlib import Path

from milliflow.frames import Reading
from milliflow.outputs.jsonl import LineFile, encode_result
from milliflow.results import Result

log = logging.getLogger(__name__)


class ResultLog:
    """An output to `NAME.jsonl`, which becomes `NAME.1.jsonl` at half of `limit_bytes`.

    A full disk costs results, which are counted, and writing resumes when there is room.
    """

    def __init__(self, path: Path, limit_bytes: float, *, points: bool) -> None:
        self.unwritten = 0
        self.failure: str | None = None
        self._path, self._limit_bytes = path, limit_bytes
        self._points = points
        self._file: LineFile | None = None

    def write_reading(self, reading: Reading) -> None:
        pass

    def write_result(self, result: Result) -> None:
        try:
            self._append(encode_result(result, points=self._points))
            self.failure = None
        except (OSError, ValueError) as error:
            self.close()
            self.unwritten += 1
            if self.failure is None:
                cause = error.strerror if isinstance(error, OSError) else error
                self.failure = f"cannot write {self._path}: {cause}"
                log.warning("Results are being lost: %s", self.failure)

    def close(self) -> None:
        if self._file is not None:
            file, self._file = self._file, None
            file.close(sync=True)

    def _append(self, line: bytes) -> None:
        file = self._file or self._open()
        if file.size_bytes and file.size_bytes + len(line) > self._limit_bytes / 2:
            self._file = None
            file.close()  # With no sync, which could outlast the watchdog on a slow card.
            self._path.replace(self._path.with_suffix(".1.jsonl"))
            file = self._open()
        file.append(line)

    def _open(self) -> LineFile:
        self._file = LineFile(self._path, "a", permissions=0o640)
        return self._file
