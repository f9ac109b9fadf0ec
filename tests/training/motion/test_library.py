import numpy as np
import pytest

from milliflow.body.skeleton import BONES
from milliflow_training.datasets.mocap import Mocap, MocapClip
from milliflow_training.datasets.sequence import Sequence, SequenceInfo
from milliflow_training.motion import geometry
from milliflow_training.motion.annotation import annotate
from milliflow_training.motion.body import Build
from milliflow_training.motion.captured import split_of
from milliflow_training.motion.geometry import ANKLES, NECK, UNLABELLED, WRISTS, pelvis_of
from milliflow_training.motion.library import KINDS, MotionLibrary
from milliflow_training.motion.segments import ActivityLabels
from milliflow_training.motion.transitions import LOOKALIKES

CLASSES = ("unknown", "walk", "run", "squat", "left_front_lunge", "left_arm_extension")
SCRIPTS = MotionLibrary(None, CLASSES)
ADULT = Build.random(np.random.default_rng(0), (1.75, 1.75))


def draws(kind, count=6, seconds=8, library=SCRIPTS, **options):
    rng = np.random.default_rng(1)
    return [library.draw(rng, seconds, kind, **options) for _ in range(count)]


@pytest.fixture(scope="module")
def mocap():
    """Scripted walks that stand in for capture, under the subject ids of both splits."""
    clips = draws("walk", 4, area=None, build=ADULT)
    subjects = ("cmu/02", "cmu/07", "cmu/86", "cmu/127")
    listed = [
        MocapClip(name=name, subject=name, description="walk", start=240 * i, stop=240 * i + 240)
        for i, name in enumerate(subjects)
    ]
    return Mocap("credit", tuple(listed), np.concatenate([clip.joints for clip in clips]))


@pytest.mark.parametrize("kind", [None, *KINDS, *LOOKALIKES, "right_side_lunge"])
def test_motion_is_smooth_rigid_and_above_the_floor(mocap, kind):
    for motion in draws(kind, 4, 15, MotionLibrary(mocap, CLASSES)):
        joints = motion.joints
        assert joints.shape == (450, 14, 3)
        assert motion.posture.shape == motion.activity.shape == motion.falling.shape == (450,)
        assert np.abs(pelvis_of(joints[0])[:2]).max() < 1e-5
        assert joints[..., 2].min() > 0.03
        assert np.linalg.norm(np.diff(joints, 2, axis=0), axis=2).max() < 0.3
        limbs = BONES[BONES[:, 0] != NECK]
        lengths = np.linalg.norm(joints[:, limbs[:, 0]] - joints[:, limbs[:, 1]], axis=2)
        assert np.ptp(lengths, axis=0).max() < 0.002


def test_a_seed_fixes_the_motion():
    assert np.array_equal(draws(None)[-1].joints, draws(None)[-1].joints)


def test_walkers_face_where_they_go_and_turn_to_stay_in_the_area(mocap):
    for motion in draws("walk", 6, 30, MotionLibrary(mocap, CLASSES), heading_rad=2.0):
        path = pelvis_of(motion.joints)[:, :2]
        step = (path[30:] - path[:-30]) @ [1, 1j]
        assert np.median(np.abs(np.angle(step / np.exp(1j * motion.heading_rad[15:-15])))) < 0.2
        assert motion.heading_rad[0] == pytest.approx(2.0, abs=0.05)
        assert np.abs(path).max() < 2.5
        assert np.abs(step).sum() / 30 > 8
        assert (motion.activity == CLASSES.index("walk")).mean() > 0.9


def test_falls_end_low_in_every_direction_and_people_get_up():
    rng, directions = np.random.default_rng(2), []
    for _ in range(40):
        motion = SCRIPTS.follow(rng, [("still", 1), ("fall", 2)], heading_rad=0, build=ADULT)
        start, impact = np.flatnonzero(motion.falling)[[0, -1]]
        neck = motion.joints[:, NECK]
        assert neck[start, 2] - neck[impact + 15, 2] > 0.45
        assert motion.posture[impact + 30] in (geometry.LYING, geometry.SITTING)
        assert motion.posture[-1] == geometry.STANDING
        directions.append((neck[impact] - pelvis_of(motion.joints[impact]))[:2] > 0)
    assert len(np.unique(directions, axis=0)) == 4


@pytest.mark.parametrize(
    ("kind", "posture"),
    [
        ("still", geometry.STANDING),
        ("sit_hard", geometry.SITTING),
        ("sit_on_floor", geometry.SITTING),
        ("lie_on_bed", geometry.LYING),
        ("lie_on_floor", geometry.LYING),
        ("crouch", geometry.CROUCHING),
        ("bend", geometry.BENDING),
    ],
)
def test_lookalikes_hold_their_posture_and_are_no_falls(kind, posture):
    rng = np.random.default_rng(3)
    motions = [SCRIPTS.follow(rng, [(kind, 20)]) for _ in range(6)]
    assert np.mean(np.concatenate([motion.posture for motion in motions]) == posture) > 0.55
    assert not any(motion.falling.any() for motion in motions)


def test_a_front_lunge_has_the_named_foot_ahead_and_a_squat_has_neither():
    def left_ahead_m(kind):
        motions = draws(kind, heading_rad=0)
        lowest = [m.joints[pelvis_of(m.joints)[:, 2].argmin()] for m in motions]
        return np.array([np.diff(joints[ANKLES, 0])[0] for joints in lowest])

    assert left_ahead_m("left_front_lunge").min() > 0.25
    assert left_ahead_m("right_front_lunge").max() < -0.25
    assert np.abs(left_ahead_m("squat")).max() < 0.1


def test_recorded_exercises_are_replayed_mirrored_too():
    joints = draws("left_arm_extension", 1, 20)[0].joints[::3]
    info = SequenceInfo(name="a", subject="1", activity="left_reach", period_s=0.1, labels="")
    empty = np.empty((0, 3))
    sequence = Sequence(
        info, np.arange(200), np.zeros(201, int), *[empty] * 3, joints, empty, empty
    )
    library = MotionLibrary(None, ("left_reach", "right_reach"), [sequence])
    [motion] = draws("right_reach", 1, library=library)
    right, left = np.ptp(motion.joints[:, WRISTS, 2], axis=0)
    assert right > 0.3 > left
    assert set(motion.activity) == {1}


@pytest.mark.parametrize("kind", ["squat", "left_arm_extension", "walk"])
def test_capture_that_resembles_a_class_is_never_unknown(kind):
    for motion in draws(kind, 3, build=ADULT, area=None):
        joints = motion.joints[30:-30]
        moving = np.abs(joints - joints.mean(0)).max(axis=(1, 2)) > 0.05
        known = annotate(joints, "chores", ActivityLabels(CLASSES)).activity[moving]
        assert (known == CLASSES.index("unknown")).mean() < 0.4
        assert not annotate(joints, "chores", ActivityLabels(["unknown"])).activity.any()


def test_a_model_without_unknown_gets_no_label_for_everyday_motion():
    [motion] = draws("fall", 1, library=MotionLibrary(None, ["squat"]))
    assert set(motion.activity) == {UNLABELLED}


def test_the_splits_share_no_subject(mocap):
    train, held_out = (MotionLibrary(mocap, split=name) for name in ("train", "held_out"))
    assert (train.subjects, held_out.subjects) == (["cmu/02", "cmu/07"], ["cmu/127", "cmu/86"])
    assert split_of("cmu/79") == split_of("cmu/80")
