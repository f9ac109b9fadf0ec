"""Whether a folder's numbered files are one recording in parts, or separate recordings."""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.sensors.source import Source
from milliflow.sensors.table.clock import unix_scale

_SAMPLE_FILES = 8
_LONGEST_GAP_FRAMES = 30
_LONGEST_GAP_S = 3.0
_COUNTER_WRAP = 1 << 16

Opener = Callable[[Path], Source]


class _Extent(NamedTuple):
    """A file's first and last frames, and the longest steps between any two that are neighbours."""

    path: Path
    first: Frame
    last: Frame
    gap_frames: int
    gap_s: float


def find_break(parts: list[Path], open_part: Opener, *, from_ti_visualiser: bool) -> str | None:
    """Why the files are not one stream, or None if they are. It may read every one of them.

    TI's visualiser may leave a part that is cut short, or one that repeats all those before it.
    """
    parts = [path for path in parts if path.stat().st_size]
    with _quiet():
        sample = parts[:: max(1, len(parts) // _SAMPLE_FILES)]
        if not first_with_frames(sample, open_part, 2):
            return None  # A file for each frame, which its name numbers.
        before, unreadable, any_joined, skipped = None, None, False, False
        for path in parts:
            extent = _extent(path, open_part)
            if extent is None:  # Reading the folder will say why, if that matters.
                unreadable, skipped = path.name, True
                continue
            if before is not None:
                repeats = from_ti_visualiser and _start_together(before, extent)
                lost_part = from_ti_visualiser and skipped
                if not (repeats or _carries_on(before, extent, any_gap=lost_part)):
                    between = f"{unreadable} cannot be read, " if skipped else ""
                    return between + _describe(before, extent)
                any_joined = True
            before, skipped = extent, False
    if unreadable and not (any_joined or from_ti_visualiser):
        return f"{unreadable} cannot be read, so nothing shows that it belongs with the rest"
    return None


def _carries_on(before: _Extent, after: _Extent, *, any_gap: bool) -> bool:
    """Loggers leave out empty frames, so a gap may be as long as any within either file."""
    last, first = before.last, after.first
    if last.number is not None and first.number is not None:
        step, longest = first.number - last.number, max(before.gap_frames, after.gap_frames)
        if step % _COUNTER_WRAP <= longest or (any_gap and step > 0):
            return True
    if last.time_s is None or first.time_s is None:
        return False
    return 0 <= first.time_s - last.time_s <= max(before.gap_s, after.gap_s)


def _start_together(before: _Extent, after: _Extent) -> bool:
    """By the host's clock, since separate captures all start at the same frame number."""
    time_s = before.first.time_s
    return time_s is not None and time_s == after.first.time_s and unix_scale(time_s) == 1


def _describe(before: _Extent, after: _Extent) -> str:
    end, start = _place(before.last), _place(after.first)
    if not (end and start):
        return f"no frame number or time shows that {after.path.name} follows {before.path.name}"
    return f"{before.path.name} ends at {end}, and {after.path.name} starts at {start}"


def _place(frame: Frame) -> str:
    number = [] if frame.number is None else [f"frame {frame.number}"]
    return " and ".join(number + ([] if frame.time_s is None else [f"{frame.time_s:.2f} s"]))


def first_with_frames(paths: Iterable[Path], open_part: Opener, count: int) -> Path | None:
    """The first file from which at least `count` frames can be read."""
    for path in paths:
        with _quiet(), suppress(InputError, OSError), closing(open_part(path).readings) as readings:
            if len(list(itertools.islice(readings, count))) == count:
                return path
    return None


def _extent(path: Path, open_part: Opener) -> _Extent | None:
    """None for a file that cannot be read on its own."""
    gap_frames, gap_s = _LONGEST_GAP_FRAMES, _LONGEST_GAP_S
    try:
        with closing(open_part(path).readings) as readings:
            frames = (reading for reading in readings if isinstance(reading, Frame))
            if (first := next(frames, None)) is None:
                return None
            last = first
            for frame in frames:
                if frame.number is not None and last.number is not None:
                    gap_frames = max(gap_frames, frame.number - last.number)
                if frame.time_s is not None and last.time_s is not None:
                    gap_s = max(gap_s, frame.time_s - last.time_s)
                last = frame
    except (InputError, OSError):
        return None
    return _Extent(path, first, last, gap_frames, gap_s)


@contextmanager
def _quiet() -> Iterator[None]:
    """The readers will give their warnings when the files are read for their frames."""
    logger = logging.getLogger("milliflow.sensors")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(level)
