"""Frames in, results out. There is no I/O and no clock here."""

import logging
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from milliflow.body.bodies import Bodies
from milliflow.body.skeleton import PARTS
from milliflow.bundle import Bundle
from milliflow.config import Config, Mount
from milliflow.engines import open_engine
from milliflow.engines.engine import Engine
from milliflow.frames import Frame
from milliflow.inference.batch import BatchedInference, engine_batches
from milliflow.inference.features import MAX_STEP_S
from milliflow.inference.inputs import TrackedFrame, select_points
from milliflow.inference.network import Estimate
from milliflow.preprocess import ego_motion
from milliflow.preprocess.front_end import FrontEnd, InputCounts
from milliflow.preprocess.merging import Merged
from milliflow.preprocess.points import DOPPLER, INTENSITY
from milliflow.results import BLIND_REGION, Result, State
from milliflow.room.room import Room
from milliflow.room.state import RoomState
from milliflow.tracking.detector import Detector, DetectorModel
from milliflow.tracking.kalman_tracker import KalmanTracker
from milliflow.tracking.tracker import Scan, Tracker
from milliflow.tracking.whole_scene import WholeScene

logger = logging.getLogger(__name__)

_PART_NAMES = np.array(PARTS, dtype=object)
STAGES = ("points", "people", "features", "network")
_BLOCK = 32
"""The most merged frames that go through each stage together. A newly learnt floor reaches the
networks only between blocks, also when frames come one by one, so that the results are the same."""


class _Prepared(NamedTuple):
    """A merged frame, and what the front end knew of the source when it was complete."""

    merged: Merged
    has_elevation: bool
    blind: str | None


@dataclass
class Counts(InputCounts):
    """After a flush, `frames` equals `results + merged + dropped`."""

    results: int = 0
    """Not counting those of `Pipeline.fault`."""


class Pipeline:
    """The stateful chain from a radar's points to flow, body parts, people and activity."""

    def __init__(
        self,
        bundle: Bundle,
        engines: Sequence[Engine],
        detector: DetectorModel,
        config: Config,
        tracker: Tracker | None = None,
    ) -> None:
        """`engines` has one for a single person and then, to follow several, batched ones.

        A `tracker` takes the place of the default one, and gives at most `room.max_people` tracks.
        """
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
        self._config = config.model_copy(update={"room": room})
        if tracker is None and not manifest.whole_scene:
            tracker = KalmanTracker(Detector(detector, config.mount), self._config)
        self._tracker: Tracker = tracker or WholeScene()
        self._ego_motion = ego_motion.EgoMotion(config.mount.position_m)
        self._bodies, self.room = Bodies(manifest, config.mount), Room(self._config)
        self._pose: Mount | None = None
        """The radar's tilt and height, as the networks have them."""
        self._blind: str | None = None
        self._has_found_anybody = self._warned_of_mount = False
        self._previous: TrackedFrame | None = None
        """The frame whose result waits for the next frame, which its flow needs."""
        self._steady_s: float | None = None
        """The time of the room's latest frame, if the stream may go on from it."""
        self._flushed = False
        self._in_block = 0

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
            stack.callback(detector.close)
            pipeline = cls(bundle, engines, detector, config)
            stack.pop_all()
        return pipeline

    def for_another_stream(self, config: Config) -> "Pipeline":
        """A new pipeline on the same engines, which this one must no longer use."""
        for engine in self.engines:
            engine.inputs["mask"].fill(0)
            engine.reset()
        return Pipeline(self.bundle, self.engines, self.detector, config)

    def step(self, frame: Frame) -> Result | None:
        """Take the next frame. The result, once there is one, is that of the frame before."""
        return self.step_block([frame])[0]

    def step_block(self, frames: Sequence[Frame]) -> list[Result | None]:
        """What `step` would give for each frame in turn, but faster.

        Until `has_accepted_rate`, a stream can be refused, and the block's results are then lost.
        """
        # Frame clock, mount, region and merging. A fast stream often completes no merged frame.
        add = self._front_end.add
        results: list[Result | None] = [None] * len(frames)
        left = [(n, self._prepared(one)) for n, frame in enumerate(frames) for one in add(frame)]
        self.on_stage("points")
        while left:
            size = _BLOCK - self._in_block
            block, left = left[:size], left[size:]

            # The detector and the tracker: who is in the room, and which points are theirs.
            tracked = self._track([prepared for _, prepared in block])
            earlier, self._previous = [self._previous, *tracked], tracked[-1]

            # Flow, parts, joints and activity, from each frame to the next.
            inferred = list(map(self._infer, earlier, tracked))
            for (n, _), previous, estimates in zip(block, earlier, inferred, strict=False):
                if previous is not None:
                    results[n] = self._result(previous, *estimates)
        return results

    @property
    def has_accepted_rate(self) -> bool:
        return self._front_end.has_accepted_rate

    def flush(self) -> Result | None:
        """End the stream, and give the last frame's result, which has no flow.

        The next frame begins another stream in an unknown room, unless `fault` comes first.
        """
        last, self._previous = self._previous, None
        # A stream too short for one whole merged frame still gives a result.
        if (partial := self._front_end.end_stream(keep_partial=last is None)) is not None:
            [last] = self._track([self._prepared(partial)])
            self._infer(None, last)
        self._flushed, self._in_block = True, 0
        return None if last is None else self._result(last, *self._infer(last, None), last=True)

    def fault(self, time_s: float, cause: str) -> Result:
        """Report a dead sensor, which ends every track. Flush first to keep its last frame."""
        self._front_end.end_stream()
        self.counts.dropped += self._previous is not None
        self._previous, self._flushed = None, False
        self.inference.clear()
        return self.room.fault(time_s).added_to(Result.fault(time_s, cause))

    def restore(self, state: RoomState, outage_s: float = 0.0) -> None:
        """Before a stream's first frame, go on from an earlier `room.state` of the same mount."""
        self.room, self._flushed, self._steady_s = Room(self._config, state), False, None
        self._in_block = 0
        self.room.interrupt(outage_s)

    def clear_falls(self, person: int | None = None) -> None:
        """Close one person's open incident, or everyone's. The next result has the `got_up`."""
        self.room.clear_incidents(person)

    def close(self) -> None:
        for engine in self.engines:
            engine.close()
        self.detector.close()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _prepared(self, merged: Merged) -> _Prepared:
        return _Prepared(merged, self._front_end.has_elevation, self._front_end.blind)

    def _track(self, block: Sequence[_Prepared]) -> list[TrackedFrame]:
        if self._flushed:
            self.room.forget(incidents=True)
            self._flushed, self._steady_s = False, None
        if not self._in_block and self._pose is not self.room.floor.pose:
            self._level()
        self._in_block = (self._in_block + len(block)) % _BLOCK
        ego, scans, moving = self._ego_motion, [], []
        for merged, has_elevation, _ in block:
            ego.update(merged.cloud, merged.elapsed_s)
            restart = merged.first.restart or ego.is_moving
            scans.append(Scan(merged.cloud, merged.elapsed_s, has_elevation, restart))
            moving.append((ego.is_suspected, ego.is_moving))
        trackings, frames = self._tracker.update(scans), []
        self.on_stage("people")
        for (merged, has_elevation, blind), (people, crowded), motion in zip(
            block, trackings, moving, strict=True
        ):
            kept = select_points(merged, people, self.inference.slots)
            frames.append(TrackedFrame(merged, *kept, has_elevation, blind, crowded, *motion))
        return frames

    def _level(self) -> None:
        self._pose = self.room.floor.pose
        self._tracker.level(self._pose)
        self.inference.level(self._pose)
        if (mismatch := self.room.floor.mismatch) and not self._warned_of_mount:
            logger.warning("%s", mismatch)
        self._warned_of_mount = mismatch is not None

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

    def _result(
        self,
        frame: TrackedFrame,
        estimates: dict[int, Estimate],
        step_s: float,
        *,
        last: bool = False,
    ) -> Result:
        """Filter each track's estimates over time, and let the room decide what they mean."""
        bodies = self._bodies.update(frame, estimates, step_s, self.room.floor.walker_height)
        timing, elapsed_s = frame.merged.first, frame.merged.elapsed_s
        if timing.restart and self._steady_s is not None:
            self.room.interrupt(max(timing.steady_s - self._steady_s - elapsed_s, 0.0))
        self._steady_s = timing.steady_s
        if frame.radar_is_moving:
            self.room.forget(incidents=False)
            room = self.room.fault(timing.time_s)
        else:
            cause = "gap" if timing.restart else None
            bodies = [] if frame.radar_may_be_moving else bodies  # Furniture would seem to walk in.
            room = self.room.update(
                timing.time_s,
                elapsed_s,
                bodies,
                cause,
                has_elevation=frame.has_elevation,
                last=last,
            )

        count = len(frame.cloud)
        flow = np.empty((count, 3), np.float32)
        flow.fill(np.nan)
        part, person = np.empty(count, object), np.empty(count, object)
        for body in bodies:
            if (id_ := room.id_from_track.get(body.tracked.id)) is not None:
                person[body.rows] = id_
                if body.flow is not None:
                    flow[body.rows] = body.flow
                if body.part is not None:
                    part[body.rows] = _PART_NAMES[body.part]
        state: State = "empty"
        if room.people:
            state = "active" if any(one.state == "active" for one in room.people) else "still"
        self.counts.results += 1
        self._has_found_anybody |= bool(room.people)
        return Result(
            frame=timing.number,
            time_s=timing.time_s,
            dt_s=step_s,
            state="fault" if frame.radar_is_moving else state,
            points=frame.cloud[:, :3].copy(),
            flow=flow,
            part=part,
            person=person,
            people=room.people,
            rate_assumed=timing.assumed,
            cause=ego_motion.CAUSE if frame.radar_is_moving else None,
            crowded=frame.crowded or room.crowded,
            events=room.events,
            fallen=room.fallen,
            long_lie=room.long_lie,
            blind=self._why_blind(frame),
            doppler=frame.cloud[:, DOPPLER],
            intensity=frame.cloud[:, INTENSITY],
            source_index=frame.source_index,
        )

    def _why_blind(self, frame: TrackedFrame) -> str | None:
        """Why a fall could not be seen. Each new reason is logged."""
        manifest, reason = self.bundle.manifest, None
        if not manifest.network.get("posture"):
            reason = f"the model {manifest.name!r} has no posture output"
        elif frame.merged.first.too_slow:
            reason = f"the source's frames are over {MAX_STEP_S} s apart"
        elif not (frame.blind == BLIND_REGION and self._has_found_anybody):
            reason = frame.blind
        if reason not in (None, self._blind):
            self._blind = reason
            logger.warning("Falls cannot be seen: %s", reason)
        return reason
