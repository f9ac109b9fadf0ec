"""What the frame loop hands to the page's process, through a pipe or a private temporary file."""

import pickle
import struct
from array import array
from bisect import bisect_right
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from milliflow.config import Config
from milliflow.results import Event, Result

_HEAD = struct.Struct("<Id")
"""The size of what follows, and its place on the time line."""
END = _HEAD.pack(0, 0.0)


@dataclass(frozen=True)
class Setup:
    source: str
    config: Config
    spool: Path | None
    """Where a file's snapshots gather. A live sensor's follow this on the pipe."""


@dataclass(frozen=True)
class Snapshot:
    """All that the page shows of a moment, so that skipping or seeking loses nothing."""

    result: Result
    events: tuple[Event, ...]
    """The latest few, this frame's among them."""
    latency_s: float
    model: str | None


def pack(item: Setup | Snapshot, at_s: float = 0.0) -> bytes:
    body = pickle.dumps(item, pickle.HIGHEST_PROTOCOL)
    return _HEAD.pack(len(body), at_s) + body


def unpack(file: IO[bytes]) -> Any:
    """The next item, or None at the end."""
    head = file.read(_HEAD.size)
    size = _HEAD.unpack(head)[0] if len(head) == _HEAD.size else 0
    body = file.read(size)
    return pickle.loads(body) if 0 < size == len(body) else None


class Spool:
    """The snapshots of a file that may still be growing. Only their places are in memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self.times_s = array("d")
        self.complete = False
        self._file = file
        self._offsets = array("q")
        self._end = 0

    def refresh(self) -> None:
        written = self._file.seek(0, 2)
        while not self.complete and self._end + _HEAD.size <= written:
            self._file.seek(self._end)
            size, at_s = _HEAD.unpack(self._file.read(_HEAD.size))
            if self._end + _HEAD.size + size > written:
                return
            self.complete = size == 0
            if size:
                self.times_s.append(at_s)
                self._offsets.append(self._end)
                self._end += _HEAD.size + size

    def index_at(self, at_s: float) -> int:
        return max(bisect_right(self.times_s, at_s + 1e-6) - 1, 0)

    def read(self, index: int) -> Snapshot:
        self._file.seek(self._offsets[index])
        snapshot: Snapshot = unpack(self._file)
        return snapshot
