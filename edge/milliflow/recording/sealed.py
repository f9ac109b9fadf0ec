"""An MCAP file that is valid after every write, so that a killed recording needs no repair."""

import io
import secrets
import struct
from contextlib import suppress
from pathlib import Path

_RECORD_HEAD = struct.Struct("<BQ")
"""Opcode and length."""
_PRIVATE_OPCODE = 0x80
"""Readers skip records with opcodes from 0x80 up."""
_DATA_END = _RECORD_HEAD.pack(0x0F, 4) + bytes(4)
_PAGE_BYTES = 4096


def _footer(summary_start: int = 0) -> bytes:
    """A footer record and the closing magic. A `summary_start` of 0 means no summary."""
    return _RECORD_HEAD.pack(0x02, 20) + struct.pack("<Q12x", summary_start) + b"\x89MCAP0\r\n"


_ENDING = _DATA_END + _footer()


class SealedFile(io.BytesIO):
    """Collects an MCAP writer's bytes, and adds them to the file at each `commit`.

    Most tools refuse a file with no footer, so this one always ends in one. New records are
    written inside a private record, and become visible when its nine-byte head is overwritten.
    A kill can cut a write only between two pages, so no ending is placed across a page boundary.
    """

    def __init__(self, path: Path) -> None:
        super().__init__()
        self.path = path
        self.committed = 0
        """Bytes on disk, which is also the offset of the file's ending."""
        self._file: io.FileIO | None = None

    def tell(self) -> int:
        return self.committed + super().tell()

    def commit(self, *, finished: bool = False) -> None:
        """`finished` says that the bytes are the writer's own ending: commit its chunks first."""
        data = self.getvalue()
        self.seek(0)
        self.truncate()
        if not data:
            return
        if not finished:
            data += self._padding(len(data))
        if self._file is None:
            self._file = self._create(data if finished else data + _ENDING)
        elif finished:
            self._finish(self._file, data)
        else:
            self._write_hidden(self._file, data)
            _write(self._file, self.committed, data[: _RECORD_HEAD.size])
        self.committed += len(data)

    def close(self) -> None:
        if self._file is not None:
            self._file.close()
        super().close()

    def _padding(self, size: int) -> bytes:
        """A private record, if needed to keep the next ending in one page and off the last."""
        padding = 0 if size >= len(_ENDING) else len(_ENDING)
        if (self.committed + size + padding) % _PAGE_BYTES > _PAGE_BYTES - len(_ENDING):
            padding += len(_ENDING)
        return _private_head(padding).ljust(padding, b"\0") if padding else b""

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

    def _write_hidden(self, file: io.FileIO, data: bytes) -> None:
        """Put all of `data` but its head in place of the ending, inside a private record."""
        start, end = self.committed, self.committed + len(data)
        # For a moment the file has two endings. Sequential readers stop at the first. Readers that
        # start from the last footer would run into the first, so it is given as an empty summary.
        try:
            _write(file, end, _DATA_END + _footer(summary_start=start + len(_DATA_END)))
        except OSError:
            with suppress(OSError):
                file.truncate(start + len(_ENDING))
            raise
        _write(file, start, _private_head(len(data)))
        _write(file, end, _ENDING)
        _write(file, start + _RECORD_HEAD.size, data[_RECORD_HEAD.size :])

    def _finish(self, file: io.FileIO, data: bytes) -> None:
        """The file ends in a copy of the writer's footer until that copy is cut off."""
        padded = data + self._padding(len(data))
        self._write_hidden(file, padded)
        _write(file, self.committed + len(padded) + len(_DATA_END), data[-len(_footer()) :])
        _write(file, self.committed, data[: _RECORD_HEAD.size])
        file.truncate(self.committed + len(data))


def _private_head(record_bytes: int) -> bytes:
    return _RECORD_HEAD.pack(_PRIVATE_OPCODE, record_bytes - _RECORD_HEAD.size)


def _write(file: io.FileIO, offset: int, data: bytes) -> None:
    file.seek(offset)
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]
