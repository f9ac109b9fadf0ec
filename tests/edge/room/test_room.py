"""Several people, presence and events, through the whole pipeline."""

import json

import numpy as np
import pytest

from milliflow import Config, Frame, Pipeline
from milliflow.errors import InputError
from milliflow.streams import to_results
from tests.scenes import body, stream

BED = {"x_m": (-0.5, 0.5), "y_m": (1, 3)}


def actor(numbers, x, seed, velocity=(0, 0, 0)):
    rng, velocity = np.random.default_rng(seed), np.array(velocity)
    return {n: body(rng, velocity * n / 10 + (x, 2, 0), velocity=velocity) for n in numbers}


def scene(length, *actors):
    nothing = (np.empty((0, 3)), np.empty(0), np.empty(0))
    columns = (zip(*(one.get(n, nothing) for one in actors), strict=True) for n in range(length))
    return [Frame(n / 10, *map(np.concatenate, parts), n) for n, parts in enumerate(columns)]


def run(frames, **room):
    with Pipeline.load("ti", Config(room=room)) as pipeline:
        return list(to_results(frames, pipeline))


def test_presence_goes_from_active_through_still_to_empty_at_the_hold_time():
    results = run(scene(130, actor(range(40), 0, 0, velocity=(0.3, 0, 0))), hold_s=8)
    assert [results[n].state for n in (35, 70, 119, 120)] == ["active", "still", "still", "empty"]
    assert (results[110].people[0].activity, results[110].people[0].state) == ("unknown", "still")
    assert [(event.type, event.time_s) for event in results[120].events] == [("left", 12.0)]


def test_a_walk_through_a_zone_gives_paired_events_and_a_speed():
    frames = scene(120, actor(range(60), -3, 0, velocity=(1, 0, 0)))
    results = run(frames, hold_s=2, zones={"bed": BED})
    events = [event for result in results for event in result.events]
    assert [event.id for event in events] == list(range(1, len(events) + 1))
    places = [event for event in events if event.activity is None]
    assert [event.type for event in places] == ["entered", "zone_entered", "zone_left", "left"]
    assert [event.time_s for event in places] == pytest.approx([0.3, 2.5, 3.7, 8], abs=0.25)
    assert sorted(e.ends for e in events if e.ends) == [e.id for e in events if not e.ends]
    line = json.loads(json.dumps(results[30].as_json(), allow_nan=False))
    assert line["people"][0]["zones"] == ["bed"]
    assert line["people"][0]["speed_mps"] == pytest.approx(1, abs=0.35)


def test_a_fault_or_a_gap_is_not_someone_leaving():
    frames = stream(range(40)) + stream(range(80, 90))
    with Pipeline.load("ti") as pipeline:
        results = [*filter(None, map(pipeline.step, frames)), pipeline.fault(9.0, "unplugged")]
    left = [(e.person, e.cause, r.state) for r in results for e in r.events if e.type == "left"]
    assert left == [(1, "fault", "fault")]


@pytest.mark.parametrize("fault", [True, False])
def test_a_break_neither_empties_the_room_nor_lengthens_the_hold(fault):
    frames = scene(200, actor(range(40), 0, 0))
    with Pipeline.load("ti", Config(room={"hold_s": 12})) as pipeline:
        results = list(map(pipeline.step, frames[:80]))
        if fault:
            results += [pipeline.flush(), pipeline.fault(9.0, "unplugged")]
        results += map(pipeline.step, frames[100:])
    after = {result.frame: result for result in results if result}
    assert [after[n].state for n in (100, 159, 160)] == ["still", "still", "empty"]
    assert [person.id for person in after[100].people] == [2 if fault else 1]


def test_a_new_stream_knows_nobody_of_the_last():
    frames = scene(100, actor(range(40), 0, 0))
    with Pipeline.load("ti") as pipeline:
        assert list(to_results(frames[:70], pipeline))[-1].people
        assert {result.state for result in to_results(frames[80:], pipeline)} == {"empty"}


@pytest.mark.parametrize("kind", ["zones", "exclusions"])
@pytest.mark.parametrize("x_m", [(170, 250), (-4, -3)])
def test_a_zone_that_no_point_can_reach_is_refused(kind, x_m):
    config = Config(room={kind: {"Bed": BED | {"x_m": x_m}}}, region={"x_m": (-3, 300)})
    with pytest.raises(InputError, match=f"'Bed' in room.{kind} lies outside"):
        Pipeline.load("ti", config)
