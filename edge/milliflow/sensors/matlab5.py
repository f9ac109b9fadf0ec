"""The real arrays, cells and structs of a MATLAB 5 file, as `save` writes short of -v7.3.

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
_CELL_CLASS, _STRUCT_CLASS, _NUMERIC_CLASSES = 1, 2, range(6, 16)
_MAX_DEPTH = 3
_COMPLEX_OR_LOGICAL = 0x0A00


def read_variables(path: Path) -> dict[str, NDArray[Any]]:
    """Each variable, and each field of a struct as `struct.field`. Raises ValueError for damage.

    A field of an array of structs is given as a cell array. Other classes are left out.
    """
    left = MAX_BYTES - path.stat().st_size
    _check_limit(left)
    content = memoryview(path.read_bytes())
    order = {b"IM": "<", b"MI": ">"}.get(bytes(content[_HEADER_BYTES - 2 : _HEADER_BYTES]))
    if order is None:
        raise ValueError("it has no MATLAB 5 header")
    variables: dict[str, NDArray[Any]] = {}
    try:
        for kind, data in _elements(content[_HEADER_BYTES:], order):
            if kind == _COMPRESSED:
                inflater = zlib.decompressobj()
                unpacked = inflater.decompress(data, left + 1)
                _check_limit(left := left - len(unpacked))
                if not inflater.eof:
                    raise ValueError("a compressed variable ends early")
                kind, data = next(_elements(memoryview(unpacked), order))
            if kind == _MATRIX:
                variables |= {k: v for k, v in _matrix(data, order, depth=0).items() if k}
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


def _matrix(data: memoryview, order: str, depth: int) -> dict[str, NDArray[Any]]:
    """A variable's arrays, by name. What stands in a cell or a field has an empty name."""
    if not data:
        return {"": np.empty((0, 0))}
    parts = _elements(data, order)
    (flags,) = struct.unpack_from(f"{order}I", next(parts)[1])
    is_nested = flags & 0xFF in (_CELL_CLASS, _STRUCT_CLASS) and depth < _MAX_DEPTH
    if not is_nested and (flags & 0xFF not in _NUMERIC_CLASSES or flags & _COMPLEX_OR_LOGICAL):
        return {}
    shape = np.frombuffer(next(parts)[1], f"{order}u4").tolist()
    name = bytes(next(parts)[1]).decode("ascii", "replace")
    if not is_nested:
        kind, values = next(parts)
        array = np.frombuffer(values, order + _DTYPE_FROM_TYPE[kind])
        return {name: array.reshape(shape, order="F")}
    suffixes = [""] if flags & 0xFF == _CELL_CLASS else _field_suffixes(parts, order)
    items = [_matrix(item, order, depth + 1) for _, item in parts]
    arrays: dict[str, NDArray[Any]] = {}
    for first, suffix in enumerate(suffixes):
        entries = items[first :: len(suffixes)]
        if suffix and len(entries) == 1:
            arrays |= {name + suffix + inner: array for inner, array in entries[0].items()}
        elif all("" in entry for entry in entries):
            cells = np.fromiter((entry[""] for entry in entries), object)
            arrays[name + suffix] = cells.reshape(shape, order="F")
    return arrays


def _field_suffixes(parts: Iterator[tuple[int, memoryview]], order: str) -> list[str]:
    """`.name` for each field of a struct. The names are padded to one length, which comes first."""
    (length,) = struct.unpack_from(f"{order}I", next(parts)[1])
    names = bytes(next(parts)[1]).decode("ascii", "replace")
    return [f".{names[i : i + length]}".rstrip("\0") for i in range(0, len(names), length or 1)]
