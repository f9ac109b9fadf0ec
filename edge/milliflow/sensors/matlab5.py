"""The real arrays and cell arrays of a MATLAB 5 file, which is what `save` writes short of -v7.3.

The layout is that of MathWorks' "MAT-File Format", chapter 1. SciPy also reads it, but one damaged
byte can crash its reader, and it would add 140 MB to a device.
"""

import struct
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from milliflow.errors import InputError

MAX_BYTES = 1 << 28
"""Of the file, and of all that it unpacks to, since it is loaded whole."""

_HEADER_BYTES = 128
_MATRIX, _COMPRESSED = 14, 15
_DTYPE_FROM_TYPE = {1: "i1", 2: "u1", 3: "i2", 4: "u2", 5: "i4", 6: "u4", 7: "f4", 9: "f8"}
_DTYPE_FROM_TYPE |= {12: "i8", 13: "u8"}
_CELL_CLASS, _NUMERIC_CLASSES = 1, range(6, 16)
_COMPLEX_OR_LOGICAL = 0x0A00


def read_variables(path: Path) -> dict[str, NDArray[Any]]:
    """Variables of any other class are left out. Raises ValueError for a damaged file."""
    left = MAX_BYTES - path.stat().st_size
    _check_limit(left)
    content = memoryview(path.read_bytes())
    order = {b"IM": "<", b"MI": ">"}.get(bytes(content[_HEADER_BYTES - 2 : _HEADER_BYTES]))
    if order is None:
        raise ValueError("it has no MATLAB 5 header")
    variables = {}
    try:
        for kind, data in _elements(content[_HEADER_BYTES:], order):
            if kind == _COMPRESSED:
                inflater = zlib.decompressobj()
                unpacked = inflater.decompress(data, left + 1)
                _check_limit(left := left - len(unpacked))
                if not inflater.eof:
                    raise ValueError("a compressed variable ends early")
                kind, data = next(_elements(memoryview(unpacked), order))
            name, array = _matrix(data, order, in_cell=False) if kind == _MATRIX else ("", None)
            if name and array is not None:
                variables[name] = array
    except (struct.error, zlib.error, StopIteration, KeyError) as error:
        raise ValueError(f"a variable is malformed: {error!r}") from None
    return variables


def _check_limit(bytes_left: int) -> None:
    if bytes_left < 0:
        raise InputError(
            f"it holds over {MAX_BYTES >> 20} MiB, the limit for MATLAB 5. Save it with -v7.3, "
            "which is streamed"
        )


def _elements(data: memoryview, order: str) -> Iterator[tuple[int, memoryview]]:
    """Each data element's type and bytes."""
    offset = 0
    while offset < len(data):
        kind, size = struct.unpack_from(f"{order}II", data, offset)
        if kind >> 16:  # Up to four bytes share the tag, whose first word then has their count.
            yield kind & 0xFFFF, data[offset + 4 : offset + 4 + min(kind >> 16, 4)]
            offset += 8
        elif kind == 0 or offset + 8 + size > len(data):
            raise ValueError("a variable ends early")
        else:
            yield kind, data[offset + 8 : offset + 8 + size]
            offset += 8 + size + (0 if kind == _COMPRESSED else -size % 8)


def _matrix(data: memoryview, order: str, *, in_cell: bool) -> tuple[str, NDArray[Any] | None]:
    """A variable's name and value. The value is None for a class that cannot hold points."""
    if not data:
        return "", np.empty((0, 0))
    parts = _elements(data, order)
    (flags,) = struct.unpack_from(f"{order}I", next(parts)[1])
    is_cell = flags & 0xFF == _CELL_CLASS and not in_cell
    if not is_cell and (flags & 0xFF not in _NUMERIC_CLASSES or flags & _COMPLEX_OR_LOGICAL):
        return "", None
    shape = np.frombuffer(next(parts)[1], f"{order}u4").tolist()
    name = bytes(next(parts)[1]).decode("ascii", "replace")
    if not is_cell:
        kind, values = next(parts)
        return name, np.frombuffer(values, order + _DTYPE_FROM_TYPE[kind]).reshape(shape, order="F")
    cells = [_matrix(cell, order, in_cell=True)[1] for _, cell in parts]
    if any(cell is None for cell in cells):
        return name, None
    return name, np.fromiter(cells, object).reshape(shape, order="F")
