"""Scripted motions. Each starts and ends standing, so any can follow any other."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.skeleton import JOINTS
from milliflow_training.motion.body import Build, place
from milliflow_training.motion.names import Motion
from milliflow_training.motion.poses import POSES, WORKOUT_POSES, animate, gait
from milliflow_training.motion.tempo import Tempo

WALKING_AREA_M = ((-1.2, 1.8), (1.2, 3.8))


class Stance(NamedTuple):
    xy_m: Floats
    heading_rad: float
    """Zero faces -y, towards the radar's wall."""

    @classmethod
    def random(cls, rng: np.random.Generator, *, workout: bool = False) -> "Stance":
        """1.5 to 3.5 m away, within 25 degrees of boresight, and within 45 of facing the radar.

        For a workout it is 1.3 to 2.8 m, 12 degrees and 20 degrees.
        """
        span, aside, turn = ((1.3, 2.8), 12, 20) if workout else ((1.5, 3.5), 25, 45)
        distance, bearing = rng.uniform(*span), math.radians(rng.uniform(-aside, aside))
        xy = distance * np.array([math.sin(bearing), math.cos(bearing)])
        return cls(xy, math.radians(rng.uniform(-turn, turn)) - bearing)


def perform(
    build: Build,
    motions: Sequence[Motion],
    time_s: Floats,
    rng: np.random.Generator,
    *,
    workout: bool = False,
) -> Floats:
    """(motions * frames, 14, 3): each motion in turn over `time_s`. The floor is z = 0.

    The skeleton is NaN while the room is empty. A `workout` is done close to the radar, facing it,
    and its squats come in the styles of a gym.
    """
    stance, pieces = Stance.random(rng, workout=workout), []
    poses = WORKOUT_POSES if workout else POSES
    for motion in motions:
        tempo = Tempo(time_s, build.pace, rng)
        if motion == "empty":
            joints = np.full((len(time_s), len(JOINTS), 3), np.nan)
        elif motion == "walk":
            joints, stance = walk(build, tempo, stance)
        else:
            joints = place(animate(build, poses[motion](tempo), tempo), *stance)
        pieces.append(joints)
    return np.concatenate(pieces)


def walk(
    build: Build, tempo: Tempo, start: Stance, goal: Floats | None = None
) -> tuple[Floats, Stance]:
    """Towards `goal` at first, and then from one random spot to the next."""
    speed = build.pace * tempo.amplitude(0.5, 1.1)
    steps = speed * np.diff(tempo.time_s, prepend=0.0)
    path, headings = _route(steps, start, start.xy_m if goal is None else goal, tempo.rng)
    pose = gait(build, tempo, speed, steps)
    joints = place(animate(build, pose, tempo), path, headings)
    return joints, Stance(path[-1], float(headings[-1]))


def _route(
    steps_m: Floats, start: Stance, goal: Floats, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Positions and headings of a walk, on curves of 0.35 m."""
    xy, heading = start
    path, headings = np.empty((len(steps_m), 2)), np.empty(len(steps_m))
    for frame, step in enumerate(steps_m):
        while np.linalg.norm(goal - xy) < 0.75:
            goal = rng.uniform(*WALKING_AREA_M)
        wanted = math.atan2(goal[0] - xy[0], xy[1] - goal[1])
        heading += np.clip(math.remainder(wanted - heading, math.tau), -step / 0.35, step / 0.35)
        xy = xy + step * np.array([math.sin(heading), -math.cos(heading)])
        path[frame], headings[frame] = xy, heading
    return path, headings
