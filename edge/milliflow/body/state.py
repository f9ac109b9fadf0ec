"""What is known of one person, gathered for as long as their track lasts."""

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.body.activity import ActivityFilter
from milliflow.body.bones import SkeletonFilter
from milliflow.body.motion import MotionMeter
from milliflow.body.repetitions import RepetitionCounter
from milliflow.body.skeleton import JOINTS
from milliflow.bundle import Manifest
from milliflow.inference.network import Estimate
from milliflow.results import UNKNOWN_ACTIVITY, Person
from milliflow.tracking.tracker import TrackedPerson

_AT_REST = (None, UNKNOWN_ACTIVITY, "stand_still")


class PersonState:
    def __init__(self, manifest: Manifest, idle_s: float) -> None:
        self._activity = ActivityFilter(manifest.classes, manifest.naming)
        self._skeleton = SkeletonFilter()
        self._motion, self._counter = MotionMeter(idle_s), RepetitionCounter()

    def update(
        self,
        tracked: TrackedPerson,
        points: Floats,
        flow: Floats | None,
        part: Ints | None,
        estimate: Estimate | None,
        step_s: float,
    ) -> Person:
        """There is no `estimate` of the body from a source with no elevation."""
        x, y, z = tracked.position.tolist()
        motion = self._motion
        if flow is not None:
            parts = np.zeros(len(flow), np.int64) if part is None else part
            motion.update(flow, parts, step_s, moving=not tracked.idle_s)
            self._counter.update(motion.part_flow, step_s)
        activity = confidence = placed = None
        if estimate is not None:
            probabilities = estimate.activity if len(points) else None
            activity, confidence = self._activity.update(probabilities, step_s)
            if estimate.joints is not None:
                guess = estimate.joints + tracked.position
                joints = self._skeleton.update(guess, points, flow, step_s)
                placed = dict(zip(JOINTS, map(tuple, joints.tolist()), strict=True))
        # Flow misses small, quick motion that the activity head still names, such as a wave.
        active = motion.active or activity not in _AT_REST
        return Person(
            tracked.id,
            (x, y, z),
            activity,
            confidence,
            placed,
            state="active" if active else "still",
            speed_mps=motion.speed_mps,
            part_speed_mps=None if part is None else motion.part_speed_mps,
            repetitions=self._counter.count(activity),
        )
