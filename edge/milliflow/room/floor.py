"""The floor, learnt from people who walk: their points keep one height over it wherever they go."""

import math

import numpy as np

from milliflow.arrays import Floats
from milliflow.config import Mount
from milliflow.config.room import MIN_SENSOR_HEIGHT_M
from milliflow.inference.features import WALKER_HEIGHT_M
from milliflow.room.state import FloorState, Profile
from milliflow.tracking.members import TRUNK_M

LEARNING_S = 20.0
"""Of walking, for each estimate. With less, one walker's few passes set the tilt."""
MISMATCH_M = 0.45
"""A height that is off by this much is wrong. Radars that squeeze elevation come near it."""
MISMATCH_RAD = math.radians(13)
"""The same for a tilt. The estimate is up to 7 degrees too steep on real radars."""

_UNLEVELLED_RAD = math.radians(30)  # The networks learnt to do without a tilt of up to this.


class Floor:
    """Distances and heights are in the axes of the `given` mount, which it never changes."""

    def __init__(self, given: Mount, state: FloorState) -> None:
        self.given, self.state = given, state
        self._ahead = -math.sin(given.yaw_rad), math.cos(given.yaw_rad)
        self._fit()

    def _fit(self) -> None:
        given, profile = self.given, self.state.learnt
        self.learnt: Mount | None = None
        """`given`, with the tilt and the height that the walkers show."""
        self.contradicts_mount = False
        self.pose = given
        """What the networks are told. A height of 0 is unknown."""
        if given.provisional:
            self.pose = _posed(given, 0.0, given.tilt_rad * (given.tilt_rad > _UNLEVELLED_RAD))
        if not profile:
            return
        self._rows = sorted(profile.values(), key=lambda row: row[1])
        seconds, ahead_m, z_m = np.array(self._rows).T
        self._slope, intercept_m = _line(ahead_m, z_m, seconds)
        turn_rad = math.atan(self._slope)
        height_m = WALKER_HEIGHT_M + (given.position_m[2] - intercept_m) * math.cos(turn_rad)
        self.learnt = _posed(given, round(height_m, 2), round(given.tilt_rad + turn_rad, 3))
        has_height = given.position_m[2] >= MIN_SENSOR_HEIGHT_M
        self.contradicts_mount = (has_height or bool(given.tilt_rad)) and (
            abs(turn_rad) > MISMATCH_RAD
            or (has_height and abs(height_m - given.position_m[2]) > MISMATCH_M)
        )
        self.pose = given if has_height and not self.contradicts_mount else self.learnt

    @property
    def mismatch(self) -> str | None:
        """A sentence with both mounts, while the walkers contradict the given one."""
        if self.learnt is None or not self.contradicts_mount:
            return None
        return (
            f"The mount says that the radar is {describe(self.given)}, but people who walk show "
            f"about {describe(self.learnt)}. The networks use what they show. Check [mount]"
        )

    def walker_height(self, x: float, y: float) -> float | None:
        """The z of the points of someone who walks at (x, y). None while the floor is unknown."""
        if self.learnt is None:
            return WALKER_HEIGHT_M if self.pose.position_m[2] >= MIN_SENSOR_HEIGHT_M else None
        return self._height_at(self._distance_m(x, y))

    def add_walker(self, x: float, y: float, height_m: float, step_s: float) -> None:
        ahead_m, state = self._distance_m(x, y), self.state
        _merge(state.recent, math.floor(ahead_m / TRUNK_M), (step_s, ahead_m, height_m))
        if sum(row[0] for row in state.recent.values()) < LEARNING_S:
            return
        recent, state.recent = state.recent, {}
        if state.learnt:
            misses = (s * abs(z_m - self._height_at(at_m)) for s, at_m, z_m in recent.values())
            if sum(misses) / LEARNING_S > MISMATCH_M:  # The radar has been aimed anew.
                state.learnt = {}
        for step, row in recent.items():
            _merge(state.learnt, step, row)
        self._fit()

    def forget(self) -> None:
        self.state.learnt, self.state.recent = {}, {}
        self._fit()

    def _distance_m(self, x: float, y: float) -> float:
        from_x, from_y, _ = self.given.position_m
        return (x - from_x) * self._ahead[0] + (y - from_y) * self._ahead[1]

    def _height_at(self, ahead_m: float) -> float:
        """The mean over the distances nearby, each carried here along the floor's slope."""
        total = weights = 0.0
        for seconds, at_m, height_m in self._rows:
            weight = seconds / (TRUNK_M**4 + (at_m - ahead_m) ** 4)
            total += weight * (height_m + self._slope * (ahead_m - at_m))
            weights += weight
        return total / weights


def describe(mount: Mount) -> str:
    tilt = f"tilted {math.degrees(mount.tilt_rad):.0f} degrees down"
    has_height = mount.position_m[2] >= MIN_SENSOR_HEIGHT_M
    return f"{mount.position_m[2]:.1f} m up and {tilt}" if has_height else tilt


def _posed(mount: Mount, height_m: float, tilt_rad: float) -> Mount:
    pose = {"position_m": (*mount.position_m[:2], height_m), "tilt_rad": tilt_rad}
    return mount.model_copy(update=pose | {"provisional": False})


def _merge(profile: Profile, step: int, row: tuple[float, float, float]) -> None:
    """Old walking counts for at most a minute in each place, so that a small change is followed."""
    old_s, old_m, old_z = profile.get(step, (0.0, 0.0, 0.0))
    share = row[0] / (old_s + row[0])
    seconds = min(old_s + row[0], 3 * LEARNING_S)
    profile[step] = seconds, old_m + share * (row[1] - old_m), old_z + share * (row[2] - old_z)


def _line(x: Floats, z: Floats, seconds: Floats) -> tuple[float, float]:
    """The slope and the intercept. A walk that keeps to one distance gives a slope of 0."""
    weights = np.sqrt(seconds) / np.sqrt(seconds).sum()
    mean_x, mean_z = weights @ x, weights @ z
    slope = weights @ ((x - mean_x) * (z - mean_z)) / (weights @ (x - mean_x) ** 2 + 0.05)
    return float(slope), float(mean_z - slope * mean_x)
