"""Where simulated people walk: to goals, with pauses, alone, in single file or side by side."""

import math

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.jit import kernel
from milliflow_training.simulator.observation import POSE_HZ

ALONE = -1

_APART_M, _TOGETHER_M = 0.77, 0.42  # Walkers steer away from whoever is nearer than this.
_ARRIVED_M = 0.25
_ACCELERATION_S = 0.35


@kernel()
def walk(
    goals: Floats,
    pauses_s: Floats,
    speeds_mps: Floats,
    leaders: Ints,
    formation: Floats,
    poses: int,
) -> Floats:
    """Each person's place on the floor, (people, poses, 2). Walkers steer round one another.

    Args:
        goals: (people, goals, 2), visited in turn from the first. The last is kept.
        pauses_s: (people, goals): the wait at each.
        speeds_mps: (people,).
        leaders: (people,): whom each follows in place of their own goals, or `ALONE`.
        formation: (people, 2): how far behind their leader, and how far to the left, in metres.
    """
    people = len(goals)
    paths, velocity = np.empty((people, poses, 2)), np.zeros((people, 2))
    paths[:, 0] = goals[:, 0]
    reached, wait_s = np.zeros(people, np.int64), pauses_s[:, 0].copy()
    for pose in range(1, poses):
        for person in range(people):
            x, y = paths[person, pose - 1, 0], paths[person, pose - 1, 1]
            vx = vy = 0.0
            leader = leaders[person]
            if leader != ALONE:
                vx, vy = _following(
                    x, y, paths[leader, pose - 1], velocity[leader], formation[person]
                )
            elif wait_s[person] > 0 or reached[person] == goals.shape[1] - 1:
                wait_s[person] -= 1 / POSE_HZ
            else:
                goal = goals[person, reached[person] + 1]
                distance_m = math.hypot(goal[0] - x, goal[1] - y) + 1e-6
                speed_mps = min(speeds_mps[person], 0.35 + distance_m)
                vx, vy = (
                    speed_mps * (goal[0] - x) / distance_m,
                    speed_mps * (goal[1] - y) / distance_m,
                )
                if distance_m < _ARRIVED_M:
                    reached[person] += 1
                    wait_s[person] = pauses_s[person, reached[person]]
            walking = vx != 0 or vy != 0
            for other in range(people):
                dx, dy = x - paths[other, pose - 1, 0], y - paths[other, pose - 1, 1]
                gap_m = math.hypot(dx, dy) + 1e-6
                together = other == leader or leaders[other] == person
                least_m = _TOGETHER_M if together else _APART_M
                push = 6 * (least_m - gap_m) / gap_m
                if walking and other != person and push > 0:
                    vx, vy = vx + push * (dx - 0.5 * dy), vy + push * (dy + 0.5 * dx)
            for axis, wanted in enumerate((vx, vy)):
                velocity[person, axis] += (wanted - velocity[person, axis]) / (
                    _ACCELERATION_S * POSE_HZ
                )
                paths[person, pose, axis] = (
                    paths[person, pose - 1, axis] + velocity[person, axis] / POSE_HZ
                )
    return paths


@kernel()
def _following(
    x: float, y: float, leader: Floats, velocity: Floats, formation: Floats
) -> tuple[float, float]:
    speed_mps = math.hypot(velocity[0], velocity[1])
    if speed_mps < 0.1:
        return 0.0, 0.0
    ux, uy = velocity[0] / speed_mps, velocity[1] / speed_mps
    dx, dy = leader[0] - x, leader[1] - y
    if formation[1]:
        vx = velocity[0] + 2 * (dx - formation[0] * ux - formation[1] * uy)
        vy = velocity[1] + 2 * (dy - formation[0] * uy + formation[1] * ux)
    else:
        gap_m = math.hypot(dx, dy) + 1e-6
        closing = max((ux * dx + uy * dy) / gap_m * speed_mps + 2.5 * (gap_m - formation[0]), 0.0)
        vx, vy = closing * dx / gap_m, closing * dy / gap_m
    scale = min(1.0, (0.5 + 1.2 * speed_mps) / (math.hypot(vx, vy) + 1e-6))
    return vx * scale, vy * scale
