"""The named arrays of a NumPy or MATLAB file. Nothing is ever unpickled."""

import itertools
import math
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from milliflow.errors import InputError
from milliflow.sensors import matlab5, npy

_BLOCK_VALUES = 500_000


class Array(NamedTuple):
    """An array, before any of it is read."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    """`object` for a list of arrays, such as a MATLAB cell array."""
    entries: Iterable[NDArray[Any]]
    """Along the first axis."""


def open_named_arrays(path: Path, resources: ExitStack) -> dict[str, Array]:
    with path.open("rb") as file:
        start = file.read(10)
        file.seek(0)
        if start.startswith(b"\x93NUMPY"):
            return {"points": _stored(npy.read_header(file), npy.read_file(path))}
    if start.startswith(b"PK"):
        return _open_npz(path, resources)
    return _open_matlab73(path, resources) if start == b"MATLAB 7.3" else _open_matlab5(path)


def _open_npz(path: Path, resources: ExitStack) -> dict[str, Array]:
    archive, arrays = resources.enter_context(zipfile.ZipFile(path)), {}
    for member in archive.namelist():
        if (name := member.removesuffix(".npy")) != member:
            with archive.open(member) as file:
                arrays[name] = _stored(npy.read_header(file), npy.read_member(archive, name, path))
    return arrays


def _stored(header: npy.Header, entries: Iterator[NDArray[Any]]) -> Array:
    if header.dtype.hasobject:
        entries = _refused(
            "it holds pickled Python objects, which are never loaded because they can run code. "
            "Save the frames as one array, padded with zeros, or as a file each"
        )
    return Array(header.shape, header.dtype, entries)


def _open_matlab73(path: Path, resources: ExitStack) -> dict[str, Array]:
    """MATLAB 7.3 is HDF5, with the axes in reverse order."""
    import h5py

    def entries(data: h5py.Dataset) -> Iterator[NDArray[Any]]:
        if data.dtype.kind == "O":
            yield from _refused("its cell array is not read from MATLAB 7.3. Save it with -v7")
        step = max(1, _BLOCK_VALUES // math.prod(data.shape[:-1]))
        for start in range(0, data.shape[-1], step):
            yield from data[..., start : start + step].T

    file = resources.enter_context(h5py.File(path, "r"))
    links = [name for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)]
    arrays = {name: file[name] for name in links if isinstance(file[name], h5py.Dataset)}
    return {
        name: _flattened(Array((data.shape or ())[::-1], data.dtype, entries(data)))
        for name, data in arrays.items()
    }


def _open_matlab5(path: Path) -> dict[str, Array]:
    arrays = matlab5.read_variables(path)
    return {
        name: Array((data.size,), data.dtype, data.ravel())
        if data.dtype.kind == "O"
        else _flattened(Array(data.shape, data.dtype, data))
        for name, data in arrays.items()
    }


def _flattened(array: Array) -> Array:
    """MATLAB has no vectors: it saves one as a row or a column."""
    if len(array.shape) != 2 or 1 not in array.shape or array.dtype.kind == "O":
        return array
    values = itertools.chain.from_iterable(array.entries)
    return Array((math.prod(array.shape),), array.dtype, values)


def _refused(reason: str) -> Iterator[NDArray[Any]]:
    """Entries that raise once they are asked for, since another array may be the one wanted."""
    yield from ()
    raise InputError(reason)
