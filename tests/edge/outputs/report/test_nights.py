"""Nights in a bed, from scripted results."""

import csv
import itertools
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliflow.config import Config
from milliflow.outputs.report.snapshots import Snapshot
from milliflow.outputs.report.writer import write_report
from tests.edge.outputs.report.household import Stream, someone
from tests.edge.outputs.rooms import result
from tests.edge.room.scripted import Actor, Stage, lying

BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"
BED = ("--set", 'room.zones.Bed={kind="bed",x_m=[-1,1],y_m=[1,3]}')
ROOM = Config(room={"zones": {"Bed": {"kind": "bed", "x_m": (-1, 1), "y_m": (1, 3)}}})
WHERE = {"bed": [0], "up": [3], "out": [], "both": [0, 0.5], "one": [0, 3]}


def script(start_s, *plan, zones=()):
    """A result a minute. `plan` has what holds, and then for how many minutes, in turn."""
    stream, time_s, first_id = Stream(60), start_s, 1
    for what, minutes in zip(plan[::2], plan[1::2], strict=True):
        if what == "fault":
            yield stream.result(time_s, fault="unplugged")
            first_id += 2
        for minute in range(minutes * (what in WHERE)):
            people = [
                someone(first_id + n, x=x, zones=list(zones) * (x < 1))
                for n, x in enumerate(WHERE[what])
            ]
            yield stream.result(time_s + 60 * minute, *people)
        time_s += 60 * minutes


def at(day, hour, month=1):
    return datetime(2027, month, day, hour).timestamp()


def minutes(folder):
    """Each night's name, time in bed, exits, longest absence and unknown time."""
    with (folder / "nights.csv").open() as file:
        return [
            (night, float(in_bed) / 60, int(exits), away and float(away) / 60, float(unknown) / 60)
            for night, _, in_bed, exits, away, unknown, *_ in list(csv.reader(file))[1:]
        ]


def test_a_night_leaves_out_naps_and_brief_stays_wherever_the_bed_was_given(report, time_zone):
    time_zone(BERLIN)
    day = ("out", 60, "bed", 90, "out", 330, "bed", 30, "up", 15)  # A nap, and bed at 20:00.
    night = ("bed", 315, "up", 5, "out", 15, "bed", 275, "up", 10, "bed", 55, "out", 200)
    written = report(script(at(4, 12), *day, *night), *BED)
    assert minutes(written.folder) == [("2027-01-04", 675, 4, 20, 0)]
    assert "2027-01-04 Bed 11 h 15 min 4 20 min none 20:00 to 08:00" in written.text
    rows = written.rows("nights")
    assert rows == [f"2027-01-04,Bed,40500.0,4,1200.0,0.0,{at(4, 20)},{at(5, 8)},"]
    assert report(script(at(4, 12), *day, *night, zones=["Bed"]), *BED).rows("nights") == rows
    assert report(script(at(4, 12), *day, *night, zones=["Bed"])).rows("nights") == []


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        (("bed", 100, "fault", 30, "bed", 470), (570, 1, "", 30)),
        (("bed", 101, "gap", 29, "bed", 470), (570, 1, "", 30)),
        (("bed", 100, "up", 5, "fault", 60, "up", 5, "bed", 430), (530, 2, 10, 60)),
        (("bed", 100, "fault", 1, "out", 99, "bed", 400), (500, 1, "", 100)),
        (("bed", 100, "fault", 1, "out", 499), (100, 0, "", 500)),
        (("both", 100, "one", 50, "both", 450), (600, 3, "", 0)),
        (("up", 600), (0, 0, "", 0)),
        (("fault", 600), (0, 0, "", 600)),
    ],
    ids=["fault", "gap", "away", "not found again", "lost", "shared", "never in bed", "dead"],
)
def test_time_that_was_not_seen_is_neither_in_bed_nor_an_absence(report, plan, expected):
    written = report(script(at(4, 21), *plan, "out", 5), *BED)
    assert minutes(written.folder) == [("2027-01-04", *expected)]


def test_someone_who_stays_in_bed_has_local_days_through_a_change_of_the_clocks(report, time_zone):
    time_zone(BERLIN)
    written = report(script(at(27, 12, month=3), "bed", 23 * 60 + 12 * 60 + 1), *BED)
    assert minutes(written.folder) == [
        ("2027-03-27", 23 * 60, 0, "", 0),
        ("2027-03-28", 12 * 60, 0, "", 7 * 60),
    ]
    assert "12:00 to 00:00, not seen to get up" in written.text


def test_a_clock_that_steps_back_does_not_split_the_night(report):
    before, after = script(at(4, 21), "bed", 181), script(at(5, 0) - 2, "bed", 421, "up", 1)
    ((night, in_bed, *rest),) = minutes(report([*before, *after], *BED).folder)
    assert (night, round(in_bed), *rest) == ("2027-01-04", 601, 1, "", 0)


def test_a_morning_with_nobody_in_bed_is_no_night_but_a_trial_by_day_is(report):
    assert report(script(at(4, 9), "up", 30), *BED).rows("nights") == []
    written = report(script(at(4, 15), "bed", 2, "up", 1, "bed", 3, "up", 1), *BED)
    assert [row[:4] for row in minutes(written.folder)] == [("2027-01-04", 5, 2, 1)]


def test_exits_are_those_that_the_room_reports(tmp_path):
    stage, results = Stage(room=ROOM.room), []

    def play(seconds, actor):
        for step in range(round(seconds * 10)):
            stage.play(0.1, actor.after(step / 10))
            made = result(*stage.last.people, events=stage.last.events, points=0)
            results.append(
                Snapshot.model_validate(made).model_copy(update={"time_s": stage.time_s})
            )

    for in_bed_s, away_s in ((70, 5), (10, 2), (65, 3)):
        play(3, Actor(-3, 2, vx=1))
        play(in_bed_s, lying(0, 2, z=0, doppler_mps=0.07))
        play(3, Actor(0, 2, vx=-1))
        play(away_s, Actor(-3, 2))
    write_report(results, tmp_path / "out", "night", ROOM)
    ((night, in_bed, exits, away, unknown),) = minutes(tmp_path / "out")
    assert (night, exits, unknown) == ("1", len(stage.told("bed_exit")), 0) and exits == 2
    assert (60 * in_bed, 60 * away) == pytest.approx((139, 27), abs=2)


@given(
    st.lists(st.tuples(st.sampled_from([*WHERE, "fault", "gap"]), st.integers(1, 40)), max_size=30)
)
def test_a_night_has_all_the_time_in_bed_and_its_parts_fit(tmp_path_factory, plan):
    flat = ("up", 2, *itertools.chain(*plan), "up", 2)
    results = list(script(0, *flat, zones=["Bed"]))
    folder = tmp_path_factory.mktemp("night") / "out"
    summary = write_report(map(Snapshot.model_validate, results), folder, "night", ROOM)
    ((_, in_bed, exits, away, unknown),) = minutes(folder)
    assert 60 * in_bed == pytest.approx(sum(one.duration_s for one in summary.zones.values()))
    assert summary.outage_s - 1e-3 <= 60 * unknown
    assert 60 * (in_bed + (away or 0) + unknown) <= summary.duration_s + 1e-3
    assert exits or not away
