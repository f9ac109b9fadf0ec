"""The real tracker, point statistics and room, behind a scripted detector and network."""

from typing import NamedTuple

import numpy as np

from milliflow.body.points import PointStatistics
from milliflow.body.state import Body
from milliflow.config import Config
from milliflow.results import Person
from milliflow.room.room import Room
from milliflow.tracking.detector import Detections
from milliflow.tracking.kalman_tracker import KalmanTracker
from milliflow.tracking.tracker import Scan
from milliflow.tracking.votes import Detection

STEP_S = 0.1
FLOOR_Z = -0.9
"""The height of the points of someone who lies on the floor. A walker's are at 0."""


class Actor(NamedTuple):
    x: float
    y: float
    vx: float = 0.0
    vy: float = 0.0
    z: float = 0.0
    vz: float = 0.0
    spread_m: float = 0.5
    doppler_mps: float = 0.5
    posture: str = "standing"
    fall: float = 0.0
    probability: float = 0.95
    activity: str = "unknown"

    def after(self, seconds):
        moved = (self.x + self.vx * seconds, self.y + self.vy * seconds, self.z + self.vz * seconds)
        return self._replace(**dict(zip("xyz", moved, strict=True)))

    def points(self):
        z = self.z + self.spread_m * np.linspace(-1, 1, 9)
        return np.float32([(self.x, self.y, one, self.doppler_mps, 1) for one in z])


def breathing(x, y, **more):
    return Actor(x, y, **{"spread_m": 0.1, "doppler_mps": 0.07} | more)


def lying(x, y, **more):
    return Actor(x, y, **{"z": FLOOR_Z, "spread_m": 0.1, "posture": "lying"} | more)


class Stage:
    def __init__(self, state=None, *, has_elevation=True, **config):
        self.config = Config(**config)
        self.tracker, self.room = KalmanTracker(self, self.config), Room(self.config, state)
        self.time_s, self.events, self._seen = 0.0, [], {}
        self._restart, self._has_elevation = False, has_elevation

    def detect(self, scans):
        [(cloud, *_)] = scans
        found = [
            Detection(a.x, a.y, a.vx, a.vy, a.probability, 0.1, 1.0, bool(a.doppler_mps), a.z, 1.0)
            for a in self._actors
            if a.probability
        ]
        return [Detections(found, np.c_[cloud[:, :2], np.ones(len(cloud))])]

    def play(self, seconds, *actors):
        """Move the actors at their velocities, and give the ids that are present at the end."""
        for step in range(round(seconds / STEP_S)):
            self._actors = [actor.after(step * STEP_S) for actor in actors]
            cloud = np.concatenate(
                [np.empty((0, 5), np.float32), *(a.points() for a in self._actors)]
            )
            [self.tracking] = self.tracker.update([Scan(cloud, STEP_S, True, self._restart)])
            self._restart = False
            bodies = [self._body(tracked, cloud) for tracked in self.tracking.people]
            self.time_s += STEP_S
            self.last = self.room.update(
                self.time_s, STEP_S, bodies, None, has_elevation=self._has_elevation
            )
            self.events += self.last.events
        return [person.id for person in self.last.people]

    def walk_in(self, x, y, *others):
        """From 3 m to the left, and then stand for a second."""
        self.play(3, Actor(x - 3, y, vx=1), *others)
        return self.play(1, Actor(x, y), *others)

    def fall(self, x, y, *others, chance=0.9):
        self.play(0.8, Actor(x, y, vz=FLOOR_Z / 0.8, posture="crouching"), *others)
        return self.play(1.2, lying(x, y, fall=chance), *others)

    def get_up(self, x, y, *others):
        self.play(1, lying(x, y), *others)
        self.play(2, Actor(x, y, z=FLOOR_Z, vz=-FLOOR_Z / 2, posture="crouching"), *others)
        return self.play(2.5, Actor(x, y), *others)

    def pause(self, seconds):
        """A break in the stream."""
        self.time_s += seconds
        self._restart = True
        self.room.interrupt(seconds)

    def told(self, *types):
        return [event for event in self.events if event.type in types]

    def place_of(self, id_):
        return next(person.position[:2] for person in self.last.people if person.id == id_)

    def _body(self, tracked, cloud):
        points, actor = self._seen.get(tracked.id) or (PointStatistics(), None)
        points.update(cloud[tracked.members], STEP_S)
        x, y, z = tracked.position.tolist()
        if not tracked.unseen_s or tracked.members.any():
            actor = min(self._actors, key=lambda a: np.hypot(a.x - x, a.y - y))
        self._seen[tracked.id] = points, actor
        state = "active" if points.is_quick else "still"
        person = Person(
            tracked.id, (x, y, z), actor.activity, None, None, state, 0.0, posture=actor.posture
        )
        upright_m = self.room.floor.walker_height(x, y)
        drop_m = (
            None if upright_m is None or points.height_m is None else upright_m - points.height_m
        )
        return Body(tracked, person, np.empty(0, int), None, None, points, drop_m, actor.fall)
