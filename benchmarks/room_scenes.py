"""Simulated rooms with several people, a fan or nobody, as a TI radar's points."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from milliflow.arrays import Floats
from milliflow.frames import Frame
from milliflow_training.motion.body import Build
from milliflow_training.motion.geometry import HIPS
from milliflow_training.motion.tempo import Tempo
from milliflow_training.simulator.motions import Stance, walk
from milliflow_training.simulator.room import Room
from milliflow_training.simulator.surface import SHADOW
from milliflow_training.simulator.ti_radar import Echoes, Profile, detect, joined
from milliflow_training.simulator.ti_scenes import POSE_HZ, body_echoes, room_echoes

CLOSEST_M = (0.45, 0.9)
_HALF_WIDTH_M = 0.22


def crossing(seed: int) -> tuple[list[Frame], Floats]:
    """Two people whose straight paths cross at 45 to 180 degrees, and who hide one another.

    Gives the frames, and the true places (frames, 2, 2). At their closest they are `CLOSEST_M`.
    """
    rng = np.random.default_rng(seed)
    room, profile, time_s = Room.random(rng), Profile.random(rng), np.arange(7 * POSE_HZ) / POSE_HZ
    while True:
        meeting, first = rng.uniform((-0.4, 3.4), (0.4, 4.2)), rng.uniform(0, math.tau)
        builds, walks = [Build.random(rng) for _ in range(2)], []
        for build, turn in zip(builds, (0, rng.uniform(0.25, 1.75) * math.pi), strict=True):
            ahead = np.array([math.sin(first + turn), -math.cos(first + turn)])
            start = Stance(np.zeros(2), first + turn)
            joints, _ = walk(build, Tempo(time_s, build.pace, rng), start, 50 * ahead)
            joints[..., :2] += meeting + rng.normal(0, 0.35, 2) - joints[len(time_s) // 2, 1, :2]
            walks.append(joints - (0, 0, room.radar_height_m))
        places = np.stack([joints[:, HIPS, :2].mean(1) for joints in walks], 1)
        gaps = np.linalg.norm(places[:, 0] - places[:, 1], axis=1)
        in_view = (places[..., 1] > np.maximum(1, np.abs(places[..., 0]) * 0.6)).all()
        if in_view and CLOSEST_M[0] < gaps.min() < CLOSEST_M[1] and min(gaps[[POSE_HZ, -1]]) > 1.5:
            break
    every = round(POSE_HZ / profile.rate_hz)
    places = places[::every]
    bodies = [body_echoes(*pair, room, every, rng) for pair in zip(builds, walks, strict=True)]
    both = (
        joined((_shaded(a, at[1]), _shaded(b, at[0])))
        for a, b, at in zip(*bodies, places, strict=True)
    )
    # CFAR adapts to range, which this radar's one threshold does not, so range loss is taken out.
    both = (e._replace(amplitudes=e.amplitudes * (e.xyz**2).sum(1) / 9) for e in both)
    profile = replace(profile, points=1.5 * profile.points)
    return detect(profile, both, room_echoes(room, len(places), rng), rng), places


def _shaded(echoes: Echoes, other: Floats) -> Echoes:
    flat, distance = echoes.xyz[:, :2], float(np.linalg.norm(other))
    ranges = np.linalg.norm(flat, axis=1)
    aside = np.abs(flat[:, 0] * other[1] - flat[:, 1] * other[0]) / ranges
    hidden = (ranges > distance) & (aside < _HALF_WIDTH_M)
    return echoes._replace(amplitudes=echoes.amplitudes * np.where(hidden, SHADOW, 1))


def cluttered(seed: int, frames: int, *, doppler: bool = True) -> Iterator[Frame]:
    """60 reflectors that jitter and come and go, and with Doppler a false alarm every 3 frames."""
    rng = np.random.default_rng(seed)
    box = (-3, 0.8, -1), (3, 6, 1.5)
    fixed, chance = rng.uniform(*box, (60, 3)), rng.uniform(0.3, 1, 60)
    for number in range(frames):
        seen = fixed[rng.random(60) < chance]
        strays = rng.uniform(*box, (rng.poisson(doppler / 3), 3))
        xyz = np.concatenate([seen + rng.normal(0, 0.025, seen.shape), strays])
        speeds = np.r_[np.zeros(len(seen)), rng.uniform(-2, 2, len(strays))]
        yield Frame(number / 10, xyz, None, speeds if doppler else None, number)


def fan(seed: int, frames: int) -> tuple[Iterator[Frame], Floats]:
    """A fan of 30 to 45 cm among clutter, and its place. Frames are drawn from 600 simulated."""
    rng = np.random.default_rng(seed)
    profile = replace(Profile.random(rng), rate_hz=10.0, points=rng.uniform(4, 20))
    hub, yaw = rng.uniform((-1.5, 1.5, -0.3), (1.5, 4, 0.3)), rng.uniform(-1.2, 1.2)
    plane = np.array([[math.cos(yaw), math.sin(yaw), 0], [0, 0, 1]])
    blades = np.repeat(np.arange(3) * math.tau / 3, 12) + rng.normal(0, 0.2, 36)
    radii, spin = rng.uniform(0.04, rng.uniform(0.15, 0.22), 36), math.tau * rng.uniform(8, 20)

    def echoes() -> Echoes:
        angle = blades + rng.uniform(0, math.tau)
        xyz = hub + radii[:, None] * np.column_stack([np.cos(angle), np.sin(angle)]) @ plane
        velocity = spin * radii[:, None] * np.column_stack([-np.sin(angle), np.cos(angle)]) @ plane
        radial = (velocity * xyz).sum(1) / np.linalg.norm(xyz, axis=1)
        return Echoes(xyz, rng.lognormal(0, 0.5, 36).astype(complex), radial)

    pool = detect(
        profile, [echoes() for _ in range(600)], room_echoes(Room.random(rng), 600, rng), rng
    )
    drawn = rng.integers(len(pool), size=frames)
    return (replace(pool[i], time_s=n / 10, number=n) for n, i in enumerate(drawn)), hub
