from dataclasses import replace

import numpy as np
import pytest

from milliflow.body.skeleton import JOINTS, PARTS
from milliflow.inference import features
from milliflow_training.labels import label_points
from milliflow_training.train.edge.augment import augment, mirror
from milliflow_training.train.edge.clip import FLOW, PART, Clip
from milliflow_training.train.edge.episodes import EpisodeMaker
from milliflow_training.train.edge.recipe import Augment
from tests.training.exercise import CLASSES, sequence, skeleton


def test_a_mirrored_left_raise_is_a_right_raise():
    clip = Clip.cut(sequence(), 0, 20, 1, 0)
    mirror(clip, CLASSES)
    expected = sequence(activity="right_raise").joints[:20]
    np.testing.assert_allclose(
        clip.joints - clip.joints[0, 0], expected - expected[0, 0], atol=1e-5
    )
    assert set(clip.activity) == {1}


def test_moments_between_frames_keep_points_on_their_bones():
    clip = Clip.cut(sequence(), 0, 20, 1.5, 0)
    wrist = JOINTS.index("left_wrist")
    assert clip.joints[3, wrist] == pytest.approx(skeleton(1 - np.cos(4.5 / 4))[wrist], abs=0.01)
    xyz = clip.cloud[:, :3].copy()
    assert label_points(xyz, clip.offsets, clip.joints, clip.joints, reach_m=0.01).part.min() >= 0


@pytest.mark.parametrize("seed", range(12))
def test_labels_agree_with_inputs_whatever_the_augmentation(seed):
    sequences = [sequence(activity=name, numbers=[*range(50), *range(53, 120)]) for name in CLASSES]
    settings = Augment(travel=0.5, other_rate=0.5, drop_frames=0.5, hide_elevation=0)
    episode = EpisodeMaker(CLASSES, 40, 32).varied(sequences, settings, np.random.default_rng(seed))
    assert np.isfinite(episode.points).all()
    assert np.isnan(episode.flow[episode.mask == 0]).all()
    paired = episode.context[1:, features.PAIRED] > 0
    assert np.isnan(episode.flow[:-1][~paired]).all()
    # Joints are relative to a moving origin, and their flow is in the fixed frame.
    moved = np.diff(episode.joints, axis=0) + episode.context[1:, None, features.SHIFT]
    known = np.isfinite(episode.joint_flow[:-1])
    assert known.mean() > 0.4
    np.testing.assert_allclose(moved[known], episode.joint_flow[:-1][known], atol=1e-4)
    # The legs only ever move with the whole body.
    frame, point = np.nonzero(
        (episode.part == PARTS.index("left_leg")) & np.isfinite(episode.flow[..., 0])
    )
    knee = episode.joint_flow[frame, JOINTS.index("left_knee")]
    np.testing.assert_allclose(episode.flow[frame, point], knee, atol=1e-4)


@pytest.mark.parametrize("seed", range(6))
def test_labels_without_skeletons_follow_the_augmentation(seed):
    posed = [sequence(activity=name) for name in CLASSES]
    bare = [replace(item, joints=item.joints * np.nan) for item in posed]
    # A stretch or a jitter would change which bone is nearest.
    settings = Augment(size=0, jitter_m=0, travel=0.5, ghosts=0, add_points=0, hide_elevation=0)
    episodes = []
    for sequences in (posed, bare):
        clip, rng = Clip.cut(sequences[0], 0, 40, 1, 0), np.random.default_rng(seed)
        mirror(clip, CLASSES)
        augment(clip, settings, rng)
        episodes.append(EpisodeMaker(CLASSES, 40, 32)._observe(clip))
    assert np.isfinite(episodes[0].flow).mean() > 0.1
    np.testing.assert_allclose(episodes[1].flow, episodes[0].flow, atol=1e-4)
    np.testing.assert_array_equal(episodes[1].part, episodes[0].part)


def test_a_neighbours_points_carry_no_labels():
    rng, plain = np.random.default_rng(3), Clip.cut(sequence(), 0, 100, 1, 0)
    calm = dict.fromkeys(Augment.model_fields, 0.0)
    added = 0
    for _ in range(10):
        clip = Clip.cut(sequence(), 0, 100, 1, 0)
        augment(clip, Augment(**calm | {"neighbour": 1.0}), rng)
        distances = np.linalg.norm(clip.cloud[:, None, :3] - plain.cloud[:, :3], axis=2).min(1)
        foreign = clip.cloud[distances > 1e-4]
        assert np.isnan(foreign[:, FLOW]).all() and (foreign[:, PART] < 0).all()
        added += len(foreign)
    assert added > 50
