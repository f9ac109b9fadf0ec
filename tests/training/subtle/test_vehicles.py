import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree

from milliflow.subtle.store import read_windows
from milliflow_training.subtle.rays import Lidar, distance, sweep
from milliflow_training.subtle.simulator import simulate
from milliflow_training.subtle.solids import Builder


def solid(**options):
    builder = Builder()
    builder.add((-2, -1, 0.2), (2, 1, 1.5), **options)
    return builder.solids()


@given(st.integers(0, 10**6))
def test_a_ray_stops_where_small_steps_along_it_first_enter_the_solid(seed):
    rng = np.random.default_rng(seed)
    radii, cut = rng.uniform(1, 3, 3), np.append(rng.normal(0, 1, 3), rng.uniform(0, 2))
    origin = np.append(rng.choice((-1, 1), 2) * rng.uniform(3, 6, 2), rng.uniform(0, 3))
    ray = rng.normal((0, 0, 0.8), 0.6) - origin
    ray /= np.linalg.norm(ray)
    steps = np.arange(0, 15, 0.001)
    places = origin + steps[:, None] * ray
    inside = ((places >= (-2, -1, 0.2)) & (places <= (2, 1, 1.5))).all(1)
    inside &= (((places - (0, 0, 0.85)) / radii) ** 2).sum(1) <= 1
    inside &= places @ cut[:3] <= cut[3]
    found = distance(solid(radii=tuple(radii), cuts=[tuple(cut)]), origin, ray, 0.5)
    assert found == pytest.approx(steps[inside].min(initial=np.inf), abs=0.001)


def test_the_points_of_a_standing_body_swim_when_the_sensor_moves():
    """The points are on the body, yet the rings on its roof go along with the sensor."""
    lasers = np.column_stack([np.radians(np.arange(-12, 0, 0.5) + 0.01), np.zeros((24, 3))])
    lidar, span = Lidar(lasers, 0.001, 0.0, 0.0), np.array([-0.05, 0.05, -1, 1])

    def roof(x):
        sensor, rng = np.eye(4), np.random.default_rng(0)
        sensor[:3, 3] = x, 0, 2.2
        still, nothing = np.zeros(3), Builder().solids()
        points = sweep(lidar, sensor, span, still, solid(), np.eye(4), nothing, still, rng)
        points += sensor[:3, 3]
        on_roof, on_back = np.isclose(points[:, 2], 1.5), np.isclose(points[:, 0], -2)
        assert (on_roof | on_back | np.isclose(points[:, 2], 0)).mean() > 0.97
        return points[on_roof & (np.abs(points[:, 0]) < 1.8)]

    first, later = roof(-8), roof(-7.9)
    apparent = later[KDTree(later).query(first)[1]] - first
    np.testing.assert_allclose(np.median(apparent, 0), (0.1, 0, 0), atol=0.005)


def test_vehicles_differ_are_balanced_and_move_little():
    windows = [simulate(number) for number in range(80)]
    motions = np.array([window.motion_m for window in windows])
    assert 0.35 < (motions >= 0.05).mean() < 0.65 and (motions < 1e-9).mean() > 0.25
    assert motions.max() < 0.21
    assert min(window.counts.min() for window in windows) >= 20
    assert len({tuple(window.size) for window in windows}) == 80


def test_the_true_flow_lays_a_fast_vehicles_first_scan_on_its_last():
    gaps = []
    for window in (simulate(number, fast=True) for number in range(20)):
        tree, points = KDTree(window.cloud(4)), window.cloud(0)
        flow = window.flow(window.first)
        gaps.append([tree.query(points + share * flow)[0].mean() for share in (1, 0, -1)])
    assert (np.argmin(gaps, 1) == 0).mean() >= 0.9


def test_the_command_writes_the_vehicles_of_its_numbers(cli, tmp_path):
    assert cli("simulate", tmp_path / "a.npz", "--vehicles", 2, "--seed", 40)[0] == 0
    about, windows = read_windows(tmp_path / "a.npz")
    assert (about["numbers"], about["simulated"]) == ([40, 41], True)
    np.testing.assert_array_equal(windows[1].points, simulate(41).points)


@pytest.mark.parametrize(
    ("name", "flags", "message"),
    [
        ("a.npz", ("--vehicles", 0), "from 1 to 50,000"),
        ("a.npz", ("--vehicles", 10**6), "from 1 to 50,000"),
        ("a.npz", ("--vehicles", 2, "--people", 2), "only --seed or --fast"),
        ("a.npz", ("--fast",), "--vehicles N"),
        ("folder", ("--vehicles", 2), "OUT.npz"),
    ],
)
def test_the_command_refuses(cli, tmp_path, name, flags, message):
    status, _, errors = cli("simulate", tmp_path / name, *flags)
    assert (status, message in errors, list(tmp_path.iterdir())) == (2, True, [])
