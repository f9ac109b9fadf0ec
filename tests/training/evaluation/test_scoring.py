from dataclasses import replace

import numpy as np
import pytest

from milliflow import Pipeline
from milliflow_training.evaluation import conditions
from milliflow_training.evaluation.baselines import BASELINES
from milliflow_training.evaluation.metrics import flow_scores, mean_iou, part_counts
from milliflow_training.evaluation.page import write_page
from milliflow_training.evaluation.part_tracking import tracking_errors
from milliflow_training.evaluation.report import report_blocks
from milliflow_training.evaluation.scores import NOBODY, Scores
from milliflow_training.evaluation.scoring import score, score_windows
from tests.training.exercise import sequence


def test_flow_scores_by_hand():
    true = np.array([(0.005, 0, 0), (0.1, 0, 0), (1, 0, 0), (1, 0, 0)])
    errors = np.array([(0, 0.02, 0), (0, 0.04, 0), (0, 0.09, 0), (0, 0.11, 0)])
    assert flow_scores(true + errors, true) == pytest.approx(
        {
            "epe_m": 0.065,
            "epe_moving_m": 0.08,
            "epe_static_m": 0.02,
            "accuracy_strict": 0.25,
            "accuracy_relaxed": 0.75,
        }
    )


def test_iou_by_hand():
    counts = part_counts(np.array([0, 0, 1, -1]), np.array([0, 1, 1, 1]), 6)
    assert mean_iou(*counts) == pytest.approx((1 / 2 + 1 / 3) / 2)


def test_a_person_that_the_pipeline_misses_is_not_excused():
    moving = sequence()
    frozen = replace(moving, xyz=np.tile(moving.xyz[:20], (120, 1)), doppler=moving.doppler * 0)
    frozen = replace(frozen, info=frozen.info.model_copy(update={"activity": "squat"}))
    scores = score(frozen, Pipeline.load("ti")).scores
    model = scores.summary()["model"]
    assert (model["epe_of_zero_flow"], model["part_miou"], model["activity_accuracy"]) == (1, 0, 0)
    assert scores.activities == {("squat", NOBODY): 100}


def test_calibration_error_by_hand():
    sure, unsure = Scores(), Scores()
    for index in range(10):
        sure.add_confidence(0.95, right=index < 8)
    for index in range(30):
        unsure.add_confidence(0.55, right=index < 18)
    error = Scores.total([sure, unsure]).summary()["model"]["calibration_error"]
    assert error == pytest.approx((10 * 0.15 + 30 * 0.05) / 40)


@pytest.mark.parametrize(("name", "key"), [("squat", "known_as_unknown"), ("x", "new_as_unknown")])
def test_unknown_is_counted_by_whether_the_model_has_the_class(name, key):
    made = sequence()
    made = replace(made, info=made.info.model_copy(update={"activity": name}))
    with Pipeline.load("ti") as pipeline:
        scores = score(made, pipeline).scores
    shares = {k: v for k, v in scores.summary()["model"].items() if k.endswith("as_unknown")}
    assert shares == {key: pytest.approx(scores.activities[name, "unknown"] / 100)}
    assert ("activity_accuracy" in scores.summary()["model"]) == (name == "squat")


def test_conditions_change_the_labels_with_the_points():
    plain = sequence()
    travel = conditions.carried(plain, 1.5).flow - plain.flow
    assert np.linalg.norm(travel[plain.valid], axis=1) == pytest.approx(0.15, abs=1e-3)
    slow = conditions.decimated(plain, 2)
    assert (len(slow), slow.info.period_s) == (60, 0.2)
    assert np.nanmean(np.abs(slow.flow)) / np.nanmean(np.abs(plain.flow)) == pytest.approx(
        2, abs=0.3
    )


def test_baselines_on_a_cloud_that_moves_straight_away():
    xyz = np.random.default_rng(0).normal((0, 30, 0), 0.4, (30, 3)).astype(np.float32)
    shift = np.array([0, 0.02, 0], np.float32)
    cloud = np.column_stack([xyz, np.full((30, 2), 0.2, np.float32)])
    for name, baseline in BASELINES.items():
        expected = np.tile(shift * (name != "zero_flow"), (30, 1))
        np.testing.assert_allclose(baseline(cloud, xyz[::-1] + shift, 0.1), expected, atol=1e-3)
        assert baseline(cloud, xyz[:0], 0.1).shape == (30, 3)


def test_true_flow_tracks_limbs_better_than_holding_still():
    made = sequence()
    flows = {i: (made.xyz[made.points_of(i)], made.flow[made.points_of(i)]) for i in range(119)}
    errors = np.array([[s["arms_4_m"] for s in pair] for pair in tracking_errors(made, flows)])
    assert len(errors) == 24 and errors[:, 0].mean() < 0.6 * errors[:, 1].mean()
    assert all(tracked == still for tracked, still in tracking_errors(made, {}))


def test_windows_start_cold_and_are_counted():
    with Pipeline.load("ti") as pipeline:
        scores = score_windows(sequence(), pipeline, 60, 10).scores
    assert (scores.frames, scores.activities.total(), pipeline.counts.frames) == (7, 7, 420)


def test_names_stay_text_in_a_report(tmp_path):
    made, name = sequence(), "<b>$\\oops$"
    made = replace(made, info=made.info.model_copy(update={"activity": name, "subject": name}))
    with Pipeline.load("ti") as pipeline:
        blocks = report_blocks([score(made, pipeline)])
    text = write_page(tmp_path / "report", name, blocks, {}, force=False).read_text()
    assert "<b>" not in text and text.count("&lt;b&gt;") >= 4
