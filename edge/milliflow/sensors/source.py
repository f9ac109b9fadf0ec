"""What every file reader and live sensor looks like from outside."""

from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from milliflow.config import Config
from milliflow.frames import Fault, Reading
from milliflow.recording.backlog import Backlog

Readings = Generator[Reading | None, None, None]
"""None means that nothing has come for a moment, so that the caller can do other work."""
ArrivalListener = Callable[[Reading, Backlog], None]


@dataclass
class DropCounts:
    """What went wrong before the readings reached their consumer."""

    overflowed: int = 0
    """Frames that a full queue dropped."""
    damaged: int = 0
    """Frames that could not be decoded, or whose number was wrong."""
    missing: int = 0
    """Other frames that the sensor's own numbering shows to be absent."""
    skipped_bytes: int = 0
    invalid_points: int = 0
    """Points dropped for being NaN or infinite."""
    reconnects: int = 0
    """Times that frames resumed after a fault."""


@dataclass
class Source:
    """A stream of readings. Closing `readings` releases the file or device."""

    sensor: str | None
    """The kind of sensor, which names the default model. None if it could be any, as for a CSV.

    A bridge, and a recording of one, may not know it until the first frame.
    """
    readings: Readings
    settings: Mapping[str, Any] = field(default_factory=dict)
    """What is known of the sensor's own configuration, as plain JSON values."""
    losses: DropCounts = field(default_factory=DropCounts)
    config: Config | None = None
    """A recording's own settings, or a `.cfg`'s mount and region, under those of the user."""
    ti_commands: Sequence[str] = ()
    """Those of that `.cfg`."""
    unbroken: bool = False
    """Whether the readings are a live sensor's, now or recorded. A refused rate is then a fault."""
    drain: Callable[[], None] | None = None
    """For a live sensor: ends `readings` after those that are already queued."""
    listeners: list[ArrivalListener] | None = None
    """For a live sensor or a recording: each is given every reading, ahead of the frame queue.

    A live sensor calls them on its own thread, so they must not block.
    """
    skip_dropped: bool = False
    """Set it first, to leave out a recording's dropped frames and a capture's frozen ones."""


def timed(readings: Iterable[Reading | None], period_s: float, *, always: bool) -> Readings:
    """Time frames by their numbers: all of them, or only those that have no time of their own."""
    time_s: float | None = None
    last: int | None = None
    for reading in readings:
        if reading is None or isinstance(reading, Fault):
            yield reading
            continue
        number = reading.number
        if not always and reading.time_s is not None:
            time_s = reading.time_s
        elif time_s is None:
            time_s = round((number or 0) * period_s, 9)
        else:
            steps = 1 if number is None or last is None else max(number - last, 1)
            time_s = round(time_s + steps * period_s, 9)
        last = number
        yield replace(reading, time_s=time_s, clock_offset_s=0.0)
