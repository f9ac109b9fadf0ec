"""Finding a CSV's header and delimiter, below whatever titles stand above them."""

import csv
import functools
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from milliflow.errors import InputError
from milliflow.sensors.table.cells import ABSENT, parse_number
from milliflow.sensors.table.columns import (
    check_no_greek_angles,
    classify,
    columns_by_role,
    is_not_a_point,
    missing_axes,
)

TITLE_LINES = 200

_DELIMITERS = (",", ";", "\t", "|", " ")
_FULL_SCORE = 7
_DIGITS = re.compile(r"\d+")
_TI_MAGIC = r"\W{0,4}".join(rf"(?:0x|x)?0?{byte}" for byte in "21436587")
_WRITE_ROWS = "Have its logger write a row for each point, under a header such as frame,x,y,z"
_NOT_COLUMNS = (
    (_TI_MAGIC, "a TI board's UART packets spelt out as text", "Save those bytes as a .bin file"),
    (r"\b[A-Za-z]\w{0,40}\(\w{1,40}=|\{['\"]\w{1,40}['\"]:", "printed Python objects", _WRITE_ROWS),
    (r"\bx ?= ?-?\d.{0,40}\by ?= ?-?\d", "a name beside each value", _WRITE_ROWS),
    (r"(?i)(?=.{0,46}\b\d?[a-f])(?:\b[\da-f]{2} ){16}", "bytes in hexadecimal", _WRITE_ROWS),
)


class Header(NamedTuple):
    names: list[str]
    delimiter: str
    lines: int
    """How many lines stand above the first row."""
    given: bool = False
    """Whether the names are the user's, who may leave the last columns unnamed."""


def split(line: str, delimiter: str) -> list[str]:
    """One line's cells. A space as the delimiter stands for any white space."""
    if '"' in line:
        return next(csv.reader([line.strip(" ")], delimiter=delimiter, skipinitialspace=True))
    cells = line.split(None if delimiter == " " else delimiter)
    return _join_lists(cells, delimiter) if "[" in line else cells


def _join_lists(pieces: list[str], delimiter: str) -> list[str]:
    """A list that was printed with no quotes around it is still one cell."""
    cells, start, depth = [], 0, 0
    for end, piece in enumerate(pieces, start=1):
        if depth or piece.lstrip().startswith("["):
            depth = max(depth + piece.count("[") - piece.count("]"), 0)
        if not depth:
            cells.append(delimiter.join(pieces[start:end]))
            start = end
    return cells + pieces[start:]


def without_number(name: str) -> tuple[str, str]:
    """`pointx12` is (`pointx`, `12`). The number is empty for a name that is not a point's."""
    numbers = _DIGITS.findall(name[:100])
    if len(numbers) == 1 and (not classify(name) or f"[{numbers[0]}]" in name):
        bare = re.sub(r"\[\d+\]|\d+", "", name)
        # Whatever stands before the number may name the list of points, as in `returns3.range`.
        after = "" if is_not_a_point(name) else name.partition(numbers[0])[2].lstrip("]")
        return next(filter(classify, [bare, after]), bare), numbers[0]
    return name, ""


def find_header(lines: list[str], path: Path) -> Header:
    """The first of `lines` that names coordinates, and preferably frames or times too."""
    best: tuple[int, Header | None] = (0, None)
    # Every line is tried with one delimiter before the next, since a title is full of spaces.
    for delimiter, (number, line) in itertools.product(_DELIMITERS, enumerate(lines, start=1)):
        names, score = _score(line, delimiter)
        if score > best[0]:
            best = (score, Header(list(names), delimiter, number))
            if score == _FULL_SCORE:
                break
    if best[1] is None or best[0] < 2:
        check_not_printed_data(lines, path)
        check_no_greek_angles(re.findall(r"\w+", lines[0][:2000]), path)
        raise InputError(
            f"{path} has no header that names the x, y and z columns in its first {TITLE_LINES} "
            "lines. Name its columns in order, as in --columns frame,x,y,z,doppler,intensity"
        )
    header = best[1]
    is_repeated = any(line.startswith(header.names[0]) for line in lines[header.lines :])
    if is_repeated and sum("." in name and _is_value(name) for name in header.names) >= 3:
        raise InputError(f"{path}, line {header.lines} has names among its values. {_WRITE_ROWS}")
    return _with_units(header, lines)


def first_row(lines: list[str], names: Sequence[str], path: Path) -> Header:
    """Where the rows start in a file whose columns the user named. Its own header is skipped."""
    found = columns_by_role(names)
    roles = ("x", "y", "z", "range", "azimuth", "cloud")
    positions = [column.position for role in roles for column in found[role]]
    for number, line in enumerate(lines):
        # Commas come late, since they may be decimal marks.
        for delimiter in (";", "\t", "|", ",", " "):
            cells = split(line, delimiter)
            fits = len(cells) >= len(names) and _DIGITS.search(line)
            if fits and all(_is_value(cells[position]) for position in positions):
                return Header(list(names), delimiter, number, given=True)
    raise InputError(
        f"{path} has no row of numbers that fits the {len(names)} names of --columns in its first "
        f"{len(lines)} lines. The last of those is {next(filter(None, lines[::-1]))[:80]!r}"
    )


@functools.lru_cache(maxsize=4)  # The files of a folder repeat one header.
def _score(line: str, delimiter: str) -> tuple[tuple[str, ...], int]:
    """Two for each axis that a line names, and one for a frame or a time."""
    if (delimiter != " " and delimiter not in line) or not re.search("[a-df-zA-DF-Z]", line):
        return (), 0
    # A `#` that opens the header, or ends `Frame #`, is no column of its own.
    names = [cell.strip() for cell in split(line, delimiter) if cell != "#" or delimiter != " "]
    found = columns_by_role([without_number(name)[0] for name in names])
    parts_frames = bool(found["frame"] or found["time"])
    axes = 3 if found["cloud"] and parts_frames else 3 - len(missing_axes(found))
    return tuple(names), 2 * axes + parts_frames if len(names) > 1 else 0


def _with_units(header: Header, lines: list[str]) -> Header:
    """Join a row of units, where one stands under the names, to those names."""
    below = lines[header.lines] if header.lines < len(lines) else ""
    units = [cell.strip(" ()[]") for cell in split(below, header.delimiter)]
    units = [unit if unit.lower() not in ABSENT else "" for unit in units]
    pairs = itertools.zip_longest(header.names, units[: len(header.names)], fillvalue="")
    names = [f"{name.split(' (')[0]} ({unit})" if unit else name for name, unit in pairs]
    found = columns_by_role([without_number(name)[0] for name in names])
    has_units = any(column.scale for columns in found.values() for column in columns)
    if has_units and any(units) and not any(_is_value(unit) for unit in units if unit):
        return Header(names, header.delimiter, header.lines + 1)
    return header


def _is_value(cell: str) -> bool:
    try:
        parse_number(cell)
    except ValueError:
        return cell.lstrip().startswith("[")
    return True


def check_not_printed_data(lines: list[str], path: Path) -> None:
    """Give the true cause for lines that have no columns of coordinates, where it shows."""
    text = "\n".join(line[:2000] for line in lines)
    for pattern, what, remedy in _NOT_COLUMNS:
        if re.search(pattern, text):
            raise InputError(f"{path} holds {what}, not columns of numbers. {remedy}")
