import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

from milliflow.errors import InputError
from milliflow_training.evaluation.lidar_metrics import lidar_flow_scores, trajectory_scores
from milliflow_training.label_free.fit import fit_flow
from milliflow_training.label_free.inputs import in_order
from milliflow_training.label_free.settings import FieldSettings
from tests.training.label_free import street
from tests.training.label_free.street import error

QUICK = FieldSettings(points=200, steps=2)
METHODS = ["rigid", "nsfp", "mbnsf", "ntp", "mbnt"]


@pytest.fixture
def files(tmp_path):
    scans, paths, _ = street.drive(3)
    for name, scan in zip("abc", scans, strict=True):
        np.save(tmp_path / f"{name}.npy", scan)
    return [tmp_path / f"{name}.npy" for name in "abc"], paths


def test_two_files_give_flow_and_a_picture(cli, files, tmp_path):
    (a, b, _), paths = files
    out, picture = tmp_path / "new/flow.npy", tmp_path / "flow.png"
    assert cli("fit-flow", a, b, "--out", out, "--picture", picture)[:2] == (0, "")
    assert error(np.load(out), paths[1] - paths[0]) < 0.03
    with Image.open(picture) as image:
        assert np.asarray(image).std() > 10


def test_more_files_give_positions(cli, files, tmp_path):
    assert cli("fit-flow", *files[0], "--out", tmp_path / "paths.npy")[0] == 0
    assert error(np.load(tmp_path / "paths.npy"), files[1]) < 0.04


def test_a_shells_order_of_unpadded_numbers_gives_the_same_paths(cli, files, tmp_path):
    for path, number in zip(files[0], (8, 9, 10), strict=True):
        path.rename(tmp_path / f"scan{number}.npy")
    assert cli("fit-flow", *sorted(tmp_path.glob("scan*")), "--out", tmp_path / "o.npy")[0] == 0
    assert error(np.load(tmp_path / "o.npy"), files[1]) < 0.04


@pytest.mark.parametrize(
    "names", ["10 9", "10 9 8", "02 01 03", "9 10 9", "1.1 1.15 1.2", "b10 a1 c2"]
)
def test_an_order_that_may_be_meant_is_kept(names):
    paths = [Path(f"{name}.pcd") for name in names.split()]
    assert in_order(paths) == paths


@pytest.mark.parametrize("method", METHODS)
def test_clouds_in_a_far_smaller_unit_are_refused(method):
    with pytest.raises(InputError, match=r"clouds 1 and 2.*in metres"):
        fit_flow(*(scan * 25 for scan in street.drive()[0]), method)


def test_no_file_is_lost(cli, files):
    a, b, c = files[0]
    before = a.read_bytes(), c.read_bytes()
    assert "--force" in cli("fit-flow", a, b, "--out", c)[2]
    assert "one of the clouds" in cli("fit-flow", a, b, "--out", a, "--force")[2]
    assert (a.read_bytes(), c.read_bytes()) == before


@pytest.mark.parametrize(
    ("cloud", "message"),
    [
        (np.empty((0, 3)), "at least 1"),
        (np.full((5, 3), np.nan), "at least 1"),
        (np.array([[0, 0, 0], [0, 1e6, 0]]), "1e+06 m in y, and the limit is 2000 m"),
        (np.full((5, 3), 1e5), "same coordinates"),
        (np.zeros((3, 500)), "(3, 500)"),
        (np.zeros((2_000_001, 3), np.int8), "the limit is 2,000,000"),
    ],
)
def test_a_bad_cloud_is_refused_with_the_limit(cli, files, tmp_path, cloud, message):
    np.save(tmp_path / "bad.npy", cloud)
    status, _, errors = cli(
        "fit-flow", files[0][0], tmp_path / "bad.npy", "--out", tmp_path / "o.npy"
    )
    assert (status, message in errors, (tmp_path / "o.npy").exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("count", "flags", "message"),
    [
        (1, [], "from 2 to 100 clouds"),
        (2, ["--points", 0], "from 1 to 150000"),
        (2, ["--picture", "flow.svg"], "ends in .png"),
        (2, ["--method", "nsfp", "--device", "cuda"], "no CUDA device"),
    ],
)
def test_bad_usage_is_refused(cli, files, tmp_path, monkeypatch, count, flags, message):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    status, _, errors = cli("fit-flow", *files[0][:count], "--out", tmp_path / "o.npy", *flags)
    assert (status, message in errors) == (2, True)


def test_an_unknown_method_is_refused():
    with pytest.raises(InputError, match="Choose from rigid"):
        fit_flow(np.ones((1, 3)), np.ones((1, 3)), "icp")


@pytest.mark.parametrize("method", METHODS)
def test_rows_of_nan_get_nan_and_duplicates_the_same_flow(method):
    source, target = (scan[::4] for scan in street.drive()[0])
    source = np.vstack([source, source, [np.nan, 0, 0], [0, np.inf, 0]])[::-1]
    target[::9] = np.nan
    flow = fit_flow(source, target, method, QUICK)
    assert np.flatnonzero(np.isnan(flow).any(1)).tolist() == [0, 1]
    assert np.isnan(flow[:2]).all()
    np.testing.assert_allclose(*np.split(flow[2:], 2), atol=1e-5)


@pytest.mark.parametrize("method", ["rigid", "mbnsf", "mbnt"])
@pytest.mark.parametrize("count", [1, 2, 12])
def test_a_few_lone_points_work(method, count):
    source = np.random.default_rng(0).uniform(-5, 5, (count, 3))
    flow = fit_flow(source, source + np.array([0.2, 0, 0]), method, FieldSettings(steps=25))
    assert error(flow, (0.2, 0, 0)) < 0.05


@pytest.mark.parametrize("strides", [(1, 20), (20, 1)])
def test_clouds_of_very_different_sizes_work(strides):
    scans, paths, _ = street.drive(car=(0, 0, 0))
    flow = fit_flow(*(scan[::stride] for scan, stride in zip(scans, strides, strict=True)))
    assert error(flow, (paths[1] - paths[0])[:: strides[0]]) < 0.1


def test_a_bare_floor_works():
    floor = np.random.default_rng(0).uniform(-10, 10, (2000, 3)) * (1, 1, 0)
    assert error(fit_flow(floor, floor), 0) < 1e-3
    assert np.isfinite(fit_flow(floor, floor, "mbnsf", QUICK)).all()


def test_help_imports_nothing_heavy():
    code = "import sys, milliflow_training.commands.fit_flow; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, check=True, text=True
    )
    assert not {"torch", "scipy", "matplotlib"} & set(loaded.stdout.split())


def test_lidar_scores_use_the_published_thresholds():
    true = np.array([[0.1, 0, 0], [0, 4, 0], [0, 0, 1], [1, 0, 0]])
    predicted = np.array([[0.14, 0, 0], [0, 4.35, 0], [0, 0, 0], [1.08, 0, 0]])
    assert lidar_flow_scores(predicted, true, np.arange(4) == 2) == pytest.approx(
        {
            "epe_m": 1.47 / 4,
            "epe_moving_m": 1,
            "epe_static_m": 0.47 / 3,
            "accuracy_strict": 0.25,
            "accuracy_relaxed": 0.75,
            "outliers": 0.75,
            "angle_rad": np.pi / 8,
        }
    )


def test_a_path_without_truth_is_no_hit_and_error_is_relative_to_true_length():
    true = np.array([[18.0, 24, 0], [3, 0, 0], [np.nan] * 3])
    predicted = np.array([[18, 24, 1.4], [3, 0.8, 0], [0, 0, 0]])
    scores = trajectory_scores(predicted, true, np.zeros(3, bool))
    assert (scores["accuracy_strict"], scores["accuracy_relaxed"]) == (0.5, 1)
    assert (scores["epe_m"], scores["outliers"]) == pytest.approx((1.1, 0.5))
