"""Frames in, results out. There is no I/O and no clock here."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.body.skeleton import PARTS
from milliflow.body.state import PersonState
from milliflow.bundle import BATCH_SIZES, Bundle
from milliflow.config import Config
from milliflow.engines import open_engine
from milliflow.engines.engine import Engine
from milliflow.frames import Frame
from milliflow.inference import features
from milliflow.inference.batch import BatchedInference, PersonInput
from milliflow.inference.network import Estimate
from milliflow.preprocess.clock import FrameClock
from milliflow.preprocess.merging import Merged, Merger
from milliflow.preprocess.points import Elevation, PointFilter, subsample
from milliflow.results import Result, State
from milliflow.room.events import EventLog
from milliflow.room.zones import Zones
from milliflow.tracking.tracker import TrackedPerson
from milliflow.tracking.whole_scene import tracker_for

MAX_OTHER_POINTS = 256
"""The most points kept in a result that belong to nobody."""

STAGES = ("points", "people", "features", "network")

_PART_NAMES = np.array(PARTS, dtype=object)


@dataclass
class Counts:
    """After a flush, `frames` equals `results + merged + dropped`."""

    frames: int = 0
    results: int = 0
    """Faults aside."""
    merged: int = 0
    """Frames whose points went into an earlier frame's result."""
    dropped: int = 0
    """Frames that were still waiting at a fault, or were too few to merge at a flush."""
    points: int = 0
    outside_points: int = 0
    """Points dropped by the region or the intensity threshold."""
    invalid_points: int = 0
    """Points dropped for being NaN or infinite."""


@dataclass(frozen=True)
class _Pending:
    """A frame that waits for the next, which its flow needs."""

    frame: Merged
    points: Floats
    people: Sequence[tuple[TrackedPerson, Ints]]
    """Each with the rows of `points` that are theirs."""
    has_elevation: bool


class Pipeline:
    """The stateful chain from a radar's points to flow, body parts, people and activity."""

    def __init__(self, bundle: Bundle, engines: Sequence[Engine], config: Config) -> None:
        """`engines` has one for a single person and then, to follow several, one for a batch."""
        self.bundle, self.engines, self.counts = bundle, tuple(engines), Counts()
        self.engine = engines[0]
        self.on_stage: Callable[[str], None] = lambda _: None
        """Called as each of `STAGES` ends, for whoever holds a clock."""
        config.room.check_reach(config.mount, config.region)
        period_s = bundle.manifest.period_s
        self._clock = FrameClock(period_s, features.MAX_STEP_S, config.rate_hz)
        self._filter = PointFilter(config.mount, config.region)
        self._merger = Merger(period_s)
        self._seats = BatchedInference(engines, config.mount, bundle.manifest)
        room = config.room.model_copy(
            update={"max_people": min(config.room.max_people, self._seats.count)}
        )
        self._tracker = tracker_for(
            config.model_copy(update={"room": room}), whole_scene=bundle.manifest.whole_scene
        )
        self._zones, self.events = Zones(room.zones), EventLog()
        self._profiles: dict[int, PersonState] = {}
        self._sensor_up = config.mount.room_from_sensor[:, 2].astype(np.float32)
        self._pending: _Pending | None = None
        self._time_s, self._ended = 0.0, True
        self._elevation, self._has_elevation = Elevation(), False

    @classmethod
    def load(cls, model: str | Path, config: Config | None = None) -> "Pipeline":
        """Open a shipped model by name, or a bundle's folder, on the configured engine."""
        config = config or Config()
        bundle = Bundle.open(model)
        several = config.room.max_people > 1 and not bundle.manifest.whole_scene
        with ExitStack() as stack:
            engines = [
                stack.enter_context(
                    closing(open_engine(bundle, config.engine, config.precision, batch))
                )
                for batch in BATCH_SIZES[: 1 + several]
            ]
            pipeline = cls(bundle, engines, config)
            stack.pop_all()
        return pipeline

    def step(self, frame: Frame) -> Result | None:
        """Take the next frame. The result, once there is one, is that of the frame before."""
        beat = self._clock.place(frame.time_s, frame.number)
        cloud, invalid = self._filter(frame)
        self.counts.frames += 1
        self.counts.invalid_points += invalid
        self.counts.points += len(frame.xyz)
        self.counts.outside_points += len(frame.xyz) - len(cloud) - invalid
        if beat.restart:
            self._elevation = Elevation()
        self._has_elevation = self._elevation.update(frame.xyz)
        merged = self._merger.add(beat, cloud)
        self.on_stage("points")
        result = None
        for item in merged:
            result = self._advance(item)
        return result

    def flush(self) -> Result | None:
        """End the stream, and give the last frame's result, which has no flow."""
        rest = self._merger.take()
        if rest is not None and self._pending is None:
            self._advance(rest)
        elif rest is not None:
            self.counts.dropped += rest.frames
        pending, self._pending = self._pending, None
        self._clock.end_stream()
        self._ended = True
        return None if pending is None else self._finish(pending, None, [])

    def fault(self, time_s: float, cause: str) -> Result:
        """Report a dead sensor, which ends every track. Flush first to keep its last frame."""
        self.counts.dropped += self._merger.waiting + (self._pending is not None)
        self._merger.take()
        self._pending = None
        self._clock.end_stream()
        self._seats.clear()
        self._ended = False
        return replace(Result.fault(time_s, cause), events=self.events.update(time_s, (), "fault"))

    def close(self) -> None:
        for engine in self.engines:
            engine.close()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _advance(self, frame: Merged) -> Result | None:
        self.counts.merged += frame.frames - 1
        outage_s, self._time_s = frame.first.time_s - self._time_s, frame.first.time_s
        if frame.first.restart and not self._ended and outage_s > 0:
            self._tracker.resume(max(outage_s - frame.step_s, 0.0))
        elif frame.first.restart:
            self._tracker.reset()
        self._ended = False
        cloud = frame.cloud
        sightings = self._tracker.update(
            cloud, frame.step_s if frame.first.restart else frame.elapsed_s
        )
        self.on_stage("people")
        unclaimed, chosen = np.ones(len(cloud), np.bool_), []
        for tracked in sightings:
            unclaimed ^= tracked.members
            chosen.append(subsample(cloud, tracked.members.nonzero()[0], self._seats.slots))
        kept = np.concatenate([*chosen, subsample(cloud, unclaimed.nonzero()[0], MAX_OTHER_POINTS)])
        kept.sort()
        people = [(s, kept.searchsorted(own)) for s, own in zip(sightings, chosen, strict=True)]
        shown = [
            PersonInput(s, cloud.take(own, 0)) for s, own in zip(sightings, chosen, strict=True)
        ]
        previous = self._pending
        self._pending = _Pending(frame, cloud[:, :3].take(kept, 0), people, self._has_elevation)
        if previous is not None:
            return self._finish(previous, frame, shown)
        self._infer(shown, frame.step_s, paired=False)
        return None

    def _infer(
        self, shown: list[PersonInput], step_s: float, *, paired: bool
    ) -> dict[int, Estimate]:
        if not self._seats.show(shown, step_s, paired=paired):
            return {}
        self.on_stage("features")
        estimates = self._seats.run()
        self.on_stage("network")
        return estimates

    def _finish(self, pending: _Pending, frame: Merged | None, shown: list[PersonInput]) -> Result:
        """Run the network on the step from `pending` to `frame`, whose people are `shown`."""
        follows = frame is not None and frame.follows
        step_s = frame.elapsed_s if frame is not None and follows else pending.frame.step_s
        estimates = self._infer(shown, step_s, paired=follows)
        count, upright = len(pending.points), pending.has_elevation
        flow = np.full((count, 3), np.nan, np.float32)
        part, person = np.empty(count, object), np.empty(count, object)
        people, known, self._profiles = [], self._profiles, {}
        for tracked, rows in pending.people:
            estimate, moved, parts = estimates[tracked.id], None, None
            if estimate.flow is not None:
                moved = estimate.flow[: len(rows)]
                if not upright:
                    moved = moved - np.outer(moved @ self._sensor_up, self._sensor_up)
                flow[rows] = moved
            if upright and estimate.part is not None:
                parts = estimate.part[: len(rows)].argmax(1)
                part[rows] = _PART_NAMES[parts]
            person[rows] = tracked.id
            profile = known.get(tracked.id) or PersonState(
                self.bundle.manifest, self._zones, tracked.idle_s
            )
            self._profiles[tracked.id] = profile
            points, body = pending.points.take(rows, 0), estimate if upright else None
            people.append(profile.update(tracked, points, moved, parts, body, step_s))
        state: State = "empty"
        if people:
            state = "active" if any(one.state == "active" for one in people) else "still"
        self.counts.results += 1
        first = pending.frame.first
        return Result(
            first.number, first.time_s, step_s, state, pending.points, flow, part, person,
            tuple(people),
            rate_assumed=first.assumed,
            events=self.events.update(first.time_s, people, "gap" if first.restart else None),
        )  # fmt: skip
