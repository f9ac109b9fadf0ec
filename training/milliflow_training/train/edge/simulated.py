"""Clips that are simulated as training asks for them: a new person, radar and room each time."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from milliflow.arrays import Bools, Floats
from milliflow.config import Mount, Region
from milliflow.preprocess.merging import merge_size
from milliflow.preprocess.points import COLUMNS, in_range
from milliflow_training.labels import NO_PART
from milliflow_training.motion.library import Motion, MotionLibrary
from milliflow_training.networks.edge import POSTURE_CLASSES
from milliflow_training.simulator.observation import NOBODY, POSE_HZ, Body, observe
from milliflow_training.simulator.radars import Radar, log_uniform, random_radar
from milliflow_training.simulator.surroundings import Surroundings
from milliflow_training.train.edge.clip import PART, Clip, trunk_centre
from milliflow_training.train.edge.follower import CORE_M, REACH_M
from milliflow_training.train.edge.recipe import Simulation

_MAX_UNKNOWN_TILT_RAD = 0.55  # A radar that looks further down than this needs its mount.
_LEAD_IN_FRAMES = 6  # A track starts a little after its first points.
_WALL_CLEARANCE_M = 0.3


class SimulatedClips:
    def __init__(
        self,
        settings: Simulation,
        library: MotionLibrary,
        classes: tuple[str, ...],
        sensor: str,
        period_s: float,
    ) -> None:
        self._settings, self._library, self._classes = settings, library, classes
        self._sensor, self._period_s = sensor, period_s

    def draw(self, frames: int, rng: Generator) -> Clip:
        settings, radar = self._settings, self._radar(rng)
        size = merge_size(self._period_s, 1 / radar.rate_hz)
        frames += _LEAD_IN_FRAMES
        # Some tracks start in mid-motion, or on someone who is already down.
        skipped = int(rng.integers(5 * POSE_HZ)) * (rng.random() < 0.3)
        seconds = frames * size / radar.rate_hz + (skipped + 3) / POSE_HZ
        motion, joints = self._motion(radar, seconds, rng)
        joints = joints[skipped:]
        body = Body(
            joints, motion.build.girth, rng.lognormal(0, 0.25), log_uniform(rng, 0.001, 0.03)
        )
        seen = observe([body], len(joints), radar, _room_around(joints, radar, rng), rng)

        # As the front end does: merge towards the model's period, and level by the given mount.
        frames = min(frames, (len(seen.offsets) - 1) // size)
        skeletons = seen.joints[0, : frames * size].reshape(frames, size, -1, 3).mean(1)
        skeletons = (skeletons - radar.mount.position_m) @ radar.mount.room_from_sensor[:, :3]
        middles_s = (np.arange(frames) * size + (size - 1) / 2) / radar.rate_hz
        poses = skipped + (middles_s * POSE_HZ).astype(int)
        frame = np.repeat(np.arange(frames), np.diff(seen.offsets[: frames * size + 1 : size]))
        cloud = np.full((len(frame), PART + 1), np.nan, np.float32)
        cloud[:, :COLUMNS], cloud[:, PART] = seen.cloud[: len(frame)], NO_PART
        clip = Clip(
            step_s=size / radar.rate_hz,
            cloud=cloud,
            frame=frame,
            tick=np.arange(frames),
            joints=skeletons.astype(np.float32),
            centre=trunk_centre(skeletons).astype(np.float32),
            activity=motion.activity[poses, None] == np.arange(len(self._classes)),
            posture=motion.posture[poses, None] == np.arange(len(POSTURE_CLASSES)),
            has_elevation=radar.has_elevation,
        )
        _remove_ghosts(clip, seen.owner[: len(frame)] == NOBODY, rng)
        if radar.tilt_rad > _MAX_UNKNOWN_TILT_RAD or rng.random() < settings.mount_known:
            given = Mount(tilt_rad=min(radar.tilt_rad + rng.normal(0, 0.04), math.pi / 2))
            clip.transform(given.room_from_sensor[:, :3], np.zeros(3, np.float32))
            clip.sensor_height_m = (radar.height_m + rng.normal(0, 0.07)) * (rng.random() > 0.1)
        if rng.random() < settings.blackout:
            start, length = rng.integers(frames), rng.uniform(0.3, 3) / clip.step_s
            clip.keep_points((clip.frame < start) | (clip.frame > start + length))
        if rng.random() < settings.drop_frames:
            clip.keep_frames(np.r_[True, rng.random(frames - 1) > rng.uniform(0, 0.1)])
        return clip

    def _radar(self, rng: Generator) -> Radar:
        if self._sensor == "vayyar":
            radar = random_radar(rng, "vayyar")
            # Most run near the rate of the default sweep.
            usual = radar._replace(rate_hz=rng.uniform(0.8, 1.25) / self._period_s)
            return usual if rng.random() < 0.75 else radar
        dense, flat = rng.random() < self._settings.dense, rng.random() < 0.08
        return random_radar(rng, "dense" if dense else "range_doppler", needs_elevation=not flat)

    def _motion(self, radar: Radar, seconds: float, rng: Generator) -> tuple[Motion, Floats]:
        """A motion that stays mostly in view, and its joints in the room's axes."""
        if radar.is_overhead:
            low, high = np.full(2, -1.8), np.full(2, 1.8)
            start = rng.uniform(-1.2, 1.2, 2)
        else:
            nearest_m = max(1.1, 0.7 * radar.height_m)
            farthest_m = min(rng.uniform(3.5, 8), radar.max_range_m - 0.8)
            ahead_m = min(nearest_m + rng.gamma(2, 0.7), farthest_m - 0.2)
            aside_m = rng.uniform(0.8, 2.2)
            low, high = np.array([-aside_m, nearest_m]), np.array([aside_m, farthest_m])
            start = np.array([np.clip(rng.normal(0, 0.25) * ahead_m, -aside_m, aside_m), ahead_m])
        heading_rad = rng.uniform(-math.pi, math.pi)
        if rng.random() < self._settings.facing:
            heading_rad = math.atan2(-start[1], -start[0]) + rng.normal(0, 0.25)
        area = (tuple(low - start), tuple(high - start))
        motion = self._library.draw(rng, seconds, heading_rad=heading_rad, area=area)
        return motion, motion.joints + np.array([*start, 0], np.float32)


def _room_around(joints: Floats, radar: Radar, rng: Generator) -> Surroundings:
    """Random surroundings, with the walls pushed out to clear the person's path."""
    room = Surroundings.random(radar, rng)
    walls = room.walls.copy()
    reached = (trunk_centre(joints) @ walls[:4, :3].T).max(0)
    walls[:4, 3] = np.maximum(walls[:4, 3], reached + _WALL_CLEARANCE_M)
    return replace(room, walls=walls)


def _remove_ghosts(clip: Clip, ghost: Bools, rng: Generator) -> None:
    """Remove what the region would, and the share of ghosts that a detector would."""
    offset = clip.cloud[:, :3] - clip.centre[clip.frame]
    squared = np.einsum("ij,ij->i", offset, offset)
    missed = rng.random(len(ghost)) < rng.random() ** 2
    near = ~ghost | (squared < (CORE_M + 0.3) ** 2) | (missed & (squared < (2 * REACH_M) ** 2))
    clip.keep_points(near & in_range(clip.cloud[:, :3], Region()))
