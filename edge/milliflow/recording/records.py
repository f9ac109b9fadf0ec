"""Reading an MCAP file's records in order, without trusting the lengths in it."""

import io
import os
from collections.abc import Iterator
from pathlib import Path

from mcap.records import McapRecord
from mcap.stream_reader import StreamReader

MAX_RECORD_BYTES = 1 << 28

_SMALL_READ_BYTES = 1 << 20


class RecordFile(io.BufferedReader):
    """A read allocates no more than the file holds, whatever a damaged length asks for."""

    def __init__(self, path: Path) -> None:
        super().__init__(io.FileIO(path))

    def read(self, size: int | None = -1) -> bytes:
        if size is not None and size > _SMALL_READ_BYTES:
            size = min(size, os.fstat(self.fileno()).st_size, MAX_RECORD_BYTES)
        return super().read(size)

    def records(self, limit_bytes: int = MAX_RECORD_BYTES) -> Iterator[McapRecord]:
        """Chunks are left compressed. `mcap` raises whatever error broken bytes lead to."""
        return StreamReader(self, emit_chunks=True, record_size_limit=limit_bytes).records
