import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from milliflow import InputError
from milliflow.schema import validate
from milliflow.subtle import Window
from milliflow.subtle.grid import Grid, voxelise
from milliflow_training.lidar.drive import pose, transform
from tests.edge.subtle.drives import BOX, POSES, flat

SIZE = np.array([4.0, 2.0, 1.5])
BODY = np.random.default_rng(0).uniform((-2, -1, -0.4), (2, 1, 0.7), (50, 3))


def arguments(step_m=0.0, poses=POSES, others=()):
    """For a body that goes `step_m` ahead in each frame, and a box that follows it."""
    boxes = np.linalg.inv(poses) @ BOX @ [flat(step_m * frame, 0) for frame in range(5)]
    points = np.concatenate([BODY, np.reshape(others, (-1, 3))])
    scans = [transform(box, points) for box in boxes]
    return {"scans": scans, "poses": poses, "boxes": boxes, "size": SIZE}


@given(st.integers(0, 10**6), st.sampled_from([0.0, 0.03, -0.05, 0.13, 2.0]))
def test_the_sensors_motion_is_taken_out_and_the_objects_is_kept(seed, step_m):
    rng = np.random.default_rng(seed)
    turns = Rotation.from_rotvec(rng.normal(0, 1, (5, 3))).as_matrix()
    poses = np.array([pose(turn, rng.normal(0, 30, 3)) for turn in turns])
    window = Window.cut(**arguments(step_m, poses))
    for frame in range(5):
        moved = np.add(BODY, (step_m * frame, 0, 0))
        np.testing.assert_allclose(window.cloud(frame), moved, atol=1e-5)
    np.testing.assert_allclose(window.flow(window.first), [(4 * step_m, 0, 0)] * 50, atol=1e-5)
    np.testing.assert_allclose(transform(BOX, window.sensors), poses[:, :3, 3], atol=1e-6)
    np.testing.assert_allclose(window.progress, [0, 0.25, 0.5, 0.75, 1], atol=1e-6)


def test_ground_neighbours_and_nan_rows_are_left_out():
    others = [(0, 0, -0.6), (2.5, 0, 0), (0, -1.3, 0), (0, 0, 0.9), (np.nan,) * 3, (0, np.nan, 0)]
    window = Window.cut(**arguments(others=others))
    np.testing.assert_array_equal(window.points, Window.cut(**arguments()).points)


def test_a_jittering_box_does_not_move_the_cut():
    given = arguments(others=[(2.3, 0, 0), (-2.5, 0, 0)])
    steady = Window.cut(**given)
    given["boxes"] = given["boxes"] @ [flat(-0.05 * frame, 0) for frame in range(5)]
    np.testing.assert_array_equal(Window.cut(**given).points, steady.points)


def test_the_motion_is_that_of_the_point_that_moves_least():
    given = arguments(others=[(1, 0, 0)])
    given["boxes"] = given["boxes"] @ [flat(1, 0, 0.02 * k) @ flat(-1, 0) for k in range(5)]
    window = Window.cut(**given)
    assert window.motion_m < 1e-6 < 0.2 < np.abs(window.flow(window.first)).max()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scans": [BODY] * 4}, "takes 5 scans"),
        ({"scans": [BODY[:, :2]] * 5}, "x, y, z"),
        ({"poses": POSES[:, :3]}, "poses must be 5 finite matrices"),
        ({"boxes": POSES * np.nan}, "boxes must be 5 finite matrices"),
        ({"poses": POSES.transpose(0, 2, 1)}, "translation in column 4"),
        ({"size": SIZE * 1000}, "at most 30 m"),
        ({"size": SIZE * np.nan}, "above 0"),
    ],
)
def test_what_makes_no_window_is_refused(change, message):
    with pytest.raises(InputError, match=message):
        Window.cut(**arguments() | change)


@given(st.tuples(*[st.integers(1, 40)] * 3), st.floats(1, 7))
def test_each_point_marks_the_voxel_that_holds_it(cells, scale):
    grid, size, points = Grid(cells=cells), SIZE * scale, BODY * scale
    corner, cell, stretch = grid.place(size)
    occupancy = np.zeros((5, *cells), np.float32)
    voxels = voxelise(occupancy, points, np.arange(0, 51, 10), corner, cell)
    assert (np.abs(corner + (voxels + 0.5) * cell - points) <= cell / 2 + 1e-9).all()
    marked = {(row // 10, *voxel) for row, voxel in enumerate(voxels)}
    assert set(map(tuple, np.argwhere(occupancy))) == marked
    np.testing.assert_allclose(cell * cells, stretch * grid.extent_m)


def test_a_point_outside_the_grid_marks_nothing():
    corner, cell, _ = Grid().place(SIZE)
    occupancy = np.zeros((1, *Grid().cells), np.float32)
    voxels = voxelise(occupancy, np.array([[9.0, -9, 9]]), np.array([0, 1]), corner, cell)
    assert (occupancy.any(), voxels.tolist()) == (False, [[95, 0, 11]])


def test_the_papers_grids_fit_and_a_larger_one_is_refused_with_the_limit():
    assert [Grid(cells=cells).cells[2] for cells in ((100, 100, 100), (500, 500, 4))] == [100, 4]
    with pytest.raises(InputError, match="at most 1,000,000 cells"):
        validate(Grid, {"cells": (100, 100, 101)}, "the recipe")
