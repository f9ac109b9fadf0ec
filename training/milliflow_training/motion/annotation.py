"""Activity labels for captured motion, from a clip's description and its geometry.

Walking and running are named frame by frame, and a few exercises by description. The rest is
`unknown`, unless it resembles one of the model's classes: then it is left unlabelled.
"""

import re
from dataclasses import dataclass

import numpy as np

from milliflow.arrays import Bools, Floats, Ints
from milliflow_training.datasets.mocap import RATE_HZ
from milliflow_training.motion import geometry
from milliflow_training.motion.geometry import ANKLES, NECK, SHOULDERS, UNLABELLED, WRISTS
from milliflow_training.motion.segments import ActivityLabels

_WORDS = {
    "walk": r"walk|navigate|pacing|march|limp|sneak|creep|zombie|mummy|figure8|carry|mope|"
    r"^(childish|clumsy|cool|depressed|elated|elderlyman|happy|joy|lavish|painful|relaxed|rushed|"
    r"sad|scared|sexy|shy)",
    "run": r"(?<!d)run(?!k)|jog",
    "sport": r"basketball -|soccer|football|grs|hop|skip|jump|leap|kick|attack|sidestep|side step",
    "seat": r"\bsit|chair|seat",
    "jump": r"^(jump|high jump|2 foot jump|jumping heights|jump up and down.*|jump, balance)$",
    "boxing": r"^(boxing|punching|punch_sequence\d*)$",
    "jumping_jacks": r"^(alternating|synchronized) jumping jacks",
    "workout": r"jacks|range of motion|calibration|yoga|salutation|lunge|weight lifting|flexing",
    "fight": r"boxing|punch|attack|block|fists|bassai|empi|gedan|heian|oiduki|syutou|smash",
    "kick": r"kick|geri|balance|flamingo|march",
    "wave": r"wave|waving|window|traffic|signals",
    "swing": r"swingarms|swing arms",
}
_PATTERNS = {topic: re.compile(words, re.IGNORECASE) for topic, words in _WORDS.items()}


@dataclass(frozen=True, eq=False)
class Annotation:
    """Labels of one clip, each (frames,)."""

    activity: Ints
    posture: Ints
    seated: Bools
    walking: Bools
    running: Bools


def annotate(joints: Floats, description: str, labels: ActivityLabels) -> Annotation:
    """Label (frames, 14, 3) at 30 Hz, with the floor at z = 0."""
    topics = {topic for topic, pattern in _PATTERNS.items() if pattern.search(description)}
    pelvis, heading = geometry.pelvis_of(joints), geometry.heading_of(joints)
    facing = np.column_stack([np.cos(heading), np.sin(heading)])
    velocity = _rate(pelvis, 0.5)[:, :2]
    speed = np.hypot(*velocity.T)
    # Nobody can squat with their weight well behind their feet.
    behind_m = (joints[:, ANKLES].mean(1) - (0.7 * pelvis + 0.3 * joints[:, NECK]))[:, :2] * facing
    seated = (speed < 0.35) & (behind_m.sum(1) > (-0.1 if "seat" in topics else 0.24))
    posture = geometry.posture_of(joints, seated)
    seated = posture == geometry.SITTING
    upright = _mean(posture == geometry.STANDING, 0.5) > 0.6

    quickest = np.linalg.norm(_rate(joints - pelvis[:, None], 0.1), axis=2)
    airborne = (joints[:, ANKLES, 2].min(1) > 0.17) & (abs(_rate(pelvis, 0.07)[:, 2]) > 0.9)
    jumping = _mean(airborne, 0.6) > 0
    onwards = abs((velocity * facing).sum(1)) > 0.7 * speed
    gait = upright & onwards & ("sport" not in topics) & ("workout" not in topics)
    running = gait & ("run" in topics) & (speed > (2.0 if "walk" in topics else 1.4))
    walking = gait & ~jumping & (speed > (0.3 if "walk" in topics else 0.6))
    walking &= speed < (1.3 if "run" in topics else 1.9)
    walking &= "walk" in topics or "run" not in topics
    arms_busy = _mean(quickest[:, WRISTS].max(1) > 1.5, 0.7) > 0
    joint_speed = _mean(np.maximum(quickest.max(1), speed), 0.7)

    reach = joints[:, WRISTS] - joints[:, SHOULDERS]
    sideways_m = reach[..., 0] * facing[:, 1:] - reach[..., 1] * facing[:, :1]
    arm_out = (sideways_m * [1, -1]).max(1) > 0.42
    feet_apart = joints[:, ANKLES[0]] - joints[:, ANKLES[1]]
    low = (posture == geometry.CROUCHING) | ((posture == UNLABELLED) & (pelvis[:, 2] < 0.75))
    stationary = speed < 0.3
    resemblances: list[tuple[Bools | bool, tuple[str, ...]]] = [
        (speed > 0.25, ("walk", "run")),
        (jumping, ("jump", "jumping_jacks")),
        (_mean(low, 0.8) > 0, ("squat", "front_lunge", "side_lunge", "sit")),
        (_mean(seated, 1.0) > 0, ("sit",)),
        (_mean(posture == geometry.BENDING, 1.0) > 0, ("bow",)),
        (_mean(arm_out, 0.8) > 0, ("arm_extension", "both_arms_extension", "wave")),
        (stationary & (np.hypot(*feet_apart[:, :2].T) > 0.65), ("front_lunge", "side_lunge")),
        (_mean(stationary & (abs(feet_apart[:, 2]) > 0.3), 0.8) > 0, ("limb_extension",)),
        (joint_speed < 0.3, ("stand_still", "head_bob")),
        (arms_busy & ("fight" in topics), ("boxing",)),
        ("kick" in topics, ("leg_swing", "arm_leg_swing")),
        ("wave" in topics, ("wave",)),
        ("swing" in topics, ("arm_swing",)),
    ]
    activity = np.full(len(joints), UNLABELLED if "workout" in topics else labels.unknown)
    for frames, names in resemblances:
        if labels.like(*names) == UNLABELLED:
            activity[frames] = UNLABELLED
    activity[upright & (joint_speed < 0.06) & ~arm_out] = labels.of("stand_still")
    activity[walking] = labels.of("walk")
    activity[running] = labels.of("run")
    for name, frames in (("jump", jumping), ("boxing", arms_busy), ("jumping_jacks", arms_busy)):
        if name in topics:
            activity[frames] = labels.of(name)
    return Annotation(activity, posture, seated, walking, running)


def _rate(values: Floats, reach_s: float) -> Floats:
    """The change per second along axis 0, from `reach_s` before each frame to as long after."""
    frames, reach = np.arange(len(values)), max(round(reach_s * RATE_HZ), 1)
    before, after = np.maximum(frames - reach, 0), np.minimum(frames + reach, len(values) - 1)
    per_second = (RATE_HZ / (after - before)).astype(values.dtype)
    return np.asarray(((values[after] - values[before]).T * per_second).T)


def _mean(values: Bools | Floats, reach_s: float) -> Floats:
    """The mean of (frames,) within `reach_s` of each frame."""
    frames, reach = np.arange(len(values)), round(reach_s * RATE_HZ)
    start, stop = np.maximum(frames - reach, 0), np.minimum(frames + reach + 1, len(values))
    total = np.concatenate([[0], np.cumsum(values)])
    return np.asarray((total[stop] - total[start]) / (stop - start))
