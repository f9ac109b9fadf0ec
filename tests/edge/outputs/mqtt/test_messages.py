"""What is published, and when."""

import json
from unittest.mock import Mock

import pytest

from milliflow.config import Config
from milliflow.outputs import latest
from milliflow.outputs.mqtt import outbox
from milliflow.outputs.mqtt import session as conversation
from milliflow.results import Event, Result
from milliflow.room.events import EventLog
from tests.edge.outputs.broker import HomeAssistant, Listener
from tests.edge.outputs.mqtt.entities import shows
from tests.edge.outputs.rooms import person, result, until


def test_a_stalled_frame_loop_becomes_a_fault(broker, keep, publish, monkeypatch):
    monkeypatch.setattr(latest, "GRACE_S", 0)
    log = keep(Listener(broker.start()))
    publish().write_result(result())
    until(lambda: [state["state"] for state in log.payloads("/state")][-1:] == ["fault"])
    assert log.texts("/status")[-1] == "offline"
    falls = log.payloads("/fall")[-1]
    assert (falls["fall"], falls["blind"]) == (None, "results have stopped coming")


@pytest.mark.parametrize("before", [None, Result.fault(0.0, "silent"), result(person())])
def test_a_stream_that_has_just_begun_is_not_yet_an_empty_room(before, monkeypatch):
    clock = Mock(monotonic=Mock(return_value=100.0))
    monkeypatch.setattr(outbox, "time", clock)
    monkeypatch.setattr(latest, "time", clock)
    box, gap = (
        outbox.Outbox(latest.LatestResult(Config())),
        (Event(1, "left", 0.0, 1, cause="gap"),),
    )
    if before:
        box.put(before)
    box.put(result(events=gap if before and before.people else ()))
    box.put(result())
    assert box.peek(1)[0] is None
    clock.monotonic.return_value += outbox.SETTLING_S
    assert box.peek(1)[0].state == "empty"


def test_presence_is_not_off_on_the_way_to_finding_someone(broker, keep, publish, monkeypatch):
    monkeypatch.setattr(outbox, "SETTLING_S", 300)
    log, output = keep(Listener(broker.start())), publish()
    output.write_result(result(events=(Event(1, "left", 0.0, 9),)))
    until(lambda: log.texts("/event"))
    for now in (result(person()), result()):
        output.write_result(now)
        until(lambda now=now: any(now.state in text for text in log.texts("/state")))
    assert log.payloads("/state")[0]["present"]


def test_a_stop_ends_whatever_had_begun(broker, keep, publish):
    story = EventLog()
    log, output = keep(Listener(broker.start())), publish(endings=story.stop)
    for frame, one in (
        (0, person(1, "unknown", ["Sofa"])),
        (1, person()),
        (90, person(repetitions=7)),
    ):
        output.write_result(result(one, frame=frame, events=story.update(frame / 10, [one])))
    output.close()
    until(lambda: len(log.texts("/event")) == 6)
    entered, _, _, started, ended, left = log.payloads("/event")
    assert (ended["event_type"], ended["repetitions"]) == ("activity_lost", 7)
    assert (left["event_type"], left["cause"], left["time_s"]) == ("lost", "stop", 9.0)
    assert (ended["ends"], left["ends"]) == (started["id"], entered["id"])
    assert len({event["id"] for event in log.payloads("/event")}) == 6


def test_state_goes_out_on_change_and_as_a_heartbeat(broker, keep, publish, monkeypatch):
    monkeypatch.setattr(conversation, "_EAGER_S", 0)
    log = keep(Listener(broker.start()))
    slow, quick = publish(heartbeat_s=3600), publish(id="quick", heartbeat_s=1)
    quick.write_result(result())
    frames = iter(range(10**6))

    def two_heartbeats():
        frame = next(frames)
        slow.write_result(result(person(x=frame / 100, speed_mps=frame / 100), frame=frame))
        return len(log.texts("quick/state")) >= 3

    until(two_heartbeats)
    slow.write_result(result(person(activity="walk")))
    until(lambda: "walk" in log.texts("den/state")[-1])
    assert [state["activity"] for state in log.payloads("den/state")] == ["squat", "walk"]


@pytest.mark.parametrize("asked", [False, True])
def test_points_and_positions_leave_only_if_asked_for(broker, keep, publish, asked):
    log = keep(Listener(broker.start()))
    output = publish(points=asked, discovery=False)
    output.write_result(result(person(x=1.234)))
    output.close()
    until(lambda: log.texts("/status")[-2:] == ["online", "offline"])
    assert any(b"1.234" in message.payload for message in log.messages) == asked
    assert [len(whole["points"]) for whole in log.payloads("/result")] == [60] * asked
    assert not log.texts("/config")


def test_events_have_lasting_ids_and_a_fault_is_not_leaving(broker, keep, publish):
    home = keep(HomeAssistant(broker.start()))
    story = (
        Event(1, "entered", 0.0, 1),
        Event(2, "left", 1.0, 1, ends=1),
        Event(3, "left", 2.0, 2, cause="fault"),
        Event(4, "zone_left", 2.0, 2, zone="Sofa", cause="gap"),
    )
    for _ in range(2):
        output = publish()
        output.write_result(result())
        shows(home, "OFF", entities=["Presence"])
        output.write_result(result(events=story))
        output.close()
        shows(home, "unavailable", entities=["Presence"])
    kinds = [event["event_type"] for event in home.events]
    assert kinds == ["entered", "left", "lost", "zone_lost"] * 2
    assert len({event["id"] for event in home.events}) == 8
    assert home.events[1]["ends"] == home.events[0]["id"]
    late = json.dumps(home.events[0] | {"delay_s": 60})
    assert home.render(home.components["event"]["value_template"], late) == ""
