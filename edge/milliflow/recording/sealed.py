"""An MCAP file that is complete while it is still being written."""

import io
import secrets
import struct
from contextlib import suppress
from pathlib import Path

_RECORD = struct.Struct("<BQ")
_PRIVATE_RECORD = 0x80
_FOOTER = _RECORD.pack(0x02, 20) + bytes(20) + b"\x89MCAP0\r\n"  # It points to no summary.
_ENDING = _RECORD.pack(0x0F, 4) + bytes(4) + _FOOTER


class SealedFile(io.BytesIO):
    """Collects an MCAP writer's bytes, and adds them to the file at each `commit`.

    Most tools refuse a file with no footer, which is what a crash leaves. This one always has
    a footer. New records go in under cover of a record that readers skip, and appear when its
    nine-byte head is overwritten.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.committed = 0
        self._file: io.FileIO | None = None

    @property
    def waiting(self) -> int:
        return super().tell()

    def tell(self) -> int:
        return self.committed + self.waiting

    def commit(self, *, finished: bool = False) -> None:
        """`finished` says that the bytes end in the writer's own footer."""
        data = self.getvalue()
        self.seek(0)
        self.truncate()
        if self._file is None:
            self._file = self._create(data if finished else data + _ENDING)
        elif finished:
            records, footer = data[: -len(_FOOTER)], data[-len(_FOOTER) :]
            self._insert(self._file, records, _FOOTER)
            _write(self._file, self.committed + len(records), footer)
        elif data:
            self._insert(self._file, data, _ENDING)
        self.committed += len(data)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()

    def _create(self, data: bytes) -> io.FileIO:
        """Whole or not at all, but without waiting for the disk as `atomic_file` does."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        draft = self.path.with_name(f".{self.path.name}.{secrets.token_hex(4)}.tmp")
        try:
            draft.write_bytes(data)
            draft.replace(self.path)
        finally:
            draft.unlink(missing_ok=True)
        return io.FileIO(self.path, "r+")

    def _insert(self, file: io.FileIO, records: bytes, ending: bytes) -> None:
        start, head = self.committed, _RECORD.size
        try:
            _write(file, start + len(records), ending)
            _write(file, start, _RECORD.pack(_PRIVATE_RECORD, len(records) - head))
            _write(file, start + head, records[head:])
            _write(file, start, records[:head])
        except OSError:
            with suppress(OSError):  # The old ending's blocks are still ours, even on a full disk.
                file.truncate(start + len(_ENDING))
                _write(file, start, _ENDING)
            raise


def _write(file: io.FileIO, offset: int, data: bytes) -> None:
    file.seek(offset)
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
