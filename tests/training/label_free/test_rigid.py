import numpy as np
import pytest
from pyarrow import feather
from scipy.spatial.transform import Rotation

from milliflow.errors import InputError
from milliflow_training.label_free.fit import fit_flow, fit_trajectories
from milliflow_training.label_free.ground import find_ground
from milliflow_training.label_free.registration import gauss_newton_step
from milliflow_training.label_free.surface import Surface
from milliflow_training.lidar.argoverse import read_argoverse
from milliflow_training.lidar.drive import transform
from tests.training.label_free import street
from tests.training.label_free.street import CAR, GROUND, error

CAMERA_AXES = np.array([[0, -1, 0], [0, 0, -1], [1, 0, 0]])
TILTED = Rotation.from_euler("zy", [20, 35], degrees=True).as_matrix()


@pytest.mark.parametrize(
    "scene",
    [{}, {"ground": True}, {"ego": (4.0, 0.5, 0.3)}, {"car": (-3.0, 0.3, 0.03)}],
    ids=["plain", "with ground", "fast sensor", "fast car"],
)
def test_the_car_and_the_scene_each_get_their_own_motion(scene):
    scans, paths, owner = street.drive(**scene)
    flow, true = fit_flow(*scans), paths[1] - paths[0]
    assert error(flow[owner == CAR], true[owner == CAR]) < 0.08
    assert error(flow[owner != CAR], true[owner != CAR]) < 0.025


@pytest.mark.parametrize(
    ("matrix", "offset"),
    [(CAMERA_AXES, 0), (TILTED, 0), (np.eye(3), (5e5, 4e6, 300)), (np.eye(3) / 40, 0)],
    ids=["y down", "tilted", "map coordinates", "table top"],
)
def test_any_axes_origin_and_scale_work(matrix, offset):
    scans, paths, owner = street.drive(ground=True)
    flow = fit_flow(*(scan @ matrix.T + offset for scan in scans)) @ np.linalg.inv(matrix).T
    true = paths[1] - paths[0]
    assert error(flow[owner == CAR], true[owner == CAR]) < 0.15
    assert error(flow, true) < 0.03


def test_a_wall_at_the_low_end_of_z_does_not_hide_a_walker():
    walker = ((0.5, 0.3, 0.9), (0.3, 0.5, 1.7), 600)
    rng, clouds, step = np.random.default_rng(0), [], np.array([0.3, 0, 0])
    for frame in (0, 1):
        room = street.box(rng, (0, 0, 1.25), (5, 4, 2.5), 6000, faces=6)
        clouds.append(np.vstack([street.box(rng, *walker) + frame * step, room]) @ CAMERA_AXES.T)
    flow = fit_flow(*clouds) @ CAMERA_AXES
    assert error(flow[:600], step) < 0.05
    assert error(flow[600:], 0) < 0.02


@pytest.mark.parametrize("seed", range(4))
def test_the_side_of_a_lone_person_is_not_ground(seed):
    person = street.box(np.random.default_rng(seed), (2, 0, 0), (0.25, 0.6, 1.7), 1200)
    assert not find_ground(person).mask.any()


def test_a_car_that_goes_out_of_sight_does_not_jump_on_to_a_wall():
    (source, target), paths, owner = street.drive(car=(0, 0, 0))
    flow = fit_flow(source, target[owner != 1])
    assert error(flow[owner == 1], (paths[1] - paths[0])[owner == 1]) < 0.03


def test_clouds_of_different_scenes_are_refused():
    points, _ = street.sample(0)
    with pytest.raises(InputError, match=r"it takes 50%.*mbnsf"):
        fit_flow(points, points[:, [2, 0, 1]])


def test_euler_follows_the_car_through_a_sequence():
    scans, paths, owner = street.drive(4)
    positions = fit_trajectories(scans)
    np.testing.assert_array_equal(positions[0], scans[0])
    assert error(positions[-1, owner == CAR], paths[-1, owner == CAR]) < 0.15
    assert error(positions, paths) < 0.04


def test_sloping_ground_is_found_and_roofs_are_not_ground():
    points, owner = street.sample(0, ground=True)
    points[:, 2] += 0.06 * points[:, 0]
    mask = find_ground(points).mask
    assert mask[owner == GROUND].mean() > 0.98
    assert mask[owner != GROUND].mean() < 0.06
    assert not find_ground(points[owner != GROUND]).mask.any()


@pytest.mark.parametrize("seed", range(5))
def test_true_matches_give_the_true_motion_for_any_patches(seed):
    rng = np.random.default_rng(seed)
    points = rng.normal(size=(200, 3)) * rng.uniform(0.1, 2, 3) + rng.normal(0, 30, 3)
    turn = Rotation.from_rotvec(rng.normal(0, 0.2, 3)).as_matrix()
    moved = (points - points[0]) @ turn.T + points[0] + rng.normal(0, 0.3, 3)
    surfaces, motion, rows = (Surface(points), Surface(moved)), np.eye(4), np.arange(200)
    for slack_m in (1, 1, 0, 0):
        motion = gauss_newton_step(motion, *surfaces, (rows, rows), slack_m, np.zeros(6))
    np.testing.assert_allclose(transform(motion, points), moved, atol=1e-6)


@pytest.mark.parametrize("seed", range(4))
def test_roofs_are_not_ground_upside_down(seed):
    assert not find_ground(street.sample(seed)[0]).mask.any()


@pytest.mark.parametrize("axes", [np.eye(3), CAMERA_AXES], ids=["z up", "y down"])
def test_the_ground_of_a_real_sweep_among_tall_buildings_is_found(data, axes):
    [log] = (data / "lidar/av2").glob("*-*")
    points = read_argoverse(log)[0].points()
    true = feather.read_table(log / "flow_labels.feather")["is_ground_0"].to_numpy()
    mask = find_ground(points @ axes.T).mask
    assert mask[true].mean() > 0.85
    assert mask[~true].mean() < 0.04
