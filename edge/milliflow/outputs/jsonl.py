"""Results and frames as JSON Lines."""

import json
import logging
import os
import sys
from collections.abc import Iterable
from contextlib import suppress
from io import FileIO
from mmap import ACCESS_READ, mmap
from pathlib import Path
from typing import Any, BinaryIO

import orjson

from milliflow.frames import Frame, Reading
from milliflow.results import Result

logger = logging.getLogger(__name__)


def encode_line(values: dict[str, Any]) -> bytes:
    """One line of JSON. NaN and infinity, which JSON does not have, raise `ValueError`."""
    return json.dumps(values, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def encode_result(result: Result, *, points: bool = True) -> bytes:
    """`encode_line` of `Result.as_json`, several times faster."""
    # It refuses NaN, which orjson would write as null, except in the rows of absent flow.
    plain = result.as_json(points=points, lists=False)
    with suppress(orjson.JSONEncodeError):  # It takes no integer over 64 bits, nor a surrogate.
        if points:
            flow = orjson.dumps(plain["flow"], option=orjson.OPT_SERIALIZE_NUMPY)
            plain["flow"] = orjson.Fragment(flow.replace(b"[null,null,null]", b"null"))
        line = orjson.dumps(plain, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)
        if line.isascii():  # Otherwise text is escaped, so that a reader's locale plays no part.
            return line
    return encode_line(result.as_json(points=points))


class LineFile:
    """A JSON Lines file that holds whole lines only, even after a write has failed.

    `mode` is as for `open`. With "a", a line that a crash left unfinished is removed first.
    """

    def __init__(self, path: Path, mode: str, permissions: int = 0o666) -> None:
        self._file = FileIO(path, mode, opener=lambda name, how: os.open(name, how, permissions))
        self.size_bytes = os.fstat(self._file.fileno()).st_size
        try:
            if self.size_bytes:
                self._end_last_line(path)
        except OSError:
            self.close()
            raise

    def append(self, line: bytes) -> None:
        rest = memoryview(line)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError:
            with suppress(OSError):
                if written := len(line) - len(rest):
                    self._file.truncate(self._file.tell() - written)
            raise
        self.size_bytes += len(line)

    def close(self, *, sync: bool = False) -> None:
        if sync:
            with suppress(OSError):
                os.fsync(self._file.fileno())
        self._file.close()

    def _end_last_line(self, path: Path) -> None:
        with path.open("rb") as file, mmap(file.fileno(), 0, access=ACCESS_READ) as content:
            start = content.rfind(b"\n") + 1
            last = content[start:]
        if _is_torn(last):
            self.size_bytes = self._file.truncate(start)
        elif last:
            self.append(b"\n")


def _is_torn(line: bytes) -> bool:
    """Whether it is part of a JSON object, or the zeros that a power cut leaves."""
    try:
        json.loads(line.decode())
    except ValueError:
        return line.startswith((b"{", b"\0"))
    return False


class ResultLines:
    """An output of one line per result, to a file or, with no path, to standard output.

    A file that cannot be written stops at its last whole line, and sensing goes on.
    """

    unwritten = 0
    failure: str | None = None

    def __init__(self, path: Path | None, mode: str = "x") -> None:
        self._path, self._mode = path, mode
        self._file: LineFile | None = None

    def write_reading(self, reading: Reading) -> None:
        pass

    def write_result(self, result: Result) -> None:
        if self.failure is not None:
            return
        line = encode_result(result)
        if self._path is None:
            _print(line)
            return
        if self._file is None:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            self._file = LineFile(self._path, self._mode)
        try:
            self._file.append(line)
        except BrokenPipeError:
            raise
        except OSError as error:
            self.failure = error.strerror or repr(error)
            logger.error("Writing to %s has stopped: %s", self._path, self.failure)

    def close(self) -> None:
        if self._file:
            self._file.close()


def _print(line: bytes) -> None:
    """Flushed at once, so that a reader sees each result as it comes."""
    try:
        sys.stdout.write(line.decode())
        sys.stdout.flush()
    except OSError:  # Discard what is buffered, or Python fails on it again as it exits.
        with suppress(OSError), Path(os.devnull).open("wb") as nowhere:
            os.dup2(nowhere.fileno(), sys.stdout.fileno())
        raise


def write_frames(frames: Iterable[Frame], file: BinaryIO) -> None:
    """One line per frame, empty ones too. Anything absent or not finite is null."""
    for count, frame in enumerate(frames):
        values = {
            "frame": count if frame.number is None else frame.number,
            "time_s": frame.time_s,
            "points": frame.xyz,
            "doppler": frame.doppler,
            "intensity": frame.intensity,
        }
        options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE
        file.write(orjson.dumps(values, option=options))
