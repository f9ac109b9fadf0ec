"""Bodies for simulated paths: a captured gait while they move, and other motion while they stay."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from milliflow.arrays import Floats
from milliflow_training.motion import geometry
from milliflow_training.motion.body import Build
from milliflow_training.motion.kinematics import resample
from milliflow_training.motion.library import MotionLibrary
from milliflow_training.simulator.observation import POSE_HZ, Body
from milliflow_training.simulator.radars import log_uniform

_STAYS = {
    "still": 0.24,
    "sit": 0.25,
    "everyday": 0.18,
    "exercise": 0.14,
    "fall": 0.12,
    "lookalike": 0.07,
}
_STAY_S = 12.0
_STRAY_M = 0.25  # How far the pelvis may go from its place, unless the person goes to the floor.
_HEIGHT_M = 1.75


class Actors:
    """A stock of gaits and of motions on one spot, drawn once and combined in many ways."""

    def __init__(self, library: MotionLibrary, size: int, rng: np.random.Generator) -> None:
        build = Build.random(rng, (_HEIGHT_M, _HEIGHT_M))
        self._gaits = [
            _stride(library.draw(rng, 3.0, "walk", area=None, build=build).joints)
            for _ in range(size // 3 + 1)
        ]
        kinds = rng.choice(list(_STAYS), size, p=list(_STAYS.values()))
        self._stays = [_on_spot(library, str(kind), build, rng) for kind in ("sit", *kinds)]
        self._seated = [self._stays[index] for index in (0, *np.flatnonzero(kinds == "sit") + 1)]

    def along(self, path: Floats, rng: np.random.Generator, *, seated: bool = False) -> Body:
        """Someone of a random size who follows `path`, (poses, 2)."""
        scale = (
            rng.uniform(1.1, 1.5) if rng.random() < 0.05 else rng.uniform(1.5, 1.95)
        ) / _HEIGHT_M
        velocity = np.gradient(path, axis=0) * POSE_HZ
        speed_mps = np.hypot(*velocity.T)
        walking = uniform_filter1d(np.clip(speed_mps / 0.4 - 0.1, 0, 1), 15)
        stays = self._seated if seated else self._stays
        joints = resample(stays[rng.integers(len(stays))], _stay_clock(len(path), rng))
        if walking.any():
            gait, stride_m = self._gaits[rng.integers(len(self._gaits))]
            # Slow walkers take shorter steps, so their cadence falls less than their speed.
            swing = np.clip(np.sqrt(speed_mps / 1.2), 0.4, 1.15)
            strides = np.cumsum(speed_mps / swing) / POSE_HZ / (stride_m * scale) + rng.random()
            upright = gait.mean(0)
            cycle = resample(gait - upright, strides % 1 * (len(gait) - 1))
            joints += walking[:, None, None] * (upright + swing[:, None, None] * cycle - joints)
        facing = uniform_filter1d(velocity, 11, axis=0) @ np.array((1, 1j))
        facing[0] = facing[0] if abs(facing[0]) > 0.15 else np.exp(2j * np.pi * rng.random())
        latest = np.maximum.accumulate(np.arange(len(path)) * (np.abs(facing) > 0.15))
        heading = uniform_filter1d(np.unwrap(np.angle(facing[latest])), 15)
        return Body(
            placed(joints * scale, path, heading),
            girth=rng.uniform(0.8, 1.4) * scale,
            reflectivity=rng.lognormal(0, 0.3) * scale,
            tremor_mps=_fidgeting(len(path), rng),
        )


def placed(joints: Floats, path: Floats, heading_rad: Floats) -> Floats:
    """Turn and move `joints`, (poses, 14, 3), which face along +x over the origin."""
    floor = (joints[..., 0] + 1j * joints[..., 1]) * np.exp(1j * heading_rad)[:, None]
    up = np.broadcast_to(joints[..., 2], floor.shape)
    return np.stack([floor.real + path[:, :1], floor.imag + path[:, 1:], up], -1)


def _stride(joints: Floats) -> tuple[Floats, float]:
    """One stride of a walk as a closed loop on the spot, and its length in metres."""
    pelvis = geometry.pelvis_of(joints)[:, :2]
    heading = uniform_filter1d(np.unwrap(geometry.heading_of(joints)), POSE_HZ)
    local = joints.copy()
    local[..., :2] -= pelvis[:, None]
    local = placed(local, np.zeros_like(pelvis), -heading)
    start, lengths = 15, np.arange(25, 50)
    stop = start + lengths[np.abs(local[start + lengths] - local[start]).sum((1, 2)).argmin()]
    loop = local[start : stop + 1]
    loop -= np.linspace(0, 1, len(loop))[:, None, None] * (loop[-1] - loop[0])
    return loop, max(float(np.linalg.norm(pelvis[stop] - pelvis[start])), 0.8)


def _on_spot(library: MotionLibrary, kind: str, build: Build, rng: np.random.Generator) -> Floats:
    joints = library.draw(rng, _STAY_S, kind, heading_rad=0.0, build=build).joints
    pelvis = uniform_filter1d(geometry.pelvis_of(joints)[:, :2], POSE_HZ, axis=0)
    stray_m = _STRAY_M * (3 if kind in ("fall", "lookalike") else 1)
    offset = pelvis - np.median(pelvis, axis=0)
    kept = offset / np.sqrt(1 + (offset**2).sum(1, keepdims=True) / stray_m**2)
    joints[..., :2] += (kept - pelvis)[:, None]
    return joints


def _stay_clock(poses: int, rng: np.random.Generator) -> Floats:
    """The frame of a stay to show in each pose. It plays to and fro, and may stop for a while."""
    playing = np.repeat(rng.random(poses // 45 + 1) < rng.choice((0.25, 0.6, 1, 1)), 45)[:poses]
    last = _STAY_S * POSE_HZ - 1
    played = np.cumsum(uniform_filter1d(playing * rng.uniform(0.8, 1.2), 9)) + rng.uniform(0, last)
    return np.asarray(last - np.abs(played % (2 * last) - last))


def _fidgeting(poses: int, rng: np.random.Generator) -> Floats:
    """Sway and breathing, which come in bursts with silences between them."""
    knots = rng.normal(0, rng.uniform(0.5, 1.3), poses // 15 + 2)
    level = np.interp(np.arange(poses) / 15, np.arange(len(knots)), knots)
    return np.asarray(np.minimum(log_uniform(rng, 0.001, 0.03) * np.exp(level), 0.15))
