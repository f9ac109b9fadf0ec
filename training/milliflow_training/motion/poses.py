"""The joint angles of each motion that stays on one spot."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from milliflow.arrays import Floats
from milliflow_training.motion.body import SIDES, Build, Limb, Pose, skeleton
from milliflow_training.motion.names import Motion
from milliflow_training.motion.tempo import Tempo


def animate(build: Build, pose: Pose, tempo: Tempo) -> Floats:
    """(frames, 14, 3): the pose with relaxed limbs, sway and breathing, which a radar can see."""
    pose.lean += tempo.drift(0.015) + 0.005 * tempo.oscillation(0.2, 0.3)
    pose.lean_left += tempo.drift(0.01)
    pose.nod += tempo.drift(0.04)
    for side in SIDES:
        arm, leg = pose.arms[side], pose.legs[side]  # The sides may share arrays, so no +=.
        arm.out = arm.out + (0.14 + tempo.drift(0.02))
        arm.bend = arm.bend + (0.2 + tempo.drift(0.04))
        leg.out = leg.out + 0.04
    joints = skeleton(build, pose, len(tempo.time_s))
    sway = np.column_stack([tempo.drift(0.006), tempo.drift(0.01)])
    joints[..., :2] += sway[:, None] * joints[..., 2:]
    return joints


def swinging(swing: Floats, arms: Floats | float, legs: Floats | float, knees: float) -> Pose:
    """Each arm swings against the leg on its side."""
    pose = Pose(feet_planted=False)
    for side, sign in SIDES.items():
        ahead = sign * swing
        pose.arms[side] = Limb(forward=arms * ahead, bend=0.3 * arms * (1 + ahead))
        lift = legs * np.maximum(-ahead, 0) ** 1.5
        pose.legs[side] = Limb(forward=lift, bend=-knees * lift)
    return pose


def gait(build: Build, tempo: Tempo, speed_mps: Floats, steps_m: Floats) -> Pose:
    """Walking, where `steps_m` (frames,) is the distance covered in each frame."""
    stride = 0.18 + 0.2 * speed_mps
    # One cycle is two steps, each as long as the legs are apart.
    phase = 2 * np.pi * np.cumsum(steps_m / (4 * build.leg_m * np.sin(stride)))
    pose = swinging(np.sin(phase), tempo.amplitude(0.15, 0.5), 0.0, 0.0)
    for side, sign in SIDES.items():
        knee = 0.9 * tempo.envelope * np.maximum(-sign * np.cos(phase), 0) ** 2
        forward = -sign * tempo.envelope * stride * np.sin(phase) + 0.4 * knee
        pose.legs[side] = Limb(forward=forward, bend=-knee)
    pose.lean = 0.06 * speed_mps
    return pose


def _arm_swing(tempo: Tempo) -> Pose:
    return swinging(tempo.oscillation(0.45, 0.8), tempo.amplitude(0.5, 1.0), 0.0, 0.0)


def _leg_swing(tempo: Tempo) -> Pose:
    return swinging(
        tempo.oscillation(0.35, 0.6), 0.0, tempo.amplitude(0.5, 0.9), tempo.rng.uniform(0, 0.8)
    )


def _arm_leg_swing(tempo: Tempo) -> Pose:
    arms, legs = tempo.amplitude(0.5, 1.0), tempo.amplitude(0.5, 0.9)
    return swinging(tempo.oscillation(0.35, 0.65), arms, legs, tempo.rng.uniform(0, 0.8))


def _bow(tempo: Tempo) -> Pose:
    lean = tempo.rng.uniform(0.6, 1.3) * tempo.repetitions(0.25, 0.4, hold=0.15)
    follow = tempo.rng.uniform(-0.8, 0.1)
    arms = {side: Limb(forward=follow * lean) for side in SIDES}
    legs = {side: Limb(forward=0.12 * lean) for side in SIDES}
    return Pose(lean=lean, nod=0.2 * lean, arms=arms, legs=legs)


def _wave(tempo: Tempo) -> Pose:
    pose, out = Pose(), tempo.amplitude(1.0, 2.0)
    upright = tempo.envelope * 2.8 - out
    sweep = tempo.amplitude(0.35, 0.65) * tempo.oscillation(0.8, 1.4)
    side = "left" if tempo.rng.random() < 0.5 else "right"
    pose.arms[side] = Limb(out=out + 0.3 * sweep, bend_out=upright + 0.7 * sweep)
    return pose


def _sit(tempo: Tempo) -> Pose:
    """Sit down on a chair and get up again, leaning forward on the way."""
    down = tempo.repetitions(0.2, 0.3, hold=0.35)
    thigh, shin = tempo.rng.uniform(1.35, 1.55) * down, tempo.rng.uniform(0, 0.15) * down
    between = np.sin(np.pi * down)
    legs = {side: Limb(forward=thigh, bend=-thigh - shin - 0.25 * between) for side in SIDES}
    arms = {side: Limb(forward=0.25 * down, bend=0.7 * down) for side in SIDES}
    return Pose(lean=tempo.rng.uniform(0.4, 0.7) * between, arms=arms, legs=legs)


def _squat(tempo: Tempo) -> Pose:
    down = tempo.repetitions(0.28, 0.45, hold=0.1)
    thigh, shin = tempo.rng.uniform(1.1, 1.8) * down, tempo.rng.uniform(0.5, 0.75) * down
    reach = tempo.rng.uniform(0.2, 1.5) * down
    legs = {side: Limb(forward=thigh, bend=-thigh - shin) for side in SIDES}
    arms = {side: Limb(forward=reach) for side in SIDES}
    return Pose(lean=tempo.rng.uniform(0.3, 0.7) * down, arms=arms, legs=legs)


def held_arm(tempo: Tempo, down: Floats) -> Limb:
    """An arm during a leg exercise: reaching, in front, at the chest, at the head or out wide."""
    rng = tempo.rng
    return (
        Limb(forward=rng.uniform(0, 1.5) * down),
        Limb(forward=tempo.amplitude(1.2, 1.6)),
        Limb(forward=tempo.amplitude(0.2, 0.8), bend=tempo.amplitude(1.5, 2.2)),
        Limb(
            forward=0.2 * tempo.envelope,
            out=tempo.amplitude(1.0, 1.8),
            bend_out=tempo.amplitude(1.4, 2.4),
        ),
        Limb(out=tempo.amplitude(0.5, 1.4), bend_out=-tempo.amplitude(0, 1.2)),
    )[rng.integers(5)]


def _gym_squat(tempo: Tempo) -> Pose:
    """Upright or leaning, narrow or wide, with the arms held in one of the usual ways."""
    rng, down = tempo.rng, tempo.repetitions(0.3, 0.6, hold=tempo.rng.uniform(0, 0.3))
    thigh, shin = rng.uniform(1.0, 1.8) * down, rng.uniform(0.4, 0.8) * down
    wide = rng.uniform(0, 0.2) * tempo.envelope + rng.uniform(0, 0.3) * down
    arm = held_arm(tempo, down)
    return Pose(
        lean=0.8 * rng.random() ** 1.5 * down,
        arms={side: replace(arm) for side in SIDES},
        legs={side: Limb(forward=thigh, out=wide, bend=-thigh - shin) for side in SIDES},
    )


def _head_bob(tempo: Tempo) -> Pose:
    nod = tempo.amplitude(0.3, 0.55) * (0.3 + tempo.oscillation(0.6, 1.1))
    return Pose(lean=0.05 * nod, nod=nod)


def _jump(tempo: Tempo) -> Pose:
    """Bounce on the spot, or crouch and leap."""
    leaps = tempo.rng.random() < 0.4
    cycle = tempo.oscillation(0.8, 1.3) if leaps else tempo.oscillation(1.4, 2.2)
    crouch = tempo.amplitude(*((0.5, 0.9) if leaps else (0.2, 0.55))) * np.maximum(-cycle, 0)
    legs = {side: Limb(forward=crouch, bend=-1.8 * crouch) for side in SIDES}
    swing, bend = tempo.rng.uniform(0, 0.6 if leaps else 0.25), tempo.amplitude(0, 1.2)
    arms = {side: Limb(forward=swing * tempo.envelope * cycle, bend=bend) for side in SIDES}
    lift_m = tempo.amplitude(0.06, 0.25) * np.maximum(cycle, 0)
    return Pose(lean=tempo.rng.uniform(0.1, 0.6) * crouch, arms=arms, legs=legs, lift_m=lift_m)


def _jumping_jacks(tempo: Tempo) -> Pose:
    """Arms and legs open with one jump and close with the next."""
    phase = 2 * np.pi * tempo.phase(0.7, 1.1)
    spread, bounce = (1 - np.cos(phase)) / 2, -np.cos(2 * phase)
    crouch = tempo.amplitude(0.2, 0.5) * np.maximum(-bounce, 0)
    reach, stride = tempo.amplitude(1.9, 2.8) * spread, tempo.amplitude(0.15, 0.4) * spread
    arms = {side: Limb(forward=0.15 * spread, out=reach, bend_out=0.15 * reach) for side in SIDES}
    legs = {side: Limb(forward=crouch, out=stride, bend=-1.8 * crouch) for side in SIDES}
    lift_m = tempo.amplitude(0.04, 0.14) * np.maximum(bounce, 0)
    return Pose(lean=0.25 * crouch, arms=arms, legs=legs, lift_m=lift_m)


def _boxing(tempo: Tempo) -> Pose:
    """Punch with each hand in turn, from a guard."""
    cycle = tempo.oscillation(0.6, 1.5)
    pose = Pose(
        twist=tempo.amplitude(0.2, 0.8) * cycle, lean=tempo.amplitude(0, 0.2) * (0.5 + cycle**2)
    )
    for side, sign in SIDES.items():
        punch = np.maximum(sign * cycle, 0) ** tempo.rng.uniform(1, 2) * tempo.amplitude(0.8, 1)
        pose.arms[side] = Limb(
            0.3 * tempo.envelope + 1.2 * punch, 0, 2.1 * (tempo.envelope - punch)
        )
    return pose


def _improvised(tempo: Tempo) -> Pose:
    """Motion that has no name: standing about, or some joints moving at random."""
    rng, pose = tempo.rng, Pose(feet_planted=bool(tempo.rng.random() < 0.5))
    shared, moving_chance = tempo.repetitions(0.2, 0.9, rng.uniform(0, 0.4)), rng.uniform(0, 0.5)
    synchronised = rng.random() < 0.6

    def angle(low: float, high: float) -> Floats:
        wander = tempo.envelope * (0.5 + tempo.drift(0.8, rng.uniform(0.2, 1.2))).clip(0, 1)
        return (
            (rng.random() < moving_chance)
            * rng.uniform(low, high)
            * (shared if synchronised else wander)
        )

    pose.lean, pose.lean_left, pose.twist = angle(-0.2, 1.2), angle(-0.5, 0.5), angle(-1, 1)
    for side in SIDES:
        pose.arms[side] = Limb(angle(-0.6, 2.6), angle(0, 2.4), angle(0, 2.2), angle(-0.5, 1.5))
        pose.legs[side] = Limb(angle(-0.5, 1.2), angle(0, 0.5), angle(-1.5, 0))
    return pose


POSES: dict[Motion, Callable[[Tempo], Pose]] = {
    "arm_swing": _arm_swing,
    "leg_swing": _leg_swing,
    "arm_leg_swing": _arm_leg_swing,
    "bow": _bow,
    "wave": _wave,
    "sit": _sit,
    "squat": _squat,
    "head_bob": _head_bob,
    "jump": _jump,
    "jumping_jacks": _jumping_jacks,
    "boxing": _boxing,
    "unknown": _improvised,
    "stand_still": lambda _: Pose(),
}
WORKOUT_POSES = POSES | {"squat": _gym_squat}
