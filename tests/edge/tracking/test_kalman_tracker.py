import math

import pytest

from tests.edge.room.scripted import Actor, Stage


@pytest.mark.parametrize(("missed_s", "tracks"), [(0.1, 2), (0.5, 1)], ids=["companion", "limb"])
def test_with_no_doppler_a_body_beside_another_must_be_detected_in_most_frames(missed_s, tracks):
    stage = Stage()
    person, beside = (Actor(x, 2, doppler_mps=math.nan) for x in (0, 0.6))
    stage.play(1, person)
    for _ in range(10):
        stage.play(0.5, person, beside)
        stage.play(missed_s, person)
    assert len(stage.tracking.people) == tracks
