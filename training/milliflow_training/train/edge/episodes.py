"""Training episodes: one track each, as the runtime's own features, with its labels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from milliflow.arrays import Bools, Floats, Ints
from milliflow.config.room import MIN_SENSOR_HEIGHT_M
from milliflow.inference import features
from milliflow.jit import kernel
from milliflow.preprocess.points import COLUMNS
from milliflow.tracking.tracker import TrackedPerson
from milliflow_training.labels import MAX_JUMP_M, NO_PART, label_points
from milliflow_training.motion.geometry import LYING, heading_of
from milliflow_training.train.edge.clip import FLOW, PART, Clip
from milliflow_training.train.edge.follower import Track

_NO_MEMBERS = np.empty(0, np.bool_)


class Episode(NamedTuple):
    """The first three arrays hold every frame's points end to end, and the rest a row a frame.

    Absent labels are NaN, -1, or a row with no class.
    """

    points: Floats
    flow: Floats
    part: Ints
    counts: Ints
    context: Floats
    joints: Floats
    """From the track's position."""
    joint_flow: Floats
    heading: Floats
    activity: Bools
    posture: Bools
    fall: Floats
    absent: Bools
    """The classes that the episode's dataset never shows."""


def make_episode(clip: Clip, track: Track, frames: int, slots: int, rng: Generator) -> Episode:
    """Exactly `frames` frames from the track's start, with at most `slots` points in each.

    A shorter clip is followed by empty, unlabelled frames. The clip is changed in place.
    """
    clip.keep_points(_sample(track.members, clip.offsets, slots, rng.random(len(clip.cloud))))
    chosen = (np.arange(len(clip)) >= track.start) & (np.arange(len(clip)) < track.start + frames)
    clip.keep_frames(chosen)
    position, velocity, counts = (
        track.position[chosen],
        track.velocity[chosen],
        np.diff(clip.offsets),
    )
    flow, part, joint_flow = _flow_labels(clip)
    if not clip.has_elevation:
        clip.cloud[:, 2] = position[:, 2] = flow[:, 2] = joint_flow[..., 2] = 0
        part[:], clip.joints[:], clip.activity[:], clip.posture[:] = NO_PART, np.nan, False, False
        clip.fall[:] = np.nan
    heading_rad = np.where(clip.posture[:, LYING], np.nan, heading_of(clip.joints))
    return Episode(
        points=_point_features(
            np.ascontiguousarray(clip.cloud[:, :COLUMNS]), clip.offsets, position
        ),
        flow=flow,
        part=part,
        counts=_padded(counts, frames, 0),
        context=_context(clip, position, velocity, frames),
        joints=_padded(clip.joints - position[:, None].astype(np.float32), frames, np.nan),
        joint_flow=_padded(joint_flow, frames, np.nan),
        heading=_padded(
            np.column_stack([np.cos(heading_rad), np.sin(heading_rad)]), frames, np.nan
        ).astype(np.float32),
        # The runtime takes no activity from a frame with no points.
        activity=_padded(clip.activity & (counts > 0)[:, None], frames, False),
        posture=_padded(clip.posture, frames, False),
        fall=_padded(clip.fall.astype(np.float32), frames, np.nan),
        absent=np.zeros((frames, clip.activity.shape[1]), np.bool_),
    )


def _flow_labels(clip: Clip) -> tuple[Floats, Ints, Floats]:
    """Each point's flow and part, and each joint's flow."""
    following = clip.next_joints()
    # The paper's limit on a joint's jump is for its own frame rate.
    max_jump_m = MAX_JUMP_M * max(1.0, clip.step_s / 0.1)
    xyz = np.ascontiguousarray(clip.cloud[:, :3])
    flow, part = label_points(
        xyz, clip.offsets, clip.joints, following, reach_m=clip.reach_m, max_jump_m=max_jump_m
    )
    given = np.r_[np.diff(clip.tick) == 1, False][clip.frame] & np.isnan(flow[:, 0])
    flow[given] = clip.cloud[given, FLOW]
    part = np.where(part == NO_PART, clip.cloud[:, PART], part).astype(np.int64)
    joint_flow = following - clip.joints
    joint_flow[np.linalg.norm(joint_flow, axis=-1) > max_jump_m] = np.nan
    return flow, part, joint_flow


def _context(clip: Clip, position: Floats, velocity: Floats, frames: int) -> Floats:
    context = np.zeros((frames, features.PLACED_CONTEXT_FEATURES), np.float32)
    context[:, features.STEP] = clip.step_s
    known = clip.has_elevation and clip.sensor_height_m >= MIN_SENSOR_HEIGHT_M
    sensor, before = np.array([0, 0, clip.sensor_height_m * known]), None
    ticks = np.diff(clip.tick, prepend=0).tolist()
    for row, place, speed, advance in zip(
        context, position + sensor, velocity, ticks, strict=False
    ):
        now = TrackedPerson(1, before is None, place, speed, _NO_MEMBERS)
        features.write_context(row, now, before, clip.step_s, paired=advance == 1)
        if before is not None:
            features.write_place(row[features.PLACE], before.position, sensor)
        before = now
    return context


def _padded(rows: NDArray[Any], frames: int, filler: float) -> NDArray[Any]:
    return np.concatenate(
        [rows, np.full((frames - len(rows), *rows.shape[1:]), filler, rows.dtype)]
    )


@kernel()
def _sample(members: Bools, offsets: Ints, limit: int, uniform: Floats) -> Bools:
    """An even sample of at most `limit` of each frame's members (selection sampling)."""
    chosen = np.zeros_like(members)
    for frame in range(len(offsets) - 1):
        left, wanted = members[offsets[frame] : offsets[frame + 1]].sum(), limit
        for i in range(offsets[frame], offsets[frame + 1]):
            if members[i]:
                chosen[i] = uniform[i] * left < wanted
                left, wanted = left - 1, wanted - chosen[i]
    return chosen


@kernel()
def _point_features(cloud: Floats, offsets: Ints, origins: Floats) -> Floats:
    points = np.empty((len(cloud), features.POINT_FEATURES), np.float32)
    mask, sensor = np.empty(len(cloud), np.float32), np.zeros(3)
    for frame in range(len(origins)):
        rows = slice(offsets[frame], offsets[frame + 1])
        features.write_points(points[rows], mask[rows], cloud[rows], origins[frame], sensor)
    return points
