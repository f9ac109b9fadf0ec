"""Posture and falls through the real pipeline, with the network's estimates scripted."""

import json
import logging
from dataclasses import replace

import numpy as np
import pytest

from milliflow import Frame, Pipeline
from milliflow.body.falls import FallMeter
from milliflow.body.points import PointStatistics
from milliflow.body.posture import PostureFilter
from milliflow.body.skeleton import PARTS
from milliflow.config import Config
from milliflow.frames import Fault
from milliflow.inference.network import Estimate
from milliflow.results import POSTURES
from milliflow.session import Session
from milliflow.tracking.tracker import TrackedPerson
from tests.edge.outputs.test_metrics import scrape
from tests.scenes import stream, write_csv


def certainly(posture):
    return np.array([0.96 if name == posture else 0.01 for name in POSTURES[:-1]], np.float32)


class Actor:
    """Stands in for what the network would say of a person who does these things."""

    def __init__(self, pipeline, *, fall_output=True):
        self.pipeline, self.results, self._number = pipeline, [], 0
        self.posture, self.rise_mps, self.heading, self.activity = "standing", 0.0, (0, -1), None
        self.fall, self._fall_output, self._drop_m = 0.0, fall_output, 0.0
        self._run, pipeline.inference.run = pipeline.inference.run, self._estimates

    def _estimates(self):
        scripted = {"posture": certainly(self.posture), "heading": np.float32(self.heading)}
        scripted["fall"] = np.float32([self.fall]) if self._fall_output else None
        classes = np.array(self.pipeline.bundle.manifest.classes)
        scripted["activity"] = np.float32(classes == (self.activity or "stand_still"))
        rise = np.float32([0, 0, self.rise_mps / 10])
        return {
            id_: one._replace(flow=None if one.flow is None else 0 * one.flow + rise, **scripted)
            for id_, one in self._run().items()
        }

    def does(self, seconds, posture, rise_mps=0.0, fall=0.0, *, silent=False):
        self.posture, self.rise_mps, self.fall = posture, rise_mps, fall
        numbers = range(self._number, self._number + round(seconds * 10))
        self._number = numbers.stop
        for frame in stream(numbers, seed=numbers.start):
            self._drop_m -= rise_mps / 10
            shown = replace(frame, xyz=frame.xyz - (0, 0, self._drop_m))
            if silent:
                shown = Frame(frame.time_s, np.empty((0, 3)), number=frame.number)
            self.results += filter(None, [self.pipeline.step(shown)])
        return self.results[-1]

    def arrives(self):
        self.activity = "squat"
        self.does(3, "standing")
        self.activity = None

    def falls(self):
        self.arrives()
        self.does(0.8, "crouching", -1.2)
        self.does(1.5, "lying", fall=0.9)
        return self.does(6, "lying")

    def skips(self, seconds):
        self._number += round(seconds * 10)

    def events(self, *types):
        return [one for result in self.results for one in result.events if one.type in types]


@pytest.fixture
def pipeline():
    with Pipeline.load("ti") as pipeline:
        yield pipeline


@pytest.fixture
def actor(pipeline):
    return Actor(pipeline)


@pytest.mark.parametrize("fall_output", [True, False], ids=["learned", "older bundle"])
def test_a_fall_is_reported_once_and_ends_when_the_person_stands(pipeline, fall_output):
    actor = Actor(pipeline, fall_output=fall_output)
    down = actor.falls()
    [person] = down.people
    assert (down.fallen, person.posture, person.heading_rad) == ((person.id,), "lying", None)
    actor.does(3, "sitting", 0.1)
    assert actor.does(1, "standing", 0.66).fallen
    up = actor.does(3, "standing")
    fall, got_up = actor.events("fall", "got_up")
    assert 3.5 < fall.time_s < 5 and 0.7 <= fall.as_json()["confidence"] <= 1
    assert (got_up.ends, got_up.cause, up.fallen) == (fall.id, None, ())
    assert up.people[0].heading_rad == pytest.approx(-np.pi / 2)


@pytest.mark.parametrize(
    "moves",
    [
        [(8, "lying", 0.0)],
        [(0.6, "crouching", -1.0), (4, "crouching", 0.0)],
        [(6, "crouching", -0.15), (3, "lying", 0.0)],
        [(0.6, "crouching", -0.9), (5, "sitting", 0.0), (3, "lying", -0.08)],
    ],
    ids=["no drop", "no lying", "slowly", "by way of sitting"],
)
def test_with_an_older_bundle_a_fall_needs_both_the_drop_and_lying(pipeline, moves):
    actor = Actor(pipeline, fall_output=False)
    actor.arrives()
    for move in moves:
        actor.does(*move)
    actor.does(7, moves[-1][1])
    assert not actor.events("fall")


def test_posture_lasts_through_a_silence_whatever_the_network_drifts_to(actor):
    actor.arrives()
    actor.does(1, "sitting", -0.4)
    actor.does(2.5, "sitting", silent=True)
    assert actor.does(15, "lying", silent=True).people[0].posture == "sitting"


def test_someone_who_was_never_seen_to_walk_or_rise_is_not_called_standing(actor):
    assert actor.does(10, "standing").people[0].posture == "unknown"


@pytest.mark.parametrize(("sureness", "stands"), [(0.98, True), (0.75, False)])
def test_someone_at_rest_is_standing_only_while_the_network_is_sure_of_it(sureness, stands):
    posture, points = PostureFilter(), PointStatistics()
    for speed_mps, chance in [(1.0, 0.98)] * 20 + [(0.0, sureness)] * 100:
        tracked = TrackedPerson(1, False, np.zeros(3), np.array([speed_mps, 0, 0]), np.empty(0))
        probabilities = np.array([chance, 1 - chance, 0, 0, 0])
        posture.update(probabilities, tracked, points, None, 0.1, understood=False)
    assert (posture.posture == "standing") is stands


def test_a_sitters_echo_off_the_floor_is_not_lying():
    posture, points = PostureFilter(), PointStatistics()
    tracked = TrackedPerson(1, False, np.zeros(3), np.zeros(3), np.empty(0))
    for frame in range(200):
        drop_m = 0.25 if frame < 50 else 0.9
        posture.update(np.eye(5)[1], tracked, points, drop_m, 0.1, understood=frame < 20)
    assert posture.posture == "sitting"


def test_silence_is_not_getting_up(actor):
    actor.falls()
    assert actor.does(10, "standing", silent=True).fallen


def test_a_fall_stays_open_through_a_fault_and_a_gap_until_it_is_cleared(actor):
    fallen = actor.falls().fallen
    actor.results += [actor.pipeline.flush(), actor.pipeline.fault(12.0, "unplugged")]
    assert json.loads(json.dumps(actor.results[-1].as_json()))["fallen"] == list(fallen)
    for seconds in (4000, 4000, -8000):  # Longer than the hold, and then a clock that starts again.
        actor.skips(seconds)
        after = actor.does(3, "standing", silent=True)
        assert after.fallen == tuple(person.id for person in after.people) == fallen
        assert after.people[0].posture == "lying"
    assert not actor.events("left", "got_up")

    actor.pipeline.clear_falls(person=99)
    assert actor.does(1, "lying").fallen == fallen
    actor.pipeline.clear_falls()
    assert not actor.does(3, "lying").fallen
    assert [(one.type, one.cause) for one in actor.events("fall", "got_up")] == [
        ("fall", None),
        ("got_up", "cleared"),
    ]


def test_a_stream_that_ends_while_a_fall_waits_reports_it(actor):
    actor.arrives()
    actor.does(0.8, "crouching", -1.2)
    assert not actor.does(1.5, "lying", fall=0.9).fallen
    assert "fall" in [event.type for event in actor.pipeline.flush().events]


def test_a_stop_ends_no_fall_and_a_new_stream_has_none(actor):
    assert actor.falls().fallen
    actor.pipeline.flush()
    assert not {"got_up", "left"} & {event.type for event in actor.pipeline.room.events.stop()}
    assert not actor.does(2, "lying").fallen


def test_no_side_is_named_while_the_heading_is_uncertain(actor):
    actor.activity = "left_front_lunge"
    assert actor.does(4, "standing").people[0].activity == "left_front_lunge"
    actor.heading = (0, 0.1)
    [person] = actor.does(2, "standing").people
    assert (person.activity, person.heading_rad) == ("unknown", None)
    actor.activity = "squat"
    assert actor.does(4, "standing").people[0].activity == "squat"


@pytest.mark.parametrize(
    ("activity", "facing", "degrees"),
    [("walk", (1, 0), 45), ("walk", (0, -1), None), ("squat", (1, 0), 0)],
    ids=["after a turn", "backwards", "not at a walk"],
)
def test_a_walkers_heading_takes_in_their_direction_of_travel(actor, activity, facing, degrees):
    actor.activity, actor.heading = activity, facing
    for frame in stream(range(30), velocity=(0, 1, 0)):
        result = actor.pipeline.step(frame)
    [person] = result.people
    expected = None if degrees is None else pytest.approx(np.radians(degrees), abs=0.1)
    assert person.heading_rad == expected


def test_a_source_with_no_elevation_has_no_posture_and_says_so_once(actor, caplog):
    with caplog.at_level(logging.WARNING):
        for frame in stream(range(80), velocity=(0.3, 0, 0)):
            result = actor.pipeline.step(replace(frame, xyz=frame.xyz * (1, 1, 0)))
    assert [(person.posture, person.heading_rad) for person in result.people] == [(None, None)]
    assert result.blind == result.as_json()["blind"] == "the source has no elevation"
    assert caplog.text.count("Falls cannot be seen: the source has no elevation") == 1


def test_a_region_that_drops_every_point_is_no_all_clear():
    with Pipeline.load("ti", Config(region={"y_m": (6, 8)})) as pipeline:
        results = list(filter(None, map(pipeline.step, stream(range(100)))))
    assert (results[-1].state, results[-1].blind) == (
        "empty",
        "the region drops nearly every point",
    )


def test_a_few_points_that_jitter_in_place_are_never_active(actor):
    rng, actor.activity = np.random.default_rng(0), "boxing"
    actor.does(4, "standing")
    for n in range(40, 140):
        xyz = rng.normal((0, 2, 0.2), 0.03, (3, 3))
        frame = Frame(n / 10, xyz, np.ones(3), rng.choice((-0.07, 0.07), 3), n)
        [person] = actor.pipeline.step(frame).people
        assert n < 100 or (person.state, person.activity) == ("still", "unknown")


@pytest.mark.parametrize("rate_hz", [4, 10, 30])
def test_the_drop_is_found_at_any_frame_rate(rate_hz):
    meter, chances, torso = FallMeter(), [], np.float32([np.array(PARTS) == "torso"])
    for rise_mps, posture in ((0.0, "standing"), (-1.0, "crouching"), (0.0, "lying")):
        flow = np.float32([[0, 0, rise_mps / rate_hz]])
        estimate = Estimate(flow, part=torso, posture=certainly(posture))
        chances.append(max(meter.update(estimate, 1, 1 / rate_hz) for _ in range(rate_hz)))
    assert chances[:2] == [0, 0] and chances[2] > 0.5


def test_a_session_clears_a_fall_during_a_fault_and_counts_it(tmp_path):
    path, out = write_csv(tmp_path / "in.csv", stream(range(110))), tmp_path / "out.jsonl"
    with Session(path, Config(metrics={"port": 0}), [out]) as session:
        actor, frames, seen = Actor(session.pipeline), list(session.feed), []

        def readings(_):
            for frame in frames:
                actor.fall = 0.9 * (36 <= frame.number < 50)
                actor.posture = "lying" if frame.number >= 36 else "standing"
                yield frame
            seen.append(scrape(session.metrics.url))
            yield Fault(11.0, "unplugged")
            seen.append(scrape(session.metrics.url))
            session.clear_falls()
            yield None
            seen.append(scrape(session.metrics.url))

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(type(session.feed), "__iter__", readings)
            list(session)
    keys = ("falls_total", "falls_open", "people lying", "faults_total")
    assert [[values.get(key) for key in keys] for values in seen] == [
        [1, 1, 1, 0],
        [1, 1, None, 1],
        [1, None, None, 1],  # A fault cannot rule a fall out.
    ]
    last = json.loads(out.read_text().splitlines()[-1])
    endings = [(event["type"], event["cause"]) for event in last["events"]]
    assert (last["state"], endings) == ("fault", [("got_up", "cleared"), ("left", "fault")])
