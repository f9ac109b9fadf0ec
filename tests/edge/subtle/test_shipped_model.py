from dataclasses import replace

import numpy as np
import pytest

from milliflow import InputError
from milliflow.bundle import shipped_models
from milliflow.engines.golden import TOLERANCE, check_golden
from milliflow.engines.onnx_runtime import OnnxRuntimeEngine
from milliflow.roles import SUBTLE_MODEL
from milliflow.subtle import SubtleModel, Window
from milliflow_training.subtle import scoring
from milliflow_training.subtle.simulator import simulate
from tests.edge.subtle.drives import POSES, boxes, flat, scans, vehicle


@pytest.fixture(scope="module")
def model():
    with SubtleModel.load() as model:
        yield model


def cut(window, change=lambda frame, scan: scan):
    changed = [change(*item) for item in enumerate(scans(window))]
    return Window.cut(changed, POSES, boxes(), window.size)


def test_it_is_small_has_a_card_and_learnt_from_simulation_alone(model):
    folder, data = model.bundle.folder, model.bundle.manifest.training["data"]
    assert sum(path.stat().st_size for path in folder.iterdir()) <= 2_000_000
    assert (folder / "README.md").is_file()
    assert [source["simulated"] for source in data] == [True]


@pytest.mark.parametrize("precision", SUBTLE_MODEL.precisions)
@pytest.mark.parametrize("batch", SUBTLE_MODEL.batch_sizes)
def test_each_graph_gives_the_golden_outputs(model, precision, batch):
    engine = OnnxRuntimeEngine(model.bundle.graph(precision, batch))
    assert check_golden(engine, model.bundle, precision) <= TOLERANCE[precision]


def test_it_tells_unseen_vehicles_apart(model):
    windows = [simulate(5_000_000 + number) for number in range(100)]
    scores = scoring.score(windows, scoring.model_predictions(model, windows))
    assert scores["f1"] > 0.8 and scores["angle_rad"] < 0.6 and scores["epe_m"] < 0.04


@pytest.mark.parametrize("distance_m", [0.15, 0.35])
def test_motion_is_read_from_the_points_and_given_in_the_scans_axes(model, distance_m):
    verdict = model.judge(window := cut(vehicle(distance_m)))
    assert (verdict.state, verdict.basis) == ("moving", "network")
    assert verdict.flow.shape == (window.counts[0], 3)
    np.testing.assert_allclose(verdict.motion, (0, distance_m, 0), atol=0.06)


def test_a_standing_vehicle_is_static_though_its_box_drifts(model):
    window = replace(cut(vehicle(0.0)), path=np.array([flat(0.1 * k, 0) for k in range(5)]))
    verdict = model.judge(window)
    assert (verdict.state, verdict.flow.any(), verdict.motion.any()) == ("static", False, False)


def test_a_fast_vehicle_is_left_to_its_boxes(model):
    window = replace(cut(vehicle(0.0)), path=np.array([flat(0.5 * k, 0) for k in range(5)]))
    verdict = model.judge(window)
    assert (verdict.state, verdict.basis, verdict.probability) == ("moving", "boxes", None)
    np.testing.assert_allclose(verdict.motion, (0, 2, 0), atol=1e-9)


def test_duplicates_nan_rows_and_order_change_nothing(model):
    def spoil(_, scan):
        return np.concatenate([scan[::-1], np.full((9, 3), np.nan), scan])

    clean, spoilt = model.judge(cut(vehicle(0.15))), model.judge(cut(vehicle(0.15), spoil))
    assert spoilt.probability == clean.probability
    np.testing.assert_array_equal(spoilt.flow[len(clean.flow) :], clean.flow)


@pytest.mark.parametrize(("distance_m", "state"), [(0.0, "static"), (0.15, "moving")])
def test_scans_of_very_different_sizes_are_judged(model, distance_m, state):
    def uneven(frame, scan):
        return {0: np.tile(scan, (100, 1)), 2: scan[:: len(scan) // 25]}.get(frame, scan)

    assert model.judge(cut(vehicle(distance_m), uneven)).state == state


@pytest.mark.parametrize(("hidden", "points"), [(0, 0), (4, 0), (2, 19)])
def test_a_hidden_vehicle_gets_no_verdict(model, hidden, points):
    window = cut(vehicle(0.15), lambda frame, scan: scan[:points] if frame == hidden else scan)
    line = model.judge(window).as_json(window)
    assert (line["state"], line["probability"], line["motion"]) == ("unknown", None, None)


def test_it_is_never_taken_for_a_radar_model_nor_one_for_it(cli, tmp_path):
    (tmp_path / "walk.csv").write_text("frame,x,y,z\n0,0,2,0\n")
    assert "subtle" not in shipped_models()
    for command in (("run", tmp_path / "walk.csv", "--model"), ("bench", "--model")):
        status, _, errors = cli(*command, "subtle")
        assert (status, "for `milliflow subtle`" in errors) == (2, True)
    with pytest.raises(InputError, match="ti is a radar model"):
        SubtleModel.load("ti")
