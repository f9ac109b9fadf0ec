"""Animation from key poses. The body rests on its lowest joints, which do not slip."""

import math
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.skeleton import JOINTS
from milliflow.jit import kernel
from milliflow_training.datasets.mocap import RATE_HZ
from milliflow_training.motion import kinematics
from milliflow_training.motion.body import SIDES, Build
from milliflow_training.motion.geometry import ANKLES, ELBOWS, HEAD, HIPS, KNEES, NECK, WRISTS
from milliflow_training.motion.kinematics import LINK_TO, LINKS
from milliflow_training.motion.segments import Segment

Angles = tuple[float, float, float]
"""A limb in radians from hanging down: its upper bone forward, its lower bone forward, and out."""
RELAXED_ARM: Angles = (0.0, 0.2, 0.14)
STRAIGHT_LEG: Angles = (0.0, 0.0, 0.04)

EASE_IN_OUT, SPEED_UP, KEEP_GOING, SLOW_DOWN = (0.0, 0.0), (0.0, 2.0), (0.85, 1.15), (2.0, 0.0)
"""The slopes at the two ends of a move, where 1 is its mean speed."""

_RADIUS_M = np.full(len(JOINTS), 0.08)
_RADIUS_M[[HEAD, NECK, *HIPS]] = 0.1
_RADIUS_M[KNEES + ANKLES] = 0.065
_RADIUS_M[ELBOWS + WRISTS] = -9.0  # Arms bear no weight: they fold onto the floor instead.
_ON_SEAT = np.ones(len(JOINTS))
_ON_SEAT[KNEES + ANKLES] = 0.0
_ARM_LINKS = [LINK_TO[f"{side}_{joint}"] for side in SIDES for joint in ("elbow", "wrist")]
_SWAY = np.full((len(LINKS), 1), 0.25)
_SWAY[[LINK_TO["neck"], LINK_TO["head"]]], _SWAY[_ARM_LINKS] = [[1.0], [2.5]], 2.0


def pose(
    lean: float = 0.0,
    arms: tuple[Angles, Angles] = (RELAXED_ARM, RELAXED_ARM),
    legs: tuple[Angles, Angles] = (STRAIGHT_LEG, STRAIGHT_LEG),
    lean_left: float = 0.0,
    nod: float = 0.0,
) -> Floats:
    """(13, 3) directions of a body that faces -y. Limbs are given right first, then left."""

    def pointing(forward: float, left: float, up: float) -> tuple[float, float, float]:
        upright = math.cos(left)
        return math.sin(left), -upright * math.sin(forward), up * upright * math.cos(forward)

    rows = [(1.0, 0.0, 0.0), pointing(lean, lean_left, 1), pointing(lean + nod, lean_left, 1)]
    for sign, arm, leg in zip(SIDES.values(), arms, legs, strict=True):
        rows += [
            (sign * math.cos(lean_left), 0.0, -sign * math.sin(lean_left)),
            pointing(arm[0], sign * arm[2], -1),
            pointing(arm[1], sign * arm[2] / 2, -1),
            pointing(leg[0], sign * leg[2], -1),
            pointing(leg[1], sign * leg[2] / 2, -1),
        ]
    return np.array(rows)


class _Key(NamedTuple):
    directions: Floats
    seconds: float
    slopes: tuple[float, float]
    seat_m: float
    activity: int
    seated: bool
    falling: bool


class Keyframes:
    """Collects moves from one key pose to the next, then renders them as a segment."""

    def __init__(self, start: Floats, heading_rad: float, activity: int) -> None:
        """`start` is (13, 3) directions in the room."""
        self.heading_rad = heading_rad
        """Where the next poses face."""
        self.seat_m = 0.0
        """The height of what holds up the trunk in the next poses: a chair, a bed or a mat."""
        self.activity = activity
        """The label of the next moves."""
        self.seated = False
        self._keys = [_Key(start, 0.0, EASE_IN_OUT, 0.0, activity, False, False)]

    @property
    def seconds(self) -> float:
        return sum(key.seconds for key in self._keys)

    @property
    def latest(self) -> Floats:
        """(13, 3): the last pose, in the axes of a body at `heading_rad`."""
        return np.asarray(self._keys[-1].directions @ self._room_from_body)

    @property
    def _room_from_body(self) -> Floats:
        return kinematics.rotation(2, self.heading_rad + math.pi / 2)

    def move(
        self,
        directions: Floats,
        seconds: float,
        slopes: tuple[float, float] = EASE_IN_OUT,
        *,
        falling: bool = False,
    ) -> None:
        in_room = directions @ self._room_from_body.T
        self._keys.append(
            _Key(in_room, seconds, slopes, self.seat_m, self.activity, self.seated, falling)
        )

    def hold(self, seconds: float) -> None:
        self.move(self.latest, max(seconds, 0.1))

    def render(
        self, build: Build, rng: np.random.Generator, slide_m: Floats | None = None
    ) -> Segment:
        """`slide_m` (2,) moves the body along the floor during the falling moves."""
        keys, seconds, slopes, seat_m, activity, seated, falling = map(
            np.array, zip(*self._keys, strict=True)
        )
        ends_s = np.cumsum(seconds)
        time_s = np.arange(max(int(ends_s[-1] * RATE_HZ), 2)) / RATE_HZ
        move = np.clip(ends_s.searchsorted(time_s, "right"), 1, len(keys) - 1)
        t = (time_s - ends_s[move - 1]) / seconds[move]
        first, last = slopes[move].T
        position = move - 1 + t * t * (3 - 2 * t) + t * (1 - t) * (first * (1 - t) - last * t)
        directions = kinematics.interpolate_poses(keys, position) + _sway(time_s, rng)
        joints = kinematics.joints_of(directions, kinematics.link_lengths(build))
        seat = np.interp(position, np.arange(len(keys)), seat_m)
        _rest_on_contacts(joints, seat, _RADIUS_M, _ON_SEAT)
        if slide_m is not None and falling[move].any():
            share = np.cumsum(falling[move]) / falling[move].sum()
            joints[..., :2] += (share**2 * (3 - 2 * share))[:, None, None] * slide_m
        for _ in range(2):  # An impact takes about 0.1 s, not one frame.
            joints[1:-1] = (joints[:-2] + 2 * joints[1:-1] + joints[2:]) / 4
        return Segment(joints, activity[move], seated[move], falling[move])


def _sway(time_s: Floats, rng: np.random.Generator) -> Floats:
    """(frames, 13, 3): postural sway and breathing, from barely there to restless."""
    size_rad = math.exp(rng.uniform(math.log(0.001), math.log(0.015)))
    knots = rng.normal(0, size_rad, (int(time_s[-1]) + 3, len(LINKS), 3)) * _SWAY
    sway = kinematics.resample(knots, time_s * rng.uniform(0.4, 1.0))
    breath = 0.004 * np.sin(2 * np.pi * (rng.uniform(0.2, 0.35) * time_s + rng.random()))
    sway[:, LINK_TO["neck"]] += breath[:, None]
    return sway


@kernel()
def _rest_on_contacts(joints: Floats, seat_m: Floats, radius_m: Floats, on_seat: Floats) -> None:
    """Move each pose in place until it touches its support, keeping the touching joints still."""
    previous, clearance = joints[0].copy(), np.empty(len(radius_m))
    x = y = 0.0
    for frame in range(len(joints)):
        for joint in range(len(radius_m)):
            support = on_seat[joint] * seat_m[frame]
            clearance[joint] = joints[frame, joint, 2] - radius_m[joint] - support
        lowest = clearance.min()
        total = slip_x = slip_y = 0.0
        for joint in range(len(radius_m)):
            load = math.exp(-min((clearance[joint] - lowest) / 0.04, 30.0))
            total += load
            slip_x += load * (joints[frame, joint, 0] - previous[joint, 0])
            slip_y += load * (joints[frame, joint, 1] - previous[joint, 1])
        x, y = x - slip_x / total, y - slip_y / total
        for joint in range(len(radius_m)):
            previous[joint, 0] = joints[frame, joint, 0]
            previous[joint, 1] = joints[frame, joint, 1]
            joints[frame, joint, 0] += x
            joints[frame, joint, 1] += y
            joints[frame, joint, 2] -= lowest
