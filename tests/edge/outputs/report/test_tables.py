import csv
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliflow.outputs.report.segmentation import Segmenter
from milliflow.outputs.report.snapshots import Snapshot
from tests.edge.outputs.report.household import Stream, someone, two_minutes


def test_rows_have_the_times_of_the_events_and_include_what_is_still_going_on(report):
    results = list(two_minutes())
    written = report(results)
    events = [event for result in results for event in result["events"]]
    end_s = {event["ends"]: event["time_s"] for event in events if "ends" in event}

    def expected(*types):
        return [
            f"{one['person']},{one.get('activity') or one.get('zone', '')},"
            f"{float(one['time_s'])},{float(end_s.get(one['id'], 119.9))}"
            for one in events
            if one["type"] in types
        ]

    def first_four(name):
        return sorted(row.rpartition(",")[0] for row in written.rows(name))

    assert first_four("activities") == sorted(expected("activity_started"))
    assert first_four("visits") == sorted(expected("entered", "zone_entered"))
    assert written.rows("activities")[-1] == "3,left_side_lunge,110.1,119.9,3"
    assert written.rows("visits")[-2:] == ["3,,104.0,119.9,end", "3,Exercise mat,108.0,119.9,end"]
    with (written.folder / "events.csv").open() as file:
        rows = [{key: text for key, text in row.items() if text} for row in csv.DictReader(file)]
    assert rows == [{key: str(value) for key, value in event.items()} for event in events]
    header = (written.folder / "activities.csv").read_text().splitlines()[0]
    assert header == "person,activity,start_s,end_s,repetitions"


def test_a_file_that_begins_in_the_middle_of_a_visit_has_that_visit(report):
    stream, person = Stream(), someone(7, activity="squat", zones=["Mat"])
    written = report([stream.result(n, person) for n in range(50, 54)][1:])
    assert written.rows("visits") == ["7,,51.0,53.0,end", "7,Mat,51.0,53.0,end"]
    assert (written.rows("activities"), written.rows("events")) == (["7,squat,51.0,53.0,"], [])


@pytest.mark.parametrize(("break_s", "counts", "rows"), [(2, (4, 9), [4, 5]), (6, (4, 9), [4, 9])])
def test_a_count_that_goes_on_after_a_short_break_is_not_added_twice(report, break_s, counts, rows):
    first, last = counts
    plan = [("squat", 1), ("squat", first), *[("unknown", None)] * break_s]
    plan += [("squat", first), ("squat", last)]
    stream = Stream()
    written = report(
        stream.result(n, someone(activity=name, repetitions=count))
        for n, (name, count) in enumerate(plan)
    )
    assert [int(row.split(",")[-1]) for row in written.rows("activities")] == rows
    assert f"({sum(rows)} repetitions)" in written.printed


def test_no_time_in_a_gap_or_a_fault_counts_as_presence(report):
    stream = Stream()
    written = report(
        [
            stream.result(0, someone(1, activity="walk")),
            stream.result(1, someone(1, activity="walk")),
            stream.result(600, someone(2), cause="gap"),
            stream.result(601, someone(2)),
            stream.result(604, fault="the cable is out"),
            stream.result(661),
        ]
    )
    assert written.rows("visits") == ["1,,0.0,1.0,gap", "2,,600.0,601.0,fault"]
    assert written.rows("activities") == ["1,walk,0.0,1.0,"]
    assert "Gap 0:01 9 min 59 s" in written.text
    assert "Fault 10:01 1 min the cable is out" in written.text
    assert "Occupied    2 s in 2 visits" in written.printed


def test_the_floor_map_gives_a_faults_time_to_nobody(report):
    stream = Stream()
    after = [stream.result(3600 + n, someone(2)) for n in range(3)]
    written = report([Stream().result(0, fault="the cable is out"), *after])
    assert "under 0.1 s 0.1 s 0.3 s 1 s 3 s or more" in written.text


@pytest.mark.parametrize("again_s", [0, 12.5, 1.8e9], ids=["back", "on", "clock set"])
def test_a_second_run_in_one_file_keeps_its_people_apart(report, again_s):
    first, second = Stream(), Stream()
    results = [first.result(10 + n, someone()) for n in range(3)]
    written = report(results + [second.result(again_s + n, someone()) for n in range(2)])
    assert [row.split(",")[:4] for row in written.rows("visits")] == [
        ["1", "", "10.0", "12.0"],
        ["1", "", str(float(again_s)), str(again_s + 1.0)],
    ]
    assert "Occupied    3 s in 2 visits" in written.printed


def test_a_fall_outlasts_a_fault_and_says_how_it_ended(report):
    stream, down = Stream(), {"fallen": True, "posture": "lying"}
    written = report(
        [
            stream.result(0, someone(1)),
            stream.result(1, someone(1, **down)),
            stream.result(2, fault="silent"),
            stream.result(30, someone(1, **down)),
            stream.result(31, someone(1), someone(2, **down)),
            stream.result(32, someone(1), someone(2, **down)),
        ]
    )
    assert "0:01 Person 1 Got up after 30 s" in written.text
    assert "0:31 Person 2 Not seen to get up in the 1 s" in written.text
    assert "Falls       2" in written.printed


def test_a_fall_from_before_the_file_is_listed_once_through_a_step_of_the_clock(report):
    stream, times_s = Stream(), [9, 10, 11, 1.8e9, 1.8e9 + 1]
    results = [stream.result(time_s, someone(fallen=True)) for time_s in times_s]
    written = report([*results[1:], stream.result(1.8e9 + 2, someone())])
    assert "Before 0:10 Person 1 Got up after 3 s" in written.text
    assert "Falls       1" in written.printed


def test_results_with_no_posture_do_not_claim_that_nobody_fell(report):
    stream = Stream()
    written = report(stream.result(n, someone(posture=None, activity=None)) for n in range(3))
    assert "Falls       not known" in written.printed
    assert "none reported" not in written.text


@pytest.mark.parametrize("name", ["=1+1", "+A1", "-2", "@SUM(A1)", " =1"])
def test_a_name_is_never_a_formula(report, name):
    stream = Stream()
    written = report(stream.result(n - 2, someone(activity=name, zones=[name])) for n in range(2))
    assert written.rows("activities") == [f"1,'{name},-2.0,-1.0,"]
    assert written.rows("visits")[1] == f"1,'{name},-2.0,-1.0,end"
    assert all(f",'{name}," in row for row in written.rows("events")[1:])


_PEOPLE = st.dictionaries(
    st.integers(1, 3),
    st.fixed_dictionaries(
        {
            "activity": st.sampled_from(["squat", "unknown", None]),
            "repetitions": st.none() | st.integers(0, 5),
            "zones": st.lists(st.sampled_from("ab"), unique=True),
            "fallen": st.booleans(),
        }
    ),
)
_STEPS = st.lists(
    st.tuples(st.sampled_from([0.1, 0, -0.5, 9, -50, 1e8]), _PEOPLE, st.integers(0, 9)), min_size=1
)


@given(_STEPS)
def test_any_stream_gives_spans_that_nest_and_cover_each_run(steps):
    spans, time_s, stream = [], 0, Stream()
    segmenter = Segmenter(spans.append)
    for step_s, people, dice in steps:
        time_s += step_s
        stream = Stream() if dice == 1 else stream
        listed = [someone(id, **keys) for id, keys in people.items()]
        result = stream.result(time_s, *listed) if dice else stream.result(time_s, fault="x")
        segmenter.add(Snapshot.model_validate_json(json.dumps(result)))
    segmenter.finish()
    by_id = {span.id: span for span in spans}
    for span in spans:
        if span.kind == "fall":
            assert span.duration_s >= 0
            continue
        outer = by_id[span.run if span.visit is None else span.visit]
        assert outer.start_s <= span.start_s <= span.end_s <= outer.end_s
        if span.kind == "run":
            states = [one for one in spans if (one.kind, one.run) == ("room", span.id)]
            assert sum(one.duration_s for one in states) == pytest.approx(span.duration_s)
