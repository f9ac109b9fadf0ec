"""The life cycle of tracks, behind a detector that reports what each test tells it to."""

import numpy as np
import pytest

from milliflow.config import Config
from milliflow.tracking.detector import Detections
from milliflow.tracking.tracker import Tracker
from milliflow.tracking.votes import Detection

NO_POINTS = np.empty((0, 5), np.float32)


def body(x, y, vx=0.0, vy=0.0, probability=0.995):
    return Detection(x, y, vx, vy, probability, 0.1, 1.0, 1.0, 0.0, probability)


class Room:
    def __init__(self, **config):
        self.tracker = Tracker(self, Config(**config))
        self.timed_out = []

    def reset(self):
        self.bodies = []

    def detect(self, cloud, *_, **__):
        return Detections(self.bodies, np.c_[cloud[:, :2], np.zeros(len(cloud))])

    def play(self, seconds, *bodies, cloud=NO_POINTS):
        """Move the bodies at their velocities, and give the ids at the end."""
        for step in range(round(seconds * 10)):
            self.bodies = [
                b._replace(x=b.x + b.vx * step / 10, y=b.y + b.vy * step / 10) for b in bodies
            ]
            self.last = self.tracker.update(cloud, 0.1)
            self.timed_out += self.last.timed_out
        return [person.id for person in self.last.people]


def static_point(x, y):
    return np.float32([[x, y, 0, 0, 1]])


def test_someone_who_stops_stays_for_half_an_hour_and_then_times_out():
    room = Room()
    assert room.play(3, body(0, 2)) == room.play(1799) == [1]
    assert (room.play(2), room.timed_out) == ([], [1])
    assert room.play(1, body(0, 2)) == [2]


def test_someone_who_fades_out_while_walking_is_gone_within_five_seconds():
    room = Room()
    assert room.play(4, body(0, 2, vy=1)) == room.play(1.5) == [1]
    assert (room.play(3), room.timed_out) == ([], [])


@pytest.mark.parametrize(("last_x", "present"), [(1.9, []), (1.0, [1])])
def test_a_slow_walk_counts_as_leaving_only_at_the_regions_edge(last_x, present):
    room = Room(region={"x_m": (-2, 2)})
    room.play(4, body(last_x - 1.2, 3, vx=0.3))
    assert room.play(5) == present


@pytest.mark.parametrize(("was_there_before", "present"), [(False, [1]), (True, [])])
def test_static_points_are_a_sign_of_someone_unless_they_are_furniture(was_there_before, present):
    room, point = Room(room={"hold_s": 10}), static_point(0.1, 2)
    room.play(5, cloud=point if was_there_before else NO_POINTS)
    room.play(3, body(0, 2), cloud=point)
    assert room.play(30, cloud=point) == present


def test_someone_who_moves_again_a_little_way_off_takes_up_their_own_id():
    room = Room()
    room.play(3, body(0, 2))
    room.play(60)
    assert room.play(2, body(1.1, 2, vx=0.5)) == [1]


def test_a_visitor_leaves_a_still_person_where_they_are():
    room = Room()
    room.play(3, body(0, 2))
    room.play(10)
    assert room.play(6, body(-3, 2.3, vx=1)) == [1, 2]
    assert room.play(5) == [1]
    np.testing.assert_allclose(room.last.people[0].position[:2], (0, 2), atol=0.05)


def test_ids_survive_a_crossing():
    room = Room()
    assert room.play(4, body(-2, 3, vx=1), body(2, 3.1, vx=-1)) == [1, 2]
    assert [person.position[0] > 0 for person in room.last.people] == [True, False]


def test_a_ghost_that_shows_briefly_beside_someone_is_not_held():
    room = Room()
    room.play(3, body(0, 2))
    assert room.play(1.5, body(0, 2), body(2, 5)) == [1, 2]
    assert room.play(10, body(0, 2)) == [1]


def test_memory_of_someone_who_has_walked_out_does_not_keep_them():
    room = Room()
    room.play(4, body(0, 2, vy=1))
    room.play(2, body(0, 6)._replace(fresh=0.0))
    assert room.play(2) == []


def test_a_body_that_splits_in_two_and_walks_on_leaves_no_copy():
    room = Room()
    room.play(5, body(0, 2))
    assert room.play(1.5, body(0, 2), body(0, 2.7, vy=0.3)) == [1, 2]
    assert room.play(3, body(0, 3.15, vy=0.5)) == room.play(30, body(0, 4.65)) == [1]
    assert room.timed_out == [2]


def test_two_people_who_were_long_seen_side_by_side_stay_two_when_one_goes_silent():
    room = Room()
    room.play(10, body(0, 2), body(0.8, 2))
    assert room.play(30, body(0.8, 2)) == [1, 2]


def test_someone_nearer_than_a_walker_is_not_taken_for_their_ghost():
    def ids(y):
        room = Room()
        room.play(2, body(0, 4))
        return room.play(1.5, body(0, 4), body(0, y, probability=0.8))

    assert (ids(2), ids(6)) == ([1, 2], [1])


def test_static_points_alone_need_a_surer_detector():
    assert Room().play(30, body(0, 2, probability=0.8)._replace(moving=0.0)) == []
    assert Room().play(2, body(0, 2, probability=0.8)) == [1]


def test_doubtful_detections_are_never_confirmed():
    assert Room().play(30, body(0, 2, probability=0.5)) == []


def test_a_stale_copy_is_dropped_once_someone_stands_in_its_place():
    room = Room()
    assert room.play(15, body(0, 2), body(0, 2.4)) == [1, 2]
    assert len(room.play(6, body(0, 2.2))) == 1


@pytest.mark.parametrize(("people", "crowded"), [(8, False), (9, True)])
def test_eight_people_are_followed_and_more_are_a_crowd(people, crowded):
    room = Room()
    assert len(room.play(3, *(body(x - 4, 3) for x in range(people)))) == 8
    assert room.last.crowded == crowded


def test_a_newcomer_takes_the_place_of_someone_long_silent_in_a_full_room():
    room = Room(room={"max_people": 1})
    room.play(3, body(0, 2))
    room.play(10)
    assert (room.play(1, body(3, 5)), room.timed_out, room.last.crowded) == ([2], [1], False)


def test_after_a_break_whoever_was_not_walking_is_present_and_may_have_moved():
    room = Room()
    room.play(6, body(0, 2), body(-3, 4, vx=1))
    room.tracker.resume(5)
    assert room.play(1) == [3]
    assert room.play(1, body(3, 4)) == [3]


def test_someone_who_is_kept_outlasts_the_hold_a_fast_end_and_a_break():
    room = Room(room={"hold_s": 5})
    room.play(2, body(0, 2, vx=1))
    room.tracker.keep({1})
    room.play(20)
    room.tracker.resume(5)
    assert room.play(20) == [1]
    room.tracker.keep(())
    assert room.play(1) == []


def test_an_exclusion_hides_its_points_and_the_bodies_centred_in_it():
    zone = {"x_m": (-0.5, 0.5), "y_m": (1.5, 2.5)}
    room, cloud = (
        Room(room={"exclusions": {"fan": zone}}),
        np.r_[static_point(0.4, 2), static_point(0.8, 2)],
    )
    assert room.play(2, body(0, 2), body(0.7, 2), cloud=cloud) == [1]
    assert room.last.people[0].members.tolist() == [False, True]


@pytest.mark.parametrize(("size_m", "moving"), [(3.0, True), (0.7, False)])
def test_one_velocity_all_over_the_room_is_the_radars_own_and_in_one_place_a_persons(
    size_m, moving
):
    xyz = np.random.default_rng(0).uniform(-size_m, size_m, (40, 3)) * (1, 1, 0.3) + (0, 4, 0)
    doppler = (xyz @ (0.3, -0.8, 0) / np.linalg.norm(xyz, axis=1)).round(1)
    room = Room()
    ids = room.play(2, body(0, 4), cloud=np.float32(np.c_[xyz, doppler, doppler]))
    assert (room.last.radar_is_moving, ids) == (moving, [] if moving else [1])
    room.play(3)
    assert not room.last.radar_is_moving


def fallen_room():
    """Someone who was last detected on their way down, and has lain at (0, 2) for a while."""
    room = Room()
    room.play(0.8, body(-1.7, 2, vx=1))
    room.tracker.keep({1})
    room.play(10)
    np.testing.assert_allclose(room.last.people[0].position[:2], (0, 2), atol=0.15)
    return room


def test_someone_whose_fall_is_cleared_is_still_there():
    room = fallen_room()
    assert room.play(2, body(2.3, 2.3, vx=-1)) == room.play(4, body(0.3, 2.3)) == [1, 2]
    room.play(4, body(0.3, 2.3, vy=1))
    room.play(60)
    room.tracker.keep(())
    assert room.play(60) == [1]


def test_a_walker_who_appears_beside_a_fallen_person_is_someone_else():
    room = fallen_room()
    assert room.play(3, body(-0.6, 3, vx=1)) == [1, 2]
    np.testing.assert_allclose(room.last.people[0].position[:2], (0, 2), atol=0.15)


def test_a_fallen_person_who_gets_up_a_little_way_off_keeps_their_id():
    room = fallen_room()
    assert room.play(2, body(1, 2)) == room.play(2, body(1, 2, vx=1)) == [1]


def test_people_stay_in_order_of_id_when_one_is_kept_through_a_break():
    room = Room()
    room.play(6, body(-2, 2), body(2, 2))
    room.tracker.keep({2})
    room.tracker.resume(5)
    assert room.play(1) == [2, 3]


def test_someone_whose_static_points_outlast_a_break_is_not_taken_for_a_visitor():
    room, point = Room(), static_point(0.1, 2)
    room.play(3, body(0, 2))
    room.tracker.resume(10)
    assert room.play(10, cloud=point) == [2]
    assert room.play(2, body(4, 5, vx=1), cloud=point) == [2, 3]


def test_furniture_that_has_long_gone_does_not_hide_someones_static_points():
    room, point = Room(room={"hold_s": 10}), static_point(0.1, 2)
    room.play(5, cloud=point)
    room.play(130)
    room.play(3, body(0, 2))
    assert room.play(30, cloud=point) == [1]
