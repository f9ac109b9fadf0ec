"""Vehicles seen from a passing LiDAR.

Nothing here is fitted to recorded data. The paper's "swimming" is not added: it arises because rays
hit different places on a static surface whenever the sensor moves or rocks.

It casts the rays of 32 to 128 lasers at vehicles 5 to 50 m away. It has no rain, turning wheels or
suspension.
"""

import itertools
import math
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np

from milliflow.arrays import Floats
from milliflow.subtle.model import MIN_POINTS
from milliflow.subtle.store import write_windows
from milliflow.subtle.window import FRAMES, MARGIN_M, PERIOD_S, Window
from milliflow_training.subtle import solids
from milliflow_training.subtle.rays import Lidar, sweep

MOVING_M, SUBTLE_M, FASTEST_M = 0.05, 0.2, 10.0
ABOUT = {
    "name": "simulated vehicles",
    "sensor": "lidar",
    "simulated": True,
    "credit": "milliflow's ray-cast simulator, Apache-2.0",
}

_TIMES_S = np.arange(FRAMES) * PERIOD_S
_CORNERS = np.array(list(itertools.product((-1, 1), repeat=3)))


def simulate(number: int, *, fast: bool = False) -> Window:
    """A window whose vehicle, street and sensor are seeded by `number`.

    Half of the vehicles move 0.05 to 0.2 m, a tenth move less and the rest stand. If `fast`, all
    move 0.2 to 10 m.
    """
    rng = np.random.default_rng([number, fast])
    if fast:
        distance_m = SUBTLE_M * (FASTEST_M / SUBTLE_M) ** rng.random()
    else:
        choices = (rng.uniform(MOVING_M, SUBTLE_M), rng.uniform(0, MOVING_M), 0.0)
        distance_m = rng.choice(choices, p=(0.5, 0.1, 0.4))
    return replace(scene(rng, distance_m), track=f"{'fast' if fast else 'vehicle'}-{number}")


def scene(rng: np.random.Generator, distance_m: float) -> Window:
    """A vehicle that moves `distance_m` and is seen in every frame, with its true path."""
    vehicle, size = solids.vehicle(rng)
    path = _vehicle_path(rng, distance_m, size[0])
    while True:
        sensors, velocity = _sensor_path(rng)
        relative = (np.linalg.inv(path) @ sensors)[:, :2, 3]
        if (np.abs(relative) > size[:2] / 2 + 1.5).any(1).all():
            window = _observe(rng, vehicle, size, path, sensors, velocity)
            if window.counts.min() >= MIN_POINTS["lidar"]:
                return window


def _poses(places: Floats, angles: Floats) -> Floats:
    """(N, 4, 4) from places and from roll, pitch and yaw, both (N, 3)."""
    (cr, cp, cy), (sr, sp, sy) = np.cos(angles.T), np.sin(angles.T)
    rows = (
        (cy * cp, cy * sp * sr - sy * cr, cy * sp * cr + sy * sr),
        (sy * cp, sy * sp * sr + cy * cr, sy * sp * cr - cy * sr),
        (-sp, cp * sr, cp * cr),
    )
    poses = np.zeros((len(places), 4, 4))
    poses[:, :3, :3], poses[:, :3, 3], poses[:, 3, 3] = np.transpose(rows, (2, 0, 1)), places, 1
    return poses


def _random_walk(rng: np.random.Generator, deviations: Floats) -> Floats:
    """(5, 3): a random walk from zero, with a drift of its own."""
    steps = rng.normal(0, 1, (FRAMES, 3)) + rng.normal(0, 0.5, 3)
    steps[0] = 0
    return np.asarray(steps.cumsum(0) * deviations)


def _vehicle_path(rng: np.random.Generator, distance_m: float, length_m: float) -> Floats:
    """Speeding up or braking along an arc. One in ten ignores the box's heading."""
    share = _TIMES_S / _TIMES_S[-1]
    signed_m = distance_m * rng.choice((-1, 1), p=(0.25, 0.75))
    along = signed_m * (share + rng.triangular(-1, 0, 1) * share * (share - 1))
    yaw = along * rng.uniform(-0.9, 0.9) / max(length_m, 8 * distance_m) * (rng.random() < 0.4)
    bearing = yaw / 2 + rng.uniform(-math.pi, math.pi) * (rng.random() < 0.1)
    axle, flat = 0.3 * length_m, np.zeros(FRAMES)  # It turns about the rear axle.
    x = along * np.cos(bearing) + axle * (np.cos(yaw) - 1)
    y = along * np.sin(bearing) + axle * np.sin(yaw)
    return _poses(np.column_stack([x, y, flat]), np.column_stack([flat, flat, yaw]))


def _sensor_path(rng: np.random.Generator) -> tuple[Floats, Floats]:
    """The sensor's poses, (5, 4, 4), and velocity: 5 to 50 m away, mostly on the same road."""
    if rng.random() < 0.65:
        start = (rng.uniform(5, 45) * rng.choice((-1, 1)), rng.uniform(-9, 9))
        heading = rng.choice((0, math.pi)) + rng.normal(0, 0.1)
    else:
        reach, bearing, heading = rng.uniform(5, 50), *rng.uniform(-math.pi, math.pi, 2)
        start = (reach * math.cos(bearing), reach * math.sin(bearing))
    speed = rng.uniform(0, 15) * (rng.random() < 0.85)
    velocity = speed * np.array([math.cos(heading), math.sin(heading), 0])
    places = np.array([*start, rng.uniform(1.5, 2.3)]) + _TIMES_S[:, None] * velocity
    rocking = np.radians((0.08, 0.1, 0.6)) * rng.random() * min(1, speed / 3)
    angles = _random_walk(rng, rocking) + np.append(rng.normal(0, 0.015, 2), heading)
    return _poses(places, angles), velocity


def _observe(
    rng: np.random.Generator,
    vehicle: solids.Solids,
    size: Floats,
    path: Floats,
    sensors: Floats,
    velocity: Floats,
) -> Window:
    lidar, street = Lidar.draw(rng), solids.street(rng, size, sensors[0, :3, 3])
    ground = np.array([*rng.normal(0, 0.005, 2), 0.0])
    # A tracker's box is a little off in size, place and heading.
    box_error = rng.uniform(0.2, 1)
    box_size = size * (1 + box_error * rng.normal(0, 0.05, 3))
    centre = (0, 0, size[2] / 2) + box_error * rng.normal(0, (0.15, 0.08, 0.07), (1, 3))
    boxes = path @ _poses(centre, box_error * rng.normal(0, (0.015, 0.01, 0.04), (1, 3)))
    seen = np.linalg.inv(sensors) @ boxes

    # Three scans in ten are not corrected for the sensor's travel during a turn.
    travel = velocity * PERIOD_S / math.tau * rng.choice((-1, 1)) * (rng.random() < 0.3)
    corners = seen[:, None, :3, :3] @ (_CORNERS * (box_size / 2 + MARGIN_M))[..., None]
    corners = corners[..., 0] + seen[:, None, :3, 3]
    bearings = np.unwrap(np.arctan2(seen[:, 1, 3], seen[:, 0, 3]))[:, None]
    turns = np.arctan2(corners[..., 1], corners[..., 0]) - bearings
    azimuths = bearings + (turns + math.pi) % math.tau - math.pi
    elevations = np.arctan2(corners[..., 2], np.hypot(corners[..., 0], corners[..., 1]))
    scans = []
    for frame, vehicle_from_world in enumerate(np.linalg.inv(path)):
        across, up = azimuths[frame], elevations[frame]
        span = np.array([across.min(), across.max(), up.min() - 0.02, up.max()])
        sensor = sensors[frame].copy()
        sensor[:3, 3] += travel * (span[0] - bearings[0])
        scans.append(
            sweep(lidar, sensor, span, travel, vehicle, vehicle_from_world, street, ground, rng)
        )

    # The poses that align the scans drift, by up to about 2 cm over a window.
    drift = rng.random()
    shifts, rotations = (
        _random_walk(rng, drift * np.full(3, 0.006)),
        _random_walk(rng, drift * np.full(3, 1.5e-4)),
    )
    window = Window.cut(scans, sensors @ _poses(shifts, rotations), seen, box_size)
    return replace(window, path=np.linalg.inv(boxes[0]) @ boxes)


def write_vehicles(out: Path, numbers: Iterable[int], *, fast: bool) -> None:
    """Simulate a window of each numbered vehicle, and store them all in one file."""
    windows = {number: simulate(number, fast=fast) for number in numbers}
    about = ABOUT | {"numbers": [min(windows), max(windows)], "fast": fast}
    write_windows(out, about, list(windows.values()))
