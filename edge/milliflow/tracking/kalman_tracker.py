"""The default tracker: the detector's detections, assigned to Kalman filters."""

import math
from collections.abc import Sequence

import numpy as np

from milliflow.arrays import Bools
from milliflow.config import Config, Mount
from milliflow.preprocess.points import DOPPLER
from milliflow.preprocess.polygons import Exclusions
from milliflow.tracking.assignment import assign
from milliflow.tracking.detector import Detections, Detector
from milliflow.tracking.members import REACH_M, associate_points
from milliflow.tracking.track import COASTING_S, Track
from milliflow.tracking.tracker import Scan, TrackedPerson, Tracking
from milliflow.tracking.votes import MAX_DETECTIONS, WEAK, Detection

CONFIRM_EVIDENCE = 0.3
"""About two frames of a clear body. It is low, so that the network sees a fall from its start."""
APART_S = 2.0
"""Two tracks within reach of each other are one body, until both are detected at once this long."""
LIFE_S = 10.0
"""How long a confirmed track lasts with no detection, and so how long a pause the network spans."""


class KalmanTracker:
    def __init__(self, detector: Detector, config: Config) -> None:
        self._detector, self._most = detector, config.room.max_people
        self._exclusions = Exclusions(config.room.exclusions) if config.room.exclusions else None
        self._last_id = 0
        self._confirmed: list[Track] = []
        self._tentative: list[Track] = []

    def level(self, pose: Mount) -> None:
        self._detector.level(pose)

    def update(self, scans: Sequence[Scan]) -> list[Tracking]:
        allowed: Sequence[Bools | None] = [None] * len(scans)
        if self._exclusions:
            allowed = [~self._exclusions.contains(scan.cloud) for scan in scans]
            pairs = zip(scans, allowed, strict=True)
            scans = [scan._replace(cloud=scan.cloud[kept]) for scan, kept in pairs]
        return list(map(self._track, scans, self._detector.detect(scans), allowed))

    def _track(self, scan: Scan, detections: Detections, allowed: Bools | None) -> Tracking:
        """`allowed` says which of the whole cloud's points `scan` has, if not all."""
        if scan.restart:
            self._confirmed, self._tentative = [], []
        # A detection with hardly any of this frame's points is only the detector's memory.
        bodies = [body for body in detections.bodies if body.weight >= WEAK and body.fresh >= 0.1]
        if self._exclusions:  # Points that stray over a zone's edge vote for a centre inside it.
            centres = np.reshape([(body.x, body.y, body.z) for body in bodies], (-1, 3))
            inside = self._exclusions.contains(centres)
            bodies = [body for body, excluded in zip(bodies, inside, strict=True) if not excluded]
        last_id = self._last_id
        self._follow(bodies, scan.elapsed_s)
        if len(scan.cloud) and math.isnan(scan.cloud[0, DOPPLER]):
            # With no Doppler, a limb is detected as a body at the end of each swing. So a new
            # track must be detected in two frames of three to count as apart.
            for track in self._tentative:
                track.apart_s = max(track.apart_s - 2 * scan.elapsed_s * bool(track.unseen_s), 0.0)
        crowded = self._confirm(scan.elapsed_s)
        if not self._confirmed:
            return Tracking([], crowded)

        positions = np.array([(t.filter.x, t.filter.y, t.z) for t in self._confirmed])
        owner, sums = associate_points(scan.cloud, detections.point_votes, positions)
        if allowed is not None:
            of_allowed, owner = owner, np.full(len(allowed), -1)
            owner[allowed] = of_allowed
        people = []
        for index, (track, row) in enumerate(zip(self._confirmed, sums.tolist(), strict=True)):
            track.take_height(row[0], row[1], scan.elapsed_s)
            velocity = np.array((track.filter.vx, track.filter.vy, 0.0))
            seen = (positions[index], velocity, owner == index, track.evidence, track.unseen_s)
            people.append(TrackedPerson(track.id, track.id > last_id, *seen))
            track.evidence = 0.0
        return Tracking(people, crowded)

    def _follow(self, bodies: list[Detection], step_s: float) -> None:
        """Update each track from its detection, and start tentative ones from the others."""
        tracks = self._confirmed + self._tentative
        for track in tracks:
            track.predict(step_s)
        scores = [[track.association_score(body) for body in bodies] for track in tracks]
        chosen = assign(np.array(scores)).tolist() if tracks and bodies else [-1] * len(tracks)
        for track, index in zip(tracks, chosen, strict=True):
            if index >= 0:
                track.correct(bodies[index])
                track.weigh(bodies[index], step_s)
        for index, body in enumerate(bodies):
            if index not in chosen and len(self._tentative) < MAX_DETECTIONS:
                self._tentative.append(Track(body))
                self._tentative[-1].weigh(body, step_s)
        self._confirmed = [
            track
            for track in self._confirmed
            if track.unseen_s < (2 * COASTING_S if track.walked_off else LIFE_S)
        ]
        self._tentative = [t for t in self._tentative if t.evidence > 0 and t.unseen_s < COASTING_S]

    def _confirm(self, step_s: float) -> bool:
        """Confirm the tentative tracks that have the evidence. True if there is no room for one."""
        crowded = False
        for track in [track for track in self._tentative if not track.unseen_s]:
            near = [other for other in self._confirmed if track.distance_m(other) < REACH_M]
            track.apart_s += step_s * all(not other.unseen_s for other in near)
            if track.evidence < CONFIRM_EVIDENCE:
                continue
            if lost := [other for other in near if other.unseen_s > min(track.age_s, COASTING_S)]:
                same = min(lost, key=track.distance_m)
                track.id = same.id
                self._confirmed.remove(same)
            elif near and track.apart_s < APART_S:
                continue
            elif len(self._confirmed) == self._most:
                stalest = max(self._confirmed, key=lambda other: other.unseen_s)
                if stalest.unseen_s <= COASTING_S:
                    crowded = True
                    continue
                self._confirmed.remove(stalest)
            if not track.id:
                track.id = self._last_id = self._last_id + 1
            self._tentative.remove(track)
            self._confirmed.append(track)
        return crowded
