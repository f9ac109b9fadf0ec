from itertools import groupby

import numpy as np
import pytest

from milliflow.body.activity import ActivityFilter
from milliflow.body.motion import MotionMeter
from milliflow.body.repetitions import RepetitionCounter
from milliflow.bundle import ActivityCalibration
from milliflow_training.train.edge.activity_calibration import Scored, fit_activity_calibration

CLASSES = ("squat", "walk", "jump")


def said(rows, **naming):
    activity = ActivityFilter(CLASSES, ActivityCalibration(**naming))
    return [activity.update(None if row is None else np.float32(row), 0.1) for row in rows]


def runs(verdicts):
    return [name for name, _ in groupby(name for name, _ in verdicts)]


@pytest.mark.parametrize(("speed_mps", "name"), [(0, "run"), (1, "walk"), (2.5, "run")])
def test_travel_at_a_walking_pace_is_not_a_run(speed_mps, name):
    activity = ActivityFilter(("walk", "run"), ActivityCalibration())
    names = [activity.update(np.float32((0.2, 0.8)), 0.1, speed_mps)[0] for _ in range(30)]
    assert names[-1] == name


def test_two_close_classes_do_not_flicker():
    lead = np.random.default_rng(0).uniform(0.3, 0.7, 600)
    assert len(runs(said(np.column_stack([lead, 1 - lead, 0 * lead])))) <= 4


def test_a_class_under_its_threshold_is_unknown():
    rows = [(0.7, 0.2, 0.1)] * 50
    assert runs(said(rows, thresholds={"squat": 0.8})) == ["unknown"]
    assert said(rows, thresholds={"squat": 0.6})[-1] == ("squat", pytest.approx(0.7, abs=0.01))


def test_a_change_is_followed_and_silence_fades_to_unknown():
    verdicts = said([(1, 0, 0)] * 30 + [(0, 1, 0)] * 30 + [None] * 30)
    assert runs(verdicts) == ["squat", "walk", "unknown"]
    assert verdicts[42][0] == "walk"


def steady(row, label):
    return Scored(np.tile(row, (60, 1)), np.tile(np.arange(3) == label, (60, 1)), np.ones(60), 0.1)


@pytest.mark.parametrize(("claimed", "right"), [(0.95, 0.8), (0.7, 0.9)])
def test_fitting_makes_confidence_match_accuracy(claimed, right):
    row = np.array([claimed, *[(1 - claimed) / 2] * 2])
    labels = [0] * round(40 * right) + [1, 2] * round(20 * (1 - right))
    fitted = fit_activity_calibration([steady(row, n) for n in labels], np.r_[[0.35] * 3, 1], 0.9)
    assert said([row] * 60, sharpness=fitted[-1])[-1][1] == pytest.approx(right, abs=0.03)


def test_a_threshold_is_fitted_above_the_confidence_of_wrong_names():
    episodes = [steady([0.95, 0.03, 0.02], 0), steady([0.7, 0.25, 0.05], 1)]
    squat, walk, unseen, _ = fit_activity_calibration(episodes, np.r_[[0.4] * 3, 1], 0.9)
    assert (squat, walk, unseen) == pytest.approx((0.7, 0.5, 0.4), abs=0.03)


def counted(hertz, seconds, names, size_m=0.2, step_s=0.1):
    rng, counter = np.random.default_rng(0), RepetitionCounter()
    time_s, direction = np.arange(0, seconds + 0.5, step_s), rng.normal(size=(6, 3)) / 3
    moves = np.diff(size_m * np.cos(2 * np.pi * hertz * time_s.clip(max=seconds)))
    for moment, move in zip(time_s, moves, strict=False):
        counter.update(move * direction + rng.normal(0, 0.001, (6, 3)), step_s)
        count = counter.count(names(moment))
    return count


@pytest.mark.parametrize(("hertz", "step_s"), [(0.2, 0.1), (0.5, 0.1), (0.5, 0.25), (2, 0.1)])
def test_repetitions_are_counted_from_before_the_exercise_is_named(hertz, step_s):
    count = counted(hertz, 40, lambda t: "squat" if t > 2 else "unknown", step_s=step_s)
    assert count == pytest.approx(40 * hertz, abs=1)


def test_a_count_outlasts_a_short_doubt_but_not_another_exercise():
    assert counted(0.5, 40, lambda t: "unknown" if 20 < t < 23 else "squat") in (19, 20)
    assert counted(0.5, 40, lambda t: "jump" if t < 30 else "squat") in (5, 6)
    assert counted(0.5, 40, lambda _: "walk") is None
    assert counted(0.5, 40, lambda _: "squat", size_m=0.002) == 0


def test_speeds_come_from_the_flow_of_each_part():
    meter, part = MotionMeter(), np.array([1, 1, 2])
    assert meter.speed_mps is None
    for index in range(40):
        meter.update(
            np.float32([(0.1, 0, 0), (0.1, 0, 0), (0.1, 0, 0.1 * (-1) ** index)]),
            part,
            0.1,
            moving=True,
        )
    speeds = meter.part_speed_mps
    assert (meter.speed_mps, speeds["torso"], speeds["left_arm"]) == pytest.approx((1, 1, 2**0.5))
    assert (speeds["head"], meter.active) == (None, True)


@pytest.mark.parametrize(("every", "moving"), [(10, True), (1, False)])
def test_neither_a_blip_of_flow_nor_flow_on_static_points_is_active(every, moving):
    meter = MotionMeter()
    for index in range(50):
        flow = np.float32([(0.015 * (index % every == 0), 0, 0)])
        meter.update(flow, np.array([1]), 0.1, moving=moving)
        assert not meter.active
