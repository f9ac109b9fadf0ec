"""Which rows belong to one frame."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from milliflow.arrays import Bools, Floats
from milliflow.errors import InputError
from milliflow.frames import MAX_POINTS
from milliflow.sensors.table.cells import ABSENT, is_clock_text, parse_number, parse_time
from milliflow.sensors.table.clock import unix_scale
from milliflow.sensors.table.columns import Column, Columns, ambiguous
from milliflow.sensors.table.rows import Rows

# A frame id that advances by this much or more from each frame to the next is a clock.
_CLOCK_STEP = 20
_FRAME_GAP_S = 0.005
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
            index = _numbers(cells)
            before = np.r_[math.inf if self._last is None else self._last, index[:-1]]
            self._last = index[-1]
            yield from ((row, None) for row in np.flatnonzero(~(index > before)).tolist())
            return
        changed = np.flatnonzero(np.r_[True, cells[1:] != cells[:-1]])
        for row, cell in zip(changed.tolist(), cells[changed].tolist(), strict=True):
            text = str(cell).strip()
            # A blank continues the frame above, as in a sheet with merged cells.
            if text.lower() in ABSENT:
                if self._last is None and not np.isnan(rows.values[row, :3]).all():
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
            return text
        if self.kind == "time":
            if not math.isfinite(value := parse_time(text, self.decimal)):
                raise rows.bad_cell(row, self.column, "a time")
            return value
        value = _number_or_nan(text, self.decimal)
        if not (value.is_integer() and abs(value) < _LARGEST_NUMBER):
            raise rows.bad_cell(row, self.column, "a whole number")
        return value


def choose_key(head: list[Rows], columns: Columns, decimal: str, origin: object) -> FrameKey:
    """Judge from the first rows, since names mislead: `seq` and `NumFrame` may count points."""

    def cells(column: Column) -> NDArray[Any]:
        return np.concatenate([rows.labels[column.position] for rows in head])

    # With no frame numbers, a frame is the rows that share a time, so take the finest.
    time = max(columns.times, key=lambda column: _changes(cells(column)).sum(), default=None)
    ticks = None if time is None else _changes(cells(time))
    restarts = None if columns.index is None else _restarts(cells(columns.index))
    keys = []
    for column in columns.frames:
        texts = cells(column)
        kind = _kind_of_id(texts, decimal)
        if kind and not _counts_points(column, texts, ticks, restarts):
            keys.append((FrameKey(column, kind, decimal), _changes(texts)))
    if keys:
        # Prefer a column that changes, and then numbers to a clock's digits.
        keys.sort(key=lambda item: (not item[1].any(), item[0].kind != "number"))
        best, changes = keys[0]
        for other, its_changes in keys[1:]:
            rival = other.kind == best.kind and (other.column.rank == 0 or best.column.rank > 0)
            if rival and its_changes.any() and (its_changes != changes).any():
                raise ambiguous([best.column, other.column], origin)
        return best
    if columns.index is not None and restarts is not None:
        time_is_enough = ticks is not None and ticks.mean() < 0.8 and not (restarts & ~ticks).any()
        counts = restarts.any() and not restarts.all()
        if columns.ros or (counts and not time_is_enough):
            return FrameKey(columns.index, "index", decimal)
    if time is None:
        raise InputError(
            f"{origin} has no frame or time column, so its frames cannot be told apart. Name one, "
            "in the file or with --columns, or give a folder with a numbered file for each frame"
        )
    return FrameKey(time, "time", decimal, _frame_gap(time, cells(time), decimal))


def group_rows(
    blocks: Iterable[Rows], key: FrameKey, times: list[Column], convert: Callable[[Floats], Floats]
) -> Iterator[Group]:
    """Gather rows into frames. `convert` turns `Rows.values` into `Group.cloud`."""
    current: tuple[int | None, list[str]] | None = None
    parts: list[Floats] = []
    for rows in blocks:
        absent = np.isnan(rows.values[:, :3])
        is_point = ~(absent[:, 0] & absent[:, 1] & absent[:, 2])
        cloud = convert(rows.values if is_point.all() else rows.values[is_point])
        points_before, begin = np.cumsum(is_point) - is_point, 0
        stamps = [rows.labels[column.position] for column in times]
        for row, number in key.starts(rows):
            end = points_before.item(row)
            if current is not None:
                points = np.concatenate([*parts, cloud[begin:end]]) if parts else cloud[begin:end]
                if len(points) > MAX_POINTS:
                    raise _too_large(rows, max(row - 1, 0), key)
                yield Group(*current, points)
            current, parts, begin = (number, [str(cells[row]).strip() for cells in stamps]), [], end
        if begin < len(cloud) or not parts:
            parts.append(cloud[begin:])
            if sum(map(len, parts)) > MAX_POINTS:
                raise _too_large(rows, -1, key)
    if current is not None:
        yield Group(*current, np.concatenate(parts))


def _too_large(rows: Rows, row: int, key: FrameKey) -> InputError:
    return InputError(
        f"{rows.place} {rows.lines[row]}: a frame has more than {MAX_POINTS:,} points, which is "
        f"the limit. Check that {key.column.name!r} changes with each frame"
    )


def _frame_gap(column: Column, cells: NDArray[Any], decimal: str) -> float:
    """0, unless the logger read its clock for each point, so that a frame is a burst of times."""
    if _changes(cells).mean() < 0.5:
        return 0.0
    texts = [str(cell).strip() for cell in cells[:1000]]
    times = np.array([parse_time(text, decimal) for text in texts])
    scale = 1.0 if is_clock_text(texts[0]) else column.scale or unix_scale(times[0]) or 1.0
    steps_s = np.abs(np.diff(times[np.abs(times) < 1e30])) * scale
    return _FRAME_GAP_S / scale if (steps_s < _FRAME_GAP_S).sum() > len(steps_s) / 2 else 0.0


def _changes(cells: NDArray[Any]) -> Bools:
    """(rows,): where a cell differs from the one above."""
    return np.concatenate([[False], cells[1:] != cells[:-1]])


def _restarts(cells: NDArray[Any]) -> Bools:
    """(rows,): where a count fails to rise. The first row counts only if all others do."""
    index = _numbers(cells)
    falls = ~(index[1:] > index[:-1])
    return np.concatenate([[falls.all()], falls])


def _kind_of_id(cells: NDArray[Any], decimal: str) -> Literal["number", "name"] | None:
    """None for a column that is the same word throughout, such as ROS's `frame_id`."""
    texts = [str(cell).strip() for cell in cells[np.r_[True, _changes(cells)[1:]]][:200]]
    texts = [text for text in texts if text.lower() not in ABSENT]
    values = np.array([_number_or_nan(text, decimal) for text in texts])
    values = values[np.abs(values) < 1e30]
    if not texts or len(values) < len(texts) / 2:
        return "name" if len(set(texts)) > 1 else None
    steps = np.diff(values)
    leaps = len(steps) > 2 and np.quantile(steps, 0.25) >= _CLOCK_STEP
    is_clock = leaps or values[0] >= 1e12 or (values % 1 != 0).mean() > 0.5
    return "name" if is_clock else "number"


def _counts_points(
    column: Column, cells: NDArray[Any], ticks: Bools | None, restarts: Bools | None
) -> bool:
    """Whether a column changes with nearly every row, while another shows larger groups."""
    if _changes(cells)[1:].sum() <= 0.8 * (len(cells) - 1):
        return False
    is_sequence = column.name.lower().endswith("seq")
    if is_sequence and restarts is not None and not restarts.all():
        return True
    if ticks is None or ticks.mean() > 0.5:
        return False
    # One-point frames under a rounded time look the same, except that their numbers never restart.
    return ticks.sum() > 1 if is_sequence else bool(_restarts(cells).sum() > ticks.sum() / 2 > 0)


def _numbers(cells: NDArray[Any]) -> Floats:
    try:
        return cells.astype(float)
    except ValueError:
        return np.array([_number_or_nan(cell, ".") for cell in cells])


def _number_or_nan(text: str, decimal: str) -> float:
    try:
        return parse_number(text, decimal)
    except ValueError:
        return math.nan
