from dataclasses import replace

import numpy as np
import pytest

from milliflow_training.simulator.ti_radar import Echoes, Profile, detect

SILENCE = Echoes(np.empty((0, 3)), np.empty(0, complex), np.empty(0))


def reflector(xyz, radial_mps):
    return Echoes(np.array([xyz], float), np.ones(1, complex), np.array([radial_mps], float))


@pytest.mark.parametrize("seed", range(12))
def test_a_reflector_is_found_at_its_place_and_speed_whatever_the_settings(seed):
    rng = np.random.default_rng(seed)
    profile = replace(Profile.random(rng), points=3, noise=0.0)
    xyz, speed = rng.uniform((-1, 2, -0.8), (1, 4, 0.8)), rng.choice([-1, 1]) * rng.uniform(1, 2)
    (frame,) = detect(profile, [reflector(xyz, speed)], [SILENCE], rng)
    assert np.linalg.norm(frame.xyz[0] - xyz) < 0.12
    assert frame.doppler[0] == pytest.approx(speed, abs=profile.doppler_step_mps)


@pytest.mark.parametrize("removes_static", [True, False])
def test_furniture_shows_only_to_a_radar_that_keeps_static_echoes(removes_static):
    rng = np.random.default_rng(0)
    profile = replace(
        Profile.random(rng), removes_static=removes_static, static_threshold=1.0, points=3
    )
    (frame,) = detect(profile, [reflector((0, 3, 0), 1.0)], [reflector((0, 2, 0), 0.0)], rng)
    assert (frame.xyz[:, 1] < 2.5).any() != removes_static
