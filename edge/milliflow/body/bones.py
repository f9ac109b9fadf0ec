"""Body-part tracking: moving a skeleton by the flow of the points on its bones."""

import math

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.body.rigid import fit_rigid
from milliflow.body.skeleton import BONES, JOINTS
from milliflow.jit import kernel

_STIFFNESS_M = 0.05  # Steadies bones whose few points are bunched together.
_NECK = JOINTS.index("neck")
_CORRECTION_S = 0.1  # The time constant with which joints return to the network's estimate.
_LENGTH_MEMORY_FRAMES = 600


class SkeletonFilter:
    """One track's joints: propagated by flow, corrected by the network, with fixed bone lengths.

    It starts from the network's joints and forgets any error within a second, so it cannot drift.
    """

    def __init__(self) -> None:
        self._expected: Floats | None = None
        self._lengths = np.zeros(len(BONES))
        self._frames = 0

    def update(
        self, predicted: Floats, points: Floats, flow: Floats | None, step_s: float
    ) -> Floats:
        """This frame's joints, (14, 3), from the network's, and the points with their flow."""
        self._frames = min(self._frames + 1, _LENGTH_MEMORY_FRAMES)
        expected = predicted if self._expected is None else self._expected
        weight = 1 - math.exp(-step_s / _CORRECTION_S)
        joints = _corrected(expected, predicted, weight, self._lengths, self._frames)
        self._expected = (
            None if flow is None else propagate_joints(joints, points, flow, _STIFFNESS_M)
        )
        return joints


@kernel()
def propagate_joints(joints: Floats, points: Floats, flow: Floats, stiffness_m: float) -> Floats:
    """The skeleton one frame on. Each bone takes the rigid motion of the points nearest to it.

    A joint averages the bones that meet at it. Where none of them has a point it follows the joint
    above it, and the neck follows the mean flow.
    """
    bone_of = nearest_bones(points, joints, math.inf)
    moves, votes = np.zeros((len(joints), 3)), np.zeros(len(joints))
    near, near_flow = np.empty((len(points), 3)), np.empty((len(points), 3))
    for bone in range(len(BONES)):
        count = 0
        for i in range(len(points)):
            if bone_of[i] == bone:
                for k in range(3):
                    near[count, k], near_flow[count, k] = points[i, k], flow[i, k]
                count += 1
        if count:
            matrix = fit_rigid(near[:count], near_flow[:count], stiffness_m)
            for joint in BONES[bone]:
                votes[joint] += 1
                for j in range(3):
                    moves[joint, j] += matrix[j, 3] - joints[joint, j]
                    for k in range(3):
                        moves[joint, j] += matrix[j, k] * joints[joint, k]
    for k in range(3):
        if votes[_NECK]:
            moves[_NECK, k] /= votes[_NECK]
        else:
            for i in range(len(flow)):
                moves[_NECK, k] += np.float64(flow[i, k]) / len(flow)
        for bone in range(len(BONES)):
            parent, joint = BONES[bone, 0], BONES[bone, 1]
            moves[joint, k] = moves[joint, k] / votes[joint] if votes[joint] else moves[parent, k]
        for joint in range(len(joints)):
            moves[joint, k] += joints[joint, k]
    return moves


@kernel()
def nearest_bones(points: Floats, joints: Floats, reach_m: float) -> Ints:
    """Each point's nearest known bone within reach, or -1."""
    nearest, best = np.full(len(points), -1, np.int64), np.full(len(points), reach_m**2)
    for bone in range(len(BONES)):
        start, end = joints[BONES[bone, 0]], joints[BONES[bone, 1]]
        x, y, z = np.float64(start[0]), np.float64(start[1]), np.float64(start[2])
        dx, dy, dz = end[0] - x, end[1] - y, end[2] - z
        scale = 1 / (dx * dx + dy * dy + dz * dz + 1e-12)
        for i in range(len(points)):
            px, py, pz = points[i, 0] - x, points[i, 1] - y, points[i, 2] - z
            share = min(max((px * dx + py * dy + pz * dz) * scale, 0.0), 1.0)
            distance = (px - share * dx) ** 2 + (py - share * dy) ** 2 + (pz - share * dz) ** 2
            # Bones that meet tie at their joint. The margin gives the point to the parent,
            # whatever the rounding. An unknown bone's NaN fails the test.
            if distance < best[i] - 1e-6:
                best[i], nearest[i] = distance, bone
    return nearest


@kernel()
def _corrected(
    expected: Floats, predicted: Floats, weight: float, lengths: Floats, frames: int
) -> Floats:
    """Blend two skeletons and impose `lengths`, a running mean of `predicted`'s bones, updated."""
    joints = expected.copy()
    for joint in range(len(joints)):
        for k in range(3):
            joints[joint, k] += weight * (predicted[joint, k] - expected[joint, k])
    for bone in range(len(BONES)):
        lengths[bone] += (_length(predicted, bone) - lengths[bone]) / frames
    # The first passes share each correction between the bone's ends. The last makes it exact.
    for share in (0.5, 0.5, 0.5, 0.0):
        for bone in range(len(BONES)):
            start, end = BONES[bone, 0], BONES[bone, 1]
            excess = 1 - lengths[bone] / (_length(joints, bone) + 1e-12)
            for k in range(3):
                correction = excess * (joints[end, k] - joints[start, k])
                joints[start, k] += share * correction
                joints[end, k] -= (1 - share) * correction
    return joints


@kernel()
def _length(joints: Floats, bone: int) -> float:
    start, end = joints[BONES[bone, 0]], joints[BONES[bone, 1]]
    return math.sqrt((end[0] - start[0]) ** 2 + (end[1] - start[1]) ** 2 + (end[2] - start[2]) ** 2)
