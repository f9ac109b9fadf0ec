"""Motion that is nobody's yet, and when it is plainly a person's."""

import math

from milliflow.tracking.clusters import Cluster
from milliflow.tracking.track import APART_M, TentativeTrack, Track

ENTRY_SCORE = 1.9
"""About two moving points within the last second."""

_COMPANY_SCORE = 6.0
_COMPANY_S = 0.7
_LINGERING_S = 3.0
_NOISE_MEMORY_S = 20.0
_MAX_CANDIDATES = 8


class Candidates:
    def __init__(self, sensor: tuple[float, float, float]) -> None:
        self._sensor = sensor
        self._movers: list[TentativeTrack] = []
        self._strays = self._watched_s = 0.0

    @property
    def noise(self) -> float:
        """A score that stray points, at their recent rate, all but never reach in one place."""
        return 7 * math.sqrt(0.15 * self._strays / (self._watched_s + 1))

    def watch(
        self, clusters: list[Cluster], tracks: list[Track], step_s: float, *, doppler: bool
    ) -> None:
        """Feed the candidates, and learn how often a stray point turns up."""
        fade = math.exp(-step_s / _NOISE_MEMORY_S)
        self._strays, self._watched_s = self._strays * fade, self._watched_s * fade + step_s
        fed: dict[TentativeTrack, Cluster] = {}
        for cluster in clusters:
            near = [c for c in self._movers if c.distance_m(cluster) < 0.8]
            # With no Doppler, a reflector that flickers feeds one candidate for ever.
            if not near or (not doppler and min(c.age_s for c in near) > _LINGERING_S):
                self._strays += min(cluster.motion, 1.0) * (cluster.motion < 3)
            if not near:
                near = [TentativeTrack(cluster.x, cluster.y, cluster.z)]
                self._movers += near
            fed.setdefault(max(near, key=lambda candidate: candidate.score), cluster)
        for candidate in self._movers:
            own = fed.get(candidate)
            if own is not None:
                pull = own.motion / (own.motion + 0.3 * candidate.score)
                candidate.x += pull * (own.x - candidate.x)
                candidate.y += pull * (own.y - candidate.y)
                candidate.z += pull * (own.z - candidate.z)
                candidate.measure(own)
            candidate.note(own.motion if own else 0.0, own.doppler if own else 0.0, step_s)
            candidate.compare(tracks, step_s)
        alive = (c for c in self._movers if c.score > 0.1)
        self._movers = sorted(alive, key=lambda c: -c.score)[:_MAX_CANDIDATES]

    def confirmable(
        self, tracks: list[Track], things: list[TentativeTrack], *, doppler: bool
    ) -> TentativeTrack | None:
        """The best that is not noise, a limb, or the ghost of a person or of a moving thing."""
        for candidate in self._movers:
            # Someone who jumps on the spot moves across the beam, with faint but lasting signs.
            faint = doppler and candidate.score > 1 and candidate.lasting > 2 + 1.2 * self.noise
            if candidate.score < ENTRY_SCORE + self.noise and not faint:
                continue
            if tracks and (candidate.score < _COMPANY_SCORE or candidate.shown_s < _COMPANY_S):
                continue
            if all(track.distance_m(candidate) > APART_M for track in tracks) and not any(
                candidate.is_multipath_of(source, self._sensor) for source in (*tracks, *things)
            ):
                return candidate
        return None

    def remove(self, candidate: TentativeTrack) -> None:
        self._movers.remove(candidate)
