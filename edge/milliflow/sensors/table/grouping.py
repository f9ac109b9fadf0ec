"""Which rows belong to one frame."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from milliflow.arrays import Floats, Ints
from milliflow.errors import InputError
from milliflow.frames import MAX_POINTS
from milliflow.sensors.table.cells import ABSENT, is_clock_text, parse_number, parse_time
from milliflow.sensors.table.columns import Column
from milliflow.sensors.table.rows import Rows, is_padding

_LARGEST_NUMBER = 2**53


class Group(NamedTuple):
    """One frame's rows."""

    number: int | None
    stamps: list[str]
    """The first row's cell in each of the time columns."""
    cloud: Floats
    """(points, 5): x, y, z, Doppler and intensity."""


@dataclass
class FrameKey:
    """The column that parts the frames, and how."""

    column: Column
    kind: Literal["number", "time", "name", "index"]
    """A frame starts where a number, a time or any name changes, or a point's index falls back."""
    decimal: str
    gap: float = 0.0
    """Times nearer than this, in the column's unit, are points of one frame."""
    _last: float | str | None = None

    def starts(self, rows: Rows) -> Iterator[tuple[int, int | None]]:
        """The row at which each new frame starts, and the frame's number."""
        cells = rows.labels[self.column.position]
        if self.kind == "index":
            index = to_numbers(cells)
            before = np.r_[math.inf if self._last is None else self._last, index[:-1]]
            self._last = index[-1]
            yield from ((row, None) for row in np.flatnonzero(~(index > before)).tolist())
            return
        changed = np.flatnonzero(np.r_[True, cells[1:] != cells[:-1]])
        for row, cell in zip(changed.tolist(), cells[changed].tolist(), strict=True):
            if self.kind == "number" and isinstance(cell, int) and abs(cell) < _LARGEST_NUMBER:
                last, self._last = self._last, cell
                if cell != last:
                    yield row, cell
                continue
            text = str(cell).strip()
            # A blank continues the frame above, as in a sheet with merged cells.
            if text.lower() in ABSENT:
                if self._last is None and not is_padding(rows.values[[row]]).all():
                    raise rows.bad_cell(row, self.column, "a frame's number or time")
                continue
            key = self._value(text, rows, row)
            last, self._last = self._last, key
            if self.gap and isinstance(key, float) and isinstance(last, float):
                last = key if abs(key - last) < self.gap else last
            if key != last:
                yield row, int(key) if self.kind == "number" else None

    def _value(self, text: str, rows: Rows, row: int) -> float | str:
        if self.kind == "name":
            if not any(map(str.isdigit, text)):  # A row of totals, say.
                raise rows.bad_cell(row, self.column, "a frame's id")
            return comparable(text)
        if self.kind == "time":
            if not math.isfinite(value := parse_time(text, self.decimal)):
                raise rows.bad_cell(row, self.column, "a time")
            return value
        value = number_or_nan(text, self.decimal)
        if not (value.is_integer() and abs(value) < _LARGEST_NUMBER):
            raise rows.bad_cell(row, self.column, "a whole number")
        return value


def group_rows(
    blocks: Iterable[Rows], key: FrameKey, times: list[Column], convert: Callable[[Floats], Floats]
) -> Iterator[Group]:
    """Gather rows into frames. `convert` turns `Rows.values` into `Group.cloud`."""
    current: tuple[int | None, list[str]] | None = None
    parts: list[Floats] = []
    for rows in blocks:
        is_point = ~is_padding(rows.values)
        cloud = convert(rows.values if is_point.all() else rows.values[is_point])
        points_before: Ints = np.cumsum(is_point) - is_point
        begin = 0
        stamps = [rows.labels[column.position] for column in times]
        for row, number in key.starts(rows):
            end: int = points_before.item(row)
            if current is not None:
                points = np.concatenate([*parts, cloud[begin:end]]) if parts else cloud[begin:end]
                yield Group(*current, points)
            current, parts, begin = (number, [str(cells[row]).strip() for cells in stamps]), [], end
        if begin < len(cloud) or not parts:
            parts.append(cloud[begin:])
            if sum(map(len, parts)) > MAX_POINTS:
                raise InputError(
                    f"{rows.place} {rows.lines[-1]}: a frame has more than {MAX_POINTS:,} points, "
                    f"which is the limit. Check that {key.column.name!r} changes with each frame"
                )
    if current is not None:
        yield Group(*current, np.concatenate(parts))


def comparable(cell: object) -> float | str:
    """A label in a form that is equal whether its block was parsed as text or as numbers."""
    text = str(cell).strip()
    if text.isdecimal() or is_clock_text(text):
        return text
    value = number_or_nan(text, ".")
    return value if math.isfinite(value) else text.lower()


def to_numbers(cells: NDArray[Any]) -> Floats:
    try:
        return cells.astype(float)
    except ValueError:
        return np.array([number_or_nan(cell, ".") for cell in cells])


def number_or_nan(text: str, decimal: str) -> float:
    try:
        return parse_number(text, decimal)
    except ValueError:
        return math.nan
