"""`milliflow record`."""

import logging
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro
from tyro.conf import Positional

from milliflow.commands.options import ConfigOptions
from milliflow.commands.running import conclude, stop_on_signals
from milliflow.errors import InputError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Record(ConfigOptions):
    """Keep a sensor's sweeps or points in an MCAP file, until Ctrl-C."""

    source: Annotated[Positional[str], tyro.conf.arg(metavar="SOURCE")]
    """A file, ti:, ti:PORT, vayyar:, vayyar-evk://HOST:PORT or tcp://HOST:PORT."""
    out: Annotated[Positional[Path], tyro.conf.arg(metavar="OUT")]
    """An .mcap file."""
    force: bool = False
    """Replace an existing recording."""
    append: bool = False
    """Continue an existing recording, in its next numbered file."""
    wait: bool = False
    """Keep trying if the sensor is missing at the start."""

    def run(self) -> int:
        from milliflow.outputs.output import plan_outputs
        from milliflow.streams import Feed

        if self.out.suffix.lower() != ".mcap":
            raise InputError(f"a recording is an .mcap file, not {self.out}. See `convert`")
        with closing(Feed(self.source, self.settings(), wait=self.wait)) as feed:
            (recorder,) = plan_outputs(
                [self.out], self.source, feed, force=self.force, append=self.append
            )
            listeners = feed.source.listeners
            if listeners and feed.live:  # No pipeline runs, so replay has no drops to repeat.
                listeners[:] = [lambda reading, _: recorder.write_reading(reading)]
            with stop_on_signals(feed.stop), closing(recorder), closing(feed):
                for reading in feed:
                    if reading is not None and not listeners:
                        recorder.write_reading(reading)
                    if recorder.failure:
                        break
        losses = feed.source.losses
        frames, losses.overflowed = feed.frames + losses.overflowed, 0  # They were recorded first.
        logger.info("%d frames recorded", frames - recorder.unwritten)
        return conclude(feed, failed=bool(recorder.failure), unrecorded=recorder.unwritten)
