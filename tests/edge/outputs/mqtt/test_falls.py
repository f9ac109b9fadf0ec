"""Falls on MQTT. `tests/home_assistant` has the same against a real Home Assistant."""

import json
from dataclasses import replace
from datetime import datetime
from unittest.mock import Mock

import pytest

from milliflow.outputs.mqtt import outbox
from milliflow.outputs.mqtt.payloads import ALERTS
from milliflow.results import Event, Result
from milliflow.room.state import RoomState
from tests.edge.outputs.broker import HomeAssistant, Listener
from tests.edge.outputs.mqtt.entities import shows
from tests.edge.outputs.rooms import person, result, until

FALL, GOT_UP = Event(2, "fall", 1.0, 8, confidence=0.9), Event(3, "got_up", 9.0, 8, ends=2)
DOWN = replace(result(person(8, posture="lying"), events=(FALL,)), fallen=(8,))
SENSORS = ("Fall", "Long lie")


def last_falls(log):
    return (log.payloads("/fall") or [{}])[-1]


def test_the_fallen_person_of_eight_is_shown_and_a_fault_keeps_the_fall(broker, keep, publish):
    home, output = keep(HomeAssistant(broker.start())), publish()
    others = [person(id_, posture="standing") for id_ in range(1, 8)]
    output.write_result(replace(DOWN, people=(*others, *DOWN.people), crowded=True))
    shows(home, "8", "ON", "lying", "ON", entities=["People", "Crowded", "Posture", "Fall"])
    output.write_result(Result.fault(2.0, "unplugged"))
    shows(home, "unavailable", "ON", entities=["Posture", "Fall"])


def test_no_fall_is_claimed_only_while_one_could_be_seen(broker, keep, publish):
    home, log, output = keep(HomeAssistant(broker.start())), keep(Listener(broker)), publish()

    def says(fall, blind):
        shown = {None: "None", False: "OFF"}[fall]
        shows(home, shown, shown, "ON" if blind else "OFF", entities=[*SENSORS, "Fall detection"])
        until(lambda: last_falls(log).get("blind") == blind)
        assert (last_falls(log)["fall"], last_falls(log)["long_lie"]) == (fall, fall)

    says(None, "sensing is only starting")
    for reason in ("the source has no elevation", "the region drops nearly every point"):
        output.write_result(replace(result(), blind=reason))
        says(None, reason)
        until(lambda reason=reason: any(reason in text for text in log.texts("/state")))
        attributes = home.components["fall"]["json_attributes_template"]
        assert json.loads(home.render(attributes, log.texts("/fall")[-1])) == {"blind": reason}
    output.write_result(Result.fault(2.0, "unplugged"))
    says(None, "unplugged")
    output.write_result(result())
    says(False, None)
    output.close()
    says(None, "milliflow has stopped")


def test_a_long_lie_is_an_incident_with_or_without_a_fall(broker, keep, publish):
    home, log, output = keep(HomeAssistant(broker.start())), keep(Listener(broker)), publish()
    output.write_result(DOWN)
    shows(home, "ON", "OFF", entities=SENSORS)
    output.write_result(result(events=(Event(3, "long_lie", 61.0, 8),)))
    shows(home, "ON", "ON", entities=SENSORS)
    fall, _ = until(lambda: len(log.texts("/event")) == 2 and log.payloads("/event"))
    only = {"id": fall["id"], "person": 8, "time": fall["time"], "long_lie": True}
    assert (last_falls(log)["open"], last_falls(log)["last_fall"]) == ([only], fall["time"])
    output.write_result(
        result(events=[Event(4 + n, "got_up", 70.0, 8, ends=3 - n) for n in (0, 1)])
    )
    shows(home, "OFF", "OFF", entities=SENSORS)

    output.write_result(result(events=(Event(6, "long_lie", 200.0, 9),)))
    shows(home, "ON", "ON", entities=SENSORS)
    until(lambda: len(log.texts("/event")) == 5)
    assert last_falls(log)["last_fall"] == log.payloads("/event")[-1]["time"]


@pytest.mark.parametrize(("frame", "earlier_s"), [(610, 60), (10**6, 0), (0, 0)])
def test_a_fall_has_its_own_time_unless_the_clock_has_stepped(
    broker, keep, publish, frame, earlier_s
):
    log = keep(Listener(broker.start()))
    publish().write_result(result(frame=frame, events=(Event(1, "entered", 0.0, 8), FALL)))
    until(lambda: len(log.texts("/event")) == 2)
    now, fell = (datetime.fromisoformat(event["time"]) for event in log.payloads("/event"))
    assert (now - fell).total_seconds() == pytest.approx(earlier_s, abs=20)


def test_beds_and_inactivity_have_entities_only_where_they_are_watched(broker, keep, publish):
    home, log = keep(HomeAssistant(broker.start())), keep(Listener(broker))
    output = publish(beds=["bed"], inactive_s=600)
    output.write_result(result(person(zones=["bed"])))
    shows(home, "ON", "OFF", entities=["bed", "Sofa"])
    events = [Event(id_, kind, 0.0, 1) for id_, kind in enumerate(("bed_exit", "inactive"), 1)]
    output.write_result(result(person(), events=events))
    until(lambda: len(log.texts("/event")) == 2)
    assert log.payloads("/state")[0]["zones"]["bed"] == {"name": "bed", "kind": "bed", "count": 1}
    for event in log.payloads("/event"):
        late = json.dumps(event | {"delay_s": 600})
        keys = ("event", "bed_exit", "inactive")
        taken = [key for key in keys if home.render(home.components[key]["value_template"], late)]
        assert taken == ["event", event["event_type"]]
    output.close()
    publish()
    until(lambda: not home.components.keys() & {"bed_exit", "inactive"})


@pytest.mark.parametrize("kind", ALERTS)
def test_alerts_are_the_last_to_be_dropped(publish, monkeypatch, kind):
    monkeypatch.setattr(outbox, "MAX_EVENTS", 2)
    output = publish()
    output.write_result(result(events=[Event(1, kind, 0.0, 1), *[Event(2, "left", 0.0, 1)] * 3]))
    assert [payload["event_type"] for _, payload in output.state(RoomState()).undelivered] == [kind]


def test_a_fall_outlasts_a_broker_outage_that_overflows_the_queue(
    broker, keep, publish, monkeypatch
):
    monkeypatch.setattr(outbox, "MAX_EVENTS", 5)
    output = publish()
    output.write_result(DOWN)
    chatter = [Event(id_, "entered", 9.0, id_) for id_ in range(4, 20)]
    output.write_result(result(events=(GOT_UP, *chatter)))
    assert output.dropped == 13
    broker.start()
    until(lambda: output.working and not len(output._outbox))
    home = keep(HomeAssistant(broker))  # It returns to the broker after we do.
    shows(home, "OFF", entities=["Fall"])
    home.announce()
    until(lambda: [event["event_type"] for event in home.events] == ["fall", "got_up"])
    assert home.state("Last fall").startswith("20")
    late = json.dumps(home.events[0] | {"delay_s": 600})
    assert home.render(home.components["event"]["value_template"], late) == late


def test_only_a_fresh_press_clears(broker, keep, publish, caplog):
    log, clear = keep(Listener(broker.start())), Mock()

    def send(payload, **options):
        log.client.publish("milliflow/den/fall/clear", payload, 1, **options).wait_for_publish()

    send("PRESS", retain=True)
    publish(clear=clear).write_result(DOWN)
    until(lambda: log.texts("/event"))
    send("", retain=True)  # This deletes the retained press.
    send("OFF")
    until(lambda: "Send PRESS" in caplog.text)
    assert not clear.called
    for count, payload in enumerate(("PRESS", "press\r\n"), 1):
        send(payload)
        until(lambda count=count: clear.call_count == count)


def test_retained_messages_that_are_not_ours_are_replaced(broker, keep, publish):
    log = keep(Listener(broker.start()))
    for topic, payload in (("fall", b'{"open": 3}'), ("retired", b"\xff")):
        log.client.publish(f"milliflow/den/{topic}", payload, 1, retain=True).wait_for_publish()
    output = publish()
    output.write_result(result())
    until(lambda: "online" in log.texts("/status"))
    assert last_falls(log) == {
        "schema": 1,
        "fall": False,
        "long_lie": False,
        "blind": None,
        "open": [],
        "last_fall": None,
    }


def test_a_timeout_is_leaving_and_not_a_broken_stream(broker, keep, publish):
    log = keep(Listener(broker.start()))
    publish().write_result(result(events=(Event(1, "left", 0.0, 1, cause="timeout"),)))
    [event] = until(lambda: log.payloads("/event"))
    assert (event["event_type"], event["cause"]) == ("left", "timeout")
