import numpy as np
import pytest

from tests.edge.room.scripted import Actor, Stage, breathing

MOUNTED = {"mount": {"position_m": (0, 0, 1.0)}}


def timed_out(stage):
    return [event.person for event in stage.told("left") if event.cause == "timeout"]


def test_someone_who_walked_in_stays_for_half_an_hour_and_then_times_out():
    stage = Stage()
    assert stage.walk_in(0, 2) == stage.play(1799) == [1]
    assert (stage.play(2), timed_out(stage)) == ([], [1])
    assert stage.play(1, Actor(0, 2)) == [2]


def test_the_hold_grows_with_the_motion_that_was_seen():
    def held_s(seconds):
        stage = Stage()
        assert stage.play(seconds, Actor(0, 2, probability=0.88)) == [1]
        return next(waited for waited in range(1, 400) if not stage.play(1))

    assert held_s(1.5) <= 10 < 30 < held_s(3) < held_s(5)


def test_someone_who_is_seen_to_sit_down_keeps_the_whole_hold():
    stage = Stage()
    stage.play(1, Actor(0, 2, posture="sitting"))
    assert stage.play(600) == [1]


@pytest.mark.parametrize(("y", "vx", "vy"), [(2, 0.3, 0), (2, 0, -0.3), (5, 0, 0.3)])
def test_someone_who_is_seen_only_to_stand_up_is_held_for_ten_minutes(y, vx, vy):
    stage = Stage()
    stage.play(1.5, Actor(0, y, vx, vy, probability=0.88))
    assert (stage.play(599), stage.play(2)) == ([1], [])


@pytest.mark.parametrize(
    "blip",
    [Actor(0, 5, vx=0.3), Actor(0, 2, vy=0.3, spread_m=0.05), Actor(0, 2, vy=0.05)],
    ids=["within the angle's error", "flat", "in one place"],
)
def test_a_blip_that_drifts_is_gone_in_seconds(blip):
    stage = Stage()
    assert stage.play(1.5, blip._replace(probability=0.88)) == [1]
    assert stage.play(10) == []


@pytest.mark.parametrize("second", [(0, 2.3), (0.4, 2)])
def test_two_blips_in_different_places_are_no_shift(second):
    stage, blip = Stage(has_elevation=False), Actor(0, 2, spread_m=0, probability=0.88)
    stage.play(1.5, blip)
    stage.play(4)
    assert stage.play(1.5, blip._replace(x=second[0], y=second[1])) == [1]
    assert stage.play(120) == []


def test_standing_up_needs_no_spread_of_heights_from_a_radar_with_no_elevation():
    stage = Stage(has_elevation=False)
    stage.play(1.5, Actor(0, 2, vy=0.3, spread_m=0, probability=0.88))
    assert stage.play(300) == [1]


@pytest.mark.parametrize("posture", ["standing", "sitting"])
@pytest.mark.parametrize("known_s", [0, 10])
def test_the_ghost_of_someone_who_stands_up_or_sits_down_is_not_held_after_it(posture, known_s):
    stage, person = Stage(), Actor(0, 2, vy=0.2, posture=posture)
    stage.play(5)
    stage.play(known_s, Actor(0, 2))
    assert stage.play(2.5, person, person._replace(x=2, y=5, probability=0.9)) == [1, 2]
    assert stage.play(10) == [1]


def test_slow_motion_makes_a_person_only_when_it_goes_on():
    stage = Stage()
    stage.play(2)
    for _ in range(2):
        assert stage.play(5, breathing(0, 2)) == stage.play(15) == []
    assert stage.play(6, breathing(0, 2)) == stage.play(600) == [1]


@pytest.mark.parametrize(("pause_s", "present"), [(1.5, [1]), (0, [])])
def test_a_little_slow_motion_makes_a_person_if_it_resumes_again_and_again(pause_s, present):
    stage = Stage()
    stage.play(2)
    for _ in range(14):
        stage.play(0.3, breathing(0, 2))
        if pause_s:
            stage.play(pause_s)
    assert stage.play(5) == present


def test_a_near_tall_body_that_only_sways_is_reported_at_once_but_earns_no_hold():
    stage = Stage()
    stage.play(5)
    assert stage.play(0.3, breathing(0, 1.5, spread_m=0.4)) == stage.play(2.5) == [1]
    assert (stage.play(10), timed_out(stage), len(stage.told("entered"))) == ([], [1], 1)


@pytest.mark.parametrize(("distance_m", "spread_m"), [(0.5, 0.1), (1.5, 0.1), (5, 0.4)])
def test_a_small_thing_is_not_reported_at_once_when_angle_errors_spread_it(distance_m, spread_m):
    stage = Stage()
    stage.play(5)
    stage.play(5, breathing(0, distance_m, spread_m=spread_m))
    assert stage.told("entered") == []


def test_a_small_thing_beneath_a_ceiling_radar_is_not_reported_at_once():
    stage = Stage(mount={"position_m": (0, 0, 2.5), "tilt_rad": np.pi / 2})
    stage.play(5)
    stage.play(5, breathing(0, 0.1, z=0.9, spread_m=0.2))
    assert stage.told("entered") == []


def test_a_curtain_is_reported_only_at_its_first_stir_after_a_quiet_spell():
    stage, curtain = Stage(), breathing(0, 1.5, spread_m=0.4)
    for pause_s in (5, 20, 1000, 1000):
        stage.play(pause_s)
        stage.play(0.5, curtain)
    assert len(stage.told("entered")) == 1
    stage.play(1801)
    assert stage.play(0.5, curtain) == [2]


def test_a_near_body_in_one_stream_does_not_delay_the_one_in_the_next():
    stage = Stage()
    for _ in range(2):
        stage.play(5)
        assert stage.play(0.5, breathing(0, 1.5, spread_m=0.4))
        stage.play(15)
        stage.room.forget(incidents=True)


def test_a_near_tall_thing_is_dropped_once_the_detector_doubts_it():
    stage, thing = Stage(), breathing(0, 1.5, spread_m=0.4)
    stage.play(5)
    assert stage.play(0.3, thing) == [1]
    assert stage.play(10, thing._replace(probability=0.3)) == []
    assert len(stage.told("entered")) == 1


def test_slow_motion_at_the_start_is_reported_at_once_but_earns_no_hold():
    stage = Stage()
    assert stage.play(0.5, breathing(0, 2)) == stage.play(5, breathing(0, 2)) == [1]
    assert (stage.play(3.5), timed_out(stage)) == ([], [1])
    assert stage.play(2, breathing(0, 2)) == []


def test_someone_who_was_there_at_the_start_keeps_their_id_when_they_earn_presence():
    stage = Stage()
    stage.play(2, breathing(0, 2))
    assert stage.play(10, Actor(0, 2)) == stage.play(600) == [1]
    assert len(stage.told("entered")) == 1


def test_a_faint_body_at_the_start_is_not_counted_beside_someone_who_has_earned_presence():
    stage, faint = Stage(), breathing(2, 1, probability=0.7)
    assert stage.play(1, faint) == [1]
    assert (stage.play(1, faint, Actor(0, 3)), timed_out(stage)) == ([2], [1])


def test_someone_whose_ghost_was_seen_first_enters_once():
    stage = Stage()
    assert stage.play(0.3, breathing(2, 4)) == stage.play(5, Actor(0, 2)) == [1]
    assert (len(stage.told("entered")), stage.told("left")) == (1, [])


def test_someone_who_was_there_at_the_start_outlasts_a_short_gap():
    stage = Stage()
    for _ in range(3):
        assert stage.play(3, breathing(0, 2)) == [1]
        stage.pause(2)
    assert (len(stage.told("entered")), stage.told("left")) == (1, [])


def test_slow_motion_after_a_gap_in_an_empty_room_is_not_reported_at_once():
    stage = Stage()
    stage.play(5)
    stage.pause(3)
    stage.play(3, breathing(0, 2))
    assert stage.told("entered") == []


def test_two_people_at_the_start_keep_their_ids_whoever_earns_presence_first():
    stage = Stage()
    assert stage.play(0.2, breathing(2, 1)) == [1]
    assert stage.play(0.4, breathing(2, 1), Actor(0, 3)) == [1, 2]
    assert (stage.play(2, Actor(2, 1), Actor(0, 3)), stage.told("left")) == ([1, 2], [])


def test_a_faint_body_at_the_start_and_a_newcomer_are_never_counted_as_two():
    stage = Stage(room={"max_people": 1})
    assert stage.play(1, breathing(2, 1)) == [1]
    counts = [stage.play(0.1, Actor(0, 3)) for _ in range(20)]
    assert (counts[-1], max(map(len, counts))) == ([2], 1)


def test_a_pause_between_someones_first_movements_does_not_empty_the_room():
    stage = Stage()
    stage.play(2)
    assert stage.play(0.6, Actor(0, 2)) == stage.play(7) == [1]
    assert stage.play(2) == []


@pytest.mark.parametrize(("alone_s", "present"), [(1, [1, 2]), (10, [1])])
def test_slow_motion_beside_a_person_counts_sooner_if_it_was_there_from_the_start(alone_s, present):
    stage = Stage()
    stage.play(alone_s, Actor(0, 2))
    assert stage.play(4, breathing(0, 2), breathing(2, 3)) == present


@pytest.mark.parametrize(("alone_s", "present"), [(1, [1, 2]), (10, [1])])
def test_motion_behind_a_mover_counts_in_full_if_it_was_there_from_the_start(alone_s, present):
    stage = Stage()
    stage.play(alone_s, Actor(0, 2))
    assert stage.play(0.6, Actor(0, 2), Actor(2, 3)) == present


def test_someone_who_sits_down_at_the_speed_of_a_walk_has_not_left():
    stage = Stage()
    stage.play(3, Actor(-3, 3, vx=1))
    stage.play(0.8, Actor(0, 3, vx=0.5, vz=-0.4, posture="sitting"))
    assert stage.play(100) == [1]


def test_someone_who_fades_out_while_walking_is_gone_within_five_seconds():
    stage = Stage()
    assert stage.play(4, Actor(0, 2, vy=1)) == stage.play(1.5) == [1]
    assert (stage.play(3), timed_out(stage)) == ([], [])


@pytest.mark.parametrize(("last_x", "present"), [(1.9, []), (1.0, [1])])
def test_a_slow_walk_counts_as_leaving_only_at_the_regions_edge(last_x, present):
    stage = Stage(region={"x_m": (-2, 2)})
    stage.play(4, Actor(last_x - 1.2, 3, vx=0.3))
    assert stage.play(5) == present


def test_static_points_that_the_detector_takes_for_a_body_keep_someone_present():
    stage = Stage(room={"hold_s": 10})
    stage.walk_in(0, 2)
    assert stage.play(30, breathing(0, 2, doppler_mps=0, probability=0.8)) == [1]


def test_static_points_alone_need_a_surer_detector():
    assert Stage().play(30, Actor(0, 2, probability=0.8, doppler_mps=0)) == []
    assert Stage().play(2, Actor(0, 2, probability=0.8)) == [1]
    assert Stage().play(30, Actor(0, 2, probability=0.5)) == []


@pytest.mark.parametrize("silence_s", [5, 60])
def test_someone_who_moves_again_a_little_way_off_takes_up_their_own_id(silence_s):
    stage = Stage()
    stage.walk_in(0, 2)
    stage.play(silence_s)
    assert stage.play(2, Actor(1, 2, vx=0.5)) == [1]


@pytest.mark.parametrize("silence_s", [3, 20])
def test_a_visitor_leaves_a_still_person_where_they_are(silence_s):
    stage = Stage()
    stage.walk_in(0, 2)
    stage.play(silence_s)
    assert stage.play(6, Actor(-3, 2.3, vx=1)) == [1, 2]
    assert stage.play(5) == [1]
    np.testing.assert_allclose(stage.place_of(1), (0, 2), atol=0.1)


def test_ids_survive_a_crossing():
    stage = Stage()
    assert stage.play(4, Actor(-2, 3, vx=1), Actor(1.2, 3.1, vx=-0.5)) == [1, 2]
    assert sorted(stage.place_of(id_)[0] for id_ in (1, 2)) == pytest.approx([-0.75, 1.9], abs=0.1)
    assert len(stage.told("entered")) == 2


@pytest.mark.parametrize("velocity", [(0, 1), (0.5, 0.7)])
def test_a_walkers_mirror_image_is_nobody(velocity):
    vx, vy = velocity
    assert Stage().play(4, Actor(-1.5, 1.5, vx, vy), Actor(4, 1.5, -vx, vy)) == [1]


def test_someone_who_follows_a_walker_or_goes_another_way_is_counted():
    assert Stage().play(4, Actor(0, 2, vy=0.8), Actor(0, 3.3, vy=0.8)) == [1, 2]
    assert Stage().play(4, Actor(-1, 2, vy=0.8), Actor(2, 6, vy=-0.8)) == [1, 2]


def test_a_place_where_a_ghost_showed_is_remembered_until_something_moves_there_alone():
    stage, cause, ghost = Stage(), Actor(0, 2), Actor(2, 5, probability=0.85)
    stage.walk_in(0, 2)
    assert stage.play(2, cause, ghost) == [1, 2]
    assert stage.play(15, cause) == stage.play(10, cause, ghost) == [1]
    assert stage.play(2, breathing(0, 2), ghost) == [1, 3]


def test_someone_nearer_than_a_mover_is_not_taken_for_their_ghost():
    def ids(y):
        stage = Stage()
        stage.walk_in(0, 4)
        return stage.play(1, Actor(0, 4), Actor(0, y, probability=0.8))

    assert (ids(2), ids(6)) == ([1, 2], [1])


def test_a_body_that_splits_in_two_and_walks_on_leaves_no_copy():
    stage = Stage()
    stage.walk_in(0, 2)
    assert stage.play(1.5, Actor(0, 2), Actor(0, 2.7, vy=0.2)) == [1]
    assert stage.play(3, Actor(0, 3, vy=0.1)) == stage.play(30, Actor(0, 3.3)) == [1]


def test_two_people_who_were_long_seen_side_by_side_stay_two_when_one_goes_silent():
    stage = Stage()
    stage.play(20, Actor(0, 2), Actor(0.8, 2))
    assert stage.play(30, Actor(0.8, 2)) == [1, 2]


def test_a_stale_copy_is_dropped_once_someone_stands_in_its_place():
    stage = Stage()
    assert stage.play(20, Actor(0, 2), Actor(0, 2.5)) == [1, 2]
    assert len(stage.play(6, Actor(0, 2.25))) == 1


@pytest.mark.parametrize(("people", "crowded"), [(8, False), (9, True)])
def test_eight_people_are_followed_and_more_are_a_crowd(people, crowded):
    stage = Stage()
    assert len(stage.play(4, *(Actor(1.2 * x - 5, 3) for x in range(people)))) == 8
    assert stage.tracking.crowded == crowded


def test_a_newcomer_takes_the_place_of_someone_long_silent_in_a_full_room():
    stage = Stage(room={"max_people": 1})
    stage.walk_in(0, 2)
    stage.play(10)
    assert (stage.play(1, Actor(3, 5)), timed_out(stage), stage.last.crowded) == ([2], [1], False)


def test_after_a_break_whoever_was_not_walking_is_present_and_may_have_moved():
    stage = Stage()
    stage.walk_in(0, 2)
    assert stage.play(4, Actor(0, 2), Actor(-2, 4, vx=1)) == [1, 2]
    stage.pause(5)
    assert stage.play(1) == stage.play(1, Actor(3, 4)) == [1]


def test_an_exclusion_hides_its_points_and_the_bodies_centred_in_it():
    stage = Stage(room={"exclusions": {"fan": {"x_m": (-0.5, 0.5), "y_m": (1.5, 2.5)}}})
    assert stage.play(2, Actor(0, 2), Actor(0.7, 2)) == [1]
    assert stage.tracking.people[0].members.tolist() == [False] * 9 + [True] * 9


def test_what_travels_below_the_knee_is_nobody_once_the_floor_is_known():
    robot = Actor(-3, 3, vx=0.3, z=0.1, spread_m=0.04, posture="unknown")
    assert Stage(**MOUNTED).play(20, robot) == []
    assert Stage().play(20, robot) == [1]


def test_a_robot_is_nobody_when_its_elevation_or_the_fall_output_errs():
    flat, stage = {"spread_m": 0.04, "posture": "unknown"}, Stage(**MOUNTED)
    stage.play(1, Actor(-3, 3, z=0.1, **flat))
    assert stage.play(1, Actor(-3, 3, z=0.1, fall=0.9, **flat)) == []
    stage.play(6, Actor(-3, 3, vx=0.3, z=0.1, **flat))
    assert stage.play(6, Actor(-1.2, 3, vx=0.3, z=0.7, **flat)) == []


def test_a_robot_that_reads_above_the_knee_on_one_spot_raises_no_alarm():
    stage, robot = Stage(**MOUNTED), Actor(0, 3, z=0.7, spread_m=0.04, posture="unknown")
    stage.play(1, robot)
    stage.play(2, robot._replace(z=0.1, posture="lying", fall=0.9))
    assert (stage.play(90), stage.events) == ([], [])


def test_someone_who_is_first_seen_halfway_through_a_fall_raises_it():
    stage, faller = Stage(**MOUNTED), Actor(0, 3, z=0.7, spread_m=0.18, posture="unknown")
    stage.play(5)
    stage.play(0.4, faller)
    stage.play(2, faller._replace(z=0.2, spread_m=0.05, posture="lying", fall=0.9))
    stage.play(10)
    assert len(stage.told("fall")) == 1


def test_a_robot_does_not_carry_off_someone_who_keeps_still():
    stage = Stage(**MOUNTED)
    stage.play(4, Actor(-3, 2, vx=0.75, z=1))
    stage.play(1, Actor(0, 2, z=1))
    stage.play(20)
    stage.play(8, Actor(0.8, 2, vx=0.4, z=0.1, spread_m=0.04, posture="unknown"))
    assert stage.play(10) == [1]
    np.testing.assert_allclose(stage.place_of(1), (0, 2), atol=0.1)


def test_someone_who_crawls_after_standing_or_lies_in_one_place_is_a_person():
    low = {"z": 0.2, "spread_m": 0.08, "posture": "crouching"}
    stage = Stage(**MOUNTED)
    stage.play(2, Actor(-2, 3, z=1))
    assert stage.play(10, Actor(-2, 3, vx=0.3, **low)) == [1]
    assert Stage(**MOUNTED).play(20, Actor(0, 3, **low)) == [1]
