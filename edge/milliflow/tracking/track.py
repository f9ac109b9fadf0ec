"""One mover in the room, and the signs that tell a person from an echo or a machine."""

import math
from dataclasses import dataclass, field

from milliflow.config import Region
from milliflow.tracking.bounds import Exit
from milliflow.tracking.clusters import REACH_M, Cluster, Measurement
from milliflow.tracking.kalman import Kalman
from milliflow.tracking.machines import Whirr
from milliflow.tracking.resting import DormantTrack

APART_M = 1.05
"""Motion nearer than this to someone is taken for a limb of theirs, not for a newcomer."""
TRIAL_S = 1.0
"""Until it has shown motion for this long, a track has not earned the hold time."""
_LONE_TRIAL_S = 0.3  # The first in an empty room is nobody's ghost.
COASTING_S = 2.5
"""How long someone who gives no points may still be walking."""

_SCORE_MEMORY_S = 1.0
_LASTING_MEMORY_S = _ECHO_MEMORY_S = 3.0
_HEIGHT_SMOOTHING_S = 4.0  # Slow, so that a squat moves the points and not their origin.
_CENTRE_M = 0.2  # The deviation of a well-seen body's centre, over 0.1 s.
_CLUSTER_M = 0.35
_BUSY_SCORE = 40.0  # Beyond this, having more points is no claim on a neighbour's.
_MACHINE_HEIGHT_M = 0.22
_FLAT_M = 0.12  # A body's points are lower than this only to a radar with no elevation.


@dataclass(eq=False)
class TentativeTrack:
    """A place that shows motion."""

    x: float
    y: float
    z: float
    score: float = 0.0
    """Recent motion, in points a second at ten frames a second."""
    lasting: float = 0.0
    """The same sum, with three times the memory."""
    doppler: float = 0.0
    """In this frame."""
    has_doppler: bool = False
    age_s: float = 0.0
    shown_s: float = 0.0
    """For how long it has shown motion, all told."""
    height_m: float = 0.0
    """The recent deviation in z of its moving points."""
    _agreement: dict[int, list[float]] = field(default_factory=dict)

    def distance_m(self, other: "TentativeTrack | Cluster") -> float:
        return math.hypot(self.x - other.x, self.y - other.y)

    def occludes(
        self, other: "TentativeTrack", sensor: tuple[float, float, float], aside_m: float
    ) -> bool:
        """Whether the line from the sensor to `other` passes within `aside_m` of it."""
        ax, ay, bx, by = (
            self.x - sensor[0],
            self.y - sensor[1],
            other.x - sensor[0],
            other.y - sensor[1],
        )
        far = math.hypot(bx, by)
        behind = far > math.hypot(ax, ay) - 0.3 and ax * bx + ay * by > 0
        return other is not self and behind and abs(ax * by - ay * bx) < aside_m * far

    def note(self, motion: float, doppler: float, step_s: float) -> None:
        self.score = self.score * math.exp(-step_s / _SCORE_MEMORY_S) + motion
        self.lasting = self.lasting * math.exp(-step_s / _LASTING_MEMORY_S) + motion
        self.doppler = doppler
        self.has_doppler |= doppler != 0
        self.age_s += step_s
        self.shown_s += step_s * (motion >= 0.5)

    def measure(self, cluster: Cluster) -> None:
        share = cluster.motion / (cluster.motion + self.score)
        self.height_m += share * (cluster.height_m - self.height_m)

    def compare(self, tracks: "list[Track]", step_s: float) -> None:
        """Keep the sums that correlate its Doppler with each track's."""
        fade, before = math.exp(-step_s / _ECHO_MEMORY_S), self._agreement
        self._agreement = {}
        for track in tracks:
            sums = before.get(track.id, (0.0, 0.0, 0.0))
            if self.doppler:
                now = (self.doppler * track.doppler, self.doppler**2, track.doppler**2)
                sums = [fade * old + new for old, new in zip(sums, now, strict=True)]
            self._agreement[track.id] = list(sums)

    def is_multipath_of(self, source: "TentativeTrack", sensor: tuple[float, float, float]) -> bool:
        """A ghost has a longer path than its source, and is far weaker or moves in step with it.

        Furniture also flickers in a moving body's shadow. That can be strong, but it has no
        Doppler and is not tall.
        """
        mine, theirs = (math.dist((it.x, it.y, it.z), sensor) for it in (self, source))
        if mine < theirs - 0.4:
            return False
        lowest_m = 0.33 if source.occludes(self, sensor, 0.8) else 0.2
        if not self.has_doppler and self.height_m < lowest_m and source.height_m > _FLAT_M:
            return True
        both, own, other = self._agreement.get(getattr(source, "id", 0), (0.0, 0.0, 0.0))
        in_step = both > 0.6 * math.sqrt(own * other)
        return self.score < (0.5 if in_step else 0.12) * source.score


class Track(TentativeTrack):
    """A mover that is taken for a person."""

    def __init__(self, id_: int, seen: TentativeTrack, region: Region, *, alone: bool) -> None:
        super().__init__(seen.x, seen.y, seen.z, seen.score)
        self.shown_s, self.height_m = seen.shown_s, seen.height_m
        self.has_doppler = seen.has_doppler
        self.id, self.filter = id_, Kalman(seen.x, seen.y)
        self._trial_s = _LONE_TRIAL_S if alone else TRIAL_S
        self.idle_s = self.overlapped_s = self.parting_speed_mps = 0.0
        self._birthplace, self.travelled = (seen.x, seen.y), False
        self._frames, self._pulse = 1, 0.0
        self._whirr, self.neighbour_m = Whirr(), math.inf
        self._exit = Exit(region, seen.x, seen.y)
        self.rest: DormantTrack | None = None
        """Where they last kept still, until they move with nobody else near."""
        self.recalled = False
        """Whether they are known only from a rest, and have shown no motion since."""

    @classmethod
    def reactivate(cls, id_: int, rest: DormantTrack, region: Region) -> "Track":
        track = cls(
            id_, TentativeTrack(rest.x, rest.y, rest.z, shown_s=math.inf), region, alone=True
        )
        track.idle_s, track.rest, track.recalled = rest.idle_s, rest, True
        return track

    @property
    def is_settled(self) -> bool:
        """Whether it is too late to take it for the ghost of a newcomer."""
        return self.travelled or self.age_s > 3 or self.recalled

    @property
    def is_held(self) -> bool:
        """Whether they get the hold time when their motion stops."""
        return self.shown_s > self._trial_s + 1e-6 and not self._exit.taken

    @property
    def is_machine(self) -> bool:
        return not self.travelled and self.height_m < _MACHINE_HEIGHT_M and self._whirr.is_steady

    def predict(self, step_s: float, *, shadowed: bool) -> None:
        """Points stop when someone stops, but also while they walk on behind someone else."""
        if self.idle_s > COASTING_S:
            self.filter.rest()
        else:
            drag = 1 - math.exp(-step_s / (3.0 if shadowed else 0.4)) if self.idle_s else 0.0
            self.filter.predict(step_s, drag)
        self.x, self.y = self.filter.x, self.filter.y

    def gain(self, cluster: Cluster) -> float:
        """The log odds that a cluster is this person, or 0 outside the gate."""
        distance = math.hypot(self.x - cluster.x, self.y - cluster.y)
        walked = self.parting_speed_mps * self.idle_s * (self.idle_s <= COASTING_S)
        if distance > REACH_M + walked:
            return 0.0
        variance = self.filter.pp + _CLUSTER_M**2 + (walked / 2) ** 2
        return max(1e-3, 6 + math.log(cluster.motion / variance) - distance**2 / (2 * variance))

    def anchor(self, cluster: Cluster | None) -> tuple[float, float, float]:
        """Where to look for its points, and the odds that a point there is its own."""
        if cluster is None:
            return self.x, self.y, min(self.score, _BUSY_SCORE) + 0.5
        distance = self.distance_m(cluster)
        pull = self.filter.pp / (self.filter.pp + _CLUSTER_M**2)
        if distance > REACH_M / 2 and self.idle_s:
            pull = max(pull, 1 - REACH_M / 2 / distance)
        odds = max(self.score, 5 * cluster.motion * (distance < 0.45 or self.idle_s <= COASTING_S))
        return (
            self.x + pull * (cluster.x - self.x),
            self.y + pull * (cluster.y - self.y),
            min(odds, _BUSY_SCORE) + 0.5,
        )

    def correct(self, share: Measurement, step_s: float, noise: float, neighbour_m: float) -> None:
        """`noise` is the motion that stray points could fake."""
        self.note(share.motion, share.doppler, step_s)
        self.neighbour_m = neighbour_m
        # Capped, so that no stray point passes for motion on the strength of an earlier walk.
        pulse = self._pulse * math.exp(-step_s / _SCORE_MEMORY_S) + share.motion
        self._pulse = min(pulse, noise / 2 + 1)
        moved = share.motion >= 0.5 and pulse >= noise / 2 + 0.5 + (noise > 1)
        self.idle_s = 0.0 if moved else self.idle_s + step_s
        if share.weight > 1e-6:
            crowding = math.exp(-((neighbour_m / 0.7) ** 2))
            variance = _CENTRE_M**2 * 0.1 / step_s * (1 + 4 / share.weight) * (1 + 6 * crowding)
            belief = share.motion / (share.motion + 3) * (1 - crowding)
            self.filter.correct(share.x, share.y, variance, belief)
            self._frames += 1
            lift = max(1 - math.exp(-step_s / _HEIGHT_SMOOTHING_S), 1 / self._frames)
            self.x, self.y = self.filter.x, self.filter.y
            self.z += lift * share.weight / (share.weight + 2) * (share.z - self.z)
        if moved:
            self.parting_speed_mps, self.recalled = self.filter.speed_mps, False
            self._exit.moved((share.x, share.y), (self.x, self.y), step_s)
        if moved and neighbour_m > APART_M + 0.3:
            self.rest = None
        elif self.rest:
            self.rest.idle_s += step_s
        elif self.idle_s > COASTING_S and self.is_held:
            self.rest = DormantTrack(self.x, self.y, self.z, self.idle_s)
        self.travelled |= math.dist((self.x, self.y), self._birthplace) > 0.6
        if not self.travelled:
            self._whirr.add(share)
