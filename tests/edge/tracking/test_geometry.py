import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from milliflow.config import Mount
from milliflow.tracking import cells
from milliflow.tracking.assignment import assign
from milliflow.tracking.kalman import Kalman
from milliflow.tracking.votes import Detection, cluster_votes

seeds = st.integers(0, 10**6)


@given(seeds, st.integers(0, 24), st.integers(0, 16))
def test_the_assignment_is_as_good_as_scipys(seed, rows, columns):
    scores = np.random.default_rng(seed).normal(size=(rows, columns)).round(1)
    chosen = assign(scores)
    used = chosen[chosen >= 0]
    best = scores.clip(0)[linear_sum_assignment(scores.clip(0), maximize=True)].sum()
    assert len(set(used)) == len(used)
    assert scores[chosen >= 0, used].sum() == pytest.approx(best)


@given(seeds)
def test_the_filter_matches_the_textbook_matrices(seed):
    rng, kalman = np.random.default_rng(seed), Kalman(0.0, 0.0, 0.0, 0.0, 0.05, 0.3)
    state, covariance = np.zeros((2, 2)), np.diag([0.05, 0.3])
    for step, measured in zip(
        rng.uniform(0.05, 0.3, 9), rng.normal(0, 0.2, (9, 2, 2)), strict=True
    ):
        move = np.array([[1, step], [0, 1]])
        noise = 0.4 * np.array([[step**3 / 3, step**2 / 2], [step**2 / 2, step]])
        state, covariance = move @ state, move @ covariance @ move.T + noise
        gain = covariance @ np.linalg.inv(covariance + np.diag([0.04, 0.2]))
        state, covariance = state + gain @ (measured - state), covariance - gain @ covariance
        kalman.predict(step, 0.4)
        kalman.correct_position(*measured[0], 0.04)
        kalman.correct_velocity(*measured[1], 0.2)
    np.testing.assert_allclose([[kalman.x, kalman.y], [kalman.vx, kalman.vy]], state, atol=1e-9)


def cell_inputs(clouds, mount=None):
    inputs = cells.CellInputs(
        *(
            np.empty((64, *shape), np.float32)
            for shape in ([cells.FEATURES], [cells.GEOMETRY_COLUMNS], [])
        )
    )
    grid = cells.CellGrid(mount or Mount())
    for cloud in clouds:
        grid.update(np.ascontiguousarray(cloud, np.float32), 0.1, inputs, has_elevation=True)
    return inputs


def random_clouds(rng, points):
    return rng.uniform((-3, 0.5, -1, -2, 1), (3, 6, 1, 2, 50), (6, points, 5)).astype(np.float32)


@given(seeds, st.sampled_from([0, 1, 7, 300]))
def test_neither_the_order_of_points_nor_the_unit_of_intensity_changes_the_cells(seed, points):
    rng = np.random.default_rng(seed)
    clouds = random_clouds(rng, points)
    changed = clouds[:, rng.permutation(points)]
    changed[..., 4] = 10 * np.log10(changed[..., 4]) - 80
    for first, second in zip(cell_inputs(clouds), cell_inputs(changed), strict=True):
        assert np.isfinite(first).all()
        np.testing.assert_allclose(first, second, atol=1e-4)


@given(seeds)
def test_where_the_sensor_stands_on_the_floor_changes_nothing(seed):
    clouds = random_clouds(np.random.default_rng(seed), 5)
    moved = cell_inputs(clouds + np.float32((8, -16, 0, 0, 0)), Mount(position_m=(8, -16, 0)))
    np.testing.assert_allclose(cell_inputs(clouds).geometry, moved.geometry, atol=1e-4)


def test_a_cell_is_shown_for_three_seconds_after_its_last_point():
    point, nothing = np.array([[0, 2, 0, 0.5, 1]]), np.empty((0, 5))
    assert [cell_inputs([point] + [nothing] * n).mask.sum() for n in (0, 28, 31)] == [1, 1, 0]


def test_a_new_moving_point_gets_a_slot_among_hundreds_of_static_ones():
    furniture = random_clouds(np.random.default_rng(0), 400)[0] * (1, 1, 1, 0, 1)
    geometry = cell_inputs([furniture] * 30 + [np.r_[furniture, [[0, 9, 0, 0.5, 1]]]]).geometry
    assert geometry[:, cells.Y].max() == pytest.approx(9)


@given(seeds, st.integers(0, 10), st.sampled_from([0.5, 1.5]))
def test_votes_give_one_detection_for_each_body(seed, bodies, apart_m):
    centres = np.outer(np.arange(bodies), (0.6, 0.8)) * apart_m
    votes = np.zeros((bodies, 6, len(Detection._fields)))
    votes[..., :2] = centres[:, None] + np.random.default_rng(seed).normal(0, 0.03, (bodies, 6, 2))
    votes[..., -1] = 1 / 6
    found = cluster_votes(votes.reshape(-1, votes.shape[-1]))
    np.testing.assert_allclose(found[found[:, 0].argsort(), :2], centres, atol=0.06)
    np.testing.assert_allclose(found[:, -1], 1)


def test_votes_that_add_up_to_two_bodies_are_split():
    votes = np.zeros((4, len(Detection._fields)))
    votes[:, 0], votes[:, -1] = (0, 0.02, 0.2, 0.22), 0.5
    assert sorted(cluster_votes(votes)[:, 0]) == pytest.approx([0.01, 0.21])
