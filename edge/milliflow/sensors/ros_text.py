"""The text that `rostopic echo` prints for TI's RadarScan topic, as in the RadHAR dataset."""

from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np

from milliflow.arrays import Floats
from milliflow.errors import InputError
from milliflow.frames import MAX_POINTS, Frame
from milliflow.sensors.source import DropCounts, Source

_KEYS = (b"point_id", b"secs", b"nsecs", b"x", b"y", b"z", b"velocity", b"intensity")
_LONGEST_LINE = 1024


def from_ros_axes(xyz: Floats) -> Floats:
    """From x forward and y left, to x right and y forward."""
    return np.column_stack([0.0 - xyz[:, 1], xyz[:, 0], xyz[:, 2]])


def open_echo(path: Path) -> Source:
    """Each record is a point. Frames have times but no numbers, and empty ones were never sent."""
    losses = DropCounts()
    return Source("ti", _frames(path, losses), losses=losses)


def _frames(path: Path, losses: DropCounts) -> Generator[Frame, None, None]:
    rows: list[list[float]] = []
    for row in _records(path, losses):
        if rows and row[0] <= rows[-1][0]:
            yield _frame(rows)
            rows = []
        rows.append(row)
        if len(rows) > MAX_POINTS:
            raise InputError(f"{path} has a frame of more than {MAX_POINTS:,} points")
    if not rows:
        names = ", ".join(key.decode() for key in _KEYS)
        raise InputError(f"{path} has no whole record. Each needs {names}")
    yield _frame(rows)


def _frame(rows: list[list[float]]) -> Frame:
    table = np.array(rows)
    time_s = rows[0][1] + rows[0][2] / 1e9
    with np.errstate(over="ignore"):
        return Frame(time_s or None, from_ros_axes(table[:, 3:6]), table[:, 7], table[:, 6])


def _records(path: Path, losses: DropCounts) -> Iterator[list[float]]:
    record: dict[bytes, bytes] = {}
    size = 0
    with path.open("rb") as file:
        while True:
            line = file.readline(_LONGEST_LINE)
            size += len(line)
            key, _, value = line.partition(b":")
            key = key.strip()
            if key in _KEYS and value.endswith(b"\n"):
                record[key] = value
            elif key == b"---" or (record and not line):
                try:
                    yield [float(record[key]) for key in _KEYS]
                except (KeyError, ValueError):
                    losses.skipped_bytes += size
                record, size = {}, 0
            if not line:
                return
