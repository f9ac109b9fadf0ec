"""`index.csv`: what is known about each recording in a folder of clips."""

import csv
import io
import logging
import math
import re
import unicodedata
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import Field

from milliflow.config.room import Name
from milliflow.errors import InputError
from milliflow.schema import Strict, validate
from milliflow.sensors.table.cells import ABSENT, parse_number

logger = logging.getLogger(__name__)

INDEX = "index.csv"
MAX_BYTES = 16 << 20

_DELIMITERS = ",;\t|"
_NAMES = {
    "file": "file filename filepath path clip recording",
    "subject": "subject subjectid person participant",
    "activity": "activity label class",
    "people": "people persons peoplecount numpeople numberofpeople",
    "height_m": "height mountheight radarheight",
    "tilt_deg": "tilt mounttilt radartilt",
    "distance_m": "distance",
    "rate_hz": "rate framerate fps",
    "note": "note notes comment comments",
}
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001, "ft": 0.3048}
_UNITS: dict[str, dict[str, float]] = {
    "people": {},
    "height_m": _METRES,
    "distance_m": _METRES,
    "tilt_deg": {"deg": 1.0, "degrees": 1.0, "°": 1.0, "rad": 180 / math.pi},
    "rate_hz": {"hz": 1.0},
}
"""The numeric columns, each with the factor from a unit to the column's own."""


class IndexRow(Strict):
    """One recording's row. None is a blank cell, or a column that the index does not have."""

    file: str
    subject: Name | None = None
    activity: Name | None = None
    people: Annotated[int, Field(ge=0, le=100)] | None = 1
    """Without the column, every clip is taken to show one person."""
    height_m: Annotated[float, Field(ge=0, le=20)] | None = None
    tilt_deg: Annotated[float, Field(ge=-90.1, le=90.1)] | None = None
    """Positive looks down."""
    distance_m: Annotated[float, Field(ge=0, le=50)] | None = None
    rate_hz: Annotated[float, Field(gt=0, le=1000)] | None = None
    note: str | None = None


class _Column(NamedTuple):
    field: str
    scale: float


_COLUMN_FROM_NAME = {
    name + unit: _Column(field, scale)
    for field, names in _NAMES.items()
    for name in names.split()
    for unit, scale in ({"": 1.0} | _UNITS.get(field, {})).items()
}


def read_index(path: Path) -> dict[int, IndexRow]:
    """The rows by line number, less titles, blank rows, comments and repeats of the header."""
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MB, so it is not an index of clips")
    text = unicodedata.normalize("NFC", path.read_text(encoding="utf-8-sig", errors="replace"))
    for delimiter in _DELIMITERS:
        reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
        try:
            lines = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
        except csv.Error:
            continue
        for number, header in lines:
            if len(columns := _columns(header)) > 1 and "file" in _fields(columns):
                _check_header(path, header, columns)
                return {
                    line: _row(f"{path}, line {line}", cells, header, columns)
                    for line, cells in lines
                    if line > number and any(cells) and cells != header and cells[0][:1] != "#"
                }
    raise InputError(
        f"{path} has no header that names `file` and at least one of {', '.join([*_NAMES][1:])}. "
        "Add one, and save the file as CSV in UTF-8"
    )


def _columns(header: list[str]) -> dict[int, _Column]:
    names = (re.sub(r"[\W_]", "", cell.casefold()) for cell in header)
    return {i: _COLUMN_FROM_NAME[name] for i, name in enumerate(names) if name in _COLUMN_FROM_NAME}


def _fields(columns: dict[int, _Column]) -> list[str]:
    return [column.field for column in columns.values()]


def _check_header(path: Path, header: list[str], columns: dict[int, _Column]) -> None:
    for field in _NAMES:
        names = [repr(header[i]) for i, column in columns.items() if column.field == field]
        if len(names) > 1:
            raise InputError(
                f"{path} is ambiguous: {' and '.join(names)} could each be {field}. Rename one"
            )
    if ignored := [name for i, name in enumerate(header) if name and i not in columns]:
        logger.warning(
            "%s: ignoring the columns %s. The known ones are %s",
            path,
            ", ".join(ignored),
            ", ".join(_NAMES),
        )


def _row(place: str, cells: list[str], header: list[str], columns: dict[int, _Column]) -> IndexRow:
    if any(cells[len(header) :]):
        raise InputError(
            f"{place} has {len(cells)} cells under {len(header)} names. "
            "Put quotes round any cell that holds a comma"
        )
    values: dict[str, str | float | None] = {}
    for position, column in columns.items():
        text = cells[position] if position < len(cells) else ""
        try:
            values[column.field] = _number(text, column) if column.field in _UNITS else text or None
        except ValueError:
            raise InputError(
                f"{place}: {text[:40]!r} under {header[position]!r} is not a number. "
                "Correct it, or leave it blank"
            ) from None
    if str(values.get("subject")).lower() in ABSENT:
        values["subject"] = None
    if values["file"] is None:
        raise InputError(f"{place} names no file. Fill it in, or delete the line")
    return validate(IndexRow, values, place)


def _number(text: str, column: _Column) -> float | None:
    """A unit in the cell, as in `150 cm`, takes the place of the column's."""
    scale = column.scale
    if (found := re.fullmatch(r"(.*\d)\s*(\D+)", text)) and found[2] in _UNITS[column.field]:
        text, scale = found[1], _UNITS[column.field][found[2]]
    value = parse_number(text)
    return None if math.isnan(value) else round(value * scale, 9)
