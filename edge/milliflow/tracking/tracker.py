"""Following the people in a room, from the detector's detections."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Bools, Floats
from milliflow.config import Config
from milliflow.preprocess.polygons import Exclusions
from milliflow.tracking.assignment import assign
from milliflow.tracking.cells import CELLS
from milliflow.tracking.detector import Detector
from milliflow.tracking.ego_motion import EgoMotion
from milliflow.tracking.members import associate_points
from milliflow.tracking.parameters import TrackerParameters
from milliflow.tracking.track import COASTING_S, Track
from milliflow.tracking.votes import MAX_DETECTIONS, Detection

_FRESH = 0.1  # A detection with less of its weight from this frame's points is only memory.
_BODY_DEPTH_M = 0.5
_WALK_MPS = 1.0  # How fast someone is taken to go while nothing shows where they are.
_FADING_S = 60.0  # How often an empty room forgets one static point in each cell of its background.


@dataclass(frozen=True)
class TrackedPerson:
    """A tracked person in one frame."""

    id: int
    new: bool
    """Whether this begins a track, so that nothing known of an earlier one applies."""
    position: Floats
    """(3,), in metres: the middle of the trunk, at the mean height of their points."""
    velocity: Floats
    """(3,), in metres a second."""
    members: Bools
    """(points,): which of the cloud's points are theirs."""
    idle_s: float = 0.0
    """How long since their points showed motion."""


class Tracking(NamedTuple):
    """What the tracker makes of one frame."""

    people: list[TrackedPerson]
    """In order of id."""
    timed_out: Collection[int] = ()
    """The ids of those who were given up in this frame without being seen to leave."""
    crowded: bool = False
    radar_is_moving: bool = False


class Tracker:
    """Assigns detections to Kalman filters, and keeps each track's life cycle."""

    def __init__(
        self, detector: Detector, config: Config, parameters: TrackerParameters | None = None
    ) -> None:
        self._detector, self._parameters = detector, parameters or TrackerParameters()
        self._room, self._region, self._mount = config.room, config.region, config.mount
        self._sensor = np.array(config.mount.position_m)
        self._exclusions = Exclusions(config.room.exclusions)
        self._last_id = 0
        self.reset()

    def reset(self) -> None:
        """Forget the room and the people. Ids are not used again."""
        self._detector.reset()
        self._ego_motion = EgoMotion(self._mount.position_m)
        self._background = np.zeros(CELLS, np.uint8)
        self._empty_s = 0.0
        self._people: list[Track] = []
        self._tentative: list[Track] = []
        self._reported: Collection[int] = ()
        self._kept: Collection[int] = ()

    def keep(self, ids: Collection[int]) -> None:
        """These people, such as those who have fallen, are never given up and keep their ids."""
        self._kept = ids

    def resume(self, outage_s: float) -> None:
        """Go on after a break. Whoever was not walking is still present, under a new id."""
        self._detector.reset()
        self._tentative, self._reported = [], ()
        self._people = [t for t in self._people if t.id in self._kept or not self._is_leaving(t)]
        for track in self._people:
            track.wait(outage_s)
            track.filter.stop()
            track.unwatched_s += outage_s
            track.last_velocity = 0.0, 0.0
            if track.id not in self._kept:
                track.id = self._new_id()
        self._people.sort(key=lambda one: one.id)

    def update(self, cloud: Floats, elapsed_s: float, *, has_elevation: bool = True) -> Tracking:
        """Take the next cloud, (points, 5), `elapsed_s` after the last."""
        self._ego_motion.update(cloud, elapsed_s)
        allowed = ~self._exclusions.contains(cloud) if self._room.exclusions else slice(None)
        points = cloud[allowed]
        bodies, point_votes = self._detector.detect(points, elapsed_s, has_elevation=has_elevation)
        if self._room.exclusions:
            bodies = self._outside_exclusions(bodies)
        if self._ego_motion.is_suspected or self._ego_motion.is_moving:
            bodies, self._tentative = [], []
        if self._ego_motion.is_moving:
            self._people = [track for track in self._people if track.id in self._kept]
            self._detector.reset()  # Or the furniture would seem to have just walked in.
        self._follow(bodies, elapsed_s)
        timed_out = self._merge_copies(elapsed_s) + self._end_tracks(elapsed_s)
        crowded = self._confirm_tracks(timed_out)
        self._fade_background(elapsed_s)

        positions = np.array([(t.filter.x, t.filter.y, t.z) for t in self._people]).reshape(-1, 3)
        owner = np.full(len(cloud), -1)
        owner[allowed], sums = associate_points(
            points, point_votes, positions, self._sensor, self._background
        )
        people = []
        for index, (track, row) in enumerate(zip(self._people, sums.tolist(), strict=True)):
            track.take_points(row[0], row[1], row[2], elapsed_s)
            velocity = np.array((track.filter.vx, track.filter.vy, 0.0))
            new = track.id not in self._reported
            people.append(
                TrackedPerson(
                    track.id, new, positions[index], velocity, owner == index, track.idle_s
                )
            )
        self._reported = [track.id for track in self._people]
        return Tracking(people, timed_out, crowded, self._ego_motion.is_moving)

    def _fade_background(self, step_s: float) -> None:
        """Without this, stray points would in time make furniture of the whole floor."""
        self._empty_s += 0.0 if self._people else step_s
        if self._empty_s >= _FADING_S:
            self._empty_s = 0.0
            self._background[self._background > 0] -= 1

    def _outside_exclusions(self, bodies: list[Detection]) -> list[Detection]:
        """The points that stray over a zone's edge vote for a centre inside it."""
        inside = self._exclusions.contains(
            np.array([(b.x, b.y, b.z) for b in bodies]).reshape(-1, 3)
        )
        return [body for body, excluded in zip(bodies, inside, strict=True) if not excluded]

    def _follow(self, bodies: list[Detection], step_s: float) -> None:
        """Update each track from its detection, and start tentative ones from the others."""
        tracks, parameters = self._people + self._tentative, self._parameters
        bodies = [b for b in bodies if b.weight >= parameters.least_weight and b.fresh >= _FRESH]
        for track in tracks:
            track.predict(step_s)
        scores = np.array([[track.association_score(body) for body in bodies] for track in tracks])
        chosen = assign(scores.reshape(len(tracks), len(bodies))).tolist()
        for track, index in zip(tracks, chosen, strict=True):
            body = bodies[index] if index >= 0 else None
            if body is not None:
                track.correct(body)
            track.weigh(body, step_s, in_company=self._in_company(track))
        self._tentative = [
            t for t in self._tentative if t.evidence > 0 and t.unseen_s < parameters.tentative_s
        ]
        for index, body in enumerate(bodies):
            if (
                index not in chosen
                and body.weight > parameters.whole_weight
                and len(self._tentative) < MAX_DETECTIONS
            ):
                track = Track(body, parameters)
                track.weigh(body, step_s, in_company=self._in_company(track))
                if track.evidence > 0:
                    track.apart_s = {
                        o: 0.0 for o in self._people + self._tentative if self._may_be(o, track)
                    }
                    self._tentative.append(track)

    def _merge_copies(self, step_s: float) -> list[int]:
        """Of two tracks that may be one person, drop the unseen one. Give the ids that end."""
        tracks = self._people + self._tentative
        if not any(track.apart_s for track in tracks):
            return []
        ids = {track.id for track in self._people}
        for track in tracks:
            track.tell_apart(tracks, step_s)
        for pair in [(track, other) for track in self._people for other in track.apart_s]:
            seen, stale = sorted(pair, key=lambda one: one.unseen_s)
            if (
                not seen.unseen_s
                and stale.unseen_s > COASTING_S
                and stale.id not in self._kept
                and seen in self._people
                and stale in self._people
            ):
                self._people.remove(stale)
                seen.evidence += stale.evidence
                if seen.id not in self._kept:
                    seen.id = min(seen.id, stale.id)
                    self._people.sort(key=lambda one: one.id)
        return sorted(ids - {track.id for track in self._people})

    def _in_company(self, track: Track) -> bool:
        """Whether someone who is better established is moving, and may be causing it as a ghost.

        An echo's path is no shorter by way of a wall, so a ghost is never nearer than its cause.
        """
        return any(
            other.unseen_s < COASTING_S
            and other.evidence > track.evidence
            and self._range_m(other) < self._range_m(track) + _BODY_DEPTH_M
            for other in self._people + self._tentative
        )

    def _range_m(self, track: Track) -> float:
        x, y, _ = self._mount.position_m
        return math.hypot(track.filter.x - x, track.filter.y - y)

    def _end_tracks(self, step_s: float) -> list[int]:
        """Drop those who have gone, and give the ids of the ones that were not seen to leave."""
        parameters, timed_out = self._parameters, []
        for track in list(self._people):
            if track.id in self._kept:
                track.settle()
                continue
            if not track.unseen_s and track.evidence > 0:
                track.overlapped_s = 0.0
                continue
            if any(
                o is not track and not o.unseen_s and track.distance_m(o) < parameters.overlap_m
                for o in self._people
            ):
                track.overlapped_s += step_s
            hold_s = min(
                max(self._room.hold_s * track.hold_share, parameters.leaving_s), self._room.hold_s
            )
            if track.unseen_s > parameters.leaving_s and self._is_leaving(track):
                self._people.remove(track)
            elif (
                track.silent_s > hold_s + 1e-6
                or track.overlapped_s > parameters.overlap_s
                or track.evidence <= 0
            ):
                self._people.remove(track)
                timed_out.append(track.id)
        return timed_out

    def _is_leaving(self, track: Track) -> bool:
        """Whether they were last detected at a walk, or on their way out of the region."""
        if math.hypot(*track.last_velocity) > self._parameters.walking_mps:
            return True
        places, spans = (track.filter.x, track.filter.y), (self._region.x_m, self._region.y_m)
        return any(
            span is not None and not span[0] < place + velocity * COASTING_S < span[1]
            for place, velocity, span in zip(places, track.last_velocity, spans, strict=True)
        )

    def _confirm_tracks(self, timed_out: list[int]) -> bool:
        """Confirm the tentative tracks that have the evidence. True if one finds the room full."""
        parameters, crowded = self._parameters, False
        for track in list(self._tentative):
            if track.evidence < parameters.confirm_evidence:
                continue
            unseen = [o for o in self._people if o.unseen_s > min(track.age_s, COASTING_S)]
            same = min(
                (o for o in unseen if o in track.apart_s or self._may_be(o, track)),
                key=track.distance_m,
                default=None,
            )
            if same is not None:
                track.id, track.evidence = same.id, track.evidence + same.evidence
                self._people.remove(same)
                track.apart_s = same.apart_s
            elif any(o.id and s < parameters.apart_s for o, s in track.apart_s.items()):
                continue
            elif len(self._people) >= self._room.max_people:
                dormant = [
                    o
                    for o in unseen
                    if o.silent_s > parameters.leaving_s and o.id not in self._kept
                ]
                if not dormant:
                    crowded = True
                    continue
                stalest = max(dormant, key=lambda other: other.silent_s)
                self._people.remove(stalest)
                timed_out.append(stalest.id)
            track.id = track.id or self._new_id()
            self._tentative.remove(track)
            self._people = sorted([*self._people, track], key=lambda one: one.id)
        return crowded

    def _may_be(self, unseen: Track, new: Track) -> bool:
        """Whether someone who has gone unseen can have got to where a new track is."""
        if unseen.id in self._kept:
            # Someone who lies still must get up before they can walk, so a walker is a helper.
            walks = math.hypot(*new.last_velocity) > self._parameters.walking_mps
            is_helper = walks and unseen.unseen_s > COASTING_S
            return unseen.distance_m(new) < self._parameters.return_m and not is_helper
        walked_m = math.hypot(*unseen.last_velocity) * min(
            unseen.unseen_s, self._parameters.leaving_s
        )
        return (
            unseen.distance_m(new)
            < self._parameters.return_m + walked_m + _WALK_MPS * unseen.unwatched_s
        )

    def _new_id(self) -> int:
        self._last_id += 1
        return self._last_id
