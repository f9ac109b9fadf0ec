"""Clips that are simulated as training asks for them: a new person, radar and room each time."""

import math

import numpy as np
from numpy.random import Generator

from milliflow.arrays import Bools, Floats
from milliflow.body.activity import STILL_ACTIVITIES
from milliflow.config import Mount, Region
from milliflow.preprocess.merging import merge_size
from milliflow.preprocess.points import COLUMNS, DOPPLER, INTENSITY, in_range
from milliflow.tracking.members import REACH_M, TRUNK_M
from milliflow_training.labels import NO_PART
from milliflow_training.motion.geometry import NECK, pelvis_of, trunk_centre
from milliflow_training.motion.library import Motion, MotionLibrary
from milliflow_training.networks.edge import POSTURE_CLASSES
from milliflow_training.simulator.firmware import NOBODY
from milliflow_training.simulator.observation import POSE_HZ, observe, random_body
from milliflow_training.simulator.radars import Radar, log_uniform, random_radar
from milliflow_training.simulator.surroundings import Surroundings
from milliflow_training.train.edge.clip import PART, Clip
from milliflow_training.train.edge.recipe import Simulation

_MAX_UNKNOWN_TILT_RAD = 0.55  # A radar that looks further down than this needs its mount.
_LEAD_IN_FRAMES = 6  # A track starts a little after its first points.
_FRAMES_BEFORE_LOSS = 10
_JUST_FALLEN_S = (0.2, 1.5)  # After the impact. The network should report the fall in this time.
_FALL_IS_OVER_S = 4.0
_CLEAR_MOTION_MPS, _MOTION_MEMORY_S, _MOVING_POINTS = 0.2, 2.0, 3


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
        body = random_body(joints, motion.build.girth, rng)
        room = Surroundings.random(radar, rng).around(trunk_centre(joints))
        seen = observe([body], len(joints), radar, room, rng, distorted=True)

        # As the front end does: merge towards the model's period, and level by the given mount.
        merged = seen.merged(self._period_s)
        skeletons = radar.sensor_from_room(merged.mean(seen.joints[0]))
        poses = skipped + merged.mean(seen.time_s * POSE_HZ).astype(int)
        cloud = np.full((len(seen.cloud), PART + 1), np.nan, np.float32)
        cloud[:, :COLUMNS], cloud[:, PART] = seen.cloud, NO_PART
        clip = Clip(
            step_s=merged.step_s,
            cloud=cloud,
            frame=merged.point_numbers,
            tick=merged.number,
            joints=skeletons.astype(np.float32),
            centre=trunk_centre(skeletons).astype(np.float32),
            activity=motion.activity[poses, None] == np.arange(len(self._classes)),
            posture=motion.posture[poses, None] == np.arange(len(POSTURE_CLASSES)),
            fall=_fall_labels(motion.falling, skipped)[poses],
            has_elevation=radar.has_elevation,
        )
        _remove_ghosts(clip, seen.owner == NOBODY, rng)
        clip.keep_frames(clip.tick < frames)
        frames = len(clip)
        if radar.has_doppler:
            _unlabel_unseen_motion(clip, np.isin(self._classes, STILL_ACTIVITIES))
            if rng.random() < settings.static_points:
                _add_static_points(clip, rng)
        if radar.tilt_rad > _MAX_UNKNOWN_TILT_RAD or rng.random() < settings.mount_known:
            given = Mount(tilt_rad=min(radar.tilt_rad + rng.normal(0, 0.04), math.pi / 2))
            clip.transform(given.room_from_sensor[:, :3], np.zeros(3, np.float32))
            clip.sensor_height_m = (radar.height_m + rng.normal(0, 0.07)) * (rng.random() > 0.1)
        if rng.random() < settings.blackout:
            start, length = rng.integers(frames), rng.uniform(0.3, 3) / clip.step_s
            clip.keep_points((clip.frame < start) | (clip.frame > start + length))
        lost = int(rng.integers(min(_FRAMES_BEFORE_LOSS, frames - 1), frames))
        if rng.random() < settings.lose_track and not motion.falling[: poses[lost] + POSE_HZ].any():
            _lose_track(clip, lost, rng)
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


def _fall_labels(falling: Bools, first: int) -> Floats:
    """`Clip.fall` for each pose. A fall that is nearly over by the pose `first` has no label."""
    labels, edges = np.zeros(len(falling)), np.diff(falling.astype(int), prepend=0, append=0)
    for start, impact in zip(np.flatnonzero(edges > 0), np.flatnonzero(edges < 0), strict=True):
        since_s = (np.arange(len(falling)) - impact) / POSE_HZ
        labels[start:][since_s[start:] < _FALL_IS_OVER_S] = np.nan
        if impact > first + POSE_HZ:
            labels[(since_s >= _JUST_FALLEN_S[0]) & (since_s < _JUST_FALLEN_S[1])] = 1
    return labels


def _unlabel_unseen_motion(clip: Clip, still: Bools) -> None:
    """An exercise that the radar hardly sees would teach that keeping still is that exercise."""
    moving = np.bincount(clip.frame, np.abs(clip.cloud[:, DOPPLER]) > _CLEAR_MOTION_MPS, len(clip))
    lately = np.convolve(moving, np.ones(round(_MOTION_MEMORY_S / clip.step_s)))[: len(clip)]
    clip.activity[lately < _MOVING_POINTS] &= still


def _add_static_points(clip: Clip, rng: Generator) -> None:
    """Some places on and about the trunk, each seen now and then while the trunk is at rest."""
    count = round(log_uniform(rng, 3, 60))
    along = rng.uniform(-0.3, 1.3, count)[:, None]
    pelvis, neck = pelvis_of(clip.joints)[:, None], clip.joints[:, None, NECK]
    spread_m = rng.uniform(0.03, (0.25, 0.2, 0.3))
    places = pelvis + along * (neck - pelvis) + rng.normal(0, spread_m, (count, 3))
    speed_mps = np.linalg.norm(np.gradient(clip.centre, axis=0), axis=1) / clip.step_s
    level = rng.lognormal(0, rng.uniform(0, 1), len(clip) // 10 + 1).repeat(10)[: len(clip)]
    chance = np.outer(
        level * (speed_mps < rng.uniform(0.05, 0.4)), rng.random(count) * rng.random()
    )
    frame, place = np.nonzero(rng.random(chance.shape) < chance)
    cloud = np.full((len(frame), PART + 1), np.nan, np.float32)
    cloud[:, :3] = rng.normal(places[frame, place], spread_m * rng.random())
    cloud[:, DOPPLER], cloud[:, PART] = 0, NO_PART
    if len(clip.cloud):
        cloud[:, INTENSITY] = rng.choice(clip.cloud[:, INTENSITY], len(cloud))
    clip.add_points(cloud, frame)


def _lose_track(clip: Clip, frame: int, rng: Generator) -> None:
    """From `frame` on the person's points fade, and the track stays behind among stray ones."""
    fading = np.exp(np.minimum(frame - clip.frame, 0) / rng.uniform(0.3, 4))
    clip.keep_points(rng.random(len(fading)) < np.maximum(fading, rng.choice((0, 0.02, 0.1))))
    stop = min(frame + 3, len(clip) - 1)
    stray = clip.frame > stop
    clip.cloud[stray, :3] = rng.normal(clip.centre[stop], (0.5, 0.5, 0.8), (stray.sum(), 3))
    clip.centre[stop:], clip.joints[stop:] = clip.centre[stop], np.nan
    clip.activity[frame:], clip.posture[frame:], clip.fall[frame:] = False, False, 0


def _remove_ghosts(clip: Clip, ghost: Bools, rng: Generator) -> None:
    """Remove what the region would, and the share of ghosts that a detector would."""
    offset = clip.cloud[:, :3] - clip.centre[clip.frame]
    squared = np.einsum("ij,ij->i", offset, offset)
    missed = rng.random(len(ghost)) < rng.random() ** 2
    near = ~ghost | (squared < (TRUNK_M + 0.3) ** 2) | (missed & (squared < (2 * REACH_M) ** 2))
    clip.keep_points(near & in_range(clip.cloud[:, :3], Region()))
