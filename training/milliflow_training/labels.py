"""Flow, part and validity labels from skeletons (milliFlow, section 3.5).

A point follows its nearest bone. The bone's midpoint goes to the next midpoint, under the smallest
rotation that takes its direction to the next direction.
"""

import math
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.body.bones import nearest_bones as nearest_in_frame
from milliflow.body.skeleton import BONES, PART_OF_BONE
from milliflow.jit import kernel

MIN_CONFIDENCE = 0.5
MAX_JUMP_M = 0.5
NO_PART = -1


class PointLabels(NamedTuple):
    flow: Floats
    """(points, 3): metres to the next frame, NaN where the label is not valid."""
    part: Ints
    """(points,): an index into `PARTS`, or `NO_PART`."""


def confident(joints: Floats, confidence: Floats) -> Floats:
    """Blank the joints, (..., 14, 3), whose confidence, (..., 14), is too low to label from."""
    return np.where(confidence[..., None] >= MIN_CONFIDENCE, joints, np.nan)


def label_points(
    xyz: Floats,
    offsets: Ints,
    joints: Floats,
    next_joints: Floats,
    *,
    reach_m: float | None = None,
    max_jump_m: float = MAX_JUMP_M,
) -> PointLabels:
    """Label the points of many frames; frame t is `xyz[offsets[t]:offsets[t + 1]]`.

    Both joint arrays are (frames, 14, 3), NaN where unknown. Flow is valid where both ends of the
    bone are known in both frames and neither jumps. A point farther than `reach_m` from every bone
    gets no label.
    """
    bone = nearest_bones(xyz, offsets, joints, reach_m)
    flow = follow_bones(xyz, offsets, bone, joints, next_joints, max_jump_m)
    return PointLabels(flow, np.where(bone < 0, NO_PART, PART_OF_BONE[bone]).astype(np.int8))


def nearest_bones(xyz: Floats, offsets: Ints, joints: Floats, reach_m: float | None) -> Ints:
    """Each point's nearest known bone, or -1."""
    return _nearest_bones(xyz, offsets, joints, math.inf if reach_m is None else reach_m)


@kernel()
def _nearest_bones(xyz: Floats, offsets: Ints, joints: Floats, reach_m: float) -> Ints:
    nearest = np.empty(len(xyz), np.int64)
    for frame in range(len(joints)):
        rows = slice(offsets[frame], offsets[frame + 1])
        nearest[rows] = nearest_in_frame(xyz[rows], joints[frame], reach_m)
    return nearest


@kernel()
def follow_bones(
    xyz: Floats, offsets: Ints, bones: Ints, joints: Floats, next_joints: Floats, max_jump_m: float
) -> Floats:
    """Each point's displacement when carried by its bone, or NaN."""
    flow = np.full((len(xyz), 3), np.nan, np.float32)
    motion = np.empty((len(BONES), 3, 4))
    for frame in range(len(joints)):
        for bone in range(len(BONES)):
            start, end = BONES[bone]
            now, then = joints[frame], next_joints[frame]
            _bone_motion(now[start], now[end], then[start], then[end], max_jump_m, motion[bone])
        for i in range(offsets[frame], offsets[frame + 1]):
            if bones[i] >= 0:
                for k in range(3):
                    row = motion[bones[i], k]
                    moved = row[0] * xyz[i, 0] + row[1] * xyz[i, 1] + row[2] * xyz[i, 2] + row[3]
                    flow[i, k] = moved - xyz[i, k]
    return flow


@kernel()
def _bone_motion(
    start: Floats, end: Floats, next_start: Floats, next_end: Floats, max_jump_m: float, out: Floats
) -> None:
    """Write the bone's rigid motion as a (3, 4) matrix, or NaN where it is not valid."""
    length, next_length = _distance(start, end), _distance(next_start, next_end)
    steady = _distance(start, next_start) <= max_jump_m and _distance(end, next_end) <= max_jump_m
    cosine = 0.0
    for k in range(3):
        cosine += (end[k] - start[k]) * (next_end[k] - next_start[k]) / (length * next_length)
    if not (steady and cosine > -0.999):  # A reversed bone has no one smallest rotation.
        out[:] = np.nan
        return
    # The rotation from unit u to unit v is I - (u + v)(u + v)' / (1 + u.v) + 2 v u'.
    for j in range(3):
        u_j, v_j = (end[j] - start[j]) / length, (next_end[j] - next_start[j]) / next_length
        out[j, 3] = (next_start[j] + next_end[j]) / 2
        for k in range(3):
            u_k, v_k = (end[k] - start[k]) / length, (next_end[k] - next_start[k]) / next_length
            out[j, k] = (j == k) - (u_j + v_j) * (u_k + v_k) / (1 + cosine) + 2 * v_j * u_k
            out[j, 3] -= out[j, k] * (start[k] + end[k]) / 2


@kernel()
def _distance(a: Floats, b: Floats) -> float:
    return math.sqrt(float(a[0] - b[0]) ** 2 + float(a[1] - b[1]) ** 2 + float(a[2] - b[2]) ** 2)
