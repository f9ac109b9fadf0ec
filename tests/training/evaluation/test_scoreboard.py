import json
import math
from dataclasses import replace

import numpy as np
import pytest

from milliflow.config import Mount
from milliflow_training.datasets.sequence import SequenceInfo
from milliflow_training.datasets.store import write_dataset
from milliflow_training.evaluation.behaviour import (
    facing_errors,
    score_behaviour,
    summarise_behaviour,
)
from milliflow_training.evaluation.counting import score_counting, summarise_counting
from milliflow_training.evaluation.selection import even_sample
from milliflow_training.evaluation.timeline import Observation, Timeline
from tests.training.exercise import ABOUT, sequence

SECONDS = list(range(10))
CLASSES = ("squat", "walk", "unknown")


def test_counting_starts_two_seconds_after_anybody_is_first_seen():
    ids = [[], [], [], [1, 2], [1, 2], [1], [1], [1, 3], [], [4]]
    counting = score_counting(SECONDS, ids, people=1)
    assert (counting.right_count, counting.presence) == (3 / 5, 4 / 5)
    assert (counting.first_detection_s, counting.ids) == (3, 4)


def test_never_seeing_anybody_scores_zero_and_does_not_lower_the_ids():
    missed = score_counting(SECONDS, [[]] * 10, people=1)
    split = score_counting(SECONDS, [[1]] * 5 + [[2]] * 5, people=1)
    summary = summarise_counting([missed, split])
    assert (summary["right_count"], summary["presence"]) == (0.5, 0.5)
    assert (summary["ids_per_person"], summary["clips_never_detected"]) == (2, 1)


def test_a_clip_that_ends_while_settling_is_judged_by_its_last_frame():
    assert score_counting(SECONDS, [[]] * 9 + [[1]], people=1).right_count == 1
    assert score_counting(SECONDS, [[]] * 8 + [[1], []], people=1).right_count == 0


def test_an_empty_room_is_scored_from_its_first_frame():
    summary = summarise_counting([score_counting(SECONDS, [[1]] + [[]] * 9, people=0)])
    assert summary["presence_in_empty_room"] == pytest.approx(0.1)
    assert "presence" not in summary


def test_each_group_size_has_the_same_weight():
    pair, trio = (score_counting(SECONDS, [[1, 2]] * 10, people) for people in (2, 3))
    assert summarise_counting([pair, pair, pair, trio])["right_count_groups"] == 0.5


def timeline(*, activity="unknown", posture=None, falls=(), absent=()):
    person = Observation(1, (0, 2, 0), activity, posture, None)
    return Timeline(SECONDS, [[] if t in absent else [person] for t in SECONDS], list(falls))


def summary_of(*clips):
    scored = [(score_behaviour(line, label, Mount()), mount) for label, line, mount in clips]
    return summarise_behaviour(scored, CLASSES)


def test_falls_are_counted_by_mount_and_false_ones_with_their_hours():
    high = Mount(position_m=(0, 0, 2), tilt_rad=math.radians(22))
    summary = summary_of(
        ("Fall", timeline(falls=[4]), high),
        ("fall", timeline(), high),
        ("fall", timeline(falls=[4, 7]), None),
        ("sit_down", timeline(falls=[3, 5]), high),
        ("walk", timeline(), None),
    )
    assert summary["falls_found"] == pytest.approx(2 / 3)
    assert summary["falls_found_by_mount"] == {"2 m up, 22 degrees down": 0.5, "no mount given": 1}
    assert (summary["other_clips_with_fall"], summary["false_falls"]) == (0.5, 2)
    assert summary["hours_without_falls"] == 18 / 3600


def test_posture_is_wrong_where_nobody_is_reported():
    summary = summary_of(
        ("sitting", timeline(posture="sitting", absent=(8, 9)), None),
        ("standing", timeline(posture="sitting"), None),
    )
    assert summary["posture_right"] == (6 / 8 + 0) / 2


def test_an_exercise_is_false_only_in_clips_of_something_else():
    summary = summary_of(
        ("squat", timeline(activity="squat"), None),
        ("walk", timeline(activity="squat"), None),
        ("walk", timeline(activity="walk"), None),
        ("mixed", timeline(activity="walk"), None),
    )
    assert summary["exercise_where_none"] == pytest.approx(1 / 3)
    assert summary["walkers_called_walk"] == 0.5


def test_a_walker_who_always_faces_the_radar_is_wrong_when_walking_away():
    time_s = np.arange(100) / 10
    range_m = 7 - np.abs(time_s - 5)
    people = [[Observation(1, (3, y, 0), "walk", None, -math.pi / 2 + 0.1)] for y in range_m]
    errors = facing_errors(Timeline(list(time_s), people), Mount(position_m=(3, 0, 1)))
    assert min(map(len, errors.values())) > 35
    assert errors["towards"] == pytest.approx(0.1)
    assert errors["away"] == pytest.approx(math.pi - 0.1)


def test_a_sample_covers_every_activity_and_mount():
    infos = [
        SequenceInfo(name=f"{a}{h}{n}", subject=None, activity=a, period_s=0.1, labels="", mount=m)
        for n in range(5)
        for h, m in enumerate((None, Mount(tilt_rad=0.2)))
        for a in "abc"
    ]
    assert len({(info.activity, info.mount) for info in even_sample(infos, 6)}) == 6


def test_several_datasets_are_scored_with_and_without_the_mount(cli, tmp_path):
    def labelled(**fields):
        made = sequence(numbers=range(50))
        return replace(made, info=made.info.model_copy(update=fields))

    write_dataset(tmp_path / "one", ABOUT, [labelled(mount=Mount(position_m=(0, 0, 0.8)))])
    write_dataset(tmp_path / "three", ABOUT, [labelled(people=3, file="a$b$_{.csv")])
    folders, report = (tmp_path / "one", tmp_path / "three"), tmp_path / "report"
    status, out, _ = cli("evaluate", "ti", *folders, "--out", report)
    assert status == 0
    assert "With the mount" in out
    numbers = json.loads((report / "scores.json").read_text())
    assert list(numbers["datasets"]) == list(map(str, folders))
    for measures in (numbers["scoreboard"][key] for key in ("with_mount", "without_mount")):
        assert (measures["right_count_one_person"], measures["right_count_groups"]) == (1, 0)
    assert [path.name for path in report.glob("*worst.png")] == ["2-worst.png"]
