"""Arrays in `.npy` form, on their own or in an `.npz`, read a part at a time."""

import io
import math
import shutil
import struct
import tempfile
import tokenize
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    ValueError,
    RuntimeError,
    SyntaxError,
    TypeError,
    tokenize.TokenError,
)
"""What NumPy and zipfile raise for a damaged file."""

_MAX_HEADER_BYTES = 1 << 14
_BLOCK_BYTES = 1 << 25
_TRANSPOSE_BYTES = 1 << 17
# The lengths of the name and of the extra field end a ZIP member's local header (APPNOTE 4.3.7).
_LOCAL_HEADER = struct.Struct("<26xHH")


class Header(NamedTuple):
    shape: tuple[int, ...]
    fortran_order: bool
    dtype: np.dtype[Any]


def read_header(file: IO[bytes]) -> Header:
    """Leaves `file` at the start of the data."""
    start = io.BytesIO(file.read(_MAX_HEADER_BYTES))  # A damaged header may claim 4 GiB.
    if np.lib.format.read_magic(start) == (1, 0):
        header = Header(*np.lib.format.read_array_header_1_0(start))
    else:
        header = Header(*np.lib.format.read_array_header_2_0(start))
    file.seek(start.tell())
    return header


def read_member(archive: zipfile.ZipFile, name: str, path: Path) -> Iterator[NDArray[Any]]:
    """Each entry along the first axis of the array `name`, in the archive that is at `path`."""
    member = archive.getinfo(f"{name}.npy")
    with archive.open(member) as file:
        header = read_header(file)
        if not header.fortran_order:
            yield from _read_rows(file, header)
        elif member.compress_type == zipfile.ZIP_STORED:
            with path.open("rb") as whole:
                whole.seek(member.header_offset)
                lengths = _LOCAL_HEADER.unpack(whole.read(_LOCAL_HEADER.size))
                offset = whole.tell() + sum(lengths) + file.tell()
                while file.read(1 << 20):  # zipfile checks the CRC on reaching the end.
                    pass
                yield from _read_columns(whole, header, offset)
        else:
            # Each entry is spread over the whole array, and compressed data cannot be sought in.
            with tempfile.TemporaryFile() as copy:
                shutil.copyfileobj(file, copy)
                copy.flush()
                yield from _read_columns(copy, header, 0)


def read_file(path: Path) -> Iterator[NDArray[Any]]:
    """Each entry along the first axis of an `.npy` file."""
    with path.open("rb") as file:
        header = read_header(file)
        if header.fortran_order:
            yield from _read_columns(file, header, file.tell())
        else:
            yield from _read_rows(file, header)


def _read_rows(file: IO[bytes], header: Header) -> Iterator[NDArray[Any]]:
    count, *shape = header.shape
    size = math.prod(shape) * header.dtype.itemsize
    per_read = max(1, (1 << 16) // size)
    for start in range(0, count, per_read):
        entries = min(per_read, count - start)
        data = bytearray(file.read(entries * size))
        yield from np.frombuffer(data, header.dtype).reshape(entries, *shape)


def _read_columns(file: IO[bytes], header: Header, offset: int) -> Iterator[NDArray[Any]]:
    """Fortran order, as from MATLAB, in which the first axis varies fastest."""
    count, *shape = header.shape
    values, itemsize = math.prod(shape), header.dtype.itemsize
    stored = np.asarray(np.memmap(file, header.dtype, "r", offset, (values, count)))
    per_block = max(1, min(count, _BLOCK_BYTES // (values * itemsize)))
    # Transposing a strip at a time keeps the work within the processor's cache.
    strip = max(1, _TRANSPOSE_BYTES // (per_block * itemsize))
    for start in range(0, count, per_block):
        part = stored[:, start : start + per_block]
        block = np.empty(part.shape[::-1], header.dtype)
        for first in range(0, values, strip):
            block[:, first : first + strip] = part[first : first + strip].T
        for entry in block:
            yield entry.reshape(shape, order="F").copy()
