"""What is known of one track's body, gathered for as long as the track lasts."""

from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.body.activity import STILL_ACTIVITIES, ActivityFilter
from milliflow.body.bones import SkeletonFilter
from milliflow.body.falls import FallMeter
from milliflow.body.motion import MotionMeter
from milliflow.body.points import PointStatistics
from milliflow.body.posture import HeadingFilter, PostureFilter
from milliflow.body.repetitions import RepetitionCounter
from milliflow.body.skeleton import JOINTS, mirrored
from milliflow.bundle import Manifest
from milliflow.inference.network import Estimate
from milliflow.results import UNKNOWN_ACTIVITY, Person
from milliflow.tracking.tracker import TrackedPerson


class Body(NamedTuple):
    """One track in one frame."""

    tracked: TrackedPerson
    person: Person
    """What to report if the room takes it for a person. The id is still the track's."""
    rows: Ints
    """Where its points are in the frame's."""
    flow: Floats | None
    part: Ints | None
    points: PointStatistics
    drop_m: float | None
    """How far its points are below those of a walker in that place. None with no floor."""
    fall: float
    """The chance that it has just fallen."""
    has_moved: bool = False
    """Whether the track has shown a movement, by which its posture could have changed."""


class BodyState:
    def __init__(self, manifest: Manifest) -> None:
        self._activity = ActivityFilter(manifest.classes, manifest.naming)
        self._skeleton, self._points = SkeletonFilter(), PointStatistics()
        self._motion, self._counter = MotionMeter(), RepetitionCounter()
        self._posture, self._heading, self._fall = PostureFilter(), HeadingFilter(), FallMeter()

    def update(
        self,
        tracked: TrackedPerson,
        cloud: Floats,
        rows: Ints,
        estimate: Estimate,
        step_s: float,
        upright_m: float | None,
        *,
        has_elevation: bool,
    ) -> Body:
        """`upright_m` is the z that a walker's points have in this place, if that is known."""
        points, motion, count = self._points, self._motion, len(cloud)
        points.update(cloud, step_s)
        drop_m = None
        if has_elevation and upright_m is not None and points.height_m is not None:
            drop_m = upright_m - points.height_m
        flow = None if estimate.flow is None else estimate.flow[:count]
        part = None if estimate.part is None else estimate.part[:count].argmax(1)
        if flow is not None:
            parts = np.zeros(count, np.int64) if part is None else part
            motion.update(flow, parts, step_s, moving=not (points.idle_s or points.only_jitters))
            self._counter.update(motion.part_flow, step_s)
        activity = confidence = joint_from_name = posture = heading_rad = None
        if has_elevation:
            shown = count and not points.only_jitters
            activity, confidence = self._activity.update(
                estimate.activity if shown else None, step_s, tracked.speed_mps
            )
        exercising = activity not in (None, *STILL_ACTIVITIES)
        fall = self._fall.update(estimate, count, step_s)
        if estimate.posture is not None and estimate.heading is not None:
            if count:  # Without points, the network only guesses.
                self._posture.update(
                    estimate.posture,
                    tracked,
                    points,
                    drop_m,
                    step_s,
                    understood=exercising or fall > 0.5,
                )
                self._heading.update(estimate.heading, tracked, activity, step_s)
            posture, heading_rad = self._posture.posture, self._heading.heading_rad
            if heading_rad is None and activity is not None and activity != mirrored(activity):
                activity, exercising = UNKNOWN_ACTIVITY, False  # Left and right swap from behind.
        if estimate.joints is not None:
            joints = self._skeleton.update(estimate.joints + tracked.position, cloud, flow, step_s)
            joint_from_name = dict(zip(JOINTS, map(tuple, joints.tolist()), strict=True))
        x, y, z = tracked.position.tolist()
        person = Person(
            tracked.id,
            (x, y, z),
            activity,
            confidence,
            joint_from_name,
            # Flow misses small, quick motion that the activity head still names, such as a wave.
            state="active"
            if motion.active or exercising or (flow is None and points.is_quick)
            else "still",
            speed_mps=motion.speed_mps,
            part_speed_mps=None if part is None else motion.part_speed_mps,
            repetitions=self._counter.count(activity),
            posture=posture,
            heading_rad=None if posture == "lying" else heading_rad,
        )
        has_moved = self._posture.has_moved
        return Body(tracked, person, rows, flow, part, points, drop_m, fall, has_moved)
