"""A session's pipeline: loaded once the kind of sensor is known, and kept going through faults."""

import logging
from collections.abc import Callable

from milliflow.bundle import Manifest
from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.frames import Fault, Frame
from milliflow.jit import BackgroundCompiler
from milliflow.outputs.stopwatch import Stopwatch
from milliflow.pipeline import Pipeline
from milliflow.preprocess.clock import SLOWEST_S
from milliflow.results import Result
from milliflow.room.room import Room
from milliflow.room.state import RoomState
from milliflow.streams import Feed

logger = logging.getLogger(__name__)

_DEFAULT_MODEL = "ti"


class Driver:
    """`saved` is an earlier run's room, and the seconds since.

    `load` stands in for `Pipeline.load`, and whoever gives it closes the pipeline.
    """

    def __init__(
        self,
        feed: Feed,
        compiler: BackgroundCompiler,
        stopwatch: Stopwatch,
        saved: tuple[RoomState, float] | None,
        load: Callable[[str, Config], Pipeline] | None = None,
    ) -> None:
        self._given_load = load
        self.pipeline: Pipeline | None = None
        """None until the first frame, for a live source whose kind of sensor is not known."""
        self.faults = self.refused = 0
        self._feed, self._compiler, self._stopwatch = feed, compiler, stopwatch
        state, outage_s = saved or (RoomState(), 0.0)
        self._waiting_room = Room(feed.config, state)
        self._waiting_room.interrupt(outage_s)
        self._too_slow, self._previous_s = False, 0.0
        self._checked_kind: str | None = None
        if feed.config.model or feed.source.sensor or not feed.source.unbroken:
            self._load()

    @property
    def room(self) -> Room:
        return self.pipeline.room if self.pipeline else self._waiting_room

    def step(self, frame: Frame) -> tuple[bool, list[Result]]:
        """Whether the pipeline took the frame, and any results.

        If it refuses a live stream's rate, that is a fault until the rate recovers.
        """
        pipeline = self.pipeline or self._load()
        self._check_kind(pipeline.bundle.manifest)
        steady_s = (frame.time_s or 0) - frame.clock_offset_s
        previous_s, self._previous_s = self._previous_s, steady_s
        if self._too_slow and steady_s - previous_s > SLOWEST_S:
            self.refused += 1
            return False, []
        try:
            result = self._compiler.call(pipeline.step, frame)
        except InputError as error:
            if not self._feed.source.unbroken or frame.time_s is None:
                raise
            self.refused += 1
            if self._too_slow:
                return False, []
            self._too_slow = True
            if self._feed.live:
                logger.warning("Fault: %s", error)
            return False, self.fault(Fault(frame.time_s, str(error)))
        self._too_slow = False
        return True, [result] if result else []

    def step_block(self, frames: list[Frame]) -> list[Result | None]:
        """Once the pipeline has accepted the stream's rate, and so takes every frame."""
        assert self.pipeline is not None
        self._check_kind(self.pipeline.bundle.manifest)
        return self._compiler.call(self.pipeline.step_block, frames)

    def fault(self, fault: Fault) -> list[Result]:
        self.faults += 1
        return [*self.flush(), self.report(fault)]

    def report(self, fault: Fault) -> Result:
        """The result of a fault, which has any open incidents even before a model is loaded."""
        if self.pipeline is not None:
            return self.pipeline.fault(fault.time_s, fault.cause)
        return self.room.fault(fault.time_s).added_to(Result.fault(fault.time_s, fault.cause))

    def flush(self) -> list[Result]:
        result = self._compiler.call(Pipeline.flush, self.pipeline) if self.pipeline else None
        return [result] if result else []

    def close(self) -> None:
        if self.pipeline is not None and self._given_load is None:
            self.pipeline.close()

    def _load(self) -> Pipeline:
        model = self._feed.config.model or self._feed.source.sensor or _DEFAULT_MODEL
        pipeline = self._compiler.call(self._given_load or Pipeline.load, model, self._feed.config)
        pipeline.restore(self._waiting_room.state)
        pipeline.on_stage = self._stopwatch.lap
        self._stopwatch.skip()
        self.pipeline = pipeline
        return pipeline

    def _check_kind(self, manifest: Manifest) -> None:
        """A bridge can come back with another sensor, so each new kind is checked."""
        kind = self._feed.source.sensor
        if kind not in (None, self._checked_kind, manifest.sensor):
            self._checked_kind = kind
            logger.warning(
                "The model %r was trained for a %s sensor, but this source is a %s one, so its "
                "results may be poor. Choose a model for %s with --model",
                *(manifest.name, manifest.sensor, kind, kind),
            )
