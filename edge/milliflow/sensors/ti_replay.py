"""The `replay_N.json` files that TI's Applications Visualizer saves.

A file holds the `.cfg` and a list of frames. Each point is x, y, z, Doppler, SNR, noise and track.

The visualiser tilts and raises the points before it saves them, so the reader undoes that. Frames
that several files repeat are read once.
"""

import json
import logging
import math
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from milliflow.arrays import Floats
from milliflow.config import Mount
from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.sensors.folders import Files
from milliflow.sensors.frame_numbers import NumberCheck
from milliflow.sensors.source import DropCounts, Source
from milliflow.sensors.table.cells import parse_time
from milliflow.sensors.table.clock import unix_scale
from milliflow.sensors.ti.placement import sensor_position

logger = logging.getLogger(__name__)

MAX_BYTES = 1 << 28
"""Each file is loaded whole."""


class _NotJsonError(InputError):
    pass


class _Replay(NamedTuple):
    commands: list[str]
    entries: list[Any]


def open_replay(files: Files) -> Source:
    """The points come out in the sensor's axes, as they would from the board itself."""
    first, losses = _load(files.parts[0]), DropCounts()
    settings = {"cfg": first.commands} if first.commands else {}
    return Source("ti", _frames(files, [first], losses), settings, losses)


def _frames(
    files: Files, loaded: list[_Replay], losses: DropCounts
) -> Generator[Frame, None, None]:
    # The visualiser copies each frame's number from the UART, damaged or not.
    numbers, has_points = NumberCheck(losses, hold_first=True), False
    for frame in _read_files(files, loaded):
        if frame is None:
            numbers.count_undecodable()
            continue
        has_points = has_points or len(frame.xyz) > 0
        yield from [*numbers.flush(), frame] if frame.number is None else numbers.add(frame)
    if not has_points:
        raise InputError(
            f"{files.path} has no pointCloud in any whole frame. Tracks alone are not read: "
            "record with the point cloud switched on"
        )
    yield from numbers.flush()


def _read_files(files: Files, loaded: list[_Replay]) -> Iterator[Frame | None]:
    """None is a frame that the visualiser could not parse. `loaded` gives up the first file."""
    opening, done = None, 0
    for path in files.parts:
        try:
            commands, entries = loaded.pop() if loaded else _load(path)
        except _NotJsonError:
            if path != files.parts[-1]:
                raise
            logger.warning("%s is cut short, and left out: it was still being saved", path)
            break
        # Most versions never clear their list, so each file repeats all the files before it.
        start = _identity(entries[0])
        done = done if start == opening and len(entries) >= done else 0
        yield from _read_entries(entries, done, _display_pose(commands), path)
        opening, done = start, len(entries)


def _identity(entry: Any) -> Any:
    data = entry.get("frameData") if isinstance(entry, dict) else None
    return (entry.get("timestamp"), data.get("frameNum")) if isinstance(data, dict) else None


def _read_entries(
    entries: list[Any], first: int, pose: Floats, path: Path
) -> Iterator[Frame | None]:
    for place, entry in enumerate(entries[first:], start=first):
        try:
            data = entry["frameData"]
            if float(data.get("error") or 0):
                yield None
                continue
            points = np.asarray(data.get("pointCloud", ()), float)
            count = int(data.get("numDetectedPoints", len(points)))
            points = points[:count] if points.size else np.empty((0, 5))
            stamp = parse_time(str(entry.get("timestamp")))
            with np.errstate(all="ignore"):
                xyz = points[:, :3]
                # The visualiser moves each frame's points in place, for display, after it has
                # kept them. A file is saved before its last frame is displayed.
                if place < len(entries) - 1:
                    xyz = (xyz - pose[:, 3]) @ pose[:, :3]
                frame = Frame(
                    stamp * (unix_scale(stamp) or 1e-3) if math.isfinite(stamp) else None,
                    xyz,
                    points[:, 4] if points.shape[1] > 4 else None,
                    points[:, 3],
                    data.get("frameNum"),
                )
        except (AttributeError, LookupError, TypeError, ValueError, OverflowError) as error:
            raise InputError(
                f"{path}: frame {place + 1} is not as TI's visualiser saves it ({error!r:.100})"
            ) from None
        yield frame


def _display_pose(commands: list[str]) -> Floats:
    """(3, 4): the tilt and height that the visualiser gave the points. It ignores any x and y."""
    pose = (sensor_position(commands) or Mount()).room_from_sensor
    pose[:2, 3] = 0
    return pose


def load_json(path: Path) -> Any:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 20} MiB, which is the limit for JSON")
    try:
        return json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise _NotJsonError(f"{path} is damaged or cut short: {error}") from None


def _load(path: Path) -> _Replay:
    content = load_json(path)
    entries = content.get("data") if isinstance(content, dict) else content
    if not isinstance(entries, list) or not entries:
        raise InputError(f"{path} has no list of frames under 'data', as TI's visualiser saves")
    cfg = content.get("cfg") if isinstance(content, dict) else None
    lines = cfg if isinstance(cfg, list) else str(cfg or "").splitlines()
    commands = (" ".join(str(line).split("%")[0].split()) for line in lines)
    return _Replay(list(filter(None, commands)), entries)
