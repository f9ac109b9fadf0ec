"""Following the people in a room."""

import math
from dataclasses import dataclass

import numpy as np

from milliflow.arrays import Bools, Floats, Ints
from milliflow.config import Config
from milliflow.preprocess.points import DOPPLER
from milliflow.preprocess.polygons import Exclusions
from milliflow.tracking.assignment import assign
from milliflow.tracking.candidates import ENTRY_SCORE, Candidates
from milliflow.tracking.clusters import Cluster, Measurement, associate_points, find_clusters
from milliflow.tracking.clutter import ClutterMap
from milliflow.tracking.resting import DormantTrack, Resting
from milliflow.tracking.track import APART_M, COASTING_S, TRIAL_S, TentativeTrack, Track

_SEARCH_S = 3.0
_WALKING_MPS = 0.4
_MACHINE_M = 0.6
_MACHINE_MEMORY_S = 600.0
_MAX_MACHINES = 8


@dataclass(frozen=True)
class TrackedPerson:
    """A tracked person in one frame."""

    id: int
    new: bool
    """Whether this begins a track, so that nothing known of an earlier one applies."""
    position: Floats
    velocity: Floats
    members: Bools
    """Which of the cloud's points are theirs."""
    idle_s: float = 0.0
    """How long since their points showed motion."""


class Tracker:
    """Moving points are clustered, and clusters are assigned to Kalman filters.

    A cluster that is left over feeds a candidate, which becomes a person once it is plainly not
    noise, a limb, a ghost or a machine.
    """

    def __init__(self, config: Config) -> None:
        self._room, self._sensor = config.room, config.mount.position_m
        self._region, self._origin = config.region, np.array(self._sensor)
        self._clutter, self._exclusions = ClutterMap(), Exclusions(config.room.exclusions)
        self._id = 0
        self.reset()

    def reset(self) -> None:
        """Forget the room and the people. Ids are not used again."""
        self._clutter.reset()
        self._resting = Resting(self._room.hold_s, self._room.max_people)
        self._tracks: list[Track] = []
        self._candidates = Candidates(self._sensor)
        self._machines: dict[TentativeTrack, float] = {}
        """When each last moved."""
        self._excluded = TentativeTrack(*self._sensor)
        self._clock_s = 0.0

    def resume(self, outage_s: float) -> None:
        """Start again after a break, but for the places of those who were not walking."""
        tracks, resting = self._tracks, self._resting
        self.reset()
        for track in tracks:
            if track.is_held and track.filter.speed_mps < _WALKING_MPS:
                resting.add(DormantTrack(track.x, track.y, track.z, track.idle_s))
        resting.wait(outage_s)
        self._resting = resting

    def update(self, cloud: Floats, elapsed_s: float) -> list[TrackedPerson]:
        """Take the next cloud, `elapsed_s` after the last. People come in order of id."""
        self._clock_s += elapsed_s
        motion = self._clutter.motion(cloud, elapsed_s)
        barred = self._exclusions.contains(cloud)
        clusters = self._without_machines(cloud, motion, barred, elapsed_s)
        owner, spare = self._follow(cloud, motion, barred, clusters, elapsed_s)
        known = self._tracks
        self._tracks = [track for track in known if not self._has_gone(track, elapsed_s)]
        # With no Doppler, furniture and people alike are new until there is some history.
        doppler = not np.isnan(cloud[:, DOPPLER]).all()
        if self._clock_s > 0.25 or doppler:
            self._candidates.watch(spare, self._tracks, elapsed_s, doppler=doppler)
            things = [*self._machines, self._excluded]
            if newcomer := self._candidates.confirmable(self._tracks, things, doppler=doppler):
                self._confirm(newcomer)
        if self._resting:
            self._resting.wait(elapsed_s)
            for rest in self._resting.take([(t.x, t.y) for t in self._tracks], APART_M):
                self._id += 1
                self._tracks.append(Track.reactivate(self._id, rest, self._region))
        if self._tracks != known:
            people = [self._row(track, None) for track in self._tracks]
            owner, _ = associate_points(cloud, motion, barred, _table(people, 6), self._origin)
        return [
            TrackedPerson(
                track.id,
                track not in known,
                np.array((track.x, track.y, track.z)),
                np.array((track.filter.vx, track.filter.vy, 0.0)),
                owner == index,
                track.idle_s,
            )
            for index, track in enumerate(self._tracks)
        ]

    def _without_machines(
        self, cloud: Floats, motion: Floats, barred: Bools, elapsed_s: float
    ) -> list[Cluster]:
        """The clusters outside exclusion zones and away from machines, whose motion is cleared."""
        for machine, moved_s in list(self._machines.items()):
            offsets = cloud[:, :3] - (machine.x, machine.y, machine.z)
            near = np.einsum("ij,ij,j->i", offsets, offsets, (1, 1, 0.5)) < _MACHINE_M**2
            machine.note(whirr := float(motion[near].sum()), 0.0, elapsed_s)
            motion[near] = 0
            if whirr >= 0.5:
                self._machines[machine] = self._clock_s
            elif self._clock_s - moved_s > _MACHINE_MEMORY_S:
                del self._machines[machine]
        rows = find_clusters(cloud, motion)
        if self._room.exclusions:
            # By its centre, so that the points that stray over the edge go with their cluster.
            inside = self._exclusions.contains(rows)
            self._excluded.note(float(rows[inside, 3].sum()), 0.0, elapsed_s)
            if inside.any():
                self._excluded.x, self._excluded.y, self._excluded.z = rows[inside][0, :3]
            rows = rows[~inside]
        return [Cluster(*row) for row in rows.tolist()]

    def _follow(
        self, cloud: Floats, motion: Floats, barred: Bools, clusters: list[Cluster], step_s: float
    ) -> tuple[Ints, list[Cluster]]:
        """Update the tracks. Gives each point's track, and the clusters that are nobody's."""
        tracks = self._tracks
        if not tracks:
            return np.full(len(cloud), -1), clusters
        for track in tracks:
            shadowed = track.idle_s > 0 and any(
                o.occludes(track, self._sensor, 0.6) for o in tracks
            )
            track.predict(step_s, shadowed=shadowed)
        gains = [[track.gain(cluster) for track in tracks] for cluster in clusters]
        chosen = assign(_table(gains, len(tracks)).T.copy()).tolist()
        people = []
        for track, index in zip(tracks, chosen, strict=True):
            people.append(self._row(track, clusters[index] if index >= 0 else None))
            if index >= 0:
                track.measure(clusters[index])
        owner, shares = associate_points(cloud, motion, barred, np.array(people), self._origin)
        places = [(track.x, track.y) for track in tracks]
        noise, scores = self._candidates.noise, [track.score for track in tracks]
        for index, (track, share) in enumerate(zip(tracks, shares.tolist(), strict=True)):
            gaps = [math.dist(places[index], place) for place in places]
            gaps[index] = math.inf
            others = max(scores[:index] + scores[index + 1 :], default=0.0)
            track.correct(Measurement(*share), step_s, noise + 0.04 * others, min(gaps))
        spare = (cluster for index, cluster in enumerate(clusters) if index not in chosen)
        return owner, [c for c in spare if all(t.distance_m(c) > APART_M for t in tracks)]

    def _row(self, track: Track, cluster: Cluster | None) -> tuple[float, ...]:
        x, y, odds = track.anchor(cluster)
        dx, dy = x - self._sensor[0], y - self._sensor[1]
        radial_mps = (track.filter.vx * dx + track.filter.vy * dy) / (math.hypot(dx, dy) + 1e-9)
        # Without Doppler a trunk that stays put looks static, yet it is what marks the position.
        # It counts only once motion has shown where the person is.
        return x, y, track.z, odds, radial_mps, 0.15 * (track.age_s > TRIAL_S)

    def _has_gone(self, track: Track, step_s: float) -> bool:
        doubles = [o for o in self._tracks if o is not track and track.distance_m(o) < 0.5]
        track.overlapped_s = track.overlapped_s + step_s if doubles else 0.0
        if track.is_machine and len(self._machines) < _MAX_MACHINES:
            self._machines[TentativeTrack(track.x, track.y, track.z, track.score)] = self._clock_s
            return True
        if track.overlapped_s > 3 and any(other.score > track.score for other in doubles):
            # One of the two may be a visitor, whose points the track of someone still has taken.
            for one in (track, *doubles):
                if one.rest:
                    self._resting.add(one.rest)
                    one.rest = None
            return True
        hold_s = self._room.hold_s if track.is_held else min(self._room.hold_s, COASTING_S)
        return track.idle_s > hold_s + 1e-6

    def _confirm(self, candidate: TentativeTrack) -> None:
        self._tracks = [
            track
            for track in self._tracks
            if track.is_settled or not track.is_multipath_of(candidate, self._sensor)
        ]  # A ghost can show before its source does.
        if self._clock_s < _SEARCH_S:
            self._take_for_one_from_before(candidate)
        if len(self._tracks) == self._room.max_people:
            weakest = min(self._tracks, key=lambda track: track.score)
            if candidate.score < 4 * weakest.score + 2 * ENTRY_SCORE:
                return
            self._tracks.remove(weakest)
        self._id += 1
        self._tracks.append(Track(self._id, candidate, self._region, alone=not self._tracks))
        self._candidates.remove(candidate)

    def _take_for_one_from_before(self, candidate: TentativeTrack) -> None:
        """Just after a break, a newcomer is most likely someone who was already here."""
        if recalled := [track for track in self._tracks if track.recalled]:
            self._tracks.remove(min(recalled, key=candidate.distance_m))
        else:
            self._resting.drop_nearest(candidate.x, candidate.y)


def _table(rows: list[list[float]] | list[tuple[float, ...]], columns: int) -> Floats:
    return np.array(rows, np.float64).reshape(-1, columns)
