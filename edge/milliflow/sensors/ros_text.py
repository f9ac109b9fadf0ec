"""The text that `rostopic echo` and `ros2 topic echo` print for a radar's topic.

A message is one point, as in TI's RadarScan and the RadHAR dataset, or a frame with lists of them.
The text is YAML, but its few forms are matched directly because a YAML parser is far slower.
"""

import itertools
import math
import re
from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from milliflow.config import Mount
from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.sensors.folders import Files
from milliflow.sensors.source import DropCounts, Source
from milliflow.sensors.table.columns import (
    Columns,
    columns_by_role,
    find_columns,
    is_not_a_point,
    missing_axes,
)
from milliflow.sensors.table.frames import read_table
from milliflow.sensors.table.grouping import number_or_nan
from milliflow.sensors.table.rows import ORDINAL, STAMP, Rows, spread

MAX_MESSAGE_BYTES = 1 << 24

_BLOCK_BYTES = 1 << 20
_BLOCK_ROWS = 4096
_SAMPLE_MESSAGES = 200
_SEPARATOR = b"\n---"
# A field's value is the rest of its line, and any lines under it that are a list of numbers. A
# line with no end may be cut, so it does not match.
_FIELD = rb"\n[ -]*(%b):(.*(?:\n *- (?:[-+.\d]|nan|inf).*)*)(?=\n)"
_ANY_FIELD = re.compile(_FIELD % rb"\w+")
_LIST_ITEM = re.compile(rb"(?!- )[^\s,\[\]]+")
# A field with fields or items under it, which are indented further or start with a dash.
_BLOCK = rb"\n( *)(?:%b): *\r?(?:\n\1[ -](?!--).*)+"
_PARENT = re.compile(rb"\n *(\w+): *\r?(?=\n)")
_VECTORS = (b"velocity", b"acceleration", b"size", b"orientation", b"twist")
# sensor_msgs/PointCloud names each of its lists in a field of its own.
_CHANNEL = re.compile(rb"name: *[\"']?(\w+)[\"']?\s+values:")
_STAMP_KEYS = ((b"secs", b"nsecs"), (b"sec", b"nanosec"))


def open_echo(files: Files) -> Source:
    """A message that is cut off or damaged is left out, and counted in skipped bytes."""
    losses = DropCounts()
    return Source("ti", _frames(files, losses), losses=losses)


def _frames(files: Files, losses: DropCounts) -> Generator[Frame, None, None]:
    with closing(_messages(files.parts)) as messages:
        head = list(itertools.islice(messages, _SAMPLE_MESSAGES))
        layout = _Layout(head, files.path)
        blocks = _blocks(itertools.chain(head, messages), layout, files.path, losses)
        yield from read_table(blocks, layout.columns, files.path, Mount())


class _Layout:
    """The fields of a topic's messages, as its first ones show them."""

    def __init__(self, head: list[bytes], origin: Path) -> None:
        self._has_channels = any(map(_CHANNEL.search, head))
        self._others = _other_vectors(head)
        samples = [_lists(_ANY_FIELD.findall(self._tidy(message))) for message in head]
        fullest = max(([k for k, v in s.items() if v] for s in samples), key=len, default=[])
        if b"point_step" in fullest:
            raise InputError(
                f"{origin} is an echo of PointCloud2, whose points are packed bytes. Record the "
                "topic to a bag, and give that"
            )
        self._stamp = next((keys for keys in _STAMP_KEYS if set(keys) <= set(fullest)), ())
        keys = [key for key in fullest if key not in self._stamp]
        names = [key.decode() for key in keys]
        if self._others and missing_axes(columns_by_role(names)):
            raise InputError(
                f"{origin} holds a tracker's targets, and no point cloud. Echo the radar's points"
            )
        columns = find_columns(names, origin)
        self.value_keys = [keys[column.position] for column in columns.values if column]
        sizes = [len(sample.get(self.value_keys[0], ())) for sample in samples]
        self._has_lists = sum(size > 1 for size in sizes) > sizes.count(1) / 10
        self.columns = self._with_frames(columns)
        self.label_positions = [c.position for c in self.columns.labels if c.position >= 0]
        self._label_keys = [keys[position] for position in self.label_positions]
        wanted = [*self._stamp, *self._label_keys, *self.value_keys]
        self._fields = re.compile(_FIELD % b"|".join(wanted))

    def _tidy(self, message: bytes) -> bytes:
        """Leave out the x, y and z that are not a point's, and put each list under its name."""
        if self._others:
            message = self._others.sub(b"", message)
        return _CHANNEL.sub(rb"\1:", message) if self._has_channels else message

    def _with_frames(self, columns: Columns) -> Columns:
        columns = replace(columns, times=[STAMP, *columns.times], ros=True, doppler_in_mps=True)
        if self._has_lists:
            return replace(columns, frames=[ORDINAL], index=None)
        # `frame_id` names the axes, and `seq` counts messages, which here are points.
        frames = [column for column in columns.frames if column.name not in ("frame_id", "seq")]
        return replace(columns, frames=frames)

    def parse(self, message: bytes) -> tuple[list[float], list[tuple[float, ...]]]:
        """A message's time and labels, and its points. Raises if it is not whole."""
        pairs = self._fields.findall(self._tidy(message))
        fields = dict(pairs)
        if self._has_lists:
            lists = _lists(pairs)
            points = list(
                zip(*(map(float, lists.get(k, ())) for k in self.value_keys), strict=True)
            )
            if not message.endswith(_SEPARATOR):
                raise ValueError("the lists may be cut short")
        elif len(fields) < len(pairs):
            raise ValueError("two messages have run together")
        else:
            points = [tuple([float(fields[key].strip(b" []\r")) for key in self.value_keys])]
        stamp = [float(fields[key]) for key in self._stamp] or [0, 0]
        labels = [number_or_nan(fields[key].decode(), ".") for key in self._label_keys]
        # Drivers often leave the stamp at zero.
        return [stamp[0] + stamp[1] / 1e9 or math.nan, *labels], points


def _other_vectors(head: list[bytes]) -> re.Pattern[bytes] | None:
    """A pattern for any fields that hold a track's x, y and z, or a velocity's."""
    text = b"".join(head)
    parents = sorted(set(_PARENT.findall(text)))
    has_points = b"points" in parents or b"detections" in parents
    names = [
        name
        for name in parents
        # Some drivers call their points targets.
        if (name in _VECTORS or is_not_a_point(name.decode()))
        and (has_points or not name.startswith(b"target"))
        and any(b" x:" in block[0] for block in re.finditer(_BLOCK % name, text))
    ]
    return re.compile(_BLOCK % b"|".join(names)) if names else None


def _blocks(
    messages: Iterator[bytes], layout: _Layout, origin: Path, losses: DropCounts
) -> Iterator[Rows]:
    positions = [ORDINAL.position, STAMP.position, *layout.label_positions]
    no_point, found_any = [(math.nan,) * len(layout.value_keys)], False
    numbered = enumerate(messages)
    while True:
        points: list[tuple[float, ...]] = []
        labels: list[list[float]] = []
        for number, message in numbered:
            try:
                cells, found = layout.parse(message)
            except (KeyError, ValueError):
                losses.skipped_bytes += len(message)
                continue
            points += found or no_point
            labels += [[number, *cells]] * max(len(found), 1)
            if len(points) >= _BLOCK_ROWS:
                break
        if not points:
            break
        found_any, table = True, np.array(labels, float).T
        values, by_position = np.array(points), dict(zip(positions, table, strict=True))
        counted = table[0].astype(int) + 1
        yield Rows(spread(values, layout.columns), by_position, counted, f"{origin}, message")
    if not found_any:
        needed = b", ".join(layout.value_keys).decode()
        raise InputError(f"{origin} has no whole message. Each needs {needed}")


def _lists(pairs: list[tuple[bytes, bytes]]) -> dict[bytes, list[bytes]]:
    """Every value under each name, whether the name is repeated or stands over a list."""
    lists: dict[bytes, list[bytes]] = {}
    for key, value in pairs:
        lists.setdefault(key, []).extend(_LIST_ITEM.findall(value))
    return lists


def _messages(paths: list[Path]) -> Generator[bytes, None, None]:
    """Each message's text, from a newline to its separator, which the last one may lack."""
    for path in paths:
        with path.open("rb") as file:
            rest = b"\n"
            while block := file.read(_BLOCK_BYTES):
                *whole, rest = (rest + block).split(_SEPARATOR)
                yield from (message + _SEPARATOR for message in whole if message.strip())
                if len(rest) > MAX_MESSAGE_BYTES:
                    raise InputError(
                        f"{path} has a message of over {MAX_MESSAGE_BYTES >> 20} MiB, the limit"
                    )
            if rest.strip():
                yield rest
