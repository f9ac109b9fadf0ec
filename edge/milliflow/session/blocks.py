"""Reading ahead in a file, so that the pipeline can take several frames at once."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from milliflow.frames import MAX_POINTS, Frame, Reading

_MOST_FRAMES = 96


def is_stored(source: str | Path) -> bool:
    """False for a pipe, whose reader would wait for results while a block fills."""
    return Path(source).is_file() or Path(source).is_dir()


def in_blocks(
    readings: Iterable[Reading | None], allowed: Callable[[], bool]
) -> Iterator[Reading | list[Frame] | None]:
    """Gather runs of frames into lists, while that is `allowed`. An error comes after its block."""
    block: list[Frame] = []
    points = 0
    try:
        for reading in readings:
            joins = isinstance(reading, Frame) and (bool(block) or allowed())
            if joins and isinstance(reading, Frame):
                block.append(reading)
                points += len(reading.xyz)
            if block and (not joins or len(block) == _MOST_FRAMES or points > MAX_POINTS):
                yield block
                block, points = [], 0
            if not joins:
                yield reading
    except Exception:
        if block:
            yield block
        raise
    if block:
        yield block
