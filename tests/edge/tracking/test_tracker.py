import numpy as np
import pytest

from benchmarks import room_scenes, room_tracking
from milliflow.config import Config
from milliflow.tracking.tracker import Tracker
from tests.scenes import body

NOTHING = np.empty((0, 5), np.float32)


def tracker_with(**room):
    return Tracker(Config(room=room))


def person(rng, centre, points=8):
    xyz, intensity, doppler = body(rng, centre, points)
    return np.column_stack([xyz, doppler, intensity]).astype(np.float32)


def people(rng, *places, points=20):
    return np.concatenate([NOTHING, *(person(rng, (x, y, 0), points) for x, y in places)])


def furniture(rng, centre, points=80):
    """A source of clouds from fixed reflectors, which jitter and come and go."""
    fixed = person(rng, centre, points) * np.float32([1, 1, 1, 0, 1])
    while True:
        cloud = fixed[rng.random(points) < 0.85]
        cloud[:, :3] += rng.normal(0, 0.015, (len(cloud), 3))
        yield cloud


def ids(sightings):
    return [tracked.id for tracked in sightings]


@pytest.mark.parametrize("doppler", [True, False])
@pytest.mark.parametrize("place", [(1.0, 2.0, 0), (-2.0, 3.5, 0)])
@pytest.mark.parametrize("seed", range(3))
def test_clutter_with_ten_times_the_points_does_not_take_the_track(seed, place, doppler):
    rng, tracker = np.random.default_rng(seed), tracker_with()
    clutter, claimed = furniture(rng, place), []
    for index in range(300):
        cloud = np.concatenate([person(rng, (0, 2, 0)), next(clutter)])
        cloud[:, 3] *= 1 if doppler else np.nan
        seen = tracker.update(cloud, 0.1)
        if index >= 10:
            assert ids(seen) == [1]
            assert np.hypot(*(seen[0].position[:2] - (0, 2))) < 0.4
            claimed.append((seen[0].members[:8].mean(), seen[0].members[8:].mean()))
    own, other = np.mean(claimed, 0)
    assert (own > 0.98, other < 0.05) == (True, True)


@pytest.mark.parametrize("doppler", [True, False])
def test_furniture_alone_is_nobody(doppler):
    tracker, clutter = tracker_with(), furniture(np.random.default_rng(0), (1, 3, 0))
    factor = np.float32([1, 1, 1, 1 if doppler else np.nan, 1])
    assert not any(tracker.update(next(clutter) * factor, 0.1) for _ in range(600))


@pytest.mark.parametrize("doppler", [True, False])
def test_flickering_reflectors_and_false_alarms_are_nobody(doppler):
    assert not room_tracking.counts_of(room_scenes.cluttered(3, 1500, doppler=doppler)).any()


def test_faint_motion_that_lasts_in_one_place_is_someone():
    rng, tracker = np.random.default_rng(0), tracker_with()
    clouds = [person(rng, (0, 2, 0), 1) if index % 6 == 0 else NOTHING for index in range(100)]
    assert ids([tracker.update(cloud, 0.1) for cloud in clouds][-1]) == [1]


@pytest.mark.parametrize("step_s", [0.1, 0.25])
def test_a_brisk_walk_with_turns_keeps_one_track(step_s):
    rng, tracker = np.random.default_rng(0), tracker_with()
    errors = []
    for index in range(200):
        x = abs(1.8 * index * step_s % 12 - 6) - 3
        seen = tracker.update(people(rng, (x, 3)), step_s)
        assert ids(seen) == [1]
        errors.append(abs(seen[0].position[0] - x))
    assert np.mean(errors) < 0.25


@pytest.mark.parametrize("strays", [0, 0.3])
@pytest.mark.parametrize("hold_s", [2, 30, 120])
def test_a_silent_person_is_held_for_the_hold_time_and_the_next_gets_a_new_id(hold_s, strays):
    rng, tracker = np.random.default_rng(0), tracker_with(hold_s=hold_s)

    def update(*places):
        noise = people(rng, *rng.uniform((-3, 1), (3, 6), (rng.poisson(strays), 2)), points=1)
        return tracker.update(np.concatenate([people(rng, *places), noise]), 0.1)

    for _ in range(100):
        update((0, 2))
    held = sum(bool(update()) for _ in range(10 * hold_s + 50))
    assert held == pytest.approx(10 * hold_s, abs=2)
    assert [(seen.id, seen.new) for seen in update((0, 2))] == [(2, True)]


def test_a_held_person_who_moves_again_is_the_same():
    rng, tracker = np.random.default_rng(0), tracker_with()
    for places in [[(0, 2)]] * 30 + [[]] * 200 + [[(0.1, 2)]] * 400:
        assert ids(tracker.update(people(rng, *places), 0.1)) == [1]


def test_a_blip_earns_no_hold():
    rng, tracker = np.random.default_rng(0), tracker_with(hold_s=600)
    assert tracker.update(people(rng, (0, 2)), 0.1)
    assert sum(bool(tracker.update(NOTHING, 0.1)) for _ in range(100)) == 25


@pytest.mark.parametrize(("limit", "found"), [(1, 1), (2, 2), (4, 4)])
def test_each_of_several_people_gets_their_own_points(limit, found):
    rng, tracker = np.random.default_rng(0), tracker_with(max_people=limit)
    places = [(-1.5, 2), (0, 2), (1.5, 2), (-1, 4), (1, 4)]
    for _ in range(100):
        seen = tracker.update(people(rng, *places), 0.1)
    assert ids(seen) == list(range(1, found + 1))
    for tracked in seen:
        whose = np.linalg.norm(tracked.position[:2] - places, axis=1).argmin()
        assert np.flatnonzero(tracked.members).tolist() == list(range(20 * whose, 20 * whose + 20))


def test_a_newcomer_takes_the_place_of_someone_long_silent_in_a_full_room():
    rng, tracker = np.random.default_rng(0), tracker_with(max_people=1)
    for places in [[(0, 2)]] * 30 + [[]] * 50 + [[(2, 4)]] * 15:
        seen = tracker.update(people(rng, *places), 0.1)
    assert ids(seen) == [2]


def test_a_walker_who_passes_a_still_person_leaves_them_where_they_are():
    rng, tracker = np.random.default_rng(0), tracker_with()
    for places in [[(0, 3)]] * 30 + [[]] * 50 + [[(x, 2.3)] for x in np.arange(-3, 3, 0.1)]:
        seen = tracker.update(people(rng, *places), 0.1)
    assert ids(seen) == [1, 2]
    np.testing.assert_allclose([s.position[:2] for s in seen], [(0, 3), (2.9, 2.3)], atol=0.3)


@pytest.mark.parametrize("hidden", [5, 15])
def test_an_id_survives_an_occlusion(hidden):
    rng, tracker = np.random.default_rng(0), tracker_with()
    for index, x in enumerate(np.arange(-3.5, 3.5, 0.1)):
        seen = tracker.update(
            people(rng, (x, 3), points=0 if 0 <= index - 30 < hidden else 20), 0.1
        )
        assert ids(seen) == [1]
    assert seen[0].position[0] == pytest.approx(3.4, abs=0.3)


def test_an_id_survives_sparse_frames():
    rng, tracker = np.random.default_rng(0), tracker_with()
    for index, x in enumerate(np.arange(-3, 3, 0.06)):
        cloud = people(rng, (x, 3), points=20 if index < 15 else rng.poisson(1))
        assert ids(tracker.update(cloud, 0.1)) == [1]


@pytest.mark.parametrize("seed", range(3))
def test_ids_survive_a_simulated_crossing(seed):
    assert room_tracking.keeps_ids(seed)


@pytest.mark.parametrize(("in_step", "count"), [(True, 1), (False, 2)])
def test_a_weaker_copy_further_off_is_a_ghost_only_if_it_moves_in_step(in_step, count):
    rng, tracker = np.random.default_rng(0), tracker_with()
    for index in range(100):
        real, other = person(rng, (0, 2, 0), 30), person(rng, (2.5, 3, 0), 10)
        real[:, 3] = np.sin(index / 3) + rng.normal(0, 0.2, 30)
        other[:, 3] = np.sin(index / (3 if in_step else 1.7)) + rng.normal(0, 0.2, 10)
        seen = tracker.update(np.concatenate([real, other]), 0.1)
    assert len(seen) == count


@pytest.mark.parametrize("seed", range(2))
def test_a_fan_is_never_a_person_in_a_zone_and_soon_stops_being_one_outside(seed):
    frames, (x, y, _) = room_scenes.fan(seed, 600)
    frames, zone = list(frames), {"x_m": (x - 0.5, x + 0.5), "y_m": (y - 0.5, y + 0.5)}
    assert not room_tracking.counts_of(frames, Config(room={"exclusions": {"fan": zone}})).any()
    assert not room_tracking.counts_of(frames)[150:].any()


def test_someone_who_fidgets_on_one_spot_is_no_fan():
    rng, tracker = np.random.default_rng(0), tracker_with()
    for _ in range(600):
        cloud = np.column_stack([rng.normal((0, 2, 0), 0.05, (8, 3)), [0.2, -0.2] * 4, np.ones(8)])
        assert ids(tracker.update(cloud.astype(np.float32), 0.1)) == [1]


def test_an_exclusion_zone_with_a_height_leaves_the_person_under_it():
    zone = {"x_m": (-1, 1), "y_m": (1, 3), "z_m": (1.2, 2)}
    rng, tracker = np.random.default_rng(0), tracker_with(exclusions={"ceiling fan": zone})
    for _ in range(30):
        blades = person(rng, (0, 2, 0), 10) * np.float32([1, 1, 0, 1, 1]) + np.float32(
            [0, 0, 1.5, 0, 0]
        )
        seen = tracker.update(np.concatenate([people(rng, (0, 2)), blades]), 0.1)
    assert [s.members.tolist() for s in seen] == [[True] * 20 + [False] * 10]


def counts_along(path, seed, tracker=None):
    """Of people, while someone goes along x and for 10 s after. The room ends at x = 2.5."""
    rng, config = np.random.default_rng(seed), Config(region={"x_m": (-2.5, 2.5)})
    tracker = tracker or Tracker(config)
    clouds = [people(rng, (x, 3), points=15) for x in path] + [NOTHING] * 100
    return [len(tracker.update(cloud[cloud[:, 0] < 2.5], 0.1)) for cloud in clouds]


@pytest.mark.parametrize("speed_mps", [0.25, 0.5, 0.8, 1.3])
@pytest.mark.parametrize("seed", range(4))
def test_at_any_pace_walking_out_ends_the_hold_and_stopping_by_the_wall_does_not(speed_mps, seed):
    assert counts_along(np.arange(0, 4, speed_mps / 10), seed)[-1] == 0
    assert counts_along(np.arange(2.2, 0, -speed_mps / 10)[::-1], seed)[-1] == 1


@pytest.mark.parametrize("gap_m", [0.3, 0.5, 0.8])
@pytest.mark.parametrize("seed", range(3))
def test_a_visitor_does_not_carry_off_someone_who_keeps_still(gap_m, seed):
    tracker = Tracker(Config(region={"x_m": (-2.5, 2.5)}, room={"hold_s": 120}))
    counts_along([0] * 30, seed, tracker)
    visit = [*np.arange(2.4, gap_m, -0.08), *[gap_m] * 80, *np.arange(gap_m, 4, 0.1)]
    counts = counts_along(visit, seed, tracker)
    (left,) = tracker.update(NOTHING, 0.1)
    assert (max(counts), min(counts)) == (2, 1)
    assert np.hypot(*(left.position[:2] - (0, 3))) < 0.6


def test_someone_who_moved_during_a_break_is_not_counted_twice():
    tracker = tracker_with()
    counts_along([0] * 30, 0, tracker)
    tracker.resume(2.0)
    assert set(counts_along([2] * 30, 0, tracker)) == {1}
