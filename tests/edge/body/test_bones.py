import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliflow.body.bones import SkeletonFilter, propagate_joints
from milliflow.body.rigid import fit_rigid
from milliflow.body.skeleton import BONES, JOINTS
from milliflow.config import Mount
from milliflow.inference.neighbours import nearest

seeds = st.integers(0, 10**6)
NO_POINTS = np.empty((0, 3))


def body(seed=0):
    return np.random.default_rng(seed).normal((0, 2, 0), 0.5, (len(JOINTS), 3))


def lengths(joints):
    return np.linalg.norm(joints[BONES[:, 0]] - joints[BONES[:, 1]], axis=1)


@given(seeds, st.integers(4, 30))
def test_the_fit_is_kabschs(seed, count):
    rng = np.random.default_rng(seed)
    points, after = rng.normal(size=(2, count, 3))
    u, _, vt = np.linalg.svd((after - after.mean(0)).T @ (points - points.mean(0)))
    rotation = u @ np.diag([1, 1, np.linalg.det(u @ vt)]) @ vt
    expected = np.column_stack([rotation, after.mean(0) - rotation @ points.mean(0)])
    np.testing.assert_allclose(fit_rigid(points, after - points, 0.0), expected, atol=1e-6)


@given(seeds, st.integers(1, 6))
def test_few_or_collinear_points_get_the_smallest_rotation(seed, count):
    rng = np.random.default_rng(seed)
    first, second = (v / np.linalg.norm(v) for v in rng.normal(size=(2, 3)))
    along = rng.normal(size=(count, 1))
    points, after = along * first + 1, along * second - 2
    matrix = fit_rigid(points, after - points, 0.0)
    np.testing.assert_allclose(points @ matrix[:, :3].T + matrix[:, 3], after, atol=1e-5)
    cosine = (np.trace(matrix[:, :3]) - 1) / 2
    assert cosine == pytest.approx(1 if count == 1 else first @ second, abs=1e-5)


def test_a_half_turn_is_found():
    points = np.random.default_rng(0).normal(size=(8, 3))
    matrix = fit_rigid(points, points * (-2, -2, 0), 0.0)
    np.testing.assert_allclose(matrix[:, :3], np.diag([-1, -1, 1]), atol=1e-6)


@given(seeds)
def test_a_skeleton_follows_a_rigid_motion(seed):
    joints, motion = body(seed), Mount(yaw_rad=0.2, position_m=(0.1, 0, 0)).room_from_sensor
    ends = joints[BONES]
    points = np.concatenate([ends[:, 0] + t * (ends[:, 1] - ends[:, 0]) for t in (0.3, 0.7)])
    moved, expected = (xyz @ motion[:, :3].T + motion[:, 3] for xyz in (points, joints))
    np.testing.assert_allclose(
        propagate_joints(joints, points, moved - points, 0.0), expected, atol=1e-4
    )


def test_bones_without_points_follow_the_others():
    joints, shift = body(), np.array([[0.1, 0, 0.02]])
    wrist = joints[[JOINTS.index("left_wrist")]]
    np.testing.assert_allclose(
        propagate_joints(joints, wrist, shift, 0.05), joints + shift, atol=1e-9
    )
    np.testing.assert_array_equal(propagate_joints(joints, NO_POINTS, NO_POINTS, 0.05), joints)


def test_fusion_steadies_the_head_keeps_lengths_and_does_not_drift_with_biased_flow():
    rng, joints, fusion = np.random.default_rng(0), body(), SkeletonFilter()
    points = joints[BONES].mean(1)
    guesses = joints + rng.normal(0, 0.05, (600, *joints.shape))
    fused = np.array([fusion.update(g, points, points * 0 + 0.003, 0.1) for g in guesses])
    np.testing.assert_allclose(fused[0], guesses[0], atol=1e-6)
    raw, steadied = (
        np.linalg.norm(item[-100:] - joints, axis=2).mean() for item in (guesses, fused)
    )
    assert steadied < 0.8 * raw
    assert np.std([lengths(item) for item in fused[-100:]], axis=0).max() < 0.002


@given(seeds, st.integers(0, 12))
def test_nearest_neighbours_agree_with_sorting(seed, count):
    sources, targets = np.split(np.random.default_rng(seed).normal(size=(5 + count, 3)), [5])
    order = np.linalg.norm(sources[:, None] - targets, axis=2).argsort(1)[:, :8]
    expected = np.pad(order, ((0, 0), (0, 8 - order.shape[1])), constant_values=-1)
    np.testing.assert_array_equal(nearest(sources, targets, 8)[0], expected)
