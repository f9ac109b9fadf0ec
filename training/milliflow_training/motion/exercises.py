"""Scripts of every exercise that a shipped model names, each in many styles."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from milliflow.arrays import Floats
from milliflow_training.motion.body import SIDES, Build, Limb, Pose
from milliflow_training.motion.geometry import ANKLES, HIPS, KNEES, pelvis_of
from milliflow_training.motion.kinematics import MIRRORED_JOINTS
from milliflow_training.motion.poses import WORKOUT_POSES, animate, gait, held_arm
from milliflow_training.motion.tempo import Tempo, smooth_step

_Script = Callable[[Build, Tempo], Floats]


def perform_exercise(name: str, build: Build, tempo: Tempo) -> Floats:
    """(frames, 14, 3): one of `EXERCISES`, facing -y, from standing to standing."""
    if name.startswith("right_"):
        left = perform_exercise(name.replace("right_", "left_"), build, tempo)
        return np.ascontiguousarray(left[:, MIRRORED_JOINTS] * [-1, 1, 1])
    return _SCRIPTS[name](build, tempo)


def perform_gait(build: Build, tempo: Tempo, *, running: bool) -> Floats:
    """(frames, 14, 3): a walk or a run towards -y, for when there is no motion capture."""
    speed_mps = build.pace * (tempo.amplitude(1.8, 2.8) if running else tempo.amplitude(0.5, 1.4))
    steps_m = speed_mps * np.diff(tempo.time_s, prepend=0.0)
    pose = gait(build, tempo, speed_mps, steps_m)
    if running:
        for arm in pose.arms.values():
            arm.bend = arm.bend + 1.1 * tempo.envelope
        pose.lift_m = 0.6 * np.square(pose.legs["left"].forward - pose.legs["right"].forward) / 4
    joints = animate(build, pose, tempo)
    joints[..., 1] -= np.cumsum(steps_m)[:, None]
    return joints


def _raised_arm(tempo: Tempo) -> Limb:
    """An arm lifted sideways: kept straight, or folded towards the head at the top."""
    rng = tempo.rng
    if rng.random() < 0.6:
        cycle = tempo.repetitions(0.16, 0.32, hold=rng.uniform(0.05, 0.2))
        lift = smooth_step(cycle / rng.uniform(0.35, 0.55))
        fold = rng.uniform(1.2, 2.4) * smooth_step((cycle - 0.55) / 0.45)
        return Limb(rng.uniform(0, 0.3) * lift, rng.uniform(1.15, 1.7) * lift, bend_out=fold)
    lift = tempo.repetitions(0.25, 0.55, hold=rng.uniform(0.05, 0.35))
    return Limb(rng.uniform(0, 0.3) * lift, rng.uniform(1.2, 2.1) * lift)


def _left_arm_extension(build: Build, tempo: Tempo) -> Floats:
    return animate(build, Pose(arms={"right": Limb(), "left": _raised_arm(tempo)}), tempo)


def _both_arms_extension(build: Build, tempo: Tempo) -> Floats:
    arm = _raised_arm(tempo)
    return animate(build, Pose(arms={side: replace(arm) for side in SIDES}), tempo)


def _left_limb_extension(build: Build, tempo: Tempo) -> Floats:
    """The left arm and leg go out sideways together, over the right foot."""
    rng = tempo.rng
    lift = tempo.repetitions(0.28, 0.55, hold=rng.uniform(0, 0.3)) ** rng.uniform(1, 2)
    pose = Pose(lean_left=-rng.uniform(0, 0.3) * lift, feet_planted=False)
    pose.arms["left"] = Limb(out=rng.uniform(0.9, 2.0) * lift)
    pose.arms["right"] = Limb(out=tempo.amplitude(0, 0.4), bend=tempo.amplitude(0, 1.0))
    pose.legs["left"] = Limb(rng.uniform(-0.1, 0.25) * lift, rng.uniform(0.45, 1.15) * lift)
    pose.legs["right"] = Limb(out=-rng.uniform(0, 0.1) * lift)
    joints = animate(build, pose, tempo)
    joints[..., :2] -= joints[:, ANKLES[:1], :2]
    return joints


def _left_front_lunge(build: Build, tempo: Tempo) -> Floats:
    """Onto the left leg, straight ahead or diagonally, with the back leg trailing."""
    rng = tempo.rng
    return _lunge(build, tempo, rng.uniform(0.1, 1.0), rng.uniform(0.14, 0.42), rng.uniform(0, 0.3))


def _left_side_lunge(build: Build, tempo: Tempo) -> Floats:
    rng = tempo.rng
    return _lunge(build, tempo, rng.uniform(1.4, 1.7), rng.uniform(0.08, 0.3), rng.uniform(0, 0.5))


def _lunge(build: Build, tempo: Tempo, towards: float, depth: float, lean: float) -> Floats:
    """`towards` is the angle from straight ahead to the left, and `depth` a share of the leg.

    The left foot steps out for each repetition, or the feet stay apart throughout.
    """
    rng, leg_m = tempo.rng, build.leg_m
    cycle = tempo.repetitions(0.25, 0.5, hold=rng.uniform(0.05, 0.3))
    if rng.random() < 0.4:
        apart, down = smooth_step(cycle / 0.6), smooth_step((cycle - 0.25) / 0.75)
    else:
        apart, down = tempo.envelope, cycle
    arm = held_arm(tempo, down)
    pose = Pose(lean=lean * down, arms={side: replace(arm) for side in SIDES})
    pose.twist = -rng.uniform(0, 0.6) * np.sin(2 * towards) * apart
    joints = animate(build, pose, tempo)

    along = np.array([np.sin(towards), -np.cos(towards), 0.0])
    stride = rng.uniform(0.7, 1.05) * leg_m * apart
    ankles = np.tile(joints[0, ANKLES], (len(joints), 1, 1))
    ankles[:, 1] += stride[:, None] * along
    ankles[:, 1, 2] += 0.3 * apart * (1 - apart)
    start = rng.uniform(0.3, 0.5)
    ahead = stride * (start + (rng.uniform(0.68, 0.82) - start) * down)
    longest = np.maximum(ahead, stride - ahead)
    reach_drop = leg_m - np.sqrt(leg_m**2 - longest**2)
    shift = ahead[:, None] * along
    rest = np.sqrt(leg_m**2 - (0.5 * stride) ** 2)
    shift[:, 2] = -np.maximum(reach_drop, leg_m - rest + depth * leg_m * down)
    joints += (shift + (pelvis_of(joints[0]) - pelvis_of(joints)))[:, None]
    knee_towards = np.array([[0.0, -1.0, 0.0], along + np.array([0.0, -0.5, 0.0])])
    joints[:, KNEES] = _knees(joints[:, HIPS], ankles, knee_towards, leg_m / 2)
    joints[:, ANKLES] = ankles
    return joints


def _knees(hips: Floats, ankles: Floats, towards: Floats, bone_m: float) -> Floats:
    """Two-bone inverse kinematics for (frames, 2, 3) hips and ankles, with equal bones."""
    half = (ankles - hips) / 2
    squared = (half**2).sum(axis=2, keepdims=True)
    out = towards - half * (half * towards).sum(axis=2, keepdims=True) / squared
    # The small term keeps a knee from snapping as the leg straightens.
    bend_m = np.sqrt(np.maximum(bone_m**2 - squared, 0) + 0.002) - np.sqrt(0.002)
    return np.asarray(hips + half + bend_m * out / np.linalg.norm(out, axis=2, keepdims=True))


def _on_the_spot(poses: Callable[[Tempo], Pose]) -> _Script:
    return lambda build, tempo: animate(build, poses(tempo), tempo)


_SCRIPTS: dict[str, _Script] = {
    **{name: _on_the_spot(poses) for name, poses in WORKOUT_POSES.items()},
    "left_arm_extension": _left_arm_extension,
    "both_arms_extension": _both_arms_extension,
    "left_limb_extension": _left_limb_extension,
    "left_front_lunge": _left_front_lunge,
    "left_side_lunge": _left_side_lunge,
}
EXERCISES = frozenset(_SCRIPTS) | {name.replace("left_", "right_") for name in _SCRIPTS}
