"""The shipped detector behind the whole pipeline, on real recordings and simulated rooms."""

import numpy as np
import pytest

import milliflow
from milliflow import Config, Frame, InputError, Pipeline
from milliflow.engines.golden import check_golden
from milliflow.streams import to_results
from milliflow.tracking.detector import DetectorModel
from tests.scenes import stream


def run(frames):
    with Pipeline.load("ti") as pipeline:
        return list(to_results(frames, pipeline))


def counts(frames):
    return np.array([len(result.people) for result in run(frames)])


def test_it_gives_its_golden_outputs():
    bundle, engine, _ = DetectorModel.load(Config())
    assert check_golden(engine, bundle, "fp32") < 1e-4


def test_a_person_model_is_refused_as_a_detector():
    with pytest.raises(InputError, match="not a person detector"):
        Pipeline.load("ti", Config(detector="ti"))


@pytest.mark.parametrize("doppler", [True, False])
def test_flickering_furniture_and_false_alarms_are_nobody(doppler):
    rng, box = np.random.default_rng(3), ((-3, 0.8, -1), (3, 6, 1.5))
    fixed, chance = rng.uniform(*box, (60, 3)), rng.uniform(0.3, 1, 60)
    frames = []
    for number in range(600):
        seen, strays = fixed[rng.random(60) < chance], rng.uniform(*box, (rng.poisson(0.3), 3))
        speeds = np.r_[np.zeros(len(seen)), rng.uniform(-2, 2, len(strays))]
        xyz = np.r_[seen + rng.normal(0, 0.02, seen.shape), strays]
        frames.append(Frame(number / 10, xyz, None, speeds if doppler else None, number))
    assert not counts(frames).any()


def test_points_far_beyond_the_grid_do_not_disturb_a_person():
    far = np.float32([[0, 2 + 0.16 * 128, 0], [900, 900, 0]])
    walk = stream(range(30), velocity=(0, 0.5, 0))
    frames = [Frame(f.time_s, np.r_[f.xyz, far], None, np.r_[f.doppler, 0, 0]) for f in walk]
    with Pipeline.load("ti", Config(region={"range_m": (0.4, 2000)})) as pipeline:
        (person,) = list(to_results(frames, pipeline))[-1].people
    assert person.position[:2] == pytest.approx((0, 3.45), abs=0.3)


@pytest.mark.parametrize(
    ("name", "people", "from_s"),
    [("still-person", 1, 2), ("fan", 0, 0), ("fan-then-person", 1, 25), ("eight-people", 8, 3)],
)
def test_inputs_that_rules_could_not_count(data, name, people, from_s):
    found = counts(milliflow.read(data / f"inputs/faults/{name}.csv"))
    assert set(found[from_s * 10 :]) == {people}


def test_a_walker_among_strong_ghosts_is_one_person_with_one_id(data):
    results = run(milliflow.read(data / "field/gait/walk/004.csv"))[20:]
    assert {tuple(person.id for person in result.people) for result in results} == {(1,)}


def test_a_moving_radar_is_a_fault_and_not_a_crowd(data):
    results = run(milliflow.read(next((data / "rosbag").glob("*.bag"))))
    assert {result.state for result in results[170:320]} == {"fault"}
    assert "the radar itself is moving" in results[200].cause
    assert {result.state for result in results[:130] + results[-20:]} == {"empty"}
