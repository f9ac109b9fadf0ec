import pytest

from milliflow import Config
from tests.edge.room.scripted import FLOOR_Z, Actor, Stage, breathing, lying

BED = {"zones": {"Bed": {"x_m": (-0.5, 0.5), "y_m": (1, 3), "kind": "bed"}}}


def fallen(**config):
    """Person 1 has walked to (0, 2) and fallen there, and the fall has been raised."""
    stage = Stage(**config)
    stage.walk_in(0, 2)
    stage.fall(0, 2)
    stage.play(6)
    assert stage.last.fallen == (1,)
    return stage


def test_a_fall_is_raised_within_eight_seconds_with_its_own_time_and_ends_when_they_rise():
    stage = Stage()
    stage.walk_in(0, 2)
    stage.fall(0, 2, chance=0.8)
    stage.play(3)
    assert not stage.last.fallen
    stage.play(3)
    (fall,) = stage.told("fall")
    assert (fall.time_s, fall.confidence) == (pytest.approx(4.9, abs=0.11), 0.8)
    assert stage.get_up(0, 2) == [1]
    assert [(one.ends, one.cause) for one in stage.told("got_up")] == [(fall.id, None)]
    assert not stage.last.fallen


def test_the_former_height_is_remembered_until_a_late_fall_output_comes():
    stage = Stage()
    stage.walk_in(0, 2)
    stage.play(0.8, Actor(0, 2, vz=-0.7))
    stage.play(1.5, Actor(0, 2, z=-0.56))
    stage.play(0.3, Actor(0, 2, z=-0.56, fall=0.9))
    stage.play(7)
    assert stage.last.fallen == (1,)


@pytest.mark.parametrize(("sensitivity", "falls"), [("low", 0), ("normal", 1), ("high", 2)])
def test_the_sensitivity_says_how_sure_the_network_must_be(sensitivity, falls):
    found = 0
    for chance in (0.2, 0.4, 0.6):
        stage = Stage(room={"fall_sensitivity": sensitivity})
        stage.walk_in(0, 2)
        stage.fall(0, 2, chance=chance)
        stage.play(7)
        found += len(stage.told("fall"))
    assert found == falls


@pytest.mark.parametrize(("rise_m", "ends"), [(0.6, False), (0.9, True)])
def test_a_sitter_has_got_up_only_when_they_are_as_high_as_before(rise_m, ends):
    stage = Stage()
    stage.walk_in(0, 2)
    stage.fall(0, 2)
    stage.play(7, lying(0, 2))
    stage.play(2, Actor(0, 2, z=FLOOR_Z, vz=rise_m / 2, posture="crouching"))
    stage.play(3, Actor(0, 2, z=FLOOR_Z + rise_m, posture="sitting"))
    assert stage.told("fall") and bool(stage.told("got_up")) is ends


@pytest.mark.parametrize("lost_m", [0, 2.5])
def test_a_runner_who_goes_on_has_not_fallen(lost_m):
    stage = Stage()
    stage.play(2, Actor(-4, 2, vx=1.5))
    stage.play(0.3, Actor(-1, 2, vx=1.5, fall=0.9))
    stage.play(lost_m / 1.5 or 0.1)
    stage.play(8, Actor(-0.4 + lost_m, 2, vx=1.5))
    assert not stage.told("fall")


def test_a_companion_who_walks_about_does_not_cancel_a_fall():
    stage = Stage()
    stage.walk_in(0, 2)
    stage.play(3, Actor(0, 2), Actor(-3, 4, vx=0.6))
    stage.fall(0, 2, Actor(-1.2, 4))
    stage.play(6, Actor(-1.2, 4, vx=0.6))
    assert stage.last.fallen == (1,)


@pytest.mark.parametrize("apart_m", [1.2, 2.5])
def test_someone_who_appears_and_walks_off_does_not_cancel_a_fall(apart_m):
    stage = Stage()
    stage.walk_in(0, 2)
    stage.play(3, Actor(0, 2))
    stage.play(0.6, Actor(0, 2, fall=0.9, posture="lying"))
    stage.play(1.2)
    stage.play(6, Actor(apart_m, 2, vx=0.8))
    assert stage.last.fallen == (1,)


@pytest.mark.parametrize(("z", "fallen"), [(0.2, (1,)), (0.6, ())])
def test_a_bed_that_is_drawn_too_large_hides_no_fall_to_the_floor(z, fallen):
    bed = {"kind": "bed", "x_m": (-0.2, 1), "y_m": (1, 3)}
    stage = Stage(mount={"position_m": (0, 0, 1.5)}, room={"zones": {"Bed": bed}})
    stage.play(4, Actor(-3, 2, vx=0.75, z=1))
    stage.play(2, Actor(0, 2, z=1))
    stage.play(2, Actor(0, 2, z=z, spread_m=0.1, posture="lying", fall=0.9))
    stage.play(8)
    assert stage.last.fallen == fallen


def test_a_track_that_is_lost_upright_has_not_fallen():
    stage = Stage()
    stage.walk_in(0, 2)
    stage.play(3, Actor(0, 2))
    stage.play(0.5, Actor(0, 2, fall=0.9))
    assert stage.play(10) == [1]
    assert not stage.told("fall")


def test_someone_who_gets_up_at_once_has_still_fallen():
    stage = Stage()
    stage.walk_in(0, 2)
    stage.fall(0, 2)
    stage.play(1.5, Actor(0, 2, z=FLOOR_Z, vz=0.6, posture="crouching"))
    stage.play(3, Actor(0, 2))
    assert [one.type for one in stage.told("fall", "got_up")] == ["fall", "got_up"]


def test_a_fault_raises_a_fall_that_was_waiting():
    stage = Stage()
    stage.walk_in(0, 2)
    stage.fall(0, 2)
    outputs = stage.room.fault(stage.time_s)
    assert (outputs.fallen, [one.type for one in outputs.events]) == ((1,), ["fall"])


@pytest.mark.parametrize(
    "then",
    [
        lying(0, 2, posture="standing"),
        lying(0, 2, vx=0.1, posture="crouching"),
        Actor(0, 2, z=FLOOR_Z + 0.35, posture="sitting"),
    ],
    ids=["taken for standing", "crawls", "sits up"],
)
def test_moving_on_the_floor_is_not_getting_up(then):
    stage = fallen()
    assert stage.play(30, then) == [1]
    assert stage.last.fallen == (1,) and stage.last.people[0].posture != "standing"


@pytest.mark.parametrize("silence_s", [1, 30])
def test_someone_who_is_first_seen_upright_nearby_neither_ends_it_nor_is_counted(silence_s):
    stage = fallen()
    stage.play(silence_s)
    assert stage.play(20, Actor(0.6, 2)) == [1]
    assert stage.last.fallen == (1,)
    assert stage.play(4, Actor(0.6, 2, vx=0.8)) == [1, 2]
    assert stage.place_of(1) == pytest.approx((0, 2), abs=0.15)


def test_struggling_on_the_floor_is_named_as_no_exercise():
    stage = fallen()
    stage.play(5, lying(0, 2, activity="boxing"))
    assert stage.told("activity_started") == []
    stage.get_up(0, 2)
    stage.play(5, Actor(0, 2, activity="boxing"))
    assert len(stage.told("activity_started")) == 1


def test_a_helper_who_kneels_on_the_spot_stands_up_and_leaves_does_not_end_it():
    stage = fallen()
    assert stage.walk_in(-0.3, 2) == [1, 2]
    stage.play(5, lying(-0.2, 2, z=FLOOR_Z + 0.2, posture="crouching"))
    stage.get_up(-0.2, 2)
    stage.play(4, Actor(-0.2, 2, vx=1))
    assert (stage.play(10), stage.last.fallen) == ([1], (1,))


def test_a_helper_and_the_fallen_person_can_both_be_seen_to_stand():
    stage, helper = fallen(), Actor(-0.9, 2)
    stage.walk_in(-0.9, 2, lying(0, 2))
    assert stage.get_up(0, 2, helper) == [1, 2]
    assert not stage.last.fallen


def test_a_fall_outlasts_the_hold_and_breaks_and_becomes_a_long_lie():
    stage = fallen(room={"hold_s": 5})
    stage.play(50)
    assert not stage.last.long_lie
    stage.play(5)
    stage.room.fault(stage.time_s)
    stage.pause(100_000)
    assert (stage.play(1), stage.last.fallen, stage.last.long_lie) == ([1], (1,), (1,))
    stage.get_up(0, 2)
    begun = {one.id for one in stage.told("fall", "long_lie")}
    assert len(begun) == 2 and begun == {one.ends for one in stage.told("got_up")}


def test_clearing_ends_it_for_good_and_leaves_the_person():
    stage = fallen()
    stage.room.clear_incidents(99)
    assert stage.play(1) == list(stage.last.fallen) == [1]
    stage.room.clear_incidents(None)
    assert stage.play(100, lying(0, 2)) == [1]
    assert [(one.type, one.cause) for one in stage.told("got_up", "long_lie")] == [
        ("got_up", "cleared")
    ]


def test_lying_with_no_fall_is_an_incident_after_a_minute_whatever_the_hold():
    stage = Stage(room={"hold_s": 20})
    stage.walk_in(0, 2)
    stage.play(4, Actor(0, 2, vz=FLOOR_Z / 4, posture="crouching"))
    stage.play(2, lying(0, 2))
    stage.play(55)
    assert not stage.last.fallen
    stage.play(5)
    assert [one.type for one in stage.told("fall", "long_lie")] == ["long_lie"]
    assert stage.play(600) == list(stage.last.long_lie) == [1]
    stage.get_up(0, 2)
    assert not stage.last.fallen


@pytest.mark.parametrize(("posture", "long_lies"), [("sitting", 1), ("standing", 0)])
def test_a_long_lie_is_timed_anew_after_standing_but_not_after_sitting_up(posture, long_lies):
    stage = Stage()
    stage.walk_in(0, 2)
    stage.play(4, Actor(0, 2, vz=FLOOR_Z / 4, posture="crouching"))
    stage.play(40, lying(0, 2))
    stage.play(3, lying(0, 2, posture=posture))
    stage.play(30, lying(0, 2))
    assert len(stage.told("long_lie")) == long_lies


def test_someone_who_slides_to_the_floor_and_fades_out_has_not_left():
    stage = Stage()
    stage.walk_in(0, 2)
    stage.play(2, Actor(0, 2, vz=FLOOR_Z / 2, posture="crouching"))
    stage.play(1, lying(0, 2, vx=0.6))
    stage.play(1, lying(0.6, 2, posture="unknown", probability=0.0))
    assert stage.play(60) == list(stage.last.long_lie) == [1]


def test_a_night_in_bed():
    stage = Stage(room=BED, alerts={"inactive_s": 60})
    stage.walk_in(0, 2)
    stage.fall(0, 2)
    stage.play(100)
    stage.pause(11 * 3600)
    assert stage.play(1) == stage.get_up(0, 2) == [1]
    assert not stage.told("fall", "long_lie", "inactive", "bed_exit")
    stage.play(4, Actor(0, 2, vx=1))
    assert (stage.play(5), len(stage.told("bed_exit"))) == ([], 1)


def test_a_sleeper_is_given_up_after_twelve_hours_and_a_blip_in_bed_at_once():
    stage = Stage(room=BED)
    stage.play(1, Actor(0, 2))
    assert stage.play(15) == []
    stage.walk_in(0, 2)
    stage.pause(12 * 3600)
    assert stage.play(1) == []


def test_sitting_on_the_bed_for_a_moment_is_no_bed_exit():
    stage = Stage(room=BED)
    stage.walk_in(0, 2)
    stage.play(30, breathing(0, 2))
    stage.play(4, Actor(0, 2, vx=1))
    assert stage.told("zone_left") and not stage.told("bed_exit")


@pytest.mark.parametrize("chance", [0.9, 0.0])
def test_falling_out_of_bed_is_a_fall_even_if_the_network_misses_it(chance):
    stage = Stage(room=BED)
    stage.walk_in(0.3, 2)
    stage.play(70, lying(0.3, 2, z=FLOOR_Z + 0.55, doppler_mps=0.07))
    stage.play(0.7, lying(0.3, 2, z=FLOOR_Z + 0.55, vx=1, vz=-0.8))
    stage.play(1.5, lying(1, 2, fall=chance))
    stage.play(7)
    assert [one.type for one in stage.told("bed_exit", "fall")] == ["bed_exit", "fall"]
    assert stage.told("bed_exit")[0].zone == "Bed"


def test_inactivity_is_one_event_for_each_spell_and_is_off_by_default():
    for alerts, count in (({}, 0), ({"inactive_s": 60}, 2)):
        stage = Stage(alerts=alerts)
        stage.walk_in(0, 2)
        for _ in range(2):
            stage.play(150, breathing(0, 2))
            stage.play(2, Actor(0, 2))
        assert len(stage.told("inactive")) == count


def test_inactivity_that_could_never_be_reported_is_refused():
    with pytest.raises(ValueError, match=r"under room\.hold_s"):
        Config(alerts={"inactive_s": 3600})


def test_a_stop_before_the_first_frame_of_a_restart_ends_no_fall():
    stage = Stage()
    stage.walk_in(0, 2)
    stage.fall(0, 2)
    stage.play(7)
    assert stage.told("fall") and not Stage(stage.room.state).room.events.stop()
