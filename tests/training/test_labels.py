import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliflow.body.skeleton import JOINTS, PARTS
from milliflow_training.labels import confident, label_points
from tests.training.exercise import skeleton

ELBOW, WRIST = JOINTS.index("left_elbow"), JOINTS.index("left_wrist")


def label(xyz, joints, next_joints, **options):
    offsets = np.array([0, len(xyz)])
    return label_points(np.array(xyz, float), offsets, joints[None], next_joints[None], **options)


def test_parts_come_from_the_nearest_bone():
    xyz = [(0, 2, 0.8), (0, 2.1, 0.3), (0.3, 2, 0), (-0.3, 2, 0), (0.1, 2, -0.5), (-0.1, 2, -0.9)]
    assert [PARTS[part] for part in label(xyz, skeleton(), skeleton()).part] == list(PARTS)


@given(st.integers(0, 10_000))
def test_a_point_follows_its_bone_by_the_smallest_rotation(seed):
    rng, before = np.random.default_rng(seed), skeleton(1.5)
    after = before + rng.uniform(-0.1, 0.1, before.shape)
    u, v = ((j[WRIST] - j[ELBOW]) / np.linalg.norm(j[WRIST] - j[ELBOW]) for j in (before, after))
    offset = rng.uniform(-0.05, 0.05, 3)
    axis, angle = np.cross(u, v) / np.linalg.norm(np.cross(u, v)), np.arccos(u @ v)
    turned = offset * np.cos(angle) + np.cross(axis, offset) * np.sin(angle)
    turned += axis * (axis @ offset) * (1 - np.cos(angle))
    point = before[[ELBOW, WRIST]].mean(0) + offset
    flow = label([point], before, after).flow[0]
    assert point + flow == pytest.approx(after[[ELBOW, WRIST]].mean(0) + turned, abs=1e-6)


@pytest.mark.parametrize("fault", ["jump", "doubt"])
def test_the_papers_filters_mask_only_the_bad_bone(fault):
    after, confidence = skeleton(1.5), np.ones(14)
    after[WRIST, 1] += 0.51 * (fault == "jump")
    confidence[WRIST] = 0.49 if fault == "doubt" else 0.5
    flow = label([(0.7, 2, 0.45), (0.3, 2, 0.5)], skeleton(1.5), confident(after, confidence)).flow
    assert np.isfinite(flow[:, 0]).tolist() == [False, True]


def test_a_point_out_of_reach_is_on_nobody():
    flow, part = label([(0, 3, 0)], skeleton(), skeleton(), reach_m=0.5)
    assert (np.isnan(flow).all(), part.tolist()) == (True, [-1])
