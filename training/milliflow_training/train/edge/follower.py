"""A stand-in for the detector and the tracker, which would cost more than the training step.

It follows the clip's known centre with lag, noise and a pull towards the points, all drawn anew for
each episode, so that the network comes to depend on no one tracker's errors.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from milliflow.arrays import Bools, Floats, Ints
from milliflow.jit import kernel
from milliflow.preprocess.points import DOPPLER
from milliflow.tracking.cells import MOVING_MPS
from milliflow.tracking.members import HALF_HEIGHT_M, REACH_M, TRUNK_M
from milliflow.tracking.track import COASTING_S, HEIGHT_SMOOTHING_S
from milliflow_training.train.edge.clip import Clip

_WANDER_S = 2.0


class Track(NamedTuple):
    position: Floats
    velocity: Floats
    """Both are (frames, 3)."""
    members: Bools
    """(points,)."""
    start: int
    """The frame on which the track is confirmed."""


class _Errors(NamedTuple):
    pull: float
    """How far the measurement goes from the true centre to the points' centroid."""
    noise_m: float
    wander_m: float
    lag_s: float
    velocity_gain: float
    height_lag_s: float


def follow(clip: Clip, rng: Generator) -> Track:
    errors = _Errors(
        pull=rng.uniform(0.1, 0.7),
        noise_m=rng.uniform(0.01, 0.08),
        wander_m=rng.uniform(0.02, 0.12),
        lag_s=rng.uniform(0.15, 0.6),
        velocity_gain=rng.uniform(0.4, 1.0),
        height_lag_s=HEIGHT_SMOOTHING_S * rng.uniform(0.6, 1.5),
    )
    elapsed_s = np.diff(clip.tick, prepend=clip.tick[0] - 1).clip(max=1 / clip.step_s) * clip.step_s
    noise = rng.standard_normal((len(clip) + 1, 2, 2))
    position, velocity, members = _follow(
        clip.cloud, clip.offsets, clip.centre, elapsed_s, errors, noise
    )
    seen = np.unique(clip.frame[members])
    start = int(seen[min(int(rng.integers(4)), len(seen) - 1)]) if len(seen) else len(clip)
    return Track(position, velocity, members, start)


def whole_scene(clip: Clip, origin: Floats) -> Track:
    """No tracking: every point is the person's."""
    position = np.tile(origin, (len(clip), 1))
    return Track(position, np.zeros_like(position), np.ones(len(clip.cloud), np.bool_), 0)


@kernel()
def _follow(
    cloud: Floats, offsets: Ints, centre: Floats, elapsed_s: Floats, errors: _Errors, noise: Floats
) -> tuple[Floats, Floats, Bools]:
    """An alpha-beta filter on the floor, and a running mean of the points' height."""
    positions, velocities = np.zeros((2, len(centre), 3))
    members = np.zeros(len(cloud), np.bool_)
    wander, place, velocity = noise[-1, 0].copy(), centre[0].astype(np.float64), np.zeros(3)
    total, seen, unseen_s = np.zeros(3), 0, 0.0
    for frame, step_s in enumerate(elapsed_s):
        total[:], count = 0, 0
        for i in range(offsets[frame], offsets[frame + 1]):
            x, y = (
                cloud[i, 0] - centre[frame, 0] - errors.wander_m * wander[0],
                cloud[i, 1] - centre[frame, 1] - errors.wander_m * wander[1],
            )
            reach_m = TRUNK_M if abs(cloud[i, DOPPLER]) <= MOVING_MPS else REACH_M
            if x * x + y * y < reach_m**2 and abs(cloud[i, 2] - place[2]) < HALF_HEIGHT_M:
                members[i], count = True, count + 1
                for k in range(3):
                    total[k] += cloud[i, k]
        seen += count > 0
        unseen_s = 0.0 if count else unseen_s + step_s
        alpha = max(1 - math.exp(-step_s / errors.lag_s), 1 / max(seen, 1))
        beta = errors.velocity_gain * (1 - math.exp(-step_s / errors.lag_s)) ** 2 / (2 - alpha)
        for k in range(2):
            fade = math.exp(-step_s / _WANDER_S)
            wander[k] = fade * wander[k] + math.sqrt(1 - fade**2) * noise[frame, 0, k]
            place[k] += velocity[k] * step_s
            if count:
                measured = centre[frame, k] + errors.pull * (total[k] / count - centre[frame, k])
                measured += errors.wander_m * wander[k] + errors.noise_m * noise[frame, 1, k]
                velocity[k] += beta / step_s * (measured - place[k]) * (seen > 1)
                place[k] += alpha * (measured - place[k])
            elif unseen_s > COASTING_S:
                velocity[k] = 0.0
        if count:
            gain = max(1 - math.exp(-step_s / errors.height_lag_s), 1 / seen)
            place[2] += gain * (total[2] / count - place[2])
        for k in range(3):
            positions[frame, k], velocities[frame, k] = place[k], velocity[k]
    return positions, velocities, members
