"""A made-up walk, which needs nothing but NumPy."""

import math

import numpy as np

from milliflow import Frame
from milliflow.config import Mount
from milliflow.inference.features import WALKER_HEIGHT_M

FAN = (-1.6, 2.5, 1.2)


def mount(height_m, tilt_deg, **more):
    return Mount(position_m=(0, 0, height_m), tilt_rad=math.radians(tilt_deg), **more)


def walk(seen_from, seconds=24, *, ends_m=(1.2, 4.8), points=30, fan=False, seed=0):
    """At 10 Hz: someone goes to and fro at 1 m/s, half a metre right of the radar's axis.

    `points` is their count in a frame, or a function of their distance.
    """
    rng, (near_m, far_m) = np.random.default_rng(seed), ends_m
    rotation, origin = seen_from.room_from_sensor[:, :3], np.array(seen_from.position_m)
    frames = []
    for number in range(round(10 * seconds)):
        turns, along_m = divmod(number / 10, far_m - near_m)
        y_m, speed_mps = (far_m - along_m, -1) if turns % 2 else (near_m + along_m, 1)
        count = points(y_m) if callable(points) else points
        xyz = (0.5, y_m, WALKER_HEIGHT_M) + rng.uniform(-1, 1, (count, 3)) * (0.15, 0.1, 0.6)
        rays = xyz - origin
        doppler = speed_mps * rays[:, 1] / np.linalg.norm(rays, axis=1) + rng.normal(0, 0.2, count)
        if fan:
            xyz = np.r_[xyz, rng.normal(FAN, 0.06, (6, 3))]
            doppler = np.r_[doppler, rng.normal(0, 0.8, 6)]
        intensity = rng.gamma(2, 10, len(xyz))
        frames.append(Frame(number / 10, (xyz - origin) @ rotation, intensity, doppler, number))
    return frames
