"""One BVH file as our 14 joints, in metres, standing on the floor."""

from pathlib import Path

import numpy as np
import pybvh
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from milliflow.arrays import Floats
from milliflow.body.skeleton import JOINTS
from milliflow.errors import InputError

RATES_HZ = (10, 1000)
LEG_M = (0.55, 1.15)
"""Thigh plus shin. BVH states no unit, and at most one of `UNITS_M` gives a leg in this range."""
UNITS_M = {"mm": 0.001, "cm": 0.01, "inches": 0.0254, "CMU's unit": 0.0254 / 0.45, "m": 1.0}

_NODE_FROM_JOINT = {
    f"{side}_{joint}": side.title() + node
    for side in ("right", "left")
    for joint, node in {
        "shoulder": "Arm",
        "elbow": "ForeArm",
        "wrist": "Hand",
        "hip": "UpLeg",
        "knee": "Leg",
        "ankle": "Foot",
    }.items()
}
"""MotionBuilder's names. A node is where the bone of that name starts."""
_SHOULDERS, _ELBOWS, _WRISTS, _HIPS, _KNEES, _ANKLES = (
    [JOINTS.index(f"right_{name}"), JOINTS.index(f"left_{name}")]
    for name in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
)
_BODY = [index for index in range(len(JOINTS)) if index not in _ELBOWS + _WRISTS]
_HEAD_CENTRE = 0.6
"""The share of the way along a bone that ends at the crown. CMU's ends at the centre instead."""
_SMOOTHING_S = 1 / 120
_STANDING_ANKLE_M, _RESTING_JOINT_M, _LOWEST_JOINT_M = 0.08, 0.06, 0.02


def read_bvh(path: Path, rate_hz: float, *, captured_hz: float | None = None) -> Floats:
    """(frames, 14, 3) at `rate_hz`, centred on x = y = 0, with z up from the floor.

    `captured_hz` takes the place of the file's own rate. The first frame is left out, because
    converters often put a T-pose there.
    """
    if path.suffix != ".bvh":
        raise InputError(f"{path} must end in .bvh, in lower case. Rename it")
    try:
        motion = pybvh.read_bvh_file(path, world_up="+y")
    except (ValueError, IndexError) as error:
        raise InputError(f"cannot read {path}: {error}. Replace it, or remove it") from None
    captured_hz = captured_hz or motion.fps
    if not RATES_HZ[0] <= captured_hz <= RATES_HZ[1]:
        raise InputError(
            f"{path} has {captured_hz:.3g} frames a second, and the limits are {RATES_HZ[0]} and "
            f"{RATES_HZ[1]}. Correct its Frame Time, which is in seconds"
        )
    joints = _joints(motion, path)
    if not np.isfinite(joints).all():
        raise InputError(f"{path} holds values that are not numbers. Replace it, or remove it")
    joints = joints[1:, :, [2, 0, 1]] * _unit_m(joints, path)  # From y up to z up.
    if len(joints) < 2:
        return np.empty((0, len(JOINTS), 3), np.float32)
    return _on_floor(_resampled(joints, captured_hz, rate_hz)).astype(np.float32)


def uprightness(joints: Floats) -> Floats:
    """(3,): the sum over frames of the neck's position from the ankles."""
    return np.asarray((joints[:, JOINTS.index("neck")] - joints[:, _ANKLES].mean(1)).sum(0))


def _joints(motion: pybvh.Bvh, path: Path) -> Floats:
    """(frames, 14, 3) in the file's axes and unit."""
    # Some exporters put a namespace before each name, as in `mixamorig:Head`.
    index = {name.rpartition(":")[2]: motion.node_index[name] for name in motion.joint_names}
    if missing := [name for name in ("Head", *_NODE_FROM_JOINT.values()) if name not in index]:
        raise InputError(
            f"{path} has no joint {', '.join(missing)}. Export it with MotionBuilder's joint names"
        )
    from_cmu = "LowerBack" in index and _restore_cmu_thorax(motion.nodes[index["LowerBack"]])
    nodes = motion.node_positions()
    at = {joint: nodes[:, index[node]] for joint, node in _NODE_FROM_JOINT.items()}
    at["neck"] = (at["right_shoulder"] + at["left_shoulder"]) / 2
    head = index["Head"]
    tip = head + 1 if motion.nodes[head].children else head  # A node's first child follows it.
    share = 1 if from_cmu else _HEAD_CENTRE
    at["head"] = (1 - share) * nodes[:, head] + share * nodes[:, tip]
    if from_cmu:
        # CMU splits the forearm two to one, and the conversion lost the shorter bone's length too.
        for side in ("right", "left"):
            at[f"{side}_wrist"] += (at[f"{side}_wrist"] - at[f"{side}_elbow"]) / 2
    return np.stack([at[joint] for joint in JOINTS], axis=1)


def _restore_cmu_thorax(lower_back: pybvh.bvhnode.BvhJoint) -> bool:
    """Give the thorax back its length, and say whether it had none.

    CMU's BVH conversion gave no length to a bone with several children, which shortens the trunk
    by about 12 cm. CMU's three bones of the back are nearly equal, so the one below stands in.
    """
    thorax = lower_back
    while not thorax.is_end_site() and len(thorax.children) == 1:
        thorax = thorax.children[0]
    if thorax.is_end_site() or any(np.any(child.offset) for child in thorax.children):
        return False
    for child in thorax.children:
        child.offset = np.array(thorax.offset)
    return True


def _leg_length(joints: Floats) -> float:
    bones = joints[0, _HIPS + _KNEES] - joints[0, _KNEES + _ANKLES]
    return float(np.linalg.norm(bones, axis=1).sum() / 2)


def _unit_m(joints: Floats, path: Path) -> float:
    leg = _leg_length(joints)
    for unit_m in UNITS_M.values():
        if LEG_M[0] <= leg * unit_m <= LEG_M[1]:
            return unit_m
    raise InputError(
        f"{path} has legs {leg:.4g} units long, which is not {LEG_M[0]} to {LEG_M[1]} m in any of "
        f"{', '.join(UNITS_M)}. Export it in centimetres"
    )


def _resampled(joints: Floats, from_hz: float, to_hz: float) -> Floats:
    if from_hz > to_hz:
        joints = gaussian_filter1d(joints, _SMOOTHING_S * from_hz, axis=0, mode="nearest")
    step = from_hz / to_hz
    positions = step * np.arange(int((len(joints) - 1) / step + 1e-6) + 1)
    return np.asarray(CubicSpline(np.arange(len(joints)), joints)(positions))


def _on_floor(joints: Floats) -> Floats:
    """Captures differ in the height of their floor, so each clip's own feet give it."""
    pelvis, ankle_m = joints[:, _HIPS].mean(1), joints[:, _ANKLES, 2].min(1)
    standing = pelvis[:, 2] - ankle_m > 0.7 * _leg_length(joints)
    if standing.any():
        floor_m = np.percentile(ankle_m[standing], 10) - _STANDING_ANKLE_M
    else:
        floor_m = np.percentile(joints[:, _BODY, 2].min(1), 10) - _RESTING_JOINT_M
    centre = (pelvis.min(0) + pelvis.max(0)) / 2
    joints = joints - np.array([centre[0], centre[1], floor_m])
    joints[..., 2] += np.maximum(_LOWEST_JOINT_M - joints[:, _BODY, 2].min(1, keepdims=True), 0)
    forearms = joints[:, _WRISTS] - joints[:, _ELBOWS]
    upper_arms = joints[:, _ELBOWS] - joints[:, _SHOULDERS]
    joints[:, _ELBOWS] = _end_above_floor(joints[:, _SHOULDERS], upper_arms)
    joints[:, _WRISTS] = _end_above_floor(joints[:, _ELBOWS], forearms)
    return np.asarray(joints)


def _end_above_floor(start: Floats, bone: Floats) -> Floats:
    """Where a bone ends, once it is swung up out of the floor with its length kept."""
    rise = np.maximum(bone[..., 2], _LOWEST_JOINT_M - start[..., 2])
    reach = np.sqrt(np.maximum((bone**2).sum(-1) - rise**2, 0))
    azimuth = np.arctan2(bone[..., 1], bone[..., 0])
    swung = np.stack([reach * np.cos(azimuth), reach * np.sin(azimuth), rise], axis=-1)
    return np.asarray(start + swung)
