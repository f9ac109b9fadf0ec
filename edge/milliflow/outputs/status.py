"""What an output may read of the session that feeds it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

from milliflow import pipeline
from milliflow.outputs.stopwatch import Stopwatch
from milliflow.pipeline import Pipeline
from milliflow.results import Result
from milliflow.room.room import Room
from milliflow.sensors.source import DropCounts
from milliflow.streams import Feed

if TYPE_CHECKING:
    from milliflow.outputs.mqtt.publisher import Publisher


@dataclass
class Counts(pipeline.Counts, DropCounts):
    """The source's losses and the pipeline's counts. `frames` is those that reached the session."""

    faults: int = 0
    falls: int = 0
    unrecorded: int = 0
    """Frames that a recording lacks because its disk was full or too slow."""


class SessionStatus(Protocol):
    """The state of a running `Session`, which documents each member."""

    feed: Feed
    publisher: "Publisher | None"
    stopwatch: Stopwatch
    latest: Result | None

    @property
    def pipeline(self) -> Pipeline | None: ...

    @property
    def room(self) -> Room: ...

    @property
    def counts(self) -> Counts: ...
