import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.path import Path

from milliflow import InputError, load_config
from milliflow.config.room import Zone
from milliflow.preprocess.polygons import signed_distance
from milliflow.room.zones import Zones

quick = settings(max_examples=60, derandomize=True, deadline=None)
seeds = st.integers(0, 10**6)


@quick
@given(seeds, st.integers(4, 12))
def test_depth_agrees_with_matplotlib_on_star_shaped_polygons(seed, corners):
    rng = np.random.default_rng(seed)
    turns = np.exp(2j * np.pi * (np.arange(corners) + rng.random(corners) / 2) / corners)
    outline = (turns * rng.uniform(0.3, 2, corners)).view(float).reshape(-1, 2)
    outline = Zone(corners_m=outline[:: rng.choice((-1, 1))].tolist()).outline
    edge = np.linspace(outline, np.roll(outline, 1, 0), 400).reshape(-1, 2)
    for point in rng.uniform(-2, 2, (20, 2)):
        found = signed_distance(outline, *point)
        assert (found > 0) == Path(outline).contains_point(point)
        assert abs(found) == pytest.approx(np.linalg.norm(edge - point, axis=1).min(), abs=0.006)


def test_a_zone_is_entered_at_its_edge_and_left_beyond_it():
    zones, inside, seen = Zones({"bed": Zone(x_m=(0, 1), y_m=(0, 1))}), (), []
    for x in (-0.1, 0.05, -0.1, -0.2, -0.1):
        inside = zones.containing(x, 0.5, inside)
        seen.append(bool(inside))
    assert seen == [False, True, True, False, False]


@pytest.mark.parametrize(
    ("zone", "message"),
    [
        ("[room.zones.a]\nx_m = [0, 1]", "either x_m and y_m"),
        (
            "[room.zones.a]\nx_m = [0, 1]\ny_m = [0, 1]\ncorners_m = [[0, 0], [1, 0], [1, 1]]",
            "either",
        ),
        ("[room.zones.a]\ncorners_m = [[0, 0], [1, 1], [2, 2]]", "not in a line"),
        ("[room.zones.a]\ncorners_m = [[0, 0], [1, 1], [1, 0], [0, 1]]", "crosses itself"),
        ('[room.zones." "]\nx_m = [0, 1]\ny_m = [0, 1]', "not blank"),
        ("[room]\nmax_people = 9", "max_people"),
    ],
)
def test_a_bad_room_is_refused_with_the_cause(tmp_path, zone, message):
    (tmp_path / "room.toml").write_text(zone)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "room.toml")
