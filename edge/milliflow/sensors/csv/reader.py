"""From a CSV or a JSON table, or a folder of them, to frames."""

import csv
import itertools
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.sensors.csv.header import TITLE_LINES, Header, find_header, first_row, split
from milliflow.sensors.csv.layouts import Layout, find_layout
from milliflow.sensors.csv.rows import Cells, Lines, read_lines
from milliflow.sensors.folders import Files
from milliflow.sensors.table.columns import columns_by_role
from milliflow.sensors.table.frames import read_table
from milliflow.sensors.table.rows import ORDINAL, Rows, spread

_SAMPLE_ROWS = 300


def read_csv(files: Files, config: Config) -> Generator[Frame, None, None]:
    """Stream the frames, after checking the first rows for signs of a misreading."""
    names = config.sensor.columns
    try:
        header, sample, path = _first_rows(files, names)
        layout = find_layout(header, sample, path)
        layout.parser.learn(sample, path)
        counted = _what_counts_frames(files, layout, sample)
        frames = layout.columns.frames + [ORDINAL] * bool(counted)
        columns = replace(layout.columns, frames=frames, names=header.names)
        with closing(_read_files(files, names, layout, counted)) as blocks:
            yield from read_table(blocks, columns, files.path, config.mount, layout.parser.decimal)
    except csv.Error as error:
        raise InputError(f"{files.path} cannot be split into cells: {error}") from None


def _first_rows(files: Files, names: Sequence[str] | None) -> tuple[Header, list[list[str]], Path]:
    """The header, and a sample of the rows, of the first file that has any."""
    problem = "is empty"
    for path in files.parts:
        with closing(_under_header(path, names)) as blocks:
            for header, lines in blocks:
                problem = "has a header but no rows"
                texts = itertools.islice(filter(str.strip, lines.texts), _SAMPLE_ROWS)
                cells = (split(text, header.delimiter) for text in texts if text[0] != "#")
                rows = [row for row in cells if "".join(row).strip(" -") and row != header.names]
                if rows or any(text.startswith("#") for text in lines.texts[:_SAMPLE_ROWS]):
                    return header, rows, path
    raise InputError(f"{files.path} {problem}")


def _under_header(
    path: Path, names: Sequence[str] | None
) -> Generator[tuple[Header, Lines], None, None]:
    with closing(read_lines(path)) as blocks:
        first = next(blocks, None)
        if first is None or not any(map(str.strip, first.texts)):
            return
        top = first.texts[:TITLE_LINES]
        header = find_header(top, path) if names is None else first_row(top, names, path)
        rest = first.texts[header.lines :]
        yield header, Lines(path, first.first + header.lines, rest, first.unfinished and bool(rest))
        yield from ((header, lines) for lines in blocks)


def _what_counts_frames(files: Files, layout: Layout, sample: list[list[str]]) -> str | None:
    """`row` or `file`, where each of those is a frame unless a column numbers them."""
    columns = layout.columns
    if layout.cloud:
        if columns.frames:
            return None
        # A tracker's log has a row for each person, and their times say which belong together.
        ids = columns_by_role(layout.parser.header.names)["track id"]
        people = {cell for row in sample for c in ids[:1] for cell in row[c.position :][:1]}
        return None if len(people) > 1 and columns.times else "row"
    labels = columns.frames or columns.times[:1]
    if any(column.name == "frame_id" for column in labels):  # In ROS, it names the axes.
        labels = [*labels, *columns.times]
    changes = any(len({tuple(row[c.position :][:1]) for row in sample}) > 1 for c in labels)
    return "file" if files.is_folder and not changes else None


def _read_files(
    files: Files, names: Sequence[str] | None, layout: Layout, counted: str | None
) -> Generator[Rows, None, None]:
    row_numbers = itertools.count()
    for path, file_number in zip(files.parts, files.numbers, strict=True):
        is_empty = True
        with closing(_under_header(path, names)) as blocks:
            for header, lines in blocks:
                if header[:2] != layout.parser.header[:2]:
                    raise InputError(f"{path} has other columns than the files before it")
                for cells in (cells for cells in layout.parser.parse(lines) if len(cells.lines)):
                    count, is_empty = len(cells.lines), False
                    if counted == "row":
                        cells.texts[ORDINAL.position] = np.fromiter(row_numbers, int, count)
                    elif counted == "file":
                        cells.texts[ORDINAL.position] = np.full(count, file_number, object)
                    yield _point_rows(cells, layout, f"{path}, line")
        if is_empty and counted == "file":
            labels = {column.position: np.array([""], object) for column in layout.columns.labels}
            labels[ORDINAL.position] = np.array([file_number], object)
            yield Rows(np.full((1, 5), np.nan), labels, np.ones(1, int), f"{path}, line")


def _point_rows(cells: Cells, layout: Layout, place: str) -> Rows:
    if layout.cloud is None:
        return Rows(spread(cells.numbers, layout.columns), cells.texts, cells.lines, place)
    clouds = [layout.cloud(cells, row, f"{place} {line}") for row, line in enumerate(cells.lines)]
    clouds = [cloud if len(cloud) else np.full((1, cloud.shape[1]), np.nan) for cloud in clouds]
    rows = np.repeat(np.arange(len(clouds)), [len(cloud) for cloud in clouds])
    labels = {position: texts[rows] for position, texts in cells.texts.items()}
    return Rows(spread(np.concatenate(clouds), layout.columns), labels, cells.lines[rows], place)
