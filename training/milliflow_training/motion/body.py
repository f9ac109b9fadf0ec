"""A body's build, and the skeleton that joint angles give it.

In the body's own axes it stands on z = 0 and faces -y, so its left is +x.
"""

from dataclasses import dataclass, field

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.skeleton import JOINTS
from milliflow_training.motion.geometry import ANKLES

SIDES = {"right": -1.0, "left": 1.0}

_SHARE_OF_HEIGHT = {
    "ankle": 0.04,
    "shin": 0.24,
    "thigh": 0.25,
    "spine": 0.30,
    "head": 0.11,
    "upper_arm": 0.17,
    "forearm": 0.15,
    "half_shoulders": 0.105,
    "half_hips": 0.05,
}


@dataclass(frozen=True)
class Build:
    """One person's segment lengths, girth and pace."""

    length_m: dict[str, float]
    girth: float
    """Scales every limb's radius."""
    pace: float
    """Scales every motion's speed."""

    @classmethod
    def random(
        cls, rng: np.random.Generator, heights_m: tuple[float, float] = (1.5, 1.95)
    ) -> "Build":
        height = rng.uniform(*heights_m)
        lengths = {
            name: height * share * rng.uniform(0.94, 1.06)
            for name, share in _SHARE_OF_HEIGHT.items()
        }
        return cls(lengths, height / 1.72 * rng.uniform(0.85, 1.25), rng.uniform(0.8, 1.25))

    @property
    def leg_m(self) -> float:
        """From hip to ankle."""
        return self.length_m["thigh"] + self.length_m["shin"]

    @property
    def height_m(self) -> float:
        upright = ("ankle", "shin", "thigh", "spine", "head")
        share = sum(_SHARE_OF_HEIGHT[name] for name in upright)
        return sum(self.length_m[name] for name in upright) / share


Angle = Floats | float


@dataclass
class Limb:
    """An arm's or a leg's angles in radians, each a number or one per frame. Zero hangs down."""

    forward: Angle = 0.0
    out: Angle = 0.0
    bend: Angle = 0.0
    """How much farther forward the forearm or shin points. A knee's is negative."""
    bend_out: Angle = 0.0


@dataclass
class Pose:
    """Joint angles over time. Arms and legs are measured from the vertical."""

    lean: Angle = 0.0
    lean_left: Angle = 0.0
    nod: Angle = 0.0
    arms: dict[str, Limb] = field(default_factory=lambda: {side: Limb() for side in SIDES})
    legs: dict[str, Limb] = field(default_factory=lambda: {side: Limb() for side in SIDES})
    lift_m: Angle = 0.0
    """How far the lower foot is off the floor."""
    twist: Angle = 0.0
    """How far the left shoulder is turned forward."""
    feet_planted: bool = True
    """Whether the feet stay in place, or the hips do."""


def skeleton(build: Build, pose: Pose, frames: int) -> Floats:
    """(frames, 14, 3) in the body's axes, with the lower foot on the floor."""
    size = build.length_m

    def pointing(forward: Angle, left: Angle, up: float) -> Floats:
        forward, left = np.broadcast_to(forward, frames), np.broadcast_to(left, frames)
        upright = np.cos(left)
        return np.column_stack(
            [np.sin(left), -upright * np.sin(forward), up * upright * np.cos(forward)]
        )

    spine = pointing(pose.lean, pose.lean_left, 1)
    at = {"neck": size["spine"] * spine}
    at["head"] = at["neck"] + size["head"] * pointing(pose.lean + pose.nod, pose.lean_left, 1)
    for side, sign in SIDES.items():
        left = np.tile([sign, 0.0, 0.0], (frames, 1))
        twist = np.broadcast_to(pose.twist, frames)
        across = sign * np.column_stack([np.cos(twist), -np.sin(twist), np.zeros(frames)])
        shoulder = 0.93 * at["neck"] + size["half_shoulders"] * across
        for limb, root, names, bones in (
            (pose.arms[side], shoulder, ("shoulder", "elbow", "wrist"), ("upper_arm", "forearm")),
            (
                pose.legs[side],
                size["half_hips"] * left,
                ("hip", "knee", "ankle"),
                ("thigh", "shin"),
            ),
        ):
            upper = pointing(limb.forward, sign * limb.out, -1)
            lower = pointing(limb.forward + limb.bend, sign * (limb.out + limb.bend_out), -1)
            chain = np.cumsum([root, size[bones[0]] * upper, size[bones[1]] * lower], axis=0)
            at |= {f"{side}_{name}": joint for name, joint in zip(names, chain, strict=True)}
    joints = np.stack([at[name] for name in JOINTS], axis=1)
    joints[..., 2] += size["ankle"] - joints[:, ANKLES, 2].min(axis=1, keepdims=True)
    joints[..., 2] += np.reshape(pose.lift_m, (-1, 1))
    if pose.feet_planted:
        joints[..., :2] -= joints[:, ANKLES, :2].mean(axis=1, keepdims=True)
    return joints


def place(joints: Floats, xy_m: Floats, heading_rad: Angle) -> Floats:
    """Turn (frames, 14, 3) joints anticlockwise, seen from above, and move them by `xy_m`."""
    flat = (joints[..., 0] + 1j * joints[..., 1]) * np.exp(1j * np.reshape(heading_rad, (-1, 1)))
    x, y = np.reshape(xy_m, (-1, 2)).T[..., None]
    return np.stack([flat.real + x, flat.imag + y, joints[..., 2]], axis=-1)
