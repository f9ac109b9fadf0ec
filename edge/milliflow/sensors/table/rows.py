"""A block of a table's rows, which is what every reader of a table produces."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from milliflow.arrays import Bools, Floats, Ints
from milliflow.errors import InputError
from milliflow.sensors.table.columns import Column, Columns

ORDINAL = Column(-1, "frame", "frame", 0, None)
"""The frame column that a reader adds where the layout, not a column, parts the frames."""
STAMP = Column(-2, "stamp", "time", 0, 1.0)
"""The time column that a reader adds where the times are kept apart from the points."""

_FAR_M = 99

_Item = TypeVar("_Item")


@dataclass(frozen=True)
class Rows:
    """Consecutive rows, each of which is one point or stands for an empty frame."""

    values: Floats
    """(rows, 5), as `Columns.values`, in the file's units. Padding is no point."""
    labels: dict[int, NDArray[Any]]
    """(rows,) cells of each of `Columns.labels`, by its position: text or numbers."""
    lines: Ints
    """(rows,): where each row is in its file."""
    place: str
    """What stands before a line's number in a message."""

    def bad_cell(self, row: int, column: Column, wanted: str) -> InputError:
        text = str(self.labels[column.position][row])
        return bad_cell(f"{self.place} {self.lines[row]}", text, column.name, wanted)


def bad_cell(place: str, text: str, name: str, wanted: str) -> InputError:
    return InputError(f"{place}: {text[:40]!r} under {name!r} is not {wanted}. Mend or delete it")


def spread(numbers: Floats, columns: Columns) -> Floats:
    """From (rows, the value columns that are present) to (rows, 5)."""
    if all(columns.values):
        return numbers
    values = np.full((len(numbers), 5), np.nan)
    values[:, [place for place, column in enumerate(columns.values) if column]] = numbers
    return values


def is_padding(values: Floats) -> Bools:
    """(rows,): where the three coordinates are one filler, such as 0, NaN, -1 or 9999."""
    x, y, z = values[:, :3].T
    same = ((x == y) | np.isnan(y)) & ((x == z) | np.isnan(z))
    return np.asarray(same & ~((x > 0) & (x < _FAR_M)))


def take(items: Iterator[_Item], size: Callable[[_Item], float], total: float) -> list[_Item]:
    """The next items, up to the one that brings their sizes to `total`."""
    taken = []
    while total > 0 and (item := next(items, None)):
        taken.append(item)
        total -= size(item)
    return taken
