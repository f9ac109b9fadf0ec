import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliflow import Frame, InputError
from milliflow.config import Mount, Region
from milliflow.preprocess.points import PointFilter, subsample

angles = st.floats(-1.5, 1.5)


@pytest.mark.parametrize(
    ("mount", "point", "expected"),
    [
        (Mount(position_m=(1, 0, 2), tilt_rad=math.pi / 6), (0, 2, 0), (1, math.sqrt(3), 1)),
        (Mount(yaw_rad=math.pi / 2), (0, 2, 0), (-2, 0, 0)),
        (Mount(roll_rad=math.pi / 2), (0, 2, 1), (1, 2, 0)),
        (Mount(mirror=True, yaw_rad=math.pi / 2), (1, 2, 0), (-2, -1, 0)),
    ],
)
def test_the_mount_follows_its_documented_signs(mount, point, expected):
    cloud, _ = PointFilter(mount, Region())(Frame(0, [point]))
    assert cloud[0, :3] == pytest.approx(expected, abs=1e-6)


@given(angles, angles, angles, st.booleans())
def test_a_mount_keeps_distances(tilt, yaw, roll, mirror):
    mount = Mount(position_m=(1, -2, 3), tilt_rad=tilt, yaw_rad=yaw, roll_rad=roll, mirror=mirror)
    xyz = np.random.default_rng(0).uniform(1, 3, (20, 3))
    cloud, _ = PointFilter(mount, Region())(Frame(0, xyz))
    distances = np.linalg.norm(cloud[:, :3] - mount.position_m, axis=1)
    assert distances == pytest.approx(np.linalg.norm(xyz, axis=1), abs=1e-5)


def test_region_threshold_and_non_finite_points():
    xyz = [(0, 2, 0), (0, 0.1, 0), (3, 2, 0), (0, 3, 0), (np.nan, 2, 0), (0, np.inf, 0), (0, 4, 0)]
    frame = Frame(0, xyz, [9, 9, 9, 1, 9, 9, np.nan], [0.5] * 6 + [np.inf])
    cloud, invalid = PointFilter(Mount(), Region(x_m=(-1, 1), min_intensity=5))(frame)
    np.testing.assert_array_equal(cloud, [(0, 2, 0, 0.5, 9), (0, 4, 0, np.nan, np.nan)])
    assert invalid == 2


@given(st.integers(0, 1000), st.integers(1, 400))
def test_thinning_ignores_order(seed, count):
    rng = np.random.default_rng(seed)
    cloud = rng.integers(0, 6, (count, 5)).astype(np.float32)  # Many points share a position.
    shuffled, everyone = rng.permutation(cloud), np.arange(count)
    first, second = (sorted(c[subsample(c, everyone, 64)].tolist()) for c in (cloud, shuffled))
    assert first == second
    assert len(first) == min(count, 64)


def test_thinning_is_even():
    cloud = np.random.default_rng(0).random((10_000, 5), np.float32)
    assert cloud[subsample(cloud, np.arange(10_000), 1000)].mean(0) == pytest.approx(
        [0.5] * 5, abs=0.03
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.zeros((3, 4)),), r"\(points, 3\)"),
        ((np.zeros((3, 3)), [1, 2]), "intensity"),
        ((np.zeros((100_001, 3)),), "limit"),
    ],
)
def test_a_malformed_frame_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        Frame(0, *arguments)
