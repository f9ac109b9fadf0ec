"""A recording that was saved as a folder of numbered files."""

import itertools
import os
import re
import shlex
from collections import defaultdict
from collections.abc import Iterator
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from milliflow.errors import InputError
from milliflow.sensors.table.cells import YEAR_FIRST

MAX_FILES = 500_000

_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_NOT_POINTS = re.compile(
    r"(?i)[.~].*|__macosx|(readme|licen[cs]e|notes?)([-_ ][^.]*)?(\.txt)?|index\.csv|thumbs\.db"
    r"|.*\.(cfg|md|png|jpe?g|mp4|mov|avi|pdf|py|ipynb|m|ya?ml|toml|ini|xml|zip|jsonl|html)"
)


class Files(NamedTuple):
    """What the user named, and the files that hold it, in order."""

    path: Path
    parts: list[Path]
    numbers: list[str]
    """Each part's number: one from its name or, failing that, its place in the order."""

    @classmethod
    def single(cls, path: Path) -> "Files":
        return cls(path, [path], ["0"])

    @property
    def is_folder(self) -> bool:
        return self.parts[0] != self.path


def list_folder(folder: Path) -> tuple[list[str], list[str]]:
    """The names of the files that may hold points, and of the subfolders."""
    with os.scandir(folder) as listing:
        entries = list(itertools.islice(listing, MAX_FILES + 1))
    if len(entries) > MAX_FILES:
        raise InputError(f"{folder} holds more than {MAX_FILES:,} files, the limit")
    entries = [entry for entry in entries if not _NOT_POINTS.fullmatch(entry.name)]
    return [e.name for e in entries if e.is_file()], [e.name for e in entries if e.is_dir()]


def files_under(folder: Path, but: set[Path]) -> Iterator[Path]:
    """The files that may hold points, at any depth."""
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        subfolders[:] = itertools.filterfalse(_NOT_POINTS.fullmatch, subfolders)
        paths = (Path(parent, name) for name in names if not _NOT_POINTS.fullmatch(name))
        yield from (path for path in paths if path not in but and path.is_file())


def without_later_parts(paths: list[Path]) -> list[Path]:
    """Leave out the files of a rotated recording that replay reads on into from an earlier one."""
    later: set[Path] = set()
    # The first part's name has no number, so it is the shortest.
    for path in sorted((p for p in paths if p.suffix == ".mcap"), key=lambda p: (len(p.name), p)):
        from milliflow.recording.series import rest_of_run

        later.update([] if path in later else rest_of_run(path))
    return [path for path in paths if path not in later]


def not_one_stream(folder: Path, cause: str) -> InputError:
    return InputError(
        f"{folder} is not one recording: {cause}. Name one file, or process them one by one with "
        f"`milliflow run {shlex.quote(str(folder))} --each --out FOLDER`"
    )


def numbered_files(folder: Path, names: list[str]) -> Files:
    """The one series among the `names` in `folder` that differ only in their numbers."""
    names_from_pattern = defaultdict(list)
    for name in names:
        stem, suffix = os.path.splitext(name)  # noqa: PTH122 (Path is slow in bulk.)
        if numbers := _NUMBER.findall(stem):
            names_from_pattern[_NUMBER.sub("N", stem) + suffix.lower()].append((numbers, name))
    # A lone file beside a series, such as labels_2024.txt, is not part of the recording.
    patterns = [p for p, series in names_from_pattern.items() if len(series) > 1 or len(names) == 1]
    if not patterns:
        cause = "it is neither a ROS 2 bag nor a folder of numbered files, such as 1.csv and 2.csv"
        raise not_one_stream(folder, cause)
    if len(patterns) > 1:
        listed = ", ".join(sorted(patterns)[:5])
        raise not_one_stream(folder, f"it holds more than one series of numbered files: {listed}")
    series = sorted(names_from_pattern[patterns[0]], key=lambda item: list(map(Decimal, item[0])))
    names = [name for _, name in series]
    return Files(folder, [folder / name for name in names], _numbers(series))


def _numbers(series: list[tuple[list[str], str]]) -> list[str]:
    """Each file's date, or else the longest of its numbers that rises from file to file."""
    dates = [found[0] for _, name in series if (found := YEAR_FIRST.search(name))]
    dates = [date.rstrip("._-") for date in dates]
    if len(set(dates)) == len(series) > 1:
        return dates
    rising = [
        list(numbers)
        for numbers in zip(*(numbers for numbers, _ in series), strict=True)
        if len(numbers) > 1 and all(a < b for a, b in itertools.pairwise(map(Decimal, numbers)))
    ]
    places = [str(place) for place in range(len(series))]
    return max(rising, key=lambda numbers: len(numbers[0]), default=places)
