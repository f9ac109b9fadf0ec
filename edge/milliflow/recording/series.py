"""What a recording's file says about itself, and how its files are named.

`walk.mcap` goes on in `walk.0001.mcap`, `walk.0002.mcap` and so on.
"""

import itertools
import json
import re
import struct
from pathlib import Path
from typing import Any

from mcap.exceptions import McapError
from mcap.records import Metadata

from milliflow.bundle import PlainName
from milliflow.errors import InputError
from milliflow.recording.records import RecordFile
from milliflow.recording.topics import METADATA
from milliflow.schema import Strict, check_format_version, validate

FORMAT_VERSION = 3
"""2 added the room's settings, the state of the frame queue and steps of the clock.
3 added the settings of alerts, beds and a provisional mount."""


class FileInfo(Strict):
    """The metadata at the start of each file."""

    format_version: int = FORMAT_VERSION
    run: str
    """The same in all the files of one unbroken run."""
    name: str
    """The name under which the file was written."""
    part: int
    live: bool
    sensor: PlainName | None
    sensor_settings: dict[str, Any]
    settings: dict[str, Any]
    """The settings that shape results, which replay takes up."""


def read_info(path: Path) -> FileInfo | None:
    """None for a file that is not one of our recordings."""
    try:
        with RecordFile(path) as file:
            _, record = itertools.islice(file.records(limit_bytes=1 << 22), 2)
        if not isinstance(record, Metadata) or record.name != METADATA:
            return None
        values = json.loads(record.metadata["about"])
        values["format_version"] = int(values["format_version"])
    except (
        McapError,
        struct.error,
        ValueError,
        KeyError,
        TypeError,
        OverflowError,
        RecursionError,
    ):
        return None
    check_format_version(values, FORMAT_VERSION, path)
    return validate(FileInfo, values, f"{path} is damaged")


class Series:
    """The files that follow from one name."""

    def __init__(self, first: Path) -> None:
        self.first = first

    def path(self, part: int) -> Path:
        return self.first.with_stem(f"{self.first.stem}.{part:04d}") if part else self.first

    def matching_files(self) -> dict[int, Path]:
        """Every file with one of the series' names, ours or not, by part number."""
        stem, suffix = map(re.escape, (self.first.stem, self.first.suffix))
        pattern = re.compile(rf"{stem}(?:\.(\d{{4,}}))?{suffix}")
        entries = self.first.parent.iterdir() if self.first.parent.is_dir() else ()
        matches = ((pattern.fullmatch(path.name), path) for path in entries)
        return dict(sorted((int(match[1] or 0), path) for match, path in matches if match))

    def own_files(self) -> list[Path]:
        return [path for part, path in self.matching_files().items() if is_own(path, part)]


def is_own(path: Path, part: int | None = None) -> bool:
    """Whether we recorded `path` under the name that it still has. Nothing else is ever pruned."""
    info = None if path.is_symlink() else _info_or_none(path)
    return info is not None and info.name == path.name and part in (None, info.part)


def rest_of_run(path: Path) -> list[Path]:
    """The files in which the run that `path` holds went on."""
    if (info := _info_or_none(path)) is None:
        return []
    first = path.with_stem(re.sub(r"(?<=.)\.\d{4,}$", "", path.stem)) if info.part else path
    return [
        other
        for part, other in Series(first).matching_files().items()
        if part > info.part
        and (later := _info_or_none(other))
        and (later.run, later.part) == (info.run, part)
    ]


def _info_or_none(path: Path) -> FileInfo | None:
    try:
        return read_info(path) if path.is_file() else None
    except (OSError, InputError):
        return None
