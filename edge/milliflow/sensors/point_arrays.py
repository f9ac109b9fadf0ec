"""Points in NumPy and MATLAB arrays."""

import itertools
import math
import re
import string
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured, unstructured_to_structured
from numpy.typing import NDArray

from milliflow.arrays import Floats
from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.frames import MAX_POINTS, Frame
from milliflow.sensors import npy
from milliflow.sensors.array_files import Array, open_named_arrays
from milliflow.sensors.folders import Files
from milliflow.sensors.table.columns import (
    Columns,
    columns_by_role,
    find_columns,
    is_not_a_point,
    missing_axes,
    role_of,
)
from milliflow.sensors.table.frames import read_table
from milliflow.sensors.table.rows import ORDINAL, STAMP, Rows, spread, take
from milliflow.sensors.table.unnamed import MAX_COLUMNS, assume_names

_BLOCK_ROWS = 12_000
_LARGEST_GRID = 16
_SHAPES = (
    f"Points are (frames, ..., columns) or (points, columns), with 3 to {MAX_COLUMNS} columns of "
    "real numbers"
)


class _Piece(NamedTuple):
    """One frame, or some rows of a table."""

    frame: str
    points: Floats
    """(points, columns)."""
    fields: tuple[str, ...] | None
    """The columns' names, in a structured array."""
    time: float = math.nan
    """The frame's, from an array beside the points, in any unit."""


def read_arrays(files: Files, config: Config) -> Generator[Frame, None, None]:
    names: Sequence[str] | None = config.sensor.columns
    with closing(_read_files(files)) as stored:
        pieces: Iterator[_Piece] = stored
        head = take(pieces, _weight, _BLOCK_ROWS)
        if not any(len(piece.points) for piece in head):
            raise InputError(f"{files.path} holds no points")
        if _has_columns_first(head):
            head, pieces = list(map(_transposed, head)), map(_transposed, pieces)
        filled = [piece for piece in head if len(piece.points)]
        width = filled[0].points.shape[1]
        if names is not None and len(names) > width:
            raise InputError(f"{files.path} has {width} columns, but --columns names {len(names)}")
        sample = _stack(head, width, files.path)
        remedy = "Name them in order, as in --columns range,azimuth,elevation,doppler,intensity"
        names = names or filled[0].fields or assume_names(sample, files.path, remedy)
        columns = find_columns(names, files.path)
        # Padding has no frame number of its own, so an axis of frames outranks a column.
        if filled[0].frame:
            numbers = columns.frames if files.is_folder else []
            columns = replace(columns, frames=[*numbers, ORDINAL], index=None)
        if math.isfinite(filled[0].time):
            columns = replace(columns, times=[STAMP._replace(scale=None)])
        blocks = _blocks(itertools.chain(head, pieces), columns, width, files.path)
        yield from read_table(blocks, columns, files.path, config.mount)


def _transposed(piece: _Piece) -> _Piece:
    return piece._replace(points=piece.points.T) if piece.points.size else piece


def _weight(piece: _Piece) -> float:
    """Rows of zeros count for little, so that up to 50 blocks are searched for real points."""
    return max(len(piece.points), 1) / (1 if np.count_nonzero(piece.points) else 50)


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
    while block := take(pieces, lambda piece: max(len(piece.points), 1), _BLOCK_ROWS):
        table = _stack(block, width, origin)
        values = spread(table[:, [c.position for c in columns.values if c]], columns)
        labels: dict[int, NDArray[Any]] = {c.position: table[:, c.position] for c in columns.labels}
        sizes = [max(len(piece.points), 1) for piece in block]
        labels[ORDINAL.position] = np.repeat(np.array([p.frame for p in block], object), sizes)
        labels[STAMP.position] = np.repeat([piece.time for piece in block], sizes)
        yield Rows(values, labels, first + np.arange(len(table)), f"{origin}, row")
        first += len(table)


def _read_files(files: Files) -> Generator[_Piece, None, None]:
    frame_numbers = map(str, itertools.count())
    for path, file_number in zip(files.parts, files.numbers, strict=True):
        try:
            with ExitStack() as resources:
                arrays = open_named_arrays(path, resources)
                array = _choose(arrays)
                if array.dtype == object or len(array.shape) + bool(array.dtype.names) > 2:
                    times = _frame_times(arrays, array)
                    for points, time in zip(_each_frame(array), times, strict=False):
                        yield _Piece(next(frame_numbers), points, array.dtype.names, time)
                else:
                    yield from _table(array, file_number if files.is_folder else "")
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        except (*npy.DAMAGE, OSError, KeyError) as error:  # The last two are h5py's.
            raise InputError(f"{path} is damaged or cut short ({error})") from None


def _each_frame(array: Array) -> Iterator[Floats]:
    if array.dtype == object:
        for cell in array.entries:
            if cell.size and not (cell.ndim == 2 and _is_frame(cell.shape, cell.dtype)):
                raise InputError(f"a cell is {cell.dtype} of shape {cell.shape}. {_SHAPES}")
            yield cell if cell.size else np.empty((0, 3))
        return
    if not _holds_points(array.shape, array.dtype):
        raise InputError(f"it is {array.dtype} of shape {array.shape}. {_SHAPES}")
    frames, *grid = array.shape if array.dtype.names else array.shape[:-1]
    if math.prod(grid) > MAX_POINTS:
        raise InputError(f"its frames have more than {MAX_POINTS:,} points, which is the limit")
    # A frame's points may be laid out as a small square, as MARS's are.
    grid = [size for size in grid if size > 1]
    if len(grid) > 1 and (grid[-1] > _LARGEST_GRID or (frames == 1 and grid[-1] != grid[-2])):
        raise InputError(
            f"its shape, {array.shape}, seems to be clips, frames, points and columns. Save one "
            "clip, as (frames, points, columns)"
        )
    for entry in array.entries:
        points = structured_to_unstructured(entry) if array.dtype.names else entry
        yield points.reshape(-1, points.shape[-1])


def _table(array: Array, file_number: str) -> Iterator[_Piece]:
    """An array of (points, columns). In a folder, it may also be empty or transposed."""
    fields, entries = array.dtype.names, iter(array.entries)
    if not math.prod(array.shape) and file_number:
        yield _Piece(file_number, np.empty((0, 3)), fields)
        return
    if not (_is_frame if file_number else _holds_points)(array.shape, array.dtype):
        turned = ", which seems to be a column for each point" * _is_frame(array.shape, array.dtype)
        raise InputError(f"it is {array.dtype} of shape {array.shape}{turned}. {_SHAPES}")
    while rows := list(itertools.islice(entries, _BLOCK_ROWS)):
        table = np.array(rows, array.dtype)
        yield _Piece(file_number, structured_to_unstructured(table) if fields else table, fields)


def _is_frame(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    is_transposed = math.prod(shape[1:]) <= MAX_POINTS and _holds_points(shape[::-1], dtype)
    return is_transposed or _holds_points(shape, dtype)


def _has_columns_first(head: list[_Piece]) -> bool:
    """Whether the frames are (columns, points), as is usual in MATLAB."""
    heights, widths = map(set, zip(*(p.points.shape for p in head if p.points.size), strict=True))
    return len(heights) == 1 and (len(widths) > 1 or not 3 <= min(widths) <= MAX_COLUMNS)


def _holds_points(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bool:
    kinds = [dtype[name].kind for name in dtype.names] if dtype.names else [dtype.kind]
    shape = (*shape, len(kinds)) if dtype.names else shape
    fits = len(shape) >= 2 and min(shape) > 0 and 3 <= shape[-1] <= MAX_COLUMNS
    return fits and set(kinds) <= set("fiu")


def _choose(arrays: dict[str, Array]) -> Array:
    """The one array that can be points or is named so, or several that hold them together."""
    if joined := _join_columns(arrays) or _join_frames(arrays):
        return joined
    usable = {name: array for name, array in arrays.items() if not is_not_a_point(name)}
    fitting = [n for n, a in usable.items() if a.dtype == object or _holds_points(a.shape, a.dtype)]
    named = [name for name in usable if role_of(name) == "cloud"]
    lone = [n for n, a in usable.items() if _is_one_point(a) or _is_frame(a.shape, a.dtype)]
    candidates = [name for name in named if name in fitting] or fitting or named or lone
    if len(candidates) != 1:
        listed = ", ".join(f"{name} {array.shape}" for name, array in arrays.items())[:300]
        remedy = "Keep one, or call it points" if fitting else f"{_SHAPES}, and are not tracks"
        count = "several arrays" if fitting else "no array"
        raise InputError(f"it has {count} that could be points: {listed or 'none'}. {remedy}")
    array = arrays[candidates[0]]
    if _is_one_point(array):
        return Array((1, *array.shape), array.dtype, [np.array(list(array.entries))])
    return array


def _is_one_point(array: Array) -> bool:
    is_vector = len(array.shape) == 1 and not array.dtype.names
    return is_vector and _holds_points((1, *array.shape), array.dtype)


def _join_columns(arrays: dict[str, Array]) -> Array | None:
    """From an array for each of x, y, z and so on, all (points,) or all (frames, points)."""
    plain = {
        name.rpartition(".")[2]: array
        for name, array in arrays.items()
        if array.dtype.kind in "fiu" and role_of(name) and not is_not_a_point(name)
    }
    found = columns_by_role(list(plain))
    if missing_axes(found):
        return None
    shape = plain[(found["x"] or found["range"])[0].name].shape
    columns = {name: array.entries for name, array in plain.items() if array.shape == shape}
    if len(shape) not in (1, 2):
        return None
    dtype, rows = np.dtype([(name, float) for name in columns]), zip(*columns.values(), strict=True)
    if len(shape) == 1:
        return Array(shape, dtype, cast(Iterable[NDArray[Any]], rows))
    return Array(shape, dtype, (unstructured_to_structured(np.stack(r, 1), dtype) for r in rows))


def _join_frames(arrays: dict[str, Array]) -> Array | None:
    """From `arr_0`, `arr_1` and so on, each of which is a frame."""
    stems = {name.rstrip(string.digits) for name in arrays}
    numbered = all(re.search(r"(?<!\d)\d{1,9}$", name, re.ASCII) for name in arrays)
    flat = all(len(a.shape) <= 2 and a.dtype.kind in "fiu" for a in arrays.values())
    if len(arrays) < 3 or len(stems) > 1 or not (numbered and flat) or is_not_a_point(*stems):
        return None
    if max(math.prod(array.shape) for array in arrays.values()) > MAX_POINTS * MAX_COLUMNS:
        return None
    stem = stems.pop()
    in_order = [arrays[name] for name in sorted(arrays, key=lambda name: int(name[len(stem) :]))]
    frames = (np.array(list(a.entries) if math.prod(a.shape) else [], ndmin=2) for a in in_order)
    return Array((len(arrays),), np.dtype(object), frames)


def _frame_times(arrays: dict[str, Array], points: Array) -> Iterator[float]:
    """From an array with a time for each frame, or else NaN."""
    for name, array in arrays.items():
        is_vector = array.shape == points.shape[:1] and array.dtype.kind in "fiu"
        if is_vector and role_of(name) == "time":
            return map(float, array.entries)
    return itertools.repeat(math.nan)
