"""A recording that was saved as a folder of numbered files."""

import itertools
import os
import re
from collections import defaultdict
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

from milliflow.errors import InputError
from milliflow.sensors.table.cells import YEAR_FIRST

MAX_FILES = 500_000

_NUMBER = re.compile(r"[0-9]+(?:\.[0-9]+)?")
_NOT_POINTS = ".cfg .md .png .jpg .jpeg .mp4 .avi .pdf .py .ipynb .m .yaml .toml .xml .zip"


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


def numbered_files(folder: Path) -> Files:
    """The one series of files in `folder` whose names differ only in their numbers."""
    names_from_pattern = defaultdict(list)
    with os.scandir(folder) as entries:
        for count, entry in enumerate(entries):
            if count == MAX_FILES:
                raise InputError(f"{folder} holds more than {MAX_FILES:,} files, the limit")
            stem, suffix = os.path.splitext(entry.name)  # noqa: PTH122 (Path is slow in bulk.)
            wanted = entry.name[0] != "." and suffix.lower() not in _NOT_POINTS.split()
            if wanted and _NUMBER.search(stem) and entry.is_file():
                pattern = _NUMBER.sub("N", stem) + suffix.lower()
                names_from_pattern[pattern].append((_NUMBER.findall(stem), entry.name))
    # A lone file beside a series, such as notes_2024.txt, is not part of the recording.
    patterns = [pattern for pattern, names in names_from_pattern.items() if len(names) > 1]
    patterns = patterns or list(names_from_pattern)
    if not patterns:
        raise InputError(
            f"{folder} is neither a ROS 2 bag nor a folder of numbered files, such as 1.csv and "
            "2.csv. Name a file in it"
        )
    if len(patterns) > 1:
        raise InputError(
            f"{folder} holds more than one series of numbered files: "
            f"{', '.join(sorted(patterns)[:5])}. Name one file, or give each series its own folder"
        )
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
