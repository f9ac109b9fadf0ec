"""Following the people in a room."""

import math
from dataclasses import dataclass

import numpy as np

from milliflow.arrays import Bools, Floats
from milliflow.config import Config
from milliflow.people.assignment import assign
from milliflow.people.clusters import Cluster, Share, find_clusters, share_out
from milliflow.people.clutter import ClutterMap
from milliflow.people.track import COASTING_S, TRIAL_S, Mover, Track
from milliflow.people.zones import Exclusions
from milliflow.points import DOPPLER

APART_M = 1.05
"""Motion nearer than this to someone is taken for a limb of theirs, not for a newcomer."""

_ENTRY_SCORE = 1.9  # About two moving points within the last second.
_LINGERING_S = 3.0
_COMPANY_SCORE = 6.0
_COMPANY_S = 0.7
_NOISE_MEMORY_S = 20.0
_MACHINE_M = 0.6
_MACHINE_MEMORY_S = 600.0
_MAX_CANDIDATES = _MAX_MACHINES = 8


@dataclass(frozen=True)
class Sighting:
    """A tracked person in one frame."""

    id: int
    new: bool
    """Whether this begins a track, so that nothing known of an earlier one applies."""
    position: Floats
    velocity: Floats
    members: Bools
    """Which of the cloud's points are theirs."""


class Tracker:
    """Moving points are clustered, and clusters are assigned to Kalman filters.

    A cluster that is left over feeds a candidate, which becomes a person once it is plainly not
    noise, a limb, a ghost or a machine.
    """

    def __init__(self, config: Config) -> None:
        self._room, self._sensor = config.room, config.mount.position_m
        self._bounds = [s or (-math.inf, math.inf) for s in (config.region.x_m, config.region.y_m)]
        self._origin = np.array(self._sensor)
        self._clutter, self._exclusions = ClutterMap(), Exclusions(config.room.exclusions)
        self._id = 0
        self.reset()

    def reset(self) -> None:
        """Forget the room and the people. Ids are not used again."""
        self._clutter.reset()
        self._tracks: list[Track] = []
        self._candidates: list[Mover] = []
        self._machines: dict[Mover, float] = {}
        """When each last moved."""
        self._excluded = Mover(*self._sensor)
        self._strays = self._watched_s = self._clock_s = 0.0

    def update(self, cloud: Floats, elapsed_s: float) -> list[Sighting]:
        """Take the next cloud, `elapsed_s` after the last. People come in order of id."""
        self._clock_s += elapsed_s
        motion = self._clutter.motion(cloud, elapsed_s)
        barred = self._exclusions.hold(cloud)
        clusters = self._without_machines(cloud, motion, barred, elapsed_s)
        owner, spare = self._follow(cloud, motion, barred, clusters, elapsed_s)
        known = self._tracks
        self._tracks = [track for track in known if not self._has_gone(track, elapsed_s)]
        # With no Doppler, furniture and people alike are new until there is some history.
        doppler = not np.isnan(cloud[:, DOPPLER]).all()
        if self._clock_s > 0.25 or doppler:
            self._watch(spare, elapsed_s, doppler=doppler)
            self._admit(doppler=doppler)
        if self._tracks != known:
            people = [self._row(track, None) for track in self._tracks]
            owner, _ = share_out(cloud, motion, barred, _table(people, 6), self._origin)
        return [
            Sighting(
                track.id,
                track not in known,
                np.array((track.x, track.y, track.z)),
                np.array((track.filter.vx, track.filter.vy, 0.0)),
                owner == index,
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
            inside = self._exclusions.hold(rows)
            self._excluded.note(float(rows[inside, 3].sum()), 0.0, elapsed_s)
            if inside.any():
                self._excluded.x, self._excluded.y, self._excluded.z = rows[inside][0, :3]
            rows = rows[~inside]
        return [Cluster(*row) for row in rows.tolist()]

    def _follow(
        self, cloud: Floats, motion: Floats, barred: Bools, clusters: list[Cluster], step_s: float
    ) -> tuple[Floats, list[Cluster]]:
        """Update the tracks. Gives each point's track, and the clusters that are nobody's."""
        tracks = self._tracks
        if not tracks:
            return np.full(len(cloud), -1), clusters
        for track in tracks:
            shadowed = track.idle_s > 0 and any(o.hides(track, self._sensor, 0.6) for o in tracks)
            track.predict(step_s, shadowed=shadowed)
        gains = [[track.gain(cluster) for track in tracks] for cluster in clusters]
        chosen = assign(_table(gains, len(tracks)).T.copy()).tolist()
        people = []
        for track, index in zip(tracks, chosen, strict=True):
            people.append(self._row(track, clusters[index] if index >= 0 else None))
            if index >= 0:
                track.measure(clusters[index])
        owner, shares = share_out(cloud, motion, barred, np.array(people), self._origin)
        places = [(track.x, track.y) for track in tracks]
        noise, scores = self._noise, [track.score for track in tracks]
        for index, (track, share) in enumerate(zip(tracks, shares.tolist(), strict=True)):
            gaps = [math.dist(places[index], place) for place in places]
            gaps[index] = math.inf
            others = max(scores[:index] + scores[index + 1 :], default=0.0)
            track.correct(Share(*share), step_s, noise + 0.04 * others, min(gaps))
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
        doubled = track.neighbour_m < 0.5 and any(
            other.score > track.score and track.distance_m(other) < 0.5 for other in self._tracks
        )
        track.overlapped_s = track.overlapped_s + step_s if doubled else 0.0
        if track.is_machine and len(self._machines) < _MAX_MACHINES:
            self._machines[Mover(track.x, track.y, track.z, track.score)] = self._clock_s
            return True
        (left, right), (near, far) = self._bounds
        outside = not (left < track.x < right and near < track.y < far)
        walked_out = outside and track.parting_speed_mps > 0.3
        earned = track.shown_s > track.trial_s + 1e-6 and not walked_out
        hold_s = self._room.hold_s if earned else min(self._room.hold_s, COASTING_S)
        return track.idle_s > hold_s + 1e-6 or track.overlapped_s > 3

    @property
    def _noise(self) -> float:
        """A score that stray points, at their recent rate, all but never reach in one place."""
        return 7 * math.sqrt(0.15 * self._strays / (self._watched_s + 1))

    def _watch(self, clusters: list[Cluster], step_s: float, *, doppler: bool) -> None:
        """Feed the candidates, and learn how often a stray point turns up."""
        fade = math.exp(-step_s / _NOISE_MEMORY_S)
        self._strays, self._watched_s = self._strays * fade, self._watched_s * fade + step_s
        fed: dict[Mover, Cluster] = {}
        for cluster in clusters:
            near = [c for c in self._candidates if c.distance_m(cluster) < 0.8]
            # With no Doppler, a reflector that flickers feeds one candidate for ever.
            if not near or (not doppler and min(c.age_s for c in near) > _LINGERING_S):
                self._strays += min(cluster.motion, 1.0) * (cluster.motion < 3)
            if not near:
                near = [Mover(cluster.x, cluster.y, cluster.z)]
                self._candidates += near
            fed.setdefault(max(near, key=lambda candidate: candidate.score), cluster)
        for candidate in self._candidates:
            own = fed.get(candidate)
            if own is not None:
                pull = own.motion / (own.motion + 0.3 * candidate.score)
                candidate.x += pull * (own.x - candidate.x)
                candidate.y += pull * (own.y - candidate.y)
                candidate.z += pull * (own.z - candidate.z)
                candidate.measure(own)
            candidate.note(own.motion if own else 0.0, own.doppler if own else 0.0, step_s)
            candidate.compare(self._tracks, step_s)
        alive = (c for c in self._candidates if c.score > 0.1)
        self._candidates = sorted(alive, key=lambda c: -c.score)[:_MAX_CANDIDATES]

    def _admit(self, *, doppler: bool) -> None:
        """Make a person of the best candidate that deserves it."""
        for candidate in self._candidates:
            if not self._is_someone(candidate, doppler=doppler):
                continue
            self._tracks = [
                track
                for track in self._tracks
                if track.travelled or track.age_s > 3 or not track.echoes(candidate, self._sensor)
            ]  # A ghost can show before its source does.
            if len(self._tracks) == self._room.max_people:
                weakest = min(self._tracks, key=lambda track: track.score)
                if candidate.score < 4 * weakest.score + 2 * _ENTRY_SCORE:
                    return
                self._tracks.remove(weakest)
            self._id += 1
            self._tracks.append(Track(self._id, candidate, alone=not self._tracks))
            self._candidates.remove(candidate)
            return

    def _is_someone(self, candidate: Mover, *, doppler: bool) -> bool:
        # Someone who jumps on the spot moves across the beam, and gives faint but lasting signs.
        faint = doppler and candidate.score > 1 and candidate.lasting > 2 + 1.2 * self._noise
        if candidate.score < _ENTRY_SCORE + self._noise and not faint:
            return False
        if self._tracks and (candidate.score < _COMPANY_SCORE or candidate.shown_s < _COMPANY_S):
            return False
        sources = (*self._tracks, *self._machines, self._excluded)
        return all(track.distance_m(candidate) > APART_M for track in self._tracks) and not any(
            candidate.echoes(source, self._sensor) for source in sources
        )


def _table(rows: list[list[float]] | list[tuple[float, ...]], columns: int) -> Floats:
    return np.array(rows, np.float64).reshape(-1, columns)
