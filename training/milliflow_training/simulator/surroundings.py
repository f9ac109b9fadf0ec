"""What surrounds a simulated radar: walls that mirror an echo, and furniture that returns one.

Everything is in the room's axes: the radar is above the origin and looks along y.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from milliflow.arrays import Bools, Floats
from milliflow.config import Mount
from milliflow_training.simulator.radars import Radar, log_uniform

_CLEARANCE_M = 0.3


@dataclass(frozen=True, eq=False)
class Surroundings:
    walls: Floats
    """(6, 4): the outward normal and the offset of four walls, the floor and the ceiling."""
    reflection: Floats
    """(6,): the share of amplitude that each of them reflects."""
    furniture: Floats
    """(pieces, 3), in metres."""
    scattering: Floats
    """(pieces,): the share of amplitude that each piece passes on between a body and the radar."""
    shadow: float
    """The strength of the false motion that a moving shadow gives the wall behind it."""

    @classmethod
    def random(cls, radar: Radar, rng: np.random.Generator) -> "Surroundings":
        left, right = rng.uniform(1.0, 4.5, 2)
        ahead, behind = rng.uniform(3.5, 10), rng.uniform(0.1, 0.4)
        yaw = rng.normal(0, 0.08)
        if radar.is_overhead:
            ahead, behind, left, right = rng.uniform(1.5, 4, 4)
        elif rng.random() < 0.3:  # In a corner.
            yaw, left, right = rng.uniform(0.4, 1.1), rng.uniform(0.1, 0.6), rng.uniform(3, 8)
        cos, sin, side = math.cos(yaw), math.sin(yaw), rng.choice((-1, 1))
        ceiling = max(rng.uniform(2.4, 3.2), radar.height_m + 0.05)
        walls = np.array(
            [
                (-side * cos, -sin, 0, left),
                (side * cos, sin, 0, right),
                (-side * sin, cos, 0, ahead),
                (side * sin, -cos, 0, behind),
                (0, 0, -1, 0),
                (0, 0, 1, ceiling),
            ]
        )
        # A radar that keeps static echoes is set to a threshold that few ghosts pass.
        strength = log_uniform(rng, 0.18, 1.1) * (1.0 if radar.removes_static else 0.5)
        reflection = strength * rng.uniform(0.3, 1, 6) * (rng.random(6) < 0.6)
        reflection[3] *= 0.5
        along = rng.uniform((-left, -behind), (right, ahead), (rng.integers(4, 16), 2))
        furniture = along @ walls[1:3, :3] + np.outer(rng.uniform(0.1, 2, len(along)), (0, 0, 1))
        scattering = strength * rng.uniform(0.2, 0.9, len(along))
        scattering[rng.integers(0, 5) :] = 0
        shadow = log_uniform(rng, 0.02, 0.4) * (rng.random() < 0.6)
        return cls(walls, reflection, furniture, scattering, shadow)

    @classmethod
    def plain(cls, height_m: float, rng: np.random.Generator) -> "Surroundings":
        """A large room, in which only the floor and one side wall reflect, and those weakly."""
        aside_m, side = rng.uniform(2.2, 3.2), rng.choice((-1, 1))
        normals = [(side, 0, 0), (-side, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, -1), (0, 0, 1)]
        walls = np.column_stack([normals, (aside_m, 10, 10, 1, 0, 3)])
        reflection = rng.uniform(0.1, 0.3, 6) * (1, 0, 0, 0, 1, 0)
        furniture = rng.uniform((-aside_m, 1, 0), (aside_m, 6, height_m + 1.2), (12, 3))
        return cls(walls, reflection, furniture, np.zeros(len(furniture)), 0.0)

    def seen_from(self, mount: Mount) -> tuple[Floats, Floats]:
        """The walls and the furniture in the sensor's axes."""
        rotation, origin = mount.room_from_sensor[:, :3], np.array(mount.position_m)
        walls = np.column_stack([self.walls[:, :3] @ rotation, self.walls @ (*-origin, 1)])
        return walls, (self.furniture - origin) @ rotation

    def around(self, path: Floats) -> "Surroundings":
        """With the walls pushed out to clear a path, (poses, 3)."""
        walls = self.walls.copy()
        walls[:4, 3] = np.maximum(walls[:4, 3], (path @ walls[:4, :3].T).max(0) + _CLEARANCE_M)
        return replace(self, walls=walls)

    def depth_m(self, xy: Floats) -> Floats:
        """(...,): how far inside the nearest wall places (..., 2) are. Negative is outside."""
        return np.asarray((self.walls[:4, 3] - xy @ self.walls[:4, :2].T).min(-1))

    def in_view(self, radar: Radar, xy: Floats, margin_m: float = 0.0) -> Bools:
        """(...,): whether someone who stands at (..., 2) is in the room and the field of view."""
        floor_range = np.hypot(xy[..., 0], xy[..., 1])
        inside = (self.depth_m(xy) > margin_m) & (floor_range < radar.max_range_m - margin_m)
        if radar.is_overhead:
            return np.asarray(inside & (floor_range < 1.3 * (radar.height_m - 0.6) - margin_m))
        aside = np.abs(xy[..., 0]) + margin_m
        return np.asarray(
            inside & (xy[..., 1] > 0.3 + margin_m) & (aside < radar.azimuth_limit * floor_range)
        )
