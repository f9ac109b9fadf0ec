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

    def run(self) -> int:
        from milliflow.outputs.output import check_target
        from milliflow.streams import Feed

        path = Path(self.out)
        if self.out != "-":
            if path.suffix.lower() not in (".jsonl", ".csv", ".mcap"):
                raise InputError(f"the output must be a .jsonl, .csv or .mcap file, not {path}")
            check_target(path, self.source, force=self.force)
        with closing(Feed(self.source, self.settings())) as feed, stop_on_signals(feed.stop):
            if self.out == "-":
                _write(feed, sys.stdout.buffer, path)
                sys.stdout.flush()
            else:
                with atomic_file(path) as file:
                    _write(feed, file, path)
        logger.info("%d frames converted", feed.frames)
        return conclude(feed)


def _write(feed: "Feed", file: BinaryIO, path: Path) -> None:
    from milliflow.frames import Frame
    from milliflow.outputs import csv, jsonl
    from milliflow.preprocess.sweeps import to_frames
    from milliflow.sensors.source import timed

    rate_hz = feed.config.rate_hz
    items = to_frames(timed(feed, 1 / rate_hz, always=True) if rate_hz else feed, feed.config)
    frames = (item for item in items if isinstance(item, Frame))
    if path.suffix.lower() == ".mcap":
        from milliflow.recording.writer import write_readings

        write_readings(items, file, feed)
    elif path.suffix.lower() == ".csv":
        csv.write_frames(frames, file, path.parent)
    else:
        jsonl.write_frames(frames, file)
    if feed.stopped and not feed.live:
        raise KeyboardInterrupt  # Half a file must not pass for the whole.
