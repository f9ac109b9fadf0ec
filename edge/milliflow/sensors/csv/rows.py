"""A CSV's cells, a block of lines at a time.

A block of nothing but numbers goes to pydantic's JSON parser, which is over twice as fast as
NumPy's text parser. That reads any other regular block. A block that both refuse is read line by
line, which allows for comments and the like, and names the line at fault.

PyArrow is no faster on one thread, and would add 190 MB to the package.
"""

import itertools
import logging
import re
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
from numpy.typing import NDArray
from pydantic_core import from_json

from milliflow.arrays import Floats, Ints
from milliflow.errors import InputError
from milliflow.sensors.csv.header import Header, split, without_number
from milliflow.sensors.table.cells import ABSENT, THOUSANDS, is_clock_text, parse_number
from milliflow.sensors.table.columns import classify
from milliflow.sensors.table.rows import bad_cell
from milliflow.sensors.ti_replay import load_json

logger = logging.getLogger(__name__)

MAX_LINE = 1_000_000

_BLOCK_CHARACTERS = 1 << 16
_ENOUGH_ROWS = 20
_DIGIT = re.compile(r"\d")
# A spreadsheet's errors, such as #DIV/0! and #N/A, are not comments.
_COMMENT = re.compile(r'[" ]*#(?![A-Z/0]+[!?]|N/A)')
_WHOLE_QUOTED_CELL = re.compile(r'"[^"]*"')
_OPEN_QUOTE = re.compile(r'(?:^|[,;\t| ])"')
_CLOSING_QUOTE = re.compile(r'[^"]*(?:""[^"]*)*"\s*(?:[,;|]|(?<=\s)|$)')


class Lines(NamedTuple):
    """Consecutive lines of one file."""

    path: Path
    first: int
    """The number of the first line."""
    texts: list[str]
    unfinished: bool
    """Whether the last line ends the file with no newline."""


class Cells(NamedTuple):
    """The rows among some lines."""

    lines: Ints
    """(rows,): each row's line number."""
    numbers: Floats
    """(rows, numeric columns), NaN where absent."""
    texts: dict[int, NDArray[Any]]
    """(rows,) for each text column, by its position: strings, or numbers if all cells are."""


def read_lines(path: Path) -> Generator[Lines, None, None]:
    """A quoted cell that spans lines is joined onto its first, and leaves the others blank."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        first = 1
        # A logger that loses power can leave zeros at the end.
        while text := (file.read(_BLOCK_CHARACTERS) + file.readline(MAX_LINE + 1)).rstrip("\0"):
            if first == 1 and re.match(r'\s*\[\s*\{\s*"', text):
                yield _json_lines(path)
                return
            if "\0" in text:
                line = first + text.count("\n", 0, text.index("\0"))
                raise InputError(f"{path}, line {line}: it holds zero bytes, so it is damaged")
            texts = text.removesuffix("\n").split("\n")
            if len(texts[-1]) > MAX_LINE:
                raise InputError(f"{path} has a line of more than {MAX_LINE:,} characters")
            if '"' in text:
                _join_quoted(texts, file, f"{path}, line", first)
            yield Lines(path, first, texts, not text.endswith("\n"))
            first += len(texts)


def _json_lines(path: Path) -> Lines:
    """A JSON list of objects as a header, and a line with each object's values between tabs."""
    objects = [entry if isinstance(entry, dict) else {} for entry in load_json(path)]
    names = max(map(list, objects), key=len)
    rows = itertools.chain([names], (map(entry.get, names) for entry in objects))
    texts = ["\t".join(re.sub(r'[\t"]', " ", str(cell)) for cell in row) for row in rows]
    return Lines(path, 0, texts, unfinished=False)


def _join_quoted(texts: list[str], file: TextIO, place: str, first: int) -> None:
    def is_open(text: str) -> bool:
        return bool(text.count('"') % 2 and _OPEN_QUOTE.search(_WHOLE_QUOTED_CELL.sub("", text)))

    for start, text in enumerate(texts):
        if not is_open(text):
            continue
        parts, size, end = [text], len(text), start
        while len(parts) == 1 or parts[-1].count('"') % 2 == 0:
            end += 1
            if end == len(texts) and (more := file.readline(MAX_LINE)):
                texts.append(more.removesuffix("\n"))
            if end == len(texts) == start + 1:
                return  # The file's last line was cut inside the cell.
            if end == len(texts) or (size := size + len(texts[end]) + 1) > MAX_LINE:
                break
            parts.append(texts[end])
        if len(parts) == 1 or not _CLOSING_QUOTE.match(parts[-1]):
            raise InputError(f"{place} {first + start}: a quote is never closed. Mend the line")
        texts[start : end + 1] = [" ".join(parts), *[""] * (end - start)]


@dataclass
class RowParser:
    """Reads the cells of chosen columns, and refuses a row whose cells have shifted."""

    header: Header
    numeric: Sequence[int]
    """The positions of the columns to read as numbers."""
    textual: Sequence[int]
    """The positions of the columns to keep as text."""
    ends: Sequence[int] = ()
    """The numbers of cells at which a row may end early, because it has no more points."""
    rest: int | None = None
    """The position from which all of a row's cells are joined, as one cell of text."""
    decimal: str = field(init=False, default=".")
    _large: set[int] = field(init=False, default_factory=set)
    """The numeric columns whose values may have thousands marks."""
    _fewest: int = field(init=False, default=0)
    _most: int = field(init=False, default=0)
    _has_blanks: bool = field(init=False, default=False)
    _warned: bool = field(init=False, default=False)

    def learn(self, rows: list[list[str]], path: Path) -> None:
        """Take the decimal mark and the rows' width from the first rows, and check the header."""
        names, used = self.header.names, {*self.numeric, *self.textual}
        if self.rest is not None:
            self._fewest, self._most = self.rest, self.rest + 1
            return
        self._learn_marks(rows)
        widths = sorted(map(filled_width, rows)) or [len(names)]
        usual = widths[len(widths) // 2]
        # A row may lack trailing columns that are unused and mostly empty, or are never there.
        self._fewest = 1 + max((i for i in used if i < widths[-1]), default=0)
        if rows and not self.ends:
            numbers = [i for i in range(usual) if sum(_holds_number(row, i) for row in rows[:9])]
            self._fewest = max(self._fewest, 1 + max(numbers, default=0))
        self._most = len(names) if self.ends else max(len(names), usual)
        problem = None
        if widths[-1] > len(names) + 2 and "." not in "".join(map("".join, rows)) and not self.ends:
            problem = (
                "has more columns than names, as if it used commas both as decimal marks and "
                "between columns. Save it with semicolons or with decimal points"
            )
        elif self.header.delimiter == " " and 1 < widths[-1] < len(names) and not self.ends:
            problem = (
                f"has {len(names)} names over {usual} columns. Take the spaces out of the names, "
                "or part the columns with commas"
            )
        elif usual == len(names) + 1 and names[0] and _first_column_counts(rows):
            problem = (
                "seems to start each row with a row number that has no name. "
                f"Put a {self.header.delimiter!r} before the first name"
            )
        if problem:
            raise InputError(f"{path} {problem}")

    def _learn_marks(self, rows: list[list[str]]) -> None:
        """Intensities and small units, such as mm, may have thousands marks. They prove nothing."""
        for i in self.numeric:
            role, _, scale = classify(without_number(self.header.names[i])[0]) or ("", 0, None)
            self._large |= {i} if role == "intensity" or abs(scale or 1) < 0.1 else set()
        cells = [(i, row[i].strip()) for row in rows for i in self.numeric[:15] if i < len(row)]
        text = "".join(c for i, c in cells if not (i in self._large and THOUSANDS.fullmatch(c)))
        if "," not in text and "." not in text:
            # Beside 250, 2.000 is two thousand. If every cell has a mark, it is a decimal one.
            xyz = [cell for i, cell in cells if i in self.numeric[:3]]
            swap = any(cell.lstrip("-").isdigit() for cell in xyz)
            text = "".join(xyz).translate(str.maketrans(",.", ".," if swap else ",."))
        self.decimal = "," if text.count(",") > text.count(".") else "."

    def parse(self, lines: Lines) -> Iterator[Cells]:
        path, first, texts, unfinished = lines
        whole = texts[:-1] if unfinished else texts
        regular = self._parse_regular(whole, first) if self.rest is None else None
        yield regular or self._parse_each(whole, first, path)
        if unfinished and texts[-1].strip():
            number = first + len(whole)
            try:
                last, outcome = self._parse_each(texts[-1:], number, path), "may be cut short"
            except InputError:
                last, outcome = self._parse_each([], number, path), "is cut off, and was left out"
            if not self._warned:
                logger.warning("%s: line %d has no newline and %s", path, number, outcome)
            self._warned = True
            yield last

    def _parse_regular(self, texts: list[str], first: int) -> Cells | None:
        delimiter, numbers = self.header.delimiter, np.arange(first, first + len(texts))
        no_content = f"{delimiter} -"
        if not all(stripped := [text.lstrip(no_content) for text in texts]):
            is_row = list(map(bool, stripped))
            numbers, texts = numbers[is_row], list(itertools.compress(texts, is_row))
        whole = "\n".join(texts)
        if not texts or texts[0].isspace() or ("#" in whole and "\n#" in f"\n{whole}"):
            return None
        if self.decimal == ",":
            if delimiter == "," or "." in whole:
                return None
            texts = (whole := whole.replace(",", ".")).split("\n")
        if not self._has_blanks and (cells := self._load(texts, whole, numbers)):
            return cells
        # NumPy refuses a blank cell. Each replacement fills every second one of a run.
        blank, filled = delimiter * 2, f"{delimiter}NaN{delimiter}"
        text = f"{whole}\n".replace(blank, filled).replace(blank, filled)
        text = text.replace(f"{delimiter}\n", f"{delimiter}NaN\n")
        self._has_blanks = delimiter != " " and len(text) > len(whole) + 1
        if self._has_blanks:
            texts, whole = text.split("\n")[:-1], text[:-1]
        return self._load(texts, whole, numbers)

    def _load(self, texts: list[str], whole: str, numbers: Ints) -> Cells | None:
        """None unless every line has as many cells as the first, and numbers where they belong."""
        delimiter = self.header.delimiter
        width = len(cells := split(texts[0], delimiter))
        spare = range(self._most, width)  # Cells past the last column must be blank.
        kinds = dict.fromkeys([*self.numeric, *spare], "f8") | dict.fromkeys(self.textual, "O")
        if width < self._fewest or width <= max(kinds):
            return None
        # A float would round off the last digits of a date such as 20240305091520.123456.
        exact = not any(is_clock_text(cells[i].strip()) for i in self.textual)
        may_be_json = exact and bool(self.numeric) and self.decimal == "."
        table = _load_numbers(whole, delimiter, (len(texts), width), kinds) if may_be_json else None
        table = table or _load_cells(texts, delimiter, width, kinds)
        if table is None or not all(np.isnan(table[i]).all() for i in spare):
            return None
        values = np.empty((len(texts), len(self.numeric)))
        for place, position in enumerate(self.numeric):
            values[:, place] = table[position]
        kept = {i: table[i] for i in self.textual}
        if self.decimal == ",":  # Text gets back the commas that were swapped for NumPy.
            kept = {i: np.array([c.replace(".", ",") for c in kept[i]], object) for i in kept}
        return Cells(numbers, values, kept)

    def _parse_each(self, texts: list[str], first: int, path: Path) -> Cells:
        numbers, values, kept = [], [], []
        for number, text in enumerate(texts, start=first):
            try:
                cells = self._whole_row(text, f"{path}, line {number}")
                if cells is not None:
                    values.append([self._number(cells, i, path, number) for i in self.numeric])
                    numbers.append(number)
                    kept.append(cells)
            except InputError:
                # `#1` may label a row, so only a line that is not a whole row is a comment.
                if not _COMMENT.match(text):
                    raise
        return Cells(
            np.array(numbers, int),
            np.array(values, float).reshape(len(kept), len(self.numeric)),
            {i: np.array([cells[i] for cells in kept], object) for i in self.textual},
        )

    def _whole_row(self, text: str, place: str) -> list[str] | None:
        """A row's cells, padded to the header's width. None for a line that is not a row."""
        names, used = self.header.names, (*self.numeric, *self.textual)
        cells = split(text, self.header.delimiter)
        repeats_header = len(cells) > used[0] and cells[used[0]].strip() == names[used[0]]
        if self.rest is not None:
            cells[self.rest :] = [" ".join(cells[self.rest : filled_width(cells)])]
        width = filled_width(cells)
        if not width or repeats_header or (0 in used and _COMMENT.match(text)):
            return None
        is_empty_frame = width <= min(self.numeric, default=0) and _DIGIT.match(text)
        too_few = len(cells) < self._fewest and not is_empty_frame
        too_few = too_few and not (len(cells) in self.ends and _DIGIT.search(text))
        if too_few or width > self._most:
            raise InputError(
                f"{place}: {text.strip()[:80]!r} has {len(cells) if too_few else width} cells "
                f"where {self._fewest if too_few else self._most} are expected, so its columns may "
                "have shifted. Mend or delete the line"
            )
        return cells + [""] * (len(names) - len(cells))

    def _number(self, cells: list[str], position: int, path: Path, line: int) -> float:
        try:
            return parse_number(cells[position], self.decimal if position in self._large else None)
        except ValueError:
            name = self.header.names[position]
            raise bad_cell(f"{path}, line {line}", cells[position], name, "a number") from None


def _load_numbers(
    text: str, delimiter: str, shape: tuple[int, int], kinds: dict[int, str]
) -> dict[int, NDArray[Any]] | None:
    """The columns in `kinds`, if `text` is `shape` numbers as JSON spells them."""
    if any(mark in text for mark in '"[{tl') or (delimiter != "," and "," in text):
        return None  # JSON's other values: strings, lists, objects, true, false and null.
    (rows, width), row_end = shape, ",null,"
    try:
        cells = from_json("[" + text.replace(delimiter, ",").replace("\n", row_end) + "]")
        ends = cells[width :: width + 1]
        if len(cells) + 1 != rows * (width + 1) or ends.count(None) != rows - 1:
            return None
        return {i: np.fromiter(cells[i :: width + 1], kind, rows) for i, kind in kinds.items()}
    except (ValueError, OverflowError):
        return None


def _load_cells(
    texts: list[str], delimiter: str, width: int, kinds: dict[int, str]
) -> dict[int, NDArray[Any]] | None:
    """The columns in `kinds`, if every line has `width` cells that fit them."""
    try:
        table = np.loadtxt(
            texts,
            [(str(i), kinds.get(i, "U1")) for i in range(width)],
            comments=None,
            delimiter=None if delimiter == " " else delimiter,
            quotechar='"',
            ndmin=1,
        )
    except ValueError:
        return None
    return {i: table[str(i)] for i in kinds} if len(table) == len(texts) else None


def filled_width(cells: list[str]) -> int:
    """How many cells there are, up to the last that holds something."""
    width = len(cells)
    while width and cells[width - 1].strip().lower() in ABSENT:
        width -= 1
    return width


def _holds_number(cells: list[str], position: int) -> bool:
    return position < len(cells) and re.fullmatch(r"[-+\d.,eE\s]+", cells[position]) is not None


def _first_column_counts(rows: list[list[str]]) -> bool:
    texts = [cells[0].strip() for cells in rows]
    if len(texts) < _ENOUGH_ROWS or not all(text.isdecimal() and len(text) < 18 for text in texts):
        return False
    return bool((np.diff([int(text) for text in texts]) == 1).all())
