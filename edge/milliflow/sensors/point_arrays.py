"""Points in NumPy and MATLAB arrays. Nothing is ever unpickled."""

import itertools
import math
import zipfile
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured
from numpy.typing import NDArray

from milliflow.arrays import Floats
from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.frames import MAX_POINTS, Frame
from milliflow.sensors import matlab5, npy
from milliflow.sensors.folders import Files
from milliflow.sensors.source import Source
from milliflow.sensors.table.columns import Columns, classify, find_columns
from milliflow.sensors.table.frames import read_table
from milliflow.sensors.table.rows import ORDINAL, Rows, blank_padding, replay, spread
from milliflow.sensors.table.unnamed import MAX_COLUMNS, assume_names

_BLOCK_ROWS = 12_000
_SHAPES = (
    f"Points are (frames, ..., columns) or (points, columns), with 3 to {MAX_COLUMNS} columns of "
    "real numbers"
)


class _Array(NamedTuple):
    """An array of points, before any of it is read."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    entries: Iterable[NDArray[Any]]
    """Along the first axis."""


class _Piece(NamedTuple):
    """One frame, or some rows of a table."""

    frame: str
    points: Floats
    """(points, columns)."""
    fields: tuple[str, ...] | None
    """The columns' names, in a structured array."""


def open_arrays(files: Files, config: Config) -> Source:
    return Source(None, _frames(files, config.sensor.columns, mounted=config.mount.turns_axes))


def _frames(
    files: Files, names: Sequence[str] | None, *, mounted: bool
) -> Generator[Frame, None, None]:
    with closing(_read_files(files)) as pieces:
        head = _take(pieces, count_padding=False)
        filled = [piece for piece in head if len(piece.points)]
        if not filled:
            raise InputError(f"{files.path} holds no points")
        width = filled[0].points.shape[1]
        if names is not None and len(names) > width:
            raise InputError(f"{files.path} has {width} columns, but --columns names {len(names)}")
        sample = _stack(head, width, files.path)
        remedy = "Name them in order, as in --columns range,azimuth,elevation,doppler,intensity"
        names = names or filled[0].fields or assume_names(sample, files.path, remedy)
        columns = find_columns(names, files.path)
        # Padding has no frame number of its own, so an axis of frames outranks a column.
        if filled[0].frame and not (columns.frames and files.is_folder):
            columns = replace(columns, frames=[ORDINAL], index=None)
        blocks = _blocks(replay(head, pieces), columns, width, files.path)
        yield from read_table(blocks, columns, files.path, mounted=mounted)


def _take(pieces: Iterator[_Piece], *, count_padding: bool = True) -> list[_Piece]:
    """About a block of rows. Without `count_padding`, up to 50 blocks in search of real points."""
    taken, rows = [], 0.0
    while rows < _BLOCK_ROWS and (piece := next(pieces, None)):
        taken.append(piece)
        size = max(len(piece.points), 1)
        rows += size if count_padding or np.count_nonzero(piece.points) else size / 50
    return taken


def _stack(pieces: list[_Piece], width: int, origin: Path) -> Floats:
    """(rows, columns), with a row of NaN for each empty frame."""
    if any(len(piece.points) and piece.points.shape[1] != width for piece in pieces):
        raise InputError(f"{origin}: its frames do not all have {width} columns")
    no_point = np.full((1, width), np.nan)
    with np.errstate(invalid="ignore"):
        return np.concatenate(
            [p.points if len(p.points) else no_point for p in pieces], dtype=float
        )


def _blocks(pieces: Iterator[_Piece], columns: Columns, width: int, origin: Path) -> Iterator[Rows]:
    first = 1
    while block := _take(pieces):
        table = _stack(block, width, origin)
        values = spread(table[:, [c.position for c in columns.values if c]], columns)
        labels: dict[int, NDArray[Any]] = {c.position: table[:, c.position] for c in columns.labels}
        frames = np.array([piece.frame for piece in block], object)
        labels[ORDINAL.position] = np.repeat(frames, [max(len(p.points), 1) for p in block])
        yield Rows(blank_padding(values), labels, first + np.arange(len(table)), f"{origin}, row")
        first += len(table)


def _read_files(files: Files) -> Generator[_Piece, None, None]:
    frame_numbers = map(str, itertools.count())
    for path, file_number in zip(files.parts, files.numbers, strict=True):
        try:
            with ExitStack() as resources:
                array = _open_array(path, resources)
                yield from _pieces(array, file_number if files.is_folder else "", frame_numbers)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (*npy.DAMAGE, OSError, KeyError) as error:  # The last two are h5py's.
            raise InputError(f"{path} is damaged or cut short ({error})") from None


def _pieces(array: _Array, file_number: str, frame_numbers: Iterator[str]) -> Iterator[_Piece]:
    fields = array.dtype.names
    shape = (*array.shape, len(fields)) if fields else array.shape
    if array.dtype.kind == "O":  # A MATLAB cell array, with a frame in each cell.
        for cell in array.entries:
            if cell.size and not (cell.ndim == 2 and _holds_points(cell.shape, cell.dtype)):
                raise InputError(f"a cell is {cell.dtype} of shape {cell.shape}. {_SHAPES}")
            yield _Piece(next(frame_numbers), cell if cell.size else np.empty((0, 3)), None)
        return
    if not math.prod(shape) and file_number:
        yield _Piece(file_number, np.empty((0, 3)), fields)
        return
    if not _holds_points(array.shape, array.dtype):
        raise InputError(f"it is {array.dtype} of shape {array.shape}. {_SHAPES}")
    if math.prod(shape[1:-1]) > MAX_POINTS:
        raise InputError(f"its frames have more than {MAX_POINTS:,} points, which is the limit")
    entries = iter(array.entries)
    plain = structured_to_unstructured if fields else np.asarray
    if len(shape) > 2:
        for entry in entries:
            yield _Piece(next(frame_numbers), plain(entry).reshape(-1, shape[-1]), fields)
    else:
        while rows := list(itertools.islice(entries, _BLOCK_ROWS)):
            yield _Piece(file_number, plain(np.array(rows, array.dtype)), fields)


def _holds_points(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    kinds = [dtype[name].kind for name in dtype.names] if dtype.names else [dtype.kind]
    shape = (*shape, len(kinds)) if dtype.names else shape
    fits = len(shape) >= 2 and min(shape) > 0 and 3 <= shape[-1] <= MAX_COLUMNS
    return fits and set(kinds) <= set("fiu")


def _choose(arrays: dict[str, tuple[tuple[int, ...], np.dtype[Any]]]) -> str:
    """The name of the one array that can be points, or else of the one that is named so."""
    fitting = [n for n, (shape, t) in arrays.items() if t.kind == "O" or _holds_points(shape, t)]
    named = [name for name in fitting if (classify(name) or ("",))[0] == "cloud"]
    if len(named or fitting) != 1:
        listed = ", ".join(f"{name} {shape}" for name, (shape, _) in arrays.items())[:300]
        remedy = "Keep one, or call it points" if fitting else _SHAPES
        count = "several arrays" if fitting else "no array"
        raise InputError(
            f"it has {count} that could be points: {listed or 'it is empty'}. {remedy}"
        )
    return (named or fitting)[0]


def _open_array(path: Path, resources: ExitStack) -> _Array:
    with path.open("rb") as file:
        start = file.read(10)
        file.seek(0)
        if start.startswith(b"\x93NUMPY"):
            return _refusing_pickles(npy.read_header(file), npy.read_file(path))
    if start.startswith(b"PK"):
        archive = resources.enter_context(zipfile.ZipFile(path))
        headers = {}
        for member in archive.namelist():
            if member.endswith(".npy"):
                with archive.open(member) as stored:
                    headers[member.removesuffix(".npy")] = npy.read_header(stored)
        name = _choose({name: (header.shape, header.dtype) for name, header in headers.items()})
        return _refusing_pickles(headers[name], npy.read_member(archive, name, path))
    return _open_matlab73(path, resources) if start == b"MATLAB 7.3" else _open_matlab5(path)


def _refusing_pickles(header: npy.Header, entries: Iterator[NDArray[Any]]) -> _Array:
    if header.dtype.hasobject:
        raise InputError(
            "it holds pickled Python objects, which are never loaded because they can run code. "
            "Save the frames as one array, padded with zeros, or as a file each"
        )
    return _Array(header.shape, header.dtype, entries)


def _open_matlab73(path: Path, resources: ExitStack) -> _Array:
    """MATLAB 7.3 is HDF5, with the axes in reverse order."""
    import h5py

    file = resources.enter_context(h5py.File(path, "r"))
    links = [name for name in file if isinstance(file.get(name, getlink=True), h5py.HardLink)]
    arrays = {name: file[name] for name in links if isinstance(file[name], h5py.Dataset)}
    data = arrays[_choose({name: ((a.shape or ())[::-1], a.dtype) for name, a in arrays.items()})]
    if data.dtype.kind == "O":
        raise InputError("its cell array is not read from MATLAB 7.3. Save it with -v7")
    step = max(1, 500_000 // math.prod(data.shape[:-1]))
    blocks = (data[..., start : start + step].T for start in range(0, data.shape[-1], step))
    return _Array(data.shape[::-1], data.dtype, itertools.chain.from_iterable(blocks))


def _open_matlab5(path: Path) -> _Array:
    arrays = matlab5.read_variables(path)
    data = arrays[_choose({name: (array.shape, array.dtype) for name, array in arrays.items()})]
    return _Array(data.shape, data.dtype, data.ravel() if data.dtype.kind == "O" else data)
