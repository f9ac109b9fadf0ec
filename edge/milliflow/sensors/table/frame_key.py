"""Which column parts a table's frames, judged from its first rows, since names mislead."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from milliflow.arrays import Bools, Floats
from milliflow.errors import InputError
from milliflow.sensors.table.cells import ABSENT, is_clock_text, parse_time
from milliflow.sensors.table.clock import unix_scale
from milliflow.sensors.table.columns import Column, Columns, ambiguous
from milliflow.sensors.table.grouping import FrameKey, comparable, number_or_nan, to_numbers
from milliflow.sensors.table.rows import ORDINAL, Rows

# A frame id that advances by this much or more from each frame to the next is a clock.
_CLOCK_STEP = 20
_FRAME_GAP_S = 0.005
_SAMPLE = 200


class _Evidence:
    """How one column's cells behave in the first rows."""

    def __init__(self, column: Column, head: list[Rows], decimal: str) -> None:
        self.column, self._decimal = column, decimal
        self._cells: NDArray[Any] = np.concatenate([rows.labels[column.position] for rows in head])
        self.changes: Bools = self._cells[1:] != self._cells[:-1]
        """(rows - 1,): where a cell differs from the one above."""
        for row in np.cumsum([len(rows.lines) for rows in head[:-1]], dtype=int):
            self.changes[row - 1] = comparable(self._cells[row - 1]) != comparable(self._cells[row])
        distinct = self._cells[np.r_[True, self.changes]][:_SAMPLE]
        self._texts = [text for c in distinct if (text := str(c).strip()).lower() not in ABSENT]

    def changes_in(self, share: float) -> bool:
        """Whether the cell changes in more than this share of the rows."""
        return bool(self.changes.sum() > share * len(self.changes))

    def restarts(self) -> Bools:
        """(rows - 1,): where a count fails to rise."""
        counts = to_numbers(self._cells)
        return ~(counts[1:] > counts[:-1])

    def kind_of_id(self) -> Literal["number", "name"] | None:
        """None for a column that is the same word throughout, such as ROS's `frame_id`."""
        values = np.array([number_or_nan(text, self._decimal) for text in self._texts])
        values = values[np.abs(values) < 1e30]
        if not len(values) or len(values) < len(self._texts) / 2:
            return "name" if len(set(self._texts)) > 1 else None
        leaps = len(values) > 3 and np.quantile(np.diff(values), 0.25) >= _CLOCK_STEP
        is_clock = leaps or values[0] >= 1e12 or (values % 1 != 0).mean() > 0.5
        return "name" if is_clock else "number"

    def ticks_with_frames(self) -> bool:
        """Whether rows share their times in evenly spaced groups that are not whole seconds."""
        steps_s, _ = self._time_steps()
        if len(steps_s) < 3 or self.changes_in(0.5):
            return False
        short_s, long_s = np.quantile(steps_s, [0.25, 0.9])
        return bool(short_s > _FRAME_GAP_S and long_s < 2 * short_s and long_s != 1)

    def frame_gap(self) -> float:
        """0, unless the logger read its clock for each point, so that a frame is a burst."""
        steps_s, scale = self._time_steps()
        in_bursts = self.changes_in(0.5) and (steps_s < _FRAME_GAP_S).sum() > len(steps_s) / 2
        return _FRAME_GAP_S / scale if in_bursts else 0.0

    def _time_steps(self) -> tuple[Floats, float]:
        """The intervals between different times, and the likely seconds per unit."""
        texts = self._texts or [""]
        times = np.array([parse_time(text, self._decimal) for text in texts])
        scale = 1.0 if is_clock_text(texts[0]) else self.column.scale or unix_scale(times[0]) or 1.0
        return np.abs(np.diff(times[np.abs(times) < 1e30])) * scale, scale


def choose_key(head: list[Rows], columns: Columns, decimal: str, origin: object) -> FrameKey:
    """A frame column if one can be believed, or else a count of points, or else the time."""
    times = [_Evidence(column, head, decimal) for column in columns.times]
    time = max(times, key=lambda evidence: evidence.changes.sum(), default=None)
    restarts = _Evidence(columns.index, head, decimal).restarts() if columns.index else None
    ids = [
        (evidence, kind)
        for evidence in (_Evidence(column, head, decimal) for column in columns.frames)
        if (kind := evidence.kind_of_id()) and not _misleads(evidence, kind, time, restarts)
    ]
    if ids:
        if any(evidence.column != ORDINAL and evidence.changes.any() for evidence, _ in ids):
            ids = [(evidence, kind) for evidence, kind in ids if evidence.column != ORDINAL]
        # Prefer a column that changes, and then numbers to a clock's digits.
        ids.sort(key=lambda item: (not item[0].changes.any(), item[1] != "number"))
        best, kind = ids[0]
        for other, its_kind in ids[1:]:
            is_rival = its_kind == kind and (other.column.rank == 0 or best.column.rank > 0)
            if is_rival and other.changes.any() and (other.changes != best.changes).any():
                raise ambiguous([best.column, other.column], origin)
        return FrameKey(best.column, kind, decimal)
    if columns.index is not None and restarts is not None:
        time_will_do = time and not time.changes_in(0.8) and time.changes[restarts].all()
        if columns.ros or (restarts.any() and not restarts.all() and not time_will_do):
            return FrameKey(columns.index, "index", decimal)
    if time is None:
        raise InputError(
            f"{origin} has no frame or time column, so its frames cannot be told apart. Name one, "
            "in the file or with --columns, or give a folder with a numbered file for each frame"
        )
    return FrameKey(time.column, "time", decimal, time.frame_gap())


def _misleads(ids: _Evidence, kind: str, time: _Evidence | None, restarts: Bools | None) -> bool:
    """Whether a frame column counts points, as `seq` may, or is a clock that ticks too slowly."""
    is_sequence = ids.column.name.lower().endswith("seq")
    if is_sequence and ids.changes_in(0.8) and restarts is not None and not restarts.all():
        return True
    if time is None or time.changes_in(0.5) or ids.column == ORDINAL:
        return False
    ticks = time.changes.sum()
    if not ids.changes_in(0.8):
        most_ticks = ids.changes.sum() if kind == "name" else 4 * ids.changes.sum() + 4
        return bool(ticks > most_ticks) and time.ticks_with_frames()
    if is_sequence or kind == "name":
        return bool(ticks > 1)
    # One-point frames under a rounded time look the same, except that their numbers never restart.
    return bool(ids.restarts().sum() > ticks / 2 > 0)
