import csv
import math
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import milliflow
from milliflow.config import Config
from milliflow.frames import Fault
from milliflow.setup.mount import HEIGHT_ERROR_M, TILT_ERROR_DEG, UnusableWalk, learn_mount
from milliflow.setup.walk import Walk
from tests.edge.setup.walks import mount, walk
from tests.scenes import stream


def assert_near(learnt, true):
    assert learnt.position_m[2] == pytest.approx(true.position_m[2], abs=0.2)
    assert math.degrees(learnt.tilt_rad - true.tilt_rad) == pytest.approx(0, abs=4)


@settings(max_examples=6)
@given(
    height_m=st.floats(0.8, 2.5),
    tilt_deg=st.floats(-5, 20),
    yaw_rad=st.floats(-3, 3),
    roll_rad=st.sampled_from([0, math.pi / 2, math.pi]),
    mirror=st.booleans(),
)
def test_the_height_and_tilt_are_found_and_the_rest_is_kept(
    height_m, tilt_deg, yaw_rad, roll_rad, mirror
):
    true = mount(height_m, tilt_deg, roll_rad=roll_rad, mirror=mirror)
    wrong = {"position_m": (4, -2, 9), "tilt_rad": -1.2, "yaw_rad": yaw_rad, "provisional": True}
    learnt = learn_mount(Walk(walk(true), Config(mount=true.model_copy(update=wrong))))
    assert_near(learnt, true)
    rest = learnt.position_m[:2], learnt.yaw_rad, learnt.roll_rad, learnt.mirror, learnt.provisional
    assert rest == ((4, -2), yaw_rad, roll_rad, mirror, False)


@pytest.mark.parametrize(
    ("true", "ends_m"),
    [(mount(2.6, 50), (0.5, 3.5)), (mount(2.7, 90), (-1.7, 1.7)), (mount(1, -40), (1.2, 4.8))],
    ids=["steep", "ceiling", "aimed up"],
)
def test_a_radar_that_is_far_from_level_is_found_too(true, ends_m):
    assert_near(learn_mount(Walk(walk(true, ends_m=ends_m), Config())), true)


def test_a_fault_loses_none_of_the_walk_and_a_tall_walker_means_a_higher_radar():
    frames = walk(mount(1.5, 5), 18)
    seen = Walk([*frames[:90], Fault(9.0, "unplugged"), *frames[90:]], Config())
    usual, tall = learn_mount(seen), learn_mount(seen, 1.95)
    assert_near(usual, mount(1.5, 5))
    assert tall.position_m[2] - usual.position_m[2] == pytest.approx(0.15, abs=0.02)


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (stream(range(120)), "walking for only 0 s"),
        (walk(mount(1, 0), 7), "walking for only [1-7] s"),
        (stream(range(150), velocity=(0.6, 0, 0)), "stays between|walking for only"),
        (walk(mount(1, 0, roll_rad=math.pi / 2), 15), "on its side"),
        ([replace(f, xyz=f.xyz * (1, 1, 0)) for f in stream(range(50))], "no elevation"),
        (stream(range(50), points=0), "saw nothing"),
    ],
    ids=["standing", "brief", "across", "on its side", "flat", "empty"],
)
def test_what_cannot_show_the_mount_is_refused(frames, message):
    with pytest.raises(UnusableWalk, match=message):
        learn_mount(Walk(frames, Config()))


@pytest.mark.parametrize("height_m", ["1.0", "1.5"])
def test_real_walks_are_within_the_errors_that_the_verdict_states(data, height_m):
    folder = data / "field/falls"
    with (folder / "index.csv").open() as index:
        rows = [row for row in csv.DictReader(index) if row["activity"] == "walk"]
    files = [row["file"] for row in rows if (row["subject"], row["height_m"]) == ("p3", height_m)]
    frames = [frame for file in files for frame in milliflow.read(folder / file)]
    joined = [replace(frame, time_s=0.055 * n, number=n) for n, frame in enumerate(frames)]
    learnt = learn_mount(Walk(joined, Config()))
    assert abs(learnt.position_m[2] - float(height_m)) < HEIGHT_ERROR_M
    assert abs(math.degrees(learnt.tilt_rad)) < TILT_ERROR_DEG
