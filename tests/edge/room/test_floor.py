import math

import numpy as np
import pytest

from milliflow.config import Mount
from milliflow.inference.features import WALKER_HEIGHT_M
from milliflow.room.floor import Floor
from milliflow.room.state import FloorState
from tests.edge.room.scripted import Actor, Stage


def mount(height_m, tilt_deg, **more):
    return Mount(position_m=(0, 0, height_m), tilt_rad=math.radians(tilt_deg), **more)


def walk(floor, true, seconds, seed=0):
    """To and fro, as a radar at `true` sees it, in the axes of the floor's given mount."""
    rng, given = np.random.default_rng(seed), floor.given.room_from_sensor
    for step in range(round(seconds * 10)):
        place = np.array((rng.uniform(-1, 1), 1.5 + abs(step / 10 % 7 - 3.5), WALKER_HEIGHT_M))
        seen = (place - true.position_m) @ true.room_from_sensor[:, :3]
        x, y, z = given[:, :3] @ seen + given[:, 3]
        floor.add_walker(x, y, z + rng.normal(0, 0.15), 0.1)


@pytest.mark.parametrize("seed", range(12))
def test_twenty_seconds_of_walking_give_the_tilt_and_the_height_in_any_axes(seed):
    rng = np.random.default_rng(seed)
    true = mount(rng.uniform(0.8, 2.6), rng.uniform(-5, 35))
    given = Mount(
        position_m=(1, -2, rng.uniform(0, 2)),
        yaw_rad=rng.uniform(-3, 3),
        tilt_rad=rng.uniform(0, 0.4),
    )
    floor = Floor(given if seed % 2 else Mount(), FloorState())
    walk(floor, true, 19)
    assert floor.learnt is None
    walk(floor, true, 2)
    assert floor.learnt.tilt_rad == pytest.approx(true.tilt_rad, abs=math.radians(3))
    assert floor.learnt.position_m[2] == pytest.approx(true.position_m[2], abs=0.15)


@pytest.mark.parametrize(
    ("given", "wrong"), [((1.1, 3), False), ((2, 15), True), ((1, 20), True), ((0, 0), False)]
)
def test_a_given_mount_is_used_unless_the_walkers_clearly_contradict_it(given, wrong):
    floor = Floor(mount(*given), FloorState())
    assert floor.pose == floor.given
    walk(floor, mount(1, 0), 21)
    assert floor.contradicts_mount == wrong
    assert floor.pose == (floor.given if given[0] and not wrong else floor.learnt)
    assert (floor.mismatch or "").count("m up and tilted") == 2 * wrong


@pytest.mark.parametrize(("tilt_deg", "kept"), [(15, False), (90, True)])
def test_a_provisional_mount_counts_as_unknown_until_it_is_checked(tilt_deg, kept):
    floor = Floor(mount(2, tilt_deg, provisional=True), FloorState())
    assert floor.pose == mount(0, tilt_deg * kept)
    assert floor.walker_height(0, 2) is None
    walk(floor, mount(2, tilt_deg), 21)
    assert floor.pose.position_m[2] == 2 and floor.pose.tilt_rad == floor.given.tilt_rad


def test_a_radar_that_is_aimed_anew_is_learnt_again_at_once():
    floor = Floor(Mount(), FloorState())
    walk(floor, mount(2, 5), 400)
    walk(floor, mount(2, 25), 41)
    assert floor.learnt.tilt_rad == pytest.approx(math.radians(25), abs=0.06)


@pytest.mark.parametrize(("spread_m", "learns"), [(0.5, True), (0.04, False)])
def test_only_something_tall_teaches_the_floor(spread_m, learns):
    stage = Stage()
    for leg in range(8):
        stage.play(
            4, Actor(0, 1.5 + 4 * (leg % 2), vy=1 - 2 * (leg % 2), z=-0.5, spread_m=spread_m)
        )
    learnt = stage.room.floor.learnt
    assert (learnt and learnt.position_m[2]) == (pytest.approx(1.55, abs=0.02) if learns else None)
