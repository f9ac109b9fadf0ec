"""Posture and heading, read from a skeleton's joints."""

import numpy as np

from milliflow.arrays import Bools, Floats, Ints
from milliflow.body.skeleton import JOINTS
from milliflow.results import POSTURES

UNLABELLED = -1
STANDING, SITTING, CROUCHING, BENDING, LYING = (
    POSTURES.index(name) for name in ("standing", "sitting", "crouching", "bending", "lying")
)

HEAD, NECK = JOINTS.index("head"), JOINTS.index("neck")
SHOULDERS, ELBOWS, WRISTS, HIPS, KNEES, ANKLES = (
    [JOINTS.index(f"right_{name}"), JOINTS.index(f"left_{name}")]
    for name in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
)


def pelvis_of(joints: Floats) -> Floats:
    """(..., 3) from (..., 14, 3): the midpoint of the hips."""
    return (joints[..., HIPS[0], :] + joints[..., HIPS[1], :]) / 2


def trunk_centre(joints: Floats) -> Floats:
    """(..., 3) from (..., 14, 3): midway between the neck and the pelvis."""
    return (joints[..., NECK, :] + pelvis_of(joints)) / 2


def leg_length_of(joints: Floats) -> Floats:
    """(...,) from (..., 14, 3): thigh plus shin in metres, averaged over both legs."""
    knees = joints[..., KNEES, :]
    thighs, shins = joints[..., HIPS, :] - knees, joints[..., ANKLES, :] - knees
    return np.asarray((np.linalg.norm(thighs, axis=-1) + np.linalg.norm(shins, axis=-1)).mean(-1))


def heading_of(joints: Floats) -> Floats:
    """(...,) from (..., 14, 3): where the trunk faces, in radians anticlockwise from +x.

    It is square to the line through the shoulders and hips, so it holds while someone bends.
    """
    left = joints[..., SHOULDERS[1], :] - joints[..., SHOULDERS[0], :]
    left = left + joints[..., HIPS[1], :] - joints[..., HIPS[0], :]
    return np.asarray(np.arctan2(-left[..., 0], left[..., 1]))


def posture_of(joints: Floats, seated: Bools | bool = False) -> Ints:
    """(frames,) indices into `POSTURES` from (frames, 14, 3) with z up, at any floor height.

    Poses between two postures, and NaN joints, are `UNLABELLED`. A squat and a seat can have the
    same joint angles, so `seated` says in which frames bent legs mean that there is a seat.
    """
    pelvis, leg_m = pelvis_of(joints), leg_length_of(joints)
    trunk = joints[:, NECK] - pelvis
    tilt_deg = np.degrees(np.arctan2(np.hypot(trunk[:, 0], trunk[:, 1]), trunk[:, 2]))
    # The pelvis's height over the lowest knee or ankle: 1 on straight legs, 0 on the floor.
    extension = (pelvis[:, 2] - joints[:, KNEES + ANKLES, 2].min(axis=1)) / leg_m
    steeper_thigh = (pelvis[:, 2] - joints[:, KNEES, 2].min(axis=1)) / (leg_m / 2)
    on_seat = seated & (steeper_thigh < 0.65)
    conditions = {
        LYING: (tilt_deg > 62)
        & (extension < np.where(tilt_deg > 75, 0.4, 0.33))
        & ~(on_seat & (extension > 0.3)),
        SITTING: (on_seat & (tilt_deg < 62)) | ((extension < 0.15) & (tilt_deg < 50)),
        CROUCHING: (extension > 0.2) & (extension < 0.66) & ~np.asarray(seated),
        BENDING: (extension > 0.72) & (tilt_deg > 45),
        STANDING: (extension > 0.76) & (tilt_deg < 35),
    }
    return np.select(list(conditions.values()), list(conditions), UNLABELLED)
