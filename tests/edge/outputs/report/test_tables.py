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
    assert "Before 0:10 Person 1 Got up after at least 3 s already down" in written.text
    assert "Falls       1" in written.printed


def reported_late(times_s, fall_s):
    """The last result but two has a fall from `fall_s`, and the last has its end."""
    stream, count = Stream(), len(times_s)
    results = [
        stream.result(time_s, someone(fallen=count - 3 <= n < count - 1))
        for n, time_s in enumerate(times_s)
    ]
    results[-3]["events"][-1]["time_s"] = fall_s
    return results


@pytest.mark.parametrize(
    "times_s",
    [
        range(19),
        range(14, 19),
        [*range(13), *range(1_800_000_000, 1_800_000_007)],
        [*range(13), *range(7)],
    ],
    ids=["plain", "from after the fall", "clock set", "clock restarted"],
)
def test_a_fall_lasts_from_its_own_time_and_not_from_its_report(report, times_s):
    written = report(reported_late(times_s, 10))
    assert "0:10 Person 1 Got up after 8 s fall, confidence 94%" in written.text
    assert 'title="0:10. Person 1. Got up after 8 s' in written.page


def test_an_incident_outlasts_a_restart_that_repeats_event_ids(report):
    stream = Stream()
    results = [stream.result(n, someone(fallen=0 < n < 4, zones=["A"] * (n > 1))) for n in range(5)]
    results[2]["events"][0]["id"] = 2
    written = report(results)
    assert "0:01 Person 1 Got up after 3 s" in written.text and "Falls       1" in written.printed


def test_long_lies_bed_exits_and_inactivity_are_listed(report):
    stream = Stream()
    results = [
        stream.result(
            n,
            someone(1, posture="lying", zones=["Bed"] * (n < 10)),
            someone(2, x=2, fallen=5 <= n < 80),
        )
        for n in range(91)
    ]
    for n, type, person in (
        (12, "bed_exit", 1),
        (65, "long_lie", 2),
        (70, "long_lie", 1),
        (75, "inactive", 1),
    ):
        results[n]["events"].append({"type": type, "time_s": n, "person": person})
    for n in range(65, 91):
        results[n]["long_lie"] = results[n]["fallen"] = [1] * (n >= 70) + [2] * (n < 80)
    written = report(results)
    for fact in (
        "Falls and long lies 2 listed below",
        "0:05 Person 2 Got up after 1 min 15 s fall, long lie, confidence 94%",
        "0:10 Person 1 Not seen to get up in the 1 min 20 s that follow long lie with no fall seen",
        "0:12 Person 1 got out of bed 1:15 Person 1 had not moved",
        "give --config",
    ):
        assert fact in written.text
    assert "Falls       1\nLong lies   2\nBed exits   1\nInactivity  1" in written.printed
    assert {"bed_exit", "long_lie", "inactive"} < {r.split(",")[1] for r in written.rows("events")}
    bed = 'room.zones.Sofa={kind="bed",x_m=[-1,1],y_m=[1,3]}'
    assert report(results, "--set", bed).text.count("in what is now a bed") == 1


@pytest.mark.parametrize(
    ("keys", "people", "reason"),
    [
        ({"blind": "<b>it is foggy"}, [], "<b>it is foggy"),
        ({}, [someone(posture=None)], "the source has no elevation, or the model has no posture"),
        ({"points": []}, [], "the results hold no point at all"),
    ],
    ids=["blind", "no posture", "no points"],
)
def test_results_that_could_not_show_a_fall_give_no_all_clear(report, keys, people, reason):
    stream = Stream()
    written = report(stream.result(n, *people[: n == 7], **keys) for n in range(11))
    assert f"not known. They could not be seen for 10 s of 10 s: {reason}" in written.printed
    assert "Falls Not known" in written.text and f"10 s of 10 s: {reason}" in written.text
    assert "Able to see falls 0%" in written.text and "nobody came" not in written.text


def test_a_short_fault_is_said_beside_the_lack_of_falls(report):
    stream = Stream()
    results = [stream.result(n, fault="unplugged" if n == 5 else None) for n in range(11)]
    assert "none seen. They could not be seen for 1 s of 10 s: unplugged" in report(results).printed
    clean = report(stream.result(n, points=[[0, 1, 0]] * (n == 1)) for n in range(3))
    assert "Falls 0 none reported Sensor up 100%" in clean.text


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
        if span.kind == "incident":
            assert span.duration_s >= 0
            continue
        outer = by_id[span.run if span.visit is None else span.visit]
        assert outer.start_s <= span.start_s <= span.end_s <= outer.end_s
        if span.kind == "run":
            states = [one for one in spans if (one.kind, one.run) == ("room", span.id)]
            assert sum(one.duration_s for one in states) == pytest.approx(span.duration_s)
