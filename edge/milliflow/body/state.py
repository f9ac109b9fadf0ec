"""What is known of one person, gathered for as long as their track lasts."""

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.body.activity import STILL_ACTIVITIES, ActivityFilter
from milliflow.body.bones import SkeletonFilter
from milliflow.body.falls import FallEvidence, upper_body_rise
from milliflow.body.motion import MotionMeter
from milliflow.body.posture import SETTLING_S, HeadingFilter, PostureFilter
from milliflow.body.repetitions import RepetitionCounter
from milliflow.body.skeleton import JOINTS, mirrored
from milliflow.bundle import Manifest
from milliflow.inference.network import Estimate
from milliflow.results import UNKNOWN_ACTIVITY, Person, Posture
from milliflow.tracking.tracker import TrackedPerson


class PersonState:
    def __init__(self, manifest: Manifest, idle_s: float) -> None:
        self._activity = ActivityFilter(manifest.classes, manifest.naming)
        self._skeleton = SkeletonFilter()
        self._motion, self._counter = MotionMeter(idle_s), RepetitionCounter()
        self._posture_filter, self._heading_filter = PostureFilter(), HeadingFilter()
        self._posture: Posture | None = None
        self._seen_probabilities: Floats | None = None
        """Of the postures, at the last frame with points. Without any, the network only guesses."""
        self._silent_s = 0.0
        self.fall_evidence = FallEvidence(None, None, 0.0)
        """Of the latest update."""

    def update(
        self,
        tracked: TrackedPerson,
        points: Floats,
        flow: Floats | None,
        part: Ints | None,
        estimate: Estimate | None,
        step_s: float,
    ) -> Person:
        """Rows of `points` start with x, y and z.

        There is no `estimate` of the body from a source with no elevation.
        """
        x, y, z = tracked.position.tolist()
        motion = self._motion
        if flow is not None:
            parts = np.zeros(len(flow), np.int64) if part is None else part
            motion.update(flow, parts, step_s, moving=not tracked.idle_s)
            self._counter.update(motion.part_flow, step_s)
        self._update_posture(tracked, len(points), flow, estimate, step_s)
        heading_rad = self._heading_filter.heading_rad
        activity = confidence = joint_from_name = None
        if estimate is not None:
            probabilities = estimate.activity if len(points) else None
            activity, confidence = self._activity.update(probabilities, step_s)
            if (
                estimate.heading is not None
                and heading_rad is None
                and activity != mirrored(activity)
            ):
                activity = UNKNOWN_ACTIVITY  # Left and right swap for someone who faces away.
            if estimate.joints is not None:
                predicted = estimate.joints + tracked.position
                joints = self._skeleton.update(predicted, points, flow, step_s)
                joint_from_name = dict(zip(JOINTS, map(tuple, joints.tolist()), strict=True))
        # Flow misses small, quick motion that the activity head still names, such as a wave.
        active = motion.active or activity not in (None, *STILL_ACTIVITIES)
        return Person(
            tracked.id,
            (x, y, z),
            activity,
            confidence,
            joint_from_name,
            state="active" if active else "still",
            speed_mps=motion.speed_mps,
            part_speed_mps=None if part is None else motion.part_speed_mps,
            repetitions=self._counter.count(activity),
            posture=self._posture,
            heading_rad=None if self._posture in (None, "lying") else heading_rad,
        )

    def _update_posture(
        self,
        tracked: TrackedPerson,
        point_count: int,
        flow: Floats | None,
        estimate: Estimate | None,
        step_s: float,
    ) -> None:
        """Posture and heading cannot change without motion, so they are held while it is absent."""
        self._silent_s = 0.0 if point_count else self._silent_s + step_s
        rise_m = probabilities = None
        if estimate is not None and estimate.posture is not None:
            if point_count:
                self._seen_probabilities = estimate.posture.copy()
            if max(self._silent_s, tracked.idle_s) < SETTLING_S:
                probabilities = self._seen_probabilities
            if probabilities is not None:
                self._posture_filter.update(probabilities, step_s)
                if estimate.heading is not None:
                    self._heading_filter.update(estimate.heading, step_s)
            if point_count and flow is not None and estimate.part is not None:
                rise_m = upper_body_rise(flow, estimate.part)
            self._posture = self._posture_filter.posture
        elif point_count:  # With no points, as after a restart, elevation is merely not known yet.
            self._posture = None
        fall = None if estimate is None or estimate.fall is None else estimate.fall.item()
        self.fall_evidence = FallEvidence(rise_m, probabilities, step_s, fall)
