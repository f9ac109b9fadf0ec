"""The radar's tilt, from motion in which the room follows no walker.

To a radar that looks far up, people seem to walk below the floor. The detector takes them for
reflections, or sees them only now and then, so the room has no walker to learn its floor from.
"""

import math

import numpy as np

from milliflow.config import Mount
from milliflow.results import Result
from milliflow.room.floor import Floor
from milliflow.room.state import FloorState
from milliflow.tracking.track import WALKING_MPS

_LEAST_POINTS = 5
_STEP_S = 0.5
_FASTEST_MPS = 3.0  # Anything faster is a jump from one moving thing to another.


class UntrackedMotion:
    """Fits a floor to the path of the moving points, while the room learns from no walker."""

    def __init__(self) -> None:
        self._floor: Floor | None = None
        self._rooms_estimate: Mount | None = None
        self._points: list[list[float]] = []
        self._seconds = self._rooms_walking_s = 0.0
        self._place: tuple[float, float] | None = None

    @property
    def tilt_rad(self) -> float | None:
        """None until there has been enough such motion since the room's own latest estimate."""
        learnt = self._floor and self._floor.learnt
        return learnt.tilt_rad if learnt else None

    def see(self, result: Result, rooms_floor: Floor) -> None:
        if self._floor is None or rooms_floor.learnt is not self._rooms_estimate:
            self._floor = Floor(rooms_floor.given, FloorState())
            self._rooms_estimate = rooms_floor.learnt
        if result.doppler is None or result.blind or not result.dt_s:
            return
        self._points += result.points[np.abs(result.doppler) > WALKING_MPS].tolist()
        self._seconds += result.dt_s
        if self._seconds < _STEP_S:
            return
        points, seconds, before = self._points, self._seconds, self._place
        self._points, self._seconds, self._place = [], 0.0, None
        walking_s = sum(row[0] for row in rooms_floor.state.recent.values())
        room_has_learnt, self._rooms_walking_s = walking_s != self._rooms_walking_s, walking_s
        if len(points) >= _LEAST_POINTS and not room_has_learnt:
            x, y, z = np.median(points, 0).tolist()
            self._place = x, y
            if before and WALKING_MPS < math.dist(before, (x, y)) / seconds < _FASTEST_MPS:
                self._floor.add_walker(x, y, z, seconds)
