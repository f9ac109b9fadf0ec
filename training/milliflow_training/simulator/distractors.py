"""Things that move and are not people, built from a body's capsules."""

from typing import Literal, get_args

import numpy as np

from milliflow.arrays import Floats
from milliflow_training.simulator.actors import placed
from milliflow_training.simulator.observation import POSE_HZ, Body
from milliflow_training.simulator.radars import log_uniform

Distractor = Literal["fan", "curtain", "pet", "vacuum"]
DISTRACTORS: tuple[Distractor, ...] = get_args(Distractor)

# A four-legged animal one unit long, facing along +x. Its front legs are the skeleton's arms.
_LEG = np.array([0.62, 0.32, 0.03])
_ANIMAL = np.array(
    [(0.62, 0, 0.85), (0.4, 0, 0.68)]
    + [(x, y, z) for x in (0.35, -0.4) for y in (-0.1, 0.1) for z in _LEG]
)
_TROT = np.array([0, 0, *np.outer((1, -1, -1, 1), (0, 0.5, 1)).ravel()])


def distractor(kind: Distractor, path: Floats, rng: np.random.Generator) -> Body:
    """A pet or a vacuum follows `path`, (poses, 2). The others stay at its start."""
    return {"fan": _fan, "curtain": _curtain, "pet": _pet, "vacuum": _vacuum}[kind](path, rng)


def furniture(place: Floats, poses: int, rng: np.random.Generator) -> Body:
    """Something about as large as a person that never moves, at `place`, (2,)."""
    size_m = rng.uniform((0.05, 0.05, 0.5), (0.5, 0.5, 2.0))
    joints = rng.uniform(size_m * (-1, -1, 0), size_m, (1, 14, 3)) + np.r_[place, 0]
    return Body(np.repeat(joints, poses, axis=0), 1.0, log_uniform(rng, 0.4, 2.0), 0.0)


def _fan(path: Floats, rng: np.random.Generator) -> Body:
    """Blades turn many times within a frame, so they show as a spread of speeds."""
    on_ceiling = rng.random() < 0.15
    radius_m = rng.uniform(0.35, 0.6) if on_ceiling else rng.uniform(0.08, 0.25)
    turn = rng.uniform(0, 2 * np.pi, 14)
    disc = np.column_stack([rng.normal(0, 0.1, 14), np.cos(turn), np.sin(turn)]) * radius_m
    if on_ceiling:
        disc = disc[:, ::-1]
    disc[:, 2] += rng.uniform(2.2, 2.5) if on_ceiling else rng.uniform(0.3, 1.5)
    time_s = np.arange(len(path)) / POSE_HZ
    swivel = (rng.random() < 0.4) * 0.7 * np.sin(time_s * rng.uniform(0.3, 0.8))
    joints = placed(disc[None], path[:1], swivel + rng.uniform(0, 2 * np.pi))
    joints[..., 2] += rng.normal(0, 0.002, joints.shape[:2])
    return Body(joints, 0.2, log_uniform(rng, 0.08, 0.9), log_uniform(rng, 0.3, 3.0))


def _curtain(path: Floats, rng: np.random.Generator) -> Body:
    width_m, time_s = rng.uniform(0.6, 2.0), np.arange(len(path))[:, None] / POSE_HZ
    cloth = rng.uniform((0, -width_m / 2, 0.2), (0, width_m / 2, 2.3), (14, 3))
    gusts = 1 + 0.5 * np.sin(time_s * rng.uniform(0.2, 0.9))
    waves = np.sin(time_s * rng.uniform(1.5, 4) + cloth[:, 1] * rng.uniform(1, 5))
    joints = np.tile(cloth, (len(path), 1, 1))
    joints[..., 0] = log_uniform(rng, 0.008, 0.05) * gusts * waves * (2.5 - cloth[:, 2]) / 2
    heading = np.full(len(path), rng.uniform(0, 2 * np.pi))
    return Body(placed(joints, path[:1], heading), 0.1, log_uniform(rng, 0.08, 0.4), 0.005)


def _pet(path: Floats, rng: np.random.Generator) -> Body:
    length_m, velocity = rng.uniform(0.3, 0.7), np.gradient(path, axis=0)
    strides = np.cumsum(np.hypot(*velocity.T)) / length_m
    joints = np.tile(_ANIMAL, (len(path), 1, 1))
    joints[..., 0] += 0.22 * np.sin(2 * np.pi * strides)[:, None] * _TROT
    joints = placed(joints * length_m, path, _heading(velocity))
    return Body(joints, length_m, length_m * rng.uniform(0.3, 0.7), log_uniform(rng, 0.002, 0.03))


def _vacuum(path: Floats, rng: np.random.Generator) -> Body:
    slowed = np.arange(len(path)) * rng.uniform(0.2, 0.35)
    path = np.column_stack([np.interp(slowed, np.arange(len(path)), axis) for axis in path.T])
    shell = rng.uniform((-0.15, -0.15, 0.02), (0.15, 0.15, 0.09), (1, 14, 3))
    joints = placed(shell, path, _heading(np.gradient(path, axis=0)))
    return Body(joints, 0.2, log_uniform(rng, 0.1, 0.5), 0.01)


def _heading(velocity: Floats) -> Floats:
    return np.asarray(np.unwrap(np.arctan2(velocity[:, 1], velocity[:, 0])))
