import numpy as np
import pytest

from milliflow import Frame, Pipeline


@pytest.mark.parametrize(("size_m", "moving"), [(3.0, True), (0.7, False)])
def test_one_velocity_all_over_the_room_is_the_radars_own_and_in_one_place_a_persons(
    size_m, moving
):
    xyz = np.random.default_rng(0).uniform(-size_m, size_m, (40, 3)) * (1, 1, 0.3) + (0, 4, 0)
    doppler = (xyz @ (0.3, -0.8, 0) / np.linalg.norm(xyz, axis=1)).round(1)
    with Pipeline.load("ti") as pipeline:
        results = [pipeline.step(Frame(n / 10, xyz, doppler=doppler)) for n in range(20)]
        results += [pipeline.step(Frame(n / 10, xyz[:0])) for n in range(20, 50)]
    assert (results[19].state == "fault") == moving
    assert not (moving and any(result.people for result in results[1:]))
    assert results[-1].state != "fault"


def test_one_quick_point_among_static_clutter_is_no_motion_of_the_radar():
    xyz = np.random.default_rng(0).uniform(-3, 3, (200, 3)) * (1, 1, 0.3) + (0, 4, 0)
    doppler = np.r_[2.5, np.zeros(199)]
    with Pipeline.load("ti") as pipeline:
        results = [pipeline.step(Frame(n / 10, xyz, doppler=doppler)) for n in range(20)]
    assert "fault" not in {result.state for result in results[1:]}
