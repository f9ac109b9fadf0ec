from dataclasses import replace

import numpy as np
import pytest

from milliflow_training.motion.library import MotionLibrary
from milliflow_training.simulator.actors import Actors
from milliflow_training.simulator.distractors import DISTRACTORS
from milliflow_training.simulator.firmware import NOBODY
from milliflow_training.simulator.observation import POSE_HZ, STANDING, Body, observe
from milliflow_training.simulator.radars import random_radar
from milliflow_training.simulator.scenes import random_scene
from milliflow_training.simulator.surroundings import Surroundings

WALLS = np.array(
    [(-1, 0, 0, 4), (1, 0, 0, 1.5), (0, 1, 0, 9), (0, -1, 0, 1), (0, 0, -1, 0), (0, 0, 1, 3.0)]
)
QUIET = Surroundings(WALLS, np.zeros(6), np.empty((0, 3)), np.empty(0), 0.0)


@pytest.fixture(scope="module")
def actors():
    return Actors(MotionLibrary(None), 4, np.random.default_rng(0))


def watch(firmware, speed_mps, room=QUIET, **settings):
    """Someone who glides straight away from a clean radar, from 2.5 m."""
    rng = np.random.default_rng(1)
    clean = {
        "rate_hz": 10.0, "height_m": 1.1, "tilt_rad": 0.0, "has_doppler": True, "points": 30.0,
        "wrong_angle": 0.0, "false_alarms": 0.0, "removes_static": True, "doppler_step_mps": 0.1,
        "doppler_bins": 64, "max_range_m": 10.0, "azimuth_limit": 0.95,
    }  # fmt: skip
    radar = random_radar(rng, firmware, needs_elevation=True)._replace(**clean | settings)
    ahead = 2.5 + speed_mps * np.arange(POSE_HZ) / POSE_HZ
    joints = STANDING + ahead[:, None, None] * (0, 1, 0)
    return observe([Body(joints, tremor_mps=0.0)], POSE_HZ, radar, room, rng)


@pytest.mark.parametrize("firmware", ["range_doppler", "dense"])
def test_points_lie_on_the_body_and_recede_at_its_speed(firmware):
    seen = watch(firmware, 0.8)
    ahead = np.repeat(seen.joints[0, :, 1, 1], np.diff(seen.offsets))
    assert len(seen.cloud) > 50
    assert np.median(seen.cloud[:, 1] - ahead) == pytest.approx(-0.08, abs=0.12)
    assert np.median(seen.cloud[:, 3]) == pytest.approx(0.78, abs=0.1)
    assert len(watch(firmware, 0.0).cloud) == 0


def test_a_speed_past_the_limit_wraps_round():
    assert np.median(watch("range_doppler", 1.2, doppler_bins=16).cloud[:, 3]) == pytest.approx(
        -0.4, abs=0.11
    )


def test_a_wall_gives_ghosts_at_the_mirror_image():
    seen = watch("dense", 0.8, replace(QUIET, reflection=np.eye(6)[1]), sensitivity=50.0)
    ghosts = seen.cloud[seen.owner == NOBODY]
    assert (ghosts[:, 0] > 1.5).mean() > 0.2
    assert np.linalg.norm(ghosts[:, :3], axis=1).min() > 2.7


def test_a_radar_with_no_elevation_or_doppler_gives_none():
    frames = list(watch("dense", 0.8, has_elevation=False, has_doppler=False).frames())
    assert sum(len(frame.xyz) for frame in frames) > 50
    assert all(frame.doppler is None and not frame.xyz[:, 2].any() for frame in frames)


@pytest.mark.parametrize("seed", range(12))
def test_any_scene_is_finite_and_repeatable(actors, seed):
    def draw():
        rng = np.random.default_rng(seed)
        return random_scene(actors, random_radar(rng), 3, rng, distractors=[DISTRACTORS[seed % 4]])

    scene = draw()
    assert np.isfinite(scene.observation.cloud[:, :3]).all()
    assert scene.observation.owner.max(initial=NOBODY) < len(scene.centres)
    np.testing.assert_array_equal(scene.observation.cloud, draw().observation.cloud)


def test_people_in_file_keep_close_and_those_who_leave_end_out_of_view(actors):
    rng = np.random.default_rng(5)
    radar = random_radar(rng)._replace(tilt_rad=0.0)
    first, second = random_scene(actors, radar, 20, rng, people=2, layout="file").centres
    assert 0.4 < np.median(np.linalg.norm(first - second, axis=1)) < 1.1
    scene = random_scene(actors, radar, 60, rng, people=1, layout="leaving")
    assert scene.room.in_view(radar, scene.centres[0, [0, -1]]).tolist() == [True, False]


@pytest.mark.parametrize("seed", range(20))
def test_distorted_points_keep_their_form(seed):
    rng = np.random.default_rng(seed)
    radar = random_radar(rng)._replace(has_doppler=True, has_intensity=True)
    joints = STANDING + np.outer(np.arange(60) / 60, (0, 1, 0))[:, None] + (0, 2, 0)
    seen = observe([Body(joints)], 60, radar, Surroundings.random(radar, rng), rng, distorted=True)
    assert len(seen.offsets) == seen.joints.shape[1] + 1 and (np.diff(seen.offsets) >= 0).all()
    assert seen.offsets[-1] == len(seen.cloud) == len(seen.owner)
    assert np.isfinite(seen.cloud).all() and (seen.cloud[:, 1] >= 0).all()
    assert radar.has_elevation or not seen.cloud[:, 2].any()
