"""Frames in, results out. There is no I/O and no clock here."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

from milliflow.body.bodies import Bodies, BodyOutputs
from milliflow.bundle import Bundle
from milliflow.config import Config
from milliflow.engines import open_engine
from milliflow.engines.engine import Engine
from milliflow.frames import Frame
from milliflow.inference.batch import BatchedInference, engine_batches
from milliflow.inference.features import MAX_STEP_S
from milliflow.inference.inputs import TrackedFrame, select_points
from milliflow.inference.network import Estimate
from milliflow.preprocess.front_end import FrontEnd, InputCounts
from milliflow.preprocess.merging import Merged
from milliflow.results import Event, Person, Result, State
from milliflow.room.events import EventLog
from milliflow.room.zones import Zones
from milliflow.tracking import ego_motion
from milliflow.tracking.detector import Detector, DetectorModel
from milliflow.tracking.tracker import Tracker
from milliflow.tracking.whole_scene import WholeScene

STAGES = ("points", "people", "features", "network")


@dataclass
class Counts(InputCounts):
    """After a flush, `frames` equals `results + merged + dropped`."""

    results: int = 0
    """Not counting those of `Pipeline.fault`."""


class Pipeline:
    """The stateful chain from a radar's points to flow, body parts, people and activity."""

    def __init__(
        self, bundle: Bundle, engines: Sequence[Engine], detector: DetectorModel, config: Config
    ) -> None:
        """`engines` has one for a single person and then, to follow several, batched ones."""
        self.bundle, self.engines, self.counts = bundle, tuple(engines), Counts()
        self.engine, self.detector = engines[0], detector
        self.on_stage: Callable[[str], None] = lambda _: None
        """Called as each of `STAGES` ends, so that a caller can time them."""
        config.room.check_reach(config.mount, config.region)
        manifest = bundle.manifest
        self._front_end = FrontEnd(config, manifest.period_s, MAX_STEP_S, self.counts)
        self.inference = BatchedInference(engines, config.mount, manifest)
        room = config.room.model_copy(
            update={"max_people": min(config.room.max_people, self.inference.max_people)}
        )
        self._tracker: Tracker | WholeScene = WholeScene()
        if not manifest.whole_scene:
            settings = config.model_copy(update={"room": room})
            self._tracker = Tracker(Detector(detector.engine, config.mount), settings)
        self._bodies = Bodies(manifest, config.mount)
        self._zones, self.events = Zones(room.zones), EventLog()
        self._previous: TrackedFrame | None = None
        """The frame whose result waits for the next frame, which its flow needs."""
        self._time_s, self._flushed = 0.0, True

    @classmethod
    def load(cls, model: str | Path, config: Config | None = None) -> "Pipeline":
        """Open a shipped model by name, or a bundle's folder, on the configured engine."""
        config = config or Config()
        bundle = Bundle.open(model)
        with ExitStack() as stack:
            engines = []
            for batch in engine_batches(bundle, config.room.max_people):
                engine = open_engine(
                    bundle, config.engine, config.precision, batch, defer=batch > 1
                )
                engines.append(stack.enter_context(closing(engine)))
            detector = DetectorModel.load(config)
            stack.callback(detector.engine.close)
            pipeline = cls(bundle, engines, detector, config)
            stack.pop_all()
        return pipeline

    def step(self, frame: Frame) -> Result | None:
        """Take the next frame. The result, once there is one, is that of the frame before."""
        # Frame clock, mount, region and merging. A fast stream often completes no merged frame.
        merged_frames = self._front_end.add(frame)
        self.on_stage("points")
        result = None
        for merged in merged_frames:
            # The detector and the tracker: who is in the room, and which points are theirs.
            current = self._track(merged)
            previous, self._previous = self._previous, current

            # Flow, parts, joints and activity, from the previous frame to this one.
            estimates, step_s = self._infer(previous, current)
            if previous is None:
                continue

            # Skeleton, speed, activity and repetitions, filtered over time.
            bodies = self._bodies.update(previous, estimates, step_s)

            # Zones, and what began or ended.
            people = self._zones.update(bodies.people)
            events = self._detect_events(previous, people)
            result = self._result(previous, step_s, bodies, people, events)
        return result

    def flush(self) -> Result | None:
        """End the stream, and give the last frame's result, which has no flow."""
        last, self._previous = self._previous, None
        # A stream too short for one whole merged frame still gives a result.
        if (partial := self._front_end.end_stream(keep_partial=last is None)) is not None:
            last = self._track(partial)
            self._infer(None, last)
        self._flushed = True
        if last is None:
            return None
        estimates, step_s = self._infer(last, None)
        bodies = self._bodies.update(last, estimates, step_s)
        people = self._zones.update(bodies.people)
        return self._result(last, step_s, bodies, people, self._detect_events(last, people))

    def fault(self, time_s: float, cause: str) -> Result:
        """Report a dead sensor, which ends every track. Flush first to keep its last frame."""
        self._front_end.end_stream()
        self.counts.dropped += self._previous is not None
        self._previous, self._flushed = None, False
        self.inference.clear()
        falls = self._bodies.falls.open
        events = self.events.update(time_s, (), "fault", falls=falls)
        return replace(Result.fault(time_s, cause), events=events, fallen=tuple(falls))

    def clear_falls(self, person: int | None = None) -> None:
        """Close one person's open fall, or everyone's. The next result has the `got_up`."""
        self.events.mark_cleared(self._bodies.falls.clear(person))

    def close(self) -> None:
        for engine in (*self.engines, self.detector.engine):
            engine.close()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _track(self, merged: Merged) -> TrackedFrame:
        """Still people stay present across a long gap or `fault()`. `flush()` clears them."""
        timing = merged.first
        outage_s, self._time_s = timing.steady_s - self._time_s, timing.steady_s
        self._tracker.keep(self._bodies.falls.open)
        if timing.restart and not self._flushed and (outage_s > 0 or self._bodies.falls.open):
            self._tracker.resume(max(outage_s - merged.step_s, 0.0))
        elif timing.restart:
            self._tracker.reset()
        if timing.restart and self._flushed:
            self._bodies.falls.clear()
        self._flushed = False
        elapsed_s = merged.step_s if timing.restart else merged.elapsed_s
        has_elevation = self._front_end.has_elevation
        tracking = self._tracker.update(merged.cloud, elapsed_s, has_elevation=has_elevation)
        self.on_stage("people")
        return select_points(merged, tracking, self.inference.slots, has_elevation=has_elevation)

    def _infer(
        self, previous: TrackedFrame | None, current: TrackedFrame | None
    ) -> tuple[dict[int, Estimate], float]:
        """The estimates for the people of `previous`, by id, and the seconds that they span.

        `previous` is None at the start of a stream, and `current` at its end.
        """
        if previous is not None and current is not None and current.merged.follows:
            paired, step_s = True, current.merged.elapsed_s
        else:
            only = previous or current
            assert only is not None
            paired, step_s = False, only.merged.step_s
        if not self.inference.set_inputs(current.people if current else (), step_s, paired=paired):
            return {}, step_s
        self.on_stage("features")
        estimates = self.inference.run()
        self.on_stage("network")
        return estimates, step_s

    def _detect_events(self, frame: TrackedFrame, people: Sequence[Person]) -> tuple[Event, ...]:
        timing = frame.merged.first
        cause = "gap" if timing.restart else None
        if frame.tracking.radar_is_moving:
            cause = "fault"
        falls, timed_out = self._bodies.falls.open, frame.tracking.timed_out
        return self.events.update(timing.time_s, people, cause, falls=falls, timed_out=timed_out)

    def _result(
        self,
        frame: TrackedFrame,
        step_s: float,
        bodies: BodyOutputs,
        people: tuple[Person, ...],
        events: tuple[Event, ...],
    ) -> Result:
        self.counts.results += 1
        state: State = "empty"
        if people:
            state = "active" if any(person.state == "active" for person in people) else "still"
        timing, radar_is_moving = frame.merged.first, frame.tracking.radar_is_moving
        return Result(
            frame=timing.number,
            time_s=timing.time_s,
            dt_s=step_s,
            state="fault" if radar_is_moving else state,
            points=frame.points,
            flow=bodies.flow,
            part=bodies.part,
            person=bodies.person,
            people=people,
            rate_assumed=timing.assumed,
            cause=ego_motion.CAUSE if radar_is_moving else None,
            crowded=frame.tracking.crowded,
            events=events,
            fallen=tuple(self._bodies.falls.open),
        )
