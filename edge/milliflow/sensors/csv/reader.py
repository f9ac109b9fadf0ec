"""From a CSV, or a folder of them, to frames."""

import csv
import itertools
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.sensors.csv.header import TITLE_LINES, Header, find_header, first_row, split
from milliflow.sensors.csv.layouts import Layout, find_layout
from milliflow.sensors.csv.rows import Lines, read_lines
from milliflow.sensors.folders import Files
from milliflow.sensors.source import Source
from milliflow.sensors.table.columns import columns_by_role
from milliflow.sensors.table.frames import read_table
from milliflow.sensors.table.rows import ORDINAL, Rows, empty_frame, spread

_SAMPLE_ROWS = 300


def open_csv(files: Files, config: Config) -> Source:
    """Stream the frames, after checking the first rows for signs of a misreading."""
    return Source(None, _frames(files, config.sensor.columns, mounted=config.mount.turns_axes))


def _frames(
    files: Files, names: Sequence[str] | None, *, mounted: bool
) -> Generator[Frame, None, None]:
    try:
        header, sample, path = _first_rows(files, names)
        layout = find_layout(header, sample, path)
        layout.parser.learn(sample, path)
        columns, counted = layout.columns, _what_counts_frames(files, layout, sample)
        if counted:
            columns = replace(columns, frames=[*columns.frames, ORDINAL])
        with closing(_read_files(files, names, layout, counted)) as blocks:
            decimal = layout.parser.decimal
            yield from read_table(blocks, columns, files.path, mounted=mounted, decimal=decimal)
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
                rows = [split(text, header.delimiter) for text in texts if text[0] != "#"]
                rows = [
                    cells for cells in rows if "".join(cells).strip(" -") and cells != header.names
                ]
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
        yield header, Lines(path, header.lines + 1, rest, first.unfinished and bool(rest))
        yield from ((header, lines) for lines in blocks)


def _what_counts_frames(files: Files, layout: Layout, sample: list[list[str]]) -> str | None:
    """`row` or `file`, where each of those is a frame unless a column numbers them."""
    columns = layout.columns
    if layout.clouds:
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
        for rows, counts in _read_file(path, names, layout):
            if counted == "row":
                numbers = np.fromiter(row_numbers, int, len(counts))
                rows.labels[ORDINAL.position] = np.repeat(numbers, counts)
            elif counted == "file":
                rows.labels[ORDINAL.position] = np.full(len(rows.lines), file_number, object)
            is_empty = is_empty and not len(rows.lines)
            yield rows
        if is_empty and counted == "file":
            yield empty_frame(file_number, layout.columns, path)


def _read_file(
    path: Path, names: Sequence[str] | None, layout: Layout
) -> Iterator[tuple[Rows, list[int]]]:
    """Blocks of points, each with how many of them each of the file's rows gave."""
    columns, parser, to_clouds = layout
    with closing(_under_header(path, names)) as blocks:
        for header, lines in blocks:
            if header[:2] != parser.header[:2]:
                raise InputError(f"{path} has other columns than the files before it")
            for cells in parser.parse(lines):
                labels = {c.position: cells.texts[c.position] for c in columns.labels}
                if to_clouds is None:
                    values = spread(cells.numbers, columns)
                    yield Rows(values, labels, cells.lines, f"{path}, line"), []
                elif clouds := to_clouds(cells, path):
                    counts = [len(cloud) for cloud in clouds]
                    labels = {i: np.repeat(texts, counts) for i, texts in labels.items()}
                    numbers = np.repeat(cells.lines, counts)
                    yield Rows(np.concatenate(clouds), labels, numbers, f"{path}, line"), counts
