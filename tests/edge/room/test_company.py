import pytest

from tests.edge.room.scripted import FLOOR_Z, Actor, Stage, breathing, lying

SEATS = [(-5, 6), (5, 6), (-5, 9)]


def seated(count):
    stage = Stage()
    for place in SEATS[:count]:
        stage.walk_in(*place)
    assert len(stage.play(10)) == count
    return stage


def test_two_still_people_who_were_there_from_the_start_are_both_counted():
    assert len(Stage().play(4, breathing(0, 2), breathing(2, 3))) == 2


def test_a_walker_may_be_hidden_for_longer_in_company():
    def counts(*others):
        stage = Stage()
        stage.play(4, Actor(0, 2, vy=1), *others)
        return len(stage.play(4, *others)), len(stage.play(1, *others))

    assert (counts(), counts(Actor(-3, 6))) == ((0, 0), (2, 1))


@pytest.mark.parametrize(("others", "counted"), [(1, False), (2, True)])
def test_someone_who_stood_alone_may_walk_like_a_mirror_image_only_in_a_crowd(others, counted):
    stage = seated(others)
    stage.walk_in(-1.5, 1.5)
    stage.play(1, breathing(-1.5, 1.5), breathing(4, 1.5))
    present = stage.play(2, Actor(-1.5, 1.5, vy=1), Actor(4, 1.5, vy=1))
    assert len(present) == others + 1 + counted


def test_a_walker_whose_track_jumps_in_a_crowd_is_not_counted_twice():
    stage = seated(2)
    stage.play(3, Actor(-4, 2, vx=0.6))
    assert {len(stage.play(0.1, Actor(2, 2))) for _ in range(80)} == {3}


def test_a_newcomer_in_a_crowd_does_not_wait_for_those_who_sit_still():
    assert len(seated(3).play(1, Actor(0, 2, vx=1))) == 4


def test_a_newcomer_who_falls_while_a_walker_is_hidden_is_counted_at_once():
    stage = seated(2)
    stage.play(3, Actor(-4, 2, vx=0.6))
    assert len(stage.play(1, Actor(2, 2))) == 3
    stage.fall(2, 2)
    stage.play(10)
    assert len(stage.told("fall")) == 1


def test_a_visitor_who_stands_over_someone_lying_does_not_take_their_place():
    stage = Stage()
    stage.walk_in(0, 3)
    stage.play(4, Actor(0, 3, vz=FLOOR_Z / 4, posture="crouching"))
    stage.play(3, lying(0, 3))
    stage.play(10)
    stage.walk_in(-0.3, 3)
    stage.play(3, Actor(-0.3, 3))
    stage.play(3, Actor(-0.3, 3, vx=-1))
    assert stage.play(100) == [1]
    assert [event.person for event in stage.told("long_lie")] == [1]
