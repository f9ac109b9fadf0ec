from dataclasses import replace

import numpy as np
import pytest

from milliflow_training.subtle import scoring
from milliflow_training.subtle.baselines import BASELINES
from milliflow_training.subtle.bodies import body_windows
from tests.edge.subtle.drives import flat, vehicle
from tests.training import exercise


def copied(distance_m):
    """The same points in every frame, so that nothing swims."""
    window, path = vehicle(0.0), np.array([flat(distance_m * k / 4, 0) for k in range(5)])
    points = np.concatenate([window.cloud(0) + place for place in path[:, :3, 3]], dtype="f4")
    return replace(window, points=points, offsets=np.arange(6) * window.counts[0], path=path)


@pytest.mark.parametrize("name", BASELINES)
def test_each_icp_finds_a_shift_that_does_not_swim(name):
    window = copied(0.03)
    np.testing.assert_allclose(BASELINES[name](window), window.flow(window.first), atol=0.005)


def test_scores_have_their_worked_values():
    windows = [copied(0.1), copied(0.1), copied(0.0), copied(0.0)]
    flow, none = windows[0].flow(windows[0].first), scoring.zero_flow(windows[0])
    said = [(True, flow), (False, none), (False, none), (False, none)]
    scores = scoring.score(windows, [scoring.Prediction(*prediction) for prediction in said])
    expected = {"f1": 2 / 3, "recall": 0.5, "false_alarms": 0, "balanced_accuracy": 0.75}
    expected |= {"epe_m": 0.025, "epe_moving_m": 0.05, "angle_rad": np.pi / 4}
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_a_baseline_gets_its_best_threshold_and_the_lower_of_its_errors():
    def biased(window):
        return np.add(window.flow(window.first), (0.08, 0, 0))

    method = scoring.ThresholdedFlow(biased, [copied(0.0), copied(0.02), copied(0.06), copied(0.1)])
    scores = method.scores([copied(0.0), copied(0.1)])
    assert 0.099 < method.threshold_m < 0.14
    assert (scores["f1"], scores["epe_m"]) == pytest.approx((1, 0.04))


def test_body_windows_skip_gaps_and_take_their_motion_from_the_skeleton():
    sequence = exercise.sequence(numbers=[*range(6), *range(10, 15)])
    windows = list(body_windows(sequence))
    assert [window.time_s for window in windows] == pytest.approx([0, 0.1, 1])
    wrist_m = 2 * 0.6 * np.sin((1 - np.cos(1)) / 2)
    assert windows[0].motion_m == pytest.approx(wrist_m, abs=1e-4)
    lengths = np.linalg.norm(windows[0].flow(slice(None)), axis=1)
    assert np.median(lengths) < 1e-6 and 0.1 < lengths.max() < 1.1 * wrist_m
