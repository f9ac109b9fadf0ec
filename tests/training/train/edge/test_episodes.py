from dataclasses import replace

import numpy as np
import pytest
import torch

from milliflow.body.skeleton import JOINTS, PARTS
from milliflow.inference import features
from milliflow_training.labels import label_points
from milliflow_training.motion.geometry import LYING, STANDING
from milliflow_training.motion.library import KINDS, Mix, MotionLibrary
from milliflow_training.train.edge.augment import augment, freeze
from milliflow_training.train.edge.batch import Mirror, cut, pad
from milliflow_training.train.edge.clip import FLOW, PART
from milliflow_training.train.edge.episodes import make_episode
from milliflow_training.train.edge.follower import follow, whole_scene
from milliflow_training.train.edge.recipe import Augment, EdgeData, Simulation
from milliflow_training.train.edge.recorded import Recording, recorded_clip
from milliflow_training.train.edge.simulated import SimulatedClips
from tests.training.exercise import CLASSES, sequence, skeleton

CALM = dict.fromkeys(Augment.model_fields, 0.0)
ORIGIN = np.array([0.0, 2.0, 0.0])


def recording(made=None, **labels):
    return Recording(made or sequence(), EdgeData(path="", **labels), CLASSES)


def untracked(clip):
    return make_episode(clip, whole_scene(clip, ORIGIN), len(clip), 128, np.random.default_rng(0))


def test_a_mirrored_left_raise_is_a_right_raise():
    episodes = [untracked(recording(sequence(activity=name)).cut(0, 20)) for name in CLASSES]
    padded = {name: torch.from_numpy(array) for name, array in pad(episodes, 24).items()}
    batch = cut(padded, torch.arange(2), torch.arange(20)[:, None])
    image = Mirror(CLASSES, torch.device("cpu"))(batch, torch.tensor([True, False]))
    for name in ("joints", "joint_flow", "heading", "activity"):
        np.testing.assert_allclose(image[name], batch[name][:, [1, 1]], atol=1e-5)
    moving = image["flow"].norm(dim=-1) > 0.01
    assert set(image["part"][moving].tolist()) == {PARTS.index("right_arm")}
    assert (image["points"][moving][:, 0] < 0).all()


def test_moments_between_frames_keep_points_on_their_bones():
    clip = recording().cut(0, 20, 1.5)
    wrist = JOINTS.index("left_wrist")
    assert clip.joints[3, wrist] == pytest.approx(skeleton(1 - np.cos(4.5 / 4))[wrist], abs=0.01)
    xyz = clip.cloud[:, :3].copy()
    assert label_points(xyz, clip.offsets, clip.joints, clip.joints, reach_m=0.01).part.min() >= 0


@pytest.mark.parametrize("seed", range(12))
def test_labels_agree_with_inputs_whatever_the_augmentation(seed):
    numbers, rng = [*range(50), *range(53, 120)], np.random.default_rng(seed)
    recordings = [recording(sequence(activity=name, numbers=numbers)) for name in CLASSES]
    settings = Augment(
        travel=0.5, other_rate=0.5, drop_frames=0.5, turn_around=0.5, hide_elevation=0
    )
    clip = recorded_clip(recordings, 40, settings, rng)
    episode = make_episode(clip, follow(clip, rng), 40, 16, rng)
    assert np.isfinite(episode.points).all() and episode.counts.max() <= 16
    frame = np.repeat(np.arange(40), episode.counts)
    paired = np.r_[episode.context[1:, features.PAIRED] > 0, False]
    assert np.isnan(episode.flow[~paired[frame]]).all()
    # Joints are relative to a moving origin, and their flow is in the fixed frame.
    moved = np.diff(episode.joints, axis=0) + episode.context[1:, None, features.SHIFT]
    known = np.isfinite(episode.joint_flow[:-1])
    assert known.mean() > 0.4
    np.testing.assert_allclose(moved[known], episode.joint_flow[:-1][known], atol=1e-4)
    # The legs only ever move with the whole body.
    leg = (episode.part == PARTS.index("left_leg")) & np.isfinite(episode.flow[:, 0])
    knee = episode.joint_flow[frame[leg], JOINTS.index("left_knee")]
    np.testing.assert_allclose(episode.flow[leg], knee, atol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_labels_without_skeletons_follow_the_augmentation(seed):
    posed = sequence()
    # A stretch or a jitter would change which bone is nearest.
    settings = Augment(size=0, jitter_m=0, travel=0.5, ghosts=0, add_points=0, hide_elevation=0)
    episodes = []
    for made in (posed, replace(posed, joints=posed.joints * np.nan)):
        clip = recording(made).cut(0, 40)
        clip.centre[:] = ORIGIN
        augment(clip, settings, np.random.default_rng(seed))
        episodes.append(untracked(clip))
    assert np.isfinite(episodes[0].flow).mean() > 0.1
    np.testing.assert_allclose(episodes[1].flow, episodes[0].flow, atol=1e-4)
    np.testing.assert_array_equal(episodes[1].part, episodes[0].part)


def test_a_neighbours_points_carry_no_labels():
    rng, plain, added = np.random.default_rng(3), recording().cut(0, 100), 0
    for _ in range(10):
        clip = recording().cut(0, 100)
        augment(clip, Augment(**CALM | {"neighbour": 1.0}), rng)
        distances = np.linalg.norm(clip.cloud[:, None, :3] - plain.cloud[:, :3], axis=2).min(1)
        foreign = clip.cloud[distances > 1e-4]
        assert np.isnan(foreign[:, FLOW]).all() and (foreign[:, PART] < 0).all()
        added += len(foreign)
    assert added > 50


def test_turning_around_reverses_the_heading_and_keeps_the_side():
    clip = recording().cut(0, 20)
    augment(clip, Augment(**CALM | {"turn_around": 1.0}), np.random.default_rng(0))
    episode = untracked(clip)
    np.testing.assert_allclose(episode.heading, [[0, 1]] * 20, atol=1e-5)
    assert episode.activity[:, CLASSES.index("left_raise")].all()
    assert (episode.joints[:, JOINTS.index("left_wrist"), 0] < 0).all()


def test_a_recipe_can_give_a_dataset_its_labels():
    bare = replace(sequence(), joints=sequence().joints * np.nan)
    clip = recording(bare, activities=CLASSES, postures=["standing", "lying"]).cut(0, 5)
    assert clip.activity.all()
    assert np.flatnonzero(clip.posture[0]).tolist() == [STANDING, LYING]


@pytest.mark.parametrize("mount_known", [0, 1])
def test_simulated_falls_have_points_on_the_body_and_end_on_the_floor(mount_known):
    library = MotionLibrary(None, mix=Mix(**dict.fromkeys(KINDS, 0) | {"fall": 1}))
    clips = SimulatedClips(Simulation(mount_known=mount_known), library, ("walk",), "ti", 0.1)
    rng, gaps_m, lying_m = np.random.default_rng(0), [], []
    for _ in range(12):
        clip = clips.draw(80, rng)
        episode = make_episode(clip, follow(clip, rng), 80, 64, rng)
        joints = np.repeat(episode.joints, episode.counts, 0)
        gaps_m += np.linalg.norm(joints - episode.points[:, None, :3], axis=2).min(1).tolist()
        place = episode.context[1:, features.PLACE]
        down = episode.posture[:-1, LYING] & (place[:, -1] > 0)
        hips_z = episode.joints[:-1, JOINTS.index("left_hip"), 2]
        lying_m += (place[down, -2] / 2 + 1 + hips_z[down]).tolist()
    assert np.nanmedian(gaps_m) < 0.3
    if mount_known:
        assert 0 < np.median(lying_m) < 0.45


def test_a_fall_is_labelled_just_after_its_impact_and_never_on_a_lost_track():
    def clips(kind, **settings):
        library = MotionLibrary(None, mix=Mix(**dict.fromkeys(KINDS, 0) | {kind: 1}))
        source = SimulatedClips(Simulation(**settings), library, ("walk",), "ti", 0.1)
        rng = np.random.default_rng(0)
        return [source.draw(80, rng) for _ in range(8)]

    heads_m = []
    for clip in clips("fall", mount_known=1, lose_track=0):
        heads_m += (clip.joints[0, 0, 2] - clip.joints[clip.fall == 1, 0, 2]).tolist()
    assert len(heads_m) > 50 and np.median(heads_m) > 1
    for clip in clips("walk", lose_track=1):
        assert (clip.fall == 0).all() and np.isnan(clip.joints[-1]).all()


@pytest.mark.parametrize(
    ("activity", "label"), [("left_raise", 0), ("Fall_back", np.nan), (None, np.nan)]
)
def test_a_recording_that_may_show_a_fall_does_not_teach_that_it_is_none(activity, label):
    made = sequence()
    made = replace(made, info=made.info.model_copy(update={"activity": activity}))
    np.testing.assert_array_equal(recording(made).cut(0, 3).fall, [label] * 3)


@pytest.mark.parametrize("seed", range(6))
def test_a_frozen_exercise_is_slow_and_is_no_longer_the_exercise(seed):
    clip = recording().cut(0, 100)
    freeze(clip, np.array([False, True]), np.random.default_rng(seed))
    frozen = np.isnan(clip.joints[:, 0, 0])
    assert frozen[-1] and np.abs(clip.cloud[frozen[clip.frame], 3]).max(initial=0) <= 0.15
    np.testing.assert_array_equal(clip.activity[:, 0], ~frozen)
