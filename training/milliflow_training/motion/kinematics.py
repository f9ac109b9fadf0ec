"""Skeleton kinematics in Numba: bone directions, blending, resampling and steering.

A pose is 13 unit vectors, which do not depend on the body's size. Row 0 points from the pelvis to
the left hip, and each of the others along one link of `LINKS`.
"""

import math

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.body.skeleton import JOINTS, mirrored
from milliflow.jit import kernel
from milliflow_training.datasets.mocap import RATE_HZ
from milliflow_training.motion.body import SIDES, Build
from milliflow_training.motion.geometry import HIPS, pelvis_of

LINKS = [("pelvis", "left_hip", "half_hips"), ("pelvis", "neck", "spine"), ("neck", "head", "head")]
"""Parent, child and the name of the length between them. A link follows its parent's."""
for _side in SIDES:
    LINKS += [
        ("neck", f"{_side}_shoulder", "half_shoulders"),
        (f"{_side}_shoulder", f"{_side}_elbow", "upper_arm"),
        (f"{_side}_elbow", f"{_side}_wrist", "forearm"),
        (f"{_side}_hip", f"{_side}_knee", "thigh"),
        (f"{_side}_knee", f"{_side}_ankle", "shin"),
    ]
LINK_TO = {child: index for index, (_, child, _) in enumerate(LINKS)}
MIRRORED_JOINTS = np.array([JOINTS.index(mirrored(name)) for name in JOINTS])

_PELVIS = len(JOINTS)
_PARENT, _CHILD = np.array([[(*JOINTS, "pelvis").index(j) for j in link[:2]] for link in LINKS]).T
_RIGHT_HIP, _LEFT_HIP = HIPS
_TURN_MPS2 = 5.0  # The greatest sideways acceleration on a curve.
_FLOOR_M = 0.04  # The least height of a joint's centre.


def link_lengths(build: Build) -> Floats:
    """(13,) in metres."""
    return np.array([build.length_m[length] for _, _, length in LINKS])


def directions_of(joints: Floats) -> Floats:
    """(..., 13, 3) unit vectors from (..., 14, 3) joints."""
    nodes = np.concatenate([joints, pelvis_of(joints)[..., None, :]], axis=-2)
    links = nodes[..., _CHILD, :] - nodes[..., _PARENT, :]
    return np.asarray(links / np.sqrt((links**2).sum(axis=-1, keepdims=True) + 1e-12))


def rotation(axis: int, angle_rad: float) -> Floats:
    """(3, 3), right-handed about x, y or z. Apply it to row vectors as `vectors @ matrix.T`."""
    matrix, first, second = np.eye(3), (axis + 1) % 3, (axis + 2) % 3
    matrix[first, first] = matrix[second, second] = math.cos(angle_rad)
    matrix[second, first] = math.sin(angle_rad)
    matrix[first, second] = -matrix[second, first]
    return matrix


def joints_of(directions: Floats, lengths_m: Floats) -> Floats:
    """(frames, 14, 3) about the pelvis, from (frames, 13, 3) directions."""
    return _forward(directions, lengths_m, _PARENT, _CHILD)


@kernel()
def _forward(directions: Floats, lengths_m: Floats, parent: Ints, child: Ints) -> Floats:
    nodes = np.zeros((len(directions), _PELVIS + 1, 3))
    for frame in range(len(directions)):
        for link in range(len(lengths_m)):
            for axis in range(3):
                step = lengths_m[link] * directions[frame, link, axis]
                nodes[frame, child[link], axis] = nodes[frame, parent[link], axis] + step
                if link == 0:
                    nodes[frame, _RIGHT_HIP, axis] = -step
    return nodes[:, :_PELVIS].copy()


def fit_to_body(joints: Floats, lengths_m: Floats) -> Floats:
    """Keep the pelvis and each bone's direction, but give bones these lengths.

    A bone that would end under the floor is swung up onto it.
    """
    return _fit(joints, lengths_m, _PARENT, _CHILD)


@kernel()
def _fit(joints: Floats, lengths_m: Floats, parent: Ints, child: Ints) -> Floats:
    fitted = np.empty(joints.shape, np.float32)
    old, new = np.empty((_PELVIS + 1, 3)), np.empty((_PELVIS + 1, 3))
    for frame in range(len(joints)):
        for axis in range(3):
            for joint in range(_PELVIS):
                old[joint, axis] = joints[frame, joint, axis]
            old[_PELVIS, axis] = (old[_RIGHT_HIP, axis] + old[_LEFT_HIP, axis]) / 2
            new[_PELVIS, axis] = old[_PELVIS, axis]
        new[_PELVIS, 2] = max(new[_PELVIS, 2], _FLOOR_M + lengths_m[0])
        for link in range(len(lengths_m)):
            start, end, length = parent[link], child[link], lengths_m[link]
            x, y = old[end, 0] - old[start, 0], old[end, 1] - old[start, 1]
            z = old[end, 2] - old[start, 2]
            z = max(z * length / math.sqrt(x * x + y * y + z * z + 1e-12), _FLOOR_M - new[start, 2])
            stretch = math.sqrt(max(length * length - z * z, 0.0) / (x * x + y * y + 1e-18))
            new[end, 0], new[end, 1] = new[start, 0] + stretch * x, new[start, 1] + stretch * y
            new[end, 2] = new[start, 2] + z
            if link == 0:
                for axis in range(3):
                    new[_RIGHT_HIP, axis] = 2 * new[_PELVIS, axis] - new[_LEFT_HIP, axis]
        for joint in range(_PELVIS):
            for axis in range(3):
                fitted[frame, joint, axis] = new[joint, axis]
    return fitted


@kernel()
def interpolate_poses(keys: Floats, position: Floats) -> Floats:
    """(frames, 13, 3): spherical interpolation of (keys, 13, 3) at fractional key indices."""
    poses = np.empty((len(position), keys.shape[1], 3))
    for frame in range(len(position)):
        key = min(int(position[frame]), len(keys) - 2)
        share = position[frame] - key
        for link in range(keys.shape[1]):
            cosine = 0.0
            for axis in range(3):
                cosine += keys[key, link, axis] * keys[key + 1, link, axis]
            before, after = 1 - share, share
            if cosine < 0.99:
                angle = math.acos(max(cosine, -0.9999))
                before = math.sin(before * angle) / math.sin(angle)
                after = math.sin(after * angle) / math.sin(angle)
            for axis in range(3):
                poses[frame, link, axis] = (
                    before * keys[key, link, axis] + after * keys[key + 1, link, axis]
                )
    return poses


@kernel()
def resample(joints: Floats, position: Floats) -> Floats:
    """Catmull-Rom interpolation of (frames, n, 3) at fractional frames, for a smooth velocity."""
    out, last = np.empty((len(position), joints.shape[1], 3)), len(joints) - 1
    for frame in range(len(position)):
        index = min(int(position[frame]), last - 1)
        t = position[frame] - index
        for joint in range(joints.shape[1]):
            for axis in range(3):
                b, c = joints[index, joint, axis], joints[index + 1, joint, axis]
                a = joints[index - 1, joint, axis] if index else 2 * b - c
                d = joints[index + 2, joint, axis] if index + 1 < last else 2 * c - b
                cubic = 2 * a - 5 * b + 4 * c - d + t * (3 * (b - c) + d - a)
                out[frame, joint, axis] = b + t * (c - a + t * cubic) / 2
    return out


@kernel()
def continue_from(previous: Floats, joints: Floats, blend_s: float) -> None:
    """Change `joints` in place so that they follow the last two frames of `previous` smoothly.

    The differences in pose and velocity decay over `blend_s` (inertial blending). The pelvis
    keeps its momentum along the floor, and is not pulled back afterwards.
    """
    span = max(min(blend_s * RATE_HZ, len(joints) - 1.0), 1.0)
    velocity = previous[-1] - previous[-2]
    offset = previous[-1] + velocity - joints[0]
    rate = velocity - (joints[1] - joints[0])
    shift = (offset[_RIGHT_HIP] + offset[_LEFT_HIP]) / 2
    momentum = (rate[_RIGHT_HIP] + rate[_LEFT_HIP]) / 2
    shift[2] = momentum[2] = 0.0
    for frame in range(len(joints)):
        t = min(frame / span, 1.0)
        remaining = 1 - t * t * (3 - 2 * t)
        overshoot = span * t * (1 - t) ** 4
        coasted = span * (1 - (1 - t) ** 3) / 3
        for joint in range(joints.shape[1]):
            for axis in range(3):
                joints[frame, joint, axis] += (
                    shift[axis]
                    + momentum[axis] * coasted
                    + (offset[joint, axis] - shift[axis]) * remaining
                    + (rate[joint, axis] - momentum[axis]) * overshoot
                )


@kernel()
def steer(joints: Floats, walking: Floats, area_m: Floats, turn_radius_m: float) -> None:
    """Bend the path in place, so that it turns inwards before it leaves `area_m` (2 corners, xy).

    The body turns only in frames where `walking` (frames,) is 1, by the distance walked.
    """
    path = (joints[:, _RIGHT_HIP, :2] + joints[:, _LEFT_HIP, :2]) / 2
    centre = (area_m[0] + area_m[1]) / 2
    x, y, angle, curvature, last = path[0, 0], path[0, 1], 0.0, 0.0, len(joints) - 1
    for frame in range(1, len(joints)):
        cosine, sine = math.cos(angle), math.sin(angle)
        dx, dy = path[frame, 0] - path[frame - 1, 0], path[frame, 1] - path[frame - 1, 1]
        x, y = x + cosine * dx - sine * dy, y + sine * dx + cosine * dy
        ahead, behind = min(frame + 8, last), max(frame - 8, 0)
        course = angle + math.atan2(
            path[ahead, 1] - path[behind, 1], path[ahead, 0] - path[behind, 0]
        )
        speed_mps = math.hypot(dx, dy) * RATE_HZ
        radius_m = max(turn_radius_m, speed_mps**2 / _TURN_MPS2)
        reach = 0.5 + 1.5 * radius_m
        next_x, next_y = x + reach * math.cos(course), y + reach * math.sin(course)
        wanted = 0.0
        if not (area_m[0, 0] < next_x < area_m[1, 0] and area_m[0, 1] < next_y < area_m[1, 1]):
            error = math.atan2(centre[1] - y, centre[0] - x) - course
            error = math.atan2(math.sin(error), math.cos(error))
            wanted = min(max(2 * error, -1.0), 1.0) / radius_m
        curvature += 0.2 * (wanted * walking[frame] - curvature)
        angle += curvature * math.hypot(dx, dy)
        for joint in range(joints.shape[1]):
            dx = joints[frame, joint, 0] - path[frame, 0]
            dy = joints[frame, joint, 1] - path[frame, 1]
            joints[frame, joint, 0] = x + cosine * dx - sine * dy
            joints[frame, joint, 1] = y + sine * dx + cosine * dy
