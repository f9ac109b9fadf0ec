"""Errors that the physical model lacks, so that a person network cannot rely on its fine detail.

The detector does not train on them: they made it worse on real recordings.
"""

import math

import numpy as np
from numpy.random import Generator

from milliflow.arrays import Bools, Floats, Ints
from milliflow.preprocess.points import DOPPLER
from milliflow_training.simulator.firmware import NOBODY, POINT_OWNER, POINT_POWER
from milliflow_training.simulator.radars import Radar, log_uniform

_FADE_S = 1.5


def distort(points: Floats, frame: Ints, radar: Radar, rng: Generator) -> tuple[Floats, Ints]:
    """Thin out the rows of `firmware.report`, add ghosts, and miscalibrate them all.

    `frame` is each point's frame, in order, before and after.
    """
    kept = _detected(points, frame / radar.rate_hz, rng)
    parts = [(points[kept], frame[kept])]
    if (points[kept, POINT_OWNER] != NOBODY).any():
        parts += [_ghost(*parts[0], radar, rng) for _ in range(rng.poisson(0.6))]
    points, frame = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(frame, kind="stable")
    return _miscalibrated(points[order], radar, rng), frame[order]


def _detected(points: Floats, time_s: Floats, rng: Generator) -> Bools:
    kept = np.ones(len(points), np.bool_)
    if rng.random() < 0.2:  # A higher threshold.
        kept &= rng.random(len(points)) < log_uniform(rng, 0.15, 1)
    if rng.random() < 0.2:  # Each body fades for seconds at a time.
        owner, period = points[:, POINT_OWNER].astype(int), (time_s / _FADE_S).astype(int)
        levels = rng.normal(size=(owner.max(initial=0) + 2, period.max(initial=0) + 1))
        kept &= levels[owner, period] > rng.uniform(-1.8, -0.6)
    return kept


def _ghost(points: Floats, frame: Ints, radar: Radar, rng: Generator) -> tuple[Floats, Ints]:
    """A weak copy of some moving points, by a path that the simulated room lacks."""
    second = (frame / radar.rate_hz).astype(int)
    strength = rng.lognormal(0, rng.uniform(0, 1.2), second.max() + 1)[second]
    chosen = (points[:, POINT_OWNER] != NOBODY) & (points[:, DOPPLER] != 0)
    chosen &= rng.random(len(points)) < log_uniform(rng, 0.02, 0.5) * strength
    ghost = points[chosen]
    if len(ghost):
        (_stay_in_place if rng.random() < 0.4 else _follow_cause)(ghost, radar, rng)
    ghost[:, 2] *= radar.has_elevation
    ghost[:, POINT_POWER] = 1 + (ghost[:, POINT_POWER] - 1) * log_uniform(rng, 0.05, 1)
    ghost[:, POINT_OWNER] = NOBODY
    in_view = (ghost[:, 1] > 0) & (_range_m(ghost) < radar.max_range_m)
    return ghost[in_view], frame[chosen][in_view]


def _stay_in_place(ghost: Floats, radar: Radar, rng: Generator) -> None:
    """As from a piece of furniture behind the body."""
    range_m, bearing = np.percentile(_range_m(ghost), 80) + rng.uniform(0.3, 3), rng.uniform(-1, 1)
    place = np.r_[range_m * math.sin(bearing), range_m * math.cos(bearing), rng.normal(0, 0.6)]
    ghost[:, :3] = rng.normal(place, log_uniform(rng, 0.05, 0.4), (len(ghost), 3))
    top_mps = radar.doppler_step_mps * rng.choice((1, 2, radar.doppler_bins))
    ghost[:, DOPPLER] = ghost[:, DOPPLER].clip(-top_mps, top_mps)


def _follow_cause(ghost: Floats, _radar: Radar, rng: Generator) -> None:
    """Farther away than the body, and perhaps turned or mirrored, as by a wall."""
    gain, turn = rng.choice((1, 1, rng.uniform(1.1, 2))), rng.choice((0, rng.uniform(-0.9, 0.9)))
    ghost[:, :3] *= gain + rng.uniform(0.15, 2) / _range_m(ghost)[:, None]
    ghost[:, DOPPLER] *= gain
    ghost[:, :3] *= (rng.choice((1, 1, -1)), 1, rng.choice((1, 1, -1, 2)))
    cos, sin = math.cos(turn), math.sin(turn)
    ghost[:, :2] = ghost[:, :2] @ np.array([[cos, -sin], [sin, cos]])


def _miscalibrated(points: Floats, radar: Radar, rng: Generator) -> Floats:
    count, range_m = len(points), _range_m(points)
    right, up, has_angles = points[:, 0] / range_m, points[:, 2] / range_m, points[:, 1] != 0
    if rng.random() < 0.3:  # Short detours, as by the floor, smear a body in range.
        detour_m = rng.exponential(log_uniform(rng, 0.03, 0.3), count)
        range_m = range_m + detour_m * (rng.random(count) < rng.random())
    if rng.random() < 0.4 and radar.has_elevation and not radar.is_overhead:
        up = up * log_uniform(rng, 0.45, 1.3) + rng.normal(0, 0.04)  # An uncalibrated array.
    if rng.random() < 0.2:
        right = right + rng.normal(0, log_uniform(rng, 0.01, 0.07), count)
    ahead = np.sqrt(np.maximum(1 - right**2 - up**2, 0)) * has_angles
    points[:, :3] = np.column_stack([right, ahead, up]) * range_m[:, None]
    if rng.random() < 0.25:  # The stated frame rate or Doppler step is wrong.
        points[:, DOPPLER] *= log_uniform(rng, 0.65, 1.6)
    if rng.random() < (0.6 if radar.dense else 0.1):
        # Tracking firmware takes the peak of a cell's Doppler spectrum, which may be only noise.
        slow = np.abs(points[:, DOPPLER]) < 0.3
        wrong = rng.random(count) < log_uniform(rng, 0.002, 0.12) * np.where(slow, 1, 0.3)
        steps = rng.integers(-radar.doppler_bins // 2, radar.doppler_bins // 2, wrong.sum())
        points[wrong, DOPPLER] = steps * radar.doppler_step_mps
    if rng.random() < 0.3:
        scatter = rng.lognormal(0, rng.uniform(0, 1.5), count)
        points[:, POINT_POWER] = 1 + (points[:, POINT_POWER] - 1).clip(min=0) * scatter
    return points


def _range_m(points: Floats) -> Floats:
    return np.asarray(np.linalg.norm(points[:, :3], axis=1) + 1e-3)
