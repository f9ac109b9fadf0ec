"""How a CSV holds its points: a row for each point, or a row for each frame."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats
from milliflow.errors import InputError
from milliflow.sensors.csv.header import Header, check_not_printed_data, without_number
from milliflow.sensors.csv.rows import Cells, RowParser, filled_width
from milliflow.sensors.table.cells import ABSENT
from milliflow.sensors.table.columns import (
    Columns,
    columns_by_role,
    find_columns,
    missing_axes,
    role_of,
)
from milliflow.sensors.table.rows import bad_cell
from milliflow.sensors.table.unnamed import assume_names

# What Python, NumPy, JSON and MATLAB print around the numbers of a list.
_LIST_SYNTAX = re.compile(r"dtype=\w+|np\.\w+|array(?:\('[fd]')?|[\[\](){},;|']")
_NESTED = re.compile(r"\s*(?:array\()?\[\s*(?:array\()?[\[(]")
_INNER_END = re.compile(r"[\])]")
_LIST = re.compile(r"\s*(?:[\[{]|array\(|\([^)]*,)|\s*-?[\d.]*\.\d+\s*[,;| ]\s*-?\d*\.\d")
_LABELS = ("frame", "time", "sensor")


class Layout(NamedTuple):
    columns: Columns
    parser: RowParser
    cloud: Callable[[Cells, int, str], Floats] | None
    """A row's (points, columns), given its place for messages. None where a row is one point."""


def find_layout(header: Header, rows: list[list[str]], path: Path) -> Layout:
    """`rows` are the first rows under the header."""

    def sample(position: int) -> list[str]:
        return [cells[position] for cells in rows if position < len(cells)]

    found = columns_by_role(header.names)
    for column in found["cloud"]:
        if nested := [cell for cell in sample(column.position) if _NESTED.match(cell)]:
            return _nested_lists(header, column.position, nested, path)
    if layout := _repeating_columns(header, rows, path) or _numbered_columns(header, path):
        return layout
    if missing_axes(found):
        check_not_printed_data([header.delimiter.join(cells) for cells in rows], path)
    columns = find_columns(_without_track(header.names, rows), path)
    _check_one_kind_of_row(header, rows, path)
    values = [column for column in columns.values if column]
    positions, labels = [c.position for c in values], [c.position for c in columns.labels]
    if any(_LIST.match(cell) for cell in sample(positions[0])):
        return _list_cells(header, columns)
    return Layout(columns, RowParser(header, positions, labels), None)


def _without_track(names: list[str], rows: list[list[str]]) -> list[str]:
    """Blank a set of coordinates that stands beside the points' own, once for many of them."""
    sets = defaultdict(list)  # By what their names have in common.
    for position, name in enumerate(names):
        role = role_of(name)
        if role in ("x", "y", "z"):
            sets[re.sub("[xyz]", "", name.lower())].append(position)
        elif role in ("range", "azimuth", "elevation"):
            sets["spherical"].append(position)

    def points_per_row(positions: list[int]) -> float:
        cells = [[row[i] for i in positions] for row in rows if len(row) > positions[-1]]
        if any(_LIST.match(first) for first, *_ in cells):
            return np.inf
        return (1 + sum(a != b for a, b in itertools.pairwise(cells))) / max(len(cells), 1)

    whole = [s for s in sets.values() if not missing_axes(columns_by_role([names[i] for i in s]))]
    rates = list(map(points_per_row, whole)) if len(whole) > 1 else []
    track = {i for s, rate in zip(whole, rates, strict=False) if rate < max(rates) / 2 for i in s}
    return ["" if position in track else name for position, name in enumerate(names)]


def _check_one_kind_of_row(header: Header, rows: list[list[str]], path: Path) -> None:
    for position, name in enumerate(header.names):
        if name.lower().endswith(("type", "kind")):
            kinds = " ".join({cells[position].lower() for cells in rows if position < len(cells)})
            if "point" in kinds and re.search("track|target", kinds):
                raise InputError(
                    f"{path} mixes rows of points with rows of tracks, as {name!r} shows. "
                    "Keep only the points"
                )


def _repeating_columns(header: Header, rows: list[list[str]], path: Path) -> Layout | None:
    """Rows that repeat the header's last set of columns for as many points as they have."""
    names, widths = header.names, {filled_width(cells) for cells in rows}
    spare = max(widths, default=0) - len(names)
    # Rows of one length may instead be points whose last columns have no names.
    if spare < 3 or (len(widths) < 3 and (header.given or spare < 6)):
        return None
    if sets := _numbered_sets(names):
        first, last = (min(each.values()) for each in (sets[0], sets[-1]))
        point = [without_number(name)[0] for name in names[last:]]
    else:
        found = columns_by_role(names)
        first = min((c.position for role in ("x", "range") for c in found[role][:1]), default=0)
        point = names[first:]
    repeats = all(width <= first or (width - first) % len(point) == 0 for width in widths)
    if not repeats or missing_axes(columns_by_role(point)) or any(_only_labels(point)):
        return None
    columns = find_columns(_only_labels(names[:first]) + point, path)
    order = [column.position - first for column in columns.values if column]

    def cloud(cells: Cells, row: int, place: str) -> Floats:
        numbers = _numbers(cells.texts[first][row], point[0], place)
        if len(numbers) % len(point):
            raise InputError(
                f"{place}: its {len(numbers)} numbers are not whole points of {len(point)}, so "
                "its columns may have shifted. Mend or delete the line"
            )
        return np.reshape(numbers, (-1, len(point)))[:, order]

    columns = replace(columns, index=None)
    labels = [column.position for column in columns.labels]
    frames = [[cells[i : i + 1] for i in labels] for cells in rows]
    if len(widths) < 3 and any(a == b for a, b in itertools.pairwise(frames)):
        return None
    return Layout(columns, RowParser(header, [], [*labels, first], rest=first), cloud)


def _numbered_sets(names: list[str]) -> list[dict[str, int]]:
    """For each numbered point, the position of each of its columns, by name."""
    # pandas renames repeats of `x` as `x.1`, `x.2` and so on.
    renamed = {name[:-2] for name in names if name.endswith(".1")}
    totals, seen = Counter(names), Counter[str]()
    position_from_name: dict[str, dict[str, int]] = defaultdict(dict)  # By the point's number.
    for position, name in enumerate(names):
        bare, number = without_number(name)
        if name in renamed or totals[name] > 2:
            bare, number = name, str(seen[name])
            seen[name] += 1
        elif name.rpartition(".")[0] in renamed and number:
            bare = name.rpartition(".")[0]
        if number:
            position_from_name[number][bare.strip()] = position
    in_order = [position_from_name[number] for number in sorted(position_from_name, key=int)]
    return [each for each in in_order if not missing_axes(columns_by_role(list(each)))]


def _numbered_columns(header: Header, path: Path) -> Layout | None:
    """`x1,y1,z1,x2,y2,z2...`, with a set of columns for each point."""
    sets = _numbered_sets(header.names)
    # Two sets beside plain coordinates are more likely the corners of a box.
    if len(sets) < (2 if missing_axes(columns_by_role(header.names)) else 3):
        return None
    # Other coordinates in the row are a track's, so only the frame's own labels are kept.
    names = _only_labels(header.names)
    for bare, position in sets[0].items():
        names[position] = "" if role_of(bare) in _LABELS else bare
    columns = find_columns(names, path)
    if any(column.name not in each for each in sets for column in columns.values if column):
        raise InputError(f"{path}: its numbered columns differ from one point to the next")
    slots = [[each[column.name] for column in columns.values if column] for each in sets]
    ends = sorted(min(each.values()) for each in sets)

    def cloud(cells: Cells, row: int, _: str) -> Floats:
        return np.reshape(cells.numbers[row], (len(slots), -1))

    numeric, labels = [i for slot in slots for i in slot], [c.position for c in columns.labels]
    return Layout(columns, RowParser(header, numeric, labels, ends=ends), cloud)


def _list_cells(header: Header, columns: Columns) -> Layout:
    """A list of numbers under each of x, y and z."""
    values = [column for column in columns.values if column]

    def cloud(cells: Cells, row: int, place: str) -> Floats:
        lists = [_numbers(cells.texts[c.position][row], c.name, place) for c in values]
        if len(set(map(len, lists))) > 1:
            sizes = ", ".join(f"{c.name} {len(v)}" for c, v in zip(values, lists, strict=True))
            raise InputError(f"{place}: its lists differ in length ({sizes}). Mend the line")
        return np.array(lists).T

    positions = [column.position for column in (*values, *columns.labels)]
    return Layout(columns, RowParser(header, [], positions), cloud)


def _nested_lists(header: Header, position: int, sample: list[str], path: Path) -> Layout:
    """The whole cloud in one cell, as a list of points that are each a list."""
    name = header.names[position]

    def points(cell: str, place: str, width: int = 0) -> list[list[float]]:
        # NumPy 2 prints each number as a call, whose bracket would seem to end the point.
        plain = re.sub(r"np\.\w{1,12}\(([^()]{0,40})\)", r"\1", cell)
        lists = [v for part in _INNER_END.split(plain) if (v := _numbers(part, name, place))]
        if any(len(point) != max(width or len(lists[0]), 3) for point in lists):
            raise bad_cell(place, cell, name, "a list of points of one length")
        return lists

    first = points("".join(cell for cell in sample if cell.rstrip()[-1] in "])"), str(path))
    width = len(first[0]) if first else 3
    remedy = f"Write each point under {name!r} as [x, y, z, doppler, intensity]"
    inner = assume_names(np.array(first).reshape(-1, width), path, remedy)
    columns = find_columns(_only_labels(header.names) + inner, path)
    order = [column.position - len(header.names) for column in columns.values if column]

    def cloud(cells: Cells, row: int, place: str) -> Floats:
        return np.reshape(points(cells.texts[position][row], place, width), (-1, width))[:, order]

    positions = [position, *(column.position for column in columns.labels)]
    return Layout(columns, RowParser(header, [], positions), cloud)


def _numbers(cell: str, name: str, place: str) -> list[float]:
    if cell.strip().lower() in ABSENT:
        return []
    try:
        return list(map(float, _LIST_SYNTAX.sub(" ", cell).split()))
    except ValueError:
        # NumPy prints a long array with `...` in place of most of it.
        wanted = "a whole list: it was shortened as it was printed" if "..." in cell else "numbers"
        raise bad_cell(place, cell, name, wanted) from None


def _only_labels(names: list[str]) -> list[str]:
    return [name if role_of(name) in _LABELS else "" for name in names]
