import json
import time
from contextlib import closing

import pytest

from milliflow.config import Mount
from milliflow.session.saved_room import SavedRoom
from tests.edge.room.scripted import Actor, Stage, breathing


@pytest.fixture
def path(tmp_path):
    """The state of a room in which person 1 has fallen and person 2 stands."""
    stage = Stage()
    stage.walk_in(0, 2)
    stage.walk_in(2, 4, Actor(0, 2))
    stage.fall(0, 2)
    stage.play(6)
    with closing(SavedRoom(tmp_path / "room.json", Mount())) as saved:
        saved.update(stage.room.state)
    return tmp_path / "room.json"


def load(path, mount=None):
    with closing(SavedRoom(path, mount or Mount())) as saved:
        return saved.load()


def test_a_restart_keeps_the_people_and_ends_the_same_fall_later(path):
    state, age_s = load(path)
    assert 0 <= age_s < 300 and path.stat().st_mode & 0o777 == 0o600
    fall_id = next(id_ for kind, _, _, id_ in state.open_events if kind == "fall")
    stage = Stage(state)
    stage.pause(30)
    assert (stage.play(1), stage.last.fallen) == ([1, 2], (1,))
    stage.get_up(0, 2)
    assert [(one.type, one.person, one.ends) for one in stage.events] == [
        ("entered", 2, None),
        ("got_up", 1, fall_id),
    ]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"saved_s": time.time() - 90_000}, "over a day old"),
        ({"mount": {"tilt_rad": 0.3}}, "another mount"),
    ],
)
def test_only_the_fall_is_kept_of_a_state_that_is_in_doubt(path, caplog, change, reason):
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    stage = Stage(load(path)[0])
    assert (stage.play(1), stage.last.fallen) == ([1], (1,)) and reason in caplog.text


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"format_version": 2}, "format version 2"),
        ({"room": {"occupants": [{"id": 1}]}}, "damaged"),
    ],
)
def test_a_state_that_cannot_be_trusted_is_dropped_with_a_line_in_the_log(
    path, caplog, change, reason
):
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    assert load(path) is None and reason in caplog.text


def test_the_id_of_someone_who_was_there_at_the_start_is_saved_at_once(tmp_path):
    stage = Stage()
    with closing(SavedRoom(tmp_path / "room.json", Mount())) as saved:
        saved.update(stage.room.state)
        assert stage.play(1, breathing(0, 2)) == [1]
        saved.update(stage.room.state)
    assert load(tmp_path / "room.json")[0].last_id == 1


def test_a_file_cut_anywhere_is_dropped(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 97):
        path.write_bytes(whole[:length])
        assert load(path) is None


def test_a_folder_that_cannot_be_written_costs_no_frame(path, caplog):
    state, _ = load(path)
    with closing(SavedRoom(path / "room.json", Mount())) as saved:
        saved.update(state)
    assert "cannot write" in saved.failure and "would not outlast a restart" in caplog.text
