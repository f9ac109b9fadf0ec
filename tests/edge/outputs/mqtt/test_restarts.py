"""An open fall over a restart, with the real session, room and state file."""

import json
from contextlib import contextmanager

import pytest

from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.session import Session
from tests.edge.outputs.broker import Listener
from tests.edge.outputs.mqtt.relay import Relay
from tests.edge.outputs.rooms import fall_in, until


@pytest.fixture
def run(broker, tmp_path):
    """A live run whose radar is unplugged. It gives the session, and a way to advance it."""

    @contextmanager
    def start(state=None, mount=(), **mqtt):
        config = Config(mqtt={"broker": broker.url, "id": "den"} | mqtt, mount=dict(mount))
        with Session(f"ti:{tmp_path / 'port'}", config, wait=True, state=state) as session:
            steps = iter(session)
            yield session, lambda probe: until(lambda: (next(steps), probe())[1])

    return start


def raise_a_fall(run, **options):
    with run(**options) as (session, run_until):
        fall_in(session.room.state)
        run_until(lambda: session.latest and session.latest.fallen)


def events(log):
    return [event for event in log.payloads("/event") if event["event_type"] in ("fall", "got_up")]


def test_a_fall_stays_open_on_a_broker_that_sends_retained_messages_late(broker, keep, run):
    log = keep(Listener(broker.start()))
    raise_a_fall(run)
    [fall] = until(lambda: events(log))
    raised = [one["fall"] for one in log.payloads("/fall")].index(True)
    with run(broker=keep(Relay(broker, deliver_after_s=0.3)).url) as (_, run_until):
        count = len(log.texts("/state"))
        run_until(lambda: len(log.texts("/state")) > count + 1)
        for one in log.payloads("/fall")[raised:]:
            assert ([item["id"] for item in one["open"]], one["fall"]) == ([fall["id"]], True)
        log.client.publish("milliflow/den/fall/clear", "PRESS")
        run_until(lambda: len(events(log)) == 2 and not log.payloads("/fall")[-1]["open"])
    got_up = events(log)[1]
    assert (got_up["ends"], got_up["cause"]) == (fall["id"], "cleared")

    log.messages.clear()
    with run() as (_, run_until):
        run_until(lambda: log.texts("/state"))
    assert {(one["fall"], one["last_fall"]) for one in log.payloads("/fall")} == {
        (None, fall["time"])
    }
    assert not events(log)


def test_a_fall_that_never_reached_the_broker_is_delivered_once_by_a_later_run(broker, keep, run):
    raise_a_fall(run)
    log = keep(Listener(broker.start()))
    for _ in range(2):
        with run():  # It stops before any result, which ends no fall.
            pass
    until(lambda: log.texts("/status").count("offline") == 2)
    [fall] = events(log)
    assert fall["event_type"] == "fall"
    assert {one["open"][0]["id"] for one in log.payloads("/fall")} == {fall["id"]}


def test_a_fall_is_on_disk_before_any_stop(run, private_state):
    path = private_state / "milliflow/room-den.json"
    with run() as (session, run_until):
        fall_in(session.room.state)
        run_until(lambda: path.exists() and json.loads(path.read_text())["mqtt"]["undelivered"])
        assert json.loads(path.read_text())["room"]["occupants"][0]["incident"]["raised"]
    assert path.stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("change", ["a week passes", "another mount", "no MQTT before"])
def test_a_fall_stays_open_when_the_rest_of_the_state_is_in_doubt(
    broker, keep, run, tmp_path, change
):
    path = tmp_path / "room.json"
    raise_a_fall(run, state=path, **{"broker": None} if change == "no MQTT before" else {})
    saved = json.loads(path.read_text())
    saved["saved_s"] -= 7 * 86_400 * (change == "a week passes")
    saved["room"]["ghost_places"] = [[1, 1]]
    path.write_text(json.dumps(saved))
    log = keep(Listener(broker.start()))
    with run(path, {"tilt_rad": 0.2 * (change == "another mount")}) as (session, run_until):
        run_until(lambda: log.texts("/state"))
        assert bool(session.room.state.ghost_places) == (change == "no MQTT before")
    assert {one["fall"] for one in log.payloads("/fall")} == {True}


def test_each_device_has_its_own_state_and_a_replay_has_none(broker, run, cli, walk, private_state):
    broker.start()
    raise_a_fall(run)
    with run(id="hall") as (other, _):
        assert not other.room.state.occupants
        with pytest.raises(InputError, match="keeps its room in"), run(id="hall"):
            pass
    with run(broker=None) as (unpublished, _):
        assert unpublished.saved_room is None
    before = {path.name: path.read_bytes() for path in private_state.glob("*/*")}
    status, out, _ = cli("run", walk, "--mqtt", broker.url, "--set", "mqtt.id=den")
    assert status == 0 and "fallen" not in out
    assert {path.name: path.read_bytes() for path in private_state.glob("*/*")} == before
    assert before.keys() == {"room-den.json", "room-hall.json"}


def test_a_run_that_cannot_start_leaves_the_state_alone(run, private_state, tmp_path):
    raise_a_fall(run)
    path = private_state / "milliflow/room-den.json"
    before = path.read_bytes()
    with pytest.raises(InputError), run(username="me", password_file=tmp_path / "absent"):
        pass
    assert path.read_bytes() == before


def test_a_file_that_holds_no_state_is_never_overwritten(run, tmp_path, caplog):
    for name in ("room.toml", "notes.json"):
        (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match=r"in a \.json file"), run(tmp_path / "room.toml"):
        pass
    with run(tmp_path / "notes.json"):
        assert "empty room" in caplog.text
    assert {(tmp_path / name).read_text() for name in ("room.toml", "notes.json.unread")} == {
        "mine"
    }
