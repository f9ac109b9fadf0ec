"""`milliflow convert`."""

import logging
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, BinaryIO

import tyro
from tyro.conf import Positional

from milliflow.commands.options import ConfigOptions
from milliflow.commands.running import conclude, stop_on_signals
from milliflow.errors import InputError
from milliflow.files import atomic_file

if TYPE_CHECKING:
    from milliflow.outputs.time_range import TimeRange
    from milliflow.streams import Feed

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Convert(ConfigOptions):
    """Write any source's points as JSON Lines, CSV or MCAP."""

    source: Annotated[Positional[str], tyro.conf.arg(metavar="SOURCE")]
    """A file, a folder of numbered files or a live sensor."""
    out: Annotated[Positional[str], tyro.conf.arg(metavar="OUT")]
    """A .jsonl, .csv or .mcap file, or - for JSON Lines on standard output."""
    force: bool = False
    """Replace an existing file."""
    start: Annotated[str | None, tyro.conf.arg(metavar="TIME")] = None
    """Leave out earlier frames. Give a time_s or, if the source has Unix times, seconds from its
    first frame, a time of day such as 03:10, or a local date such as 2027-01-04T03:10."""
    end: Annotated[str | None, tyro.conf.arg(metavar="TIME")] = None
    """Leave out the frames from this time on. A live sensor stops there."""

    def run(self) -> int:
        from milliflow.outputs.output import check_target
        from milliflow.outputs.time_range import TimeRange
        from milliflow.streams import Feed

        path, times = Path(self.out), TimeRange(self.start, self.end)
        if self.out != "-":
            if path.suffix.lower() not in (".jsonl", ".csv", ".mcap"):
                raise InputError(f"the output must be a .jsonl, .csv or .mcap file, not {path}")
            check_target(path, self.source, force=self.force)
        with closing(Feed(self.source, self.settings())) as feed, stop_on_signals(feed.stop):
            if self.out == "-":
                _write(feed, times, sys.stdout.buffer, path)
                sys.stdout.flush()
            else:
                with atomic_file(path) as file:
                    _write(feed, times, file, path)
        logger.info("%d frames converted", times.frames)
        return conclude(feed)


def _write(feed: "Feed", times: "TimeRange", file: BinaryIO, path: Path) -> None:
    from milliflow.frames import Frame
    from milliflow.outputs import csv, jsonl
    from milliflow.preprocess.sweeps import to_frames
    from milliflow.sensors.source import timed

    rate_hz = feed.config.rate_hz
    readings = timed(feed, 1 / rate_hz, always=True) if rate_hz else feed
    items = times.select(to_frames(readings, feed.config), feed)
    frames = (item for item in items if isinstance(item, Frame))
    if path.suffix.lower() == ".mcap":
        from milliflow.recording.writer import write_readings

        write_readings(items, file, feed)
    elif path.suffix.lower() == ".csv":
        csv.write_frames(frames, file, path.parent)
    else:
        jsonl.write_frames(frames, file)
