"""Falls on MQTT. `tests/home_assistant` has the same against a real Home Assistant."""

import json
from dataclasses import replace

from milliflow.outputs.mqtt import outbox
from milliflow.results import Event, Result
from tests.edge.outputs.broker import HomeAssistant, Listener
from tests.edge.outputs.mqtt.entities import shows
from tests.edge.outputs.rooms import person, result, until

FALL, GOT_UP = Event(2, "fall", 1.0, 8, confidence=0.9), Event(3, "got_up", 9.0, 8, ends=2)
DOWN = replace(result(person(8, posture="lying"), events=(FALL,)), fallen=(8,))


def last_falls(log):
    return (log.payloads("/fall") or [{}])[-1]


def test_the_fallen_person_of_eight_is_shown_and_a_fault_keeps_the_fall(broker, keep, publish):
    home, output = keep(HomeAssistant(broker.start())), publish()
    others = [person(id_, posture="standing") for id_ in range(1, 8)]
    output.write_result(replace(DOWN, people=(*others, *DOWN.people), crowded=True))
    shows(home, "8", "ON", "lying", "ON", entities=["People", "Crowded", "Posture", "Fall"])
    output.write_result(Result.fault(2.0, "unplugged"))
    shows(home, "unavailable", "ON", entities=["Posture", "Fall"])


def test_a_source_that_cannot_see_falls_does_not_claim_that_there_is_none(broker, keep, publish):
    home, output = keep(HomeAssistant(broker.start())), publish()
    for posture, shown in ((None, "None"), ("sitting", "OFF")):
        output.write_result(result(person(posture=posture)))
        shows(home, shown, entities=["Fall"])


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


def test_a_fall_outlasts_a_restart_and_only_a_fresh_press_clears_it(broker, keep, publish):
    log, first = keep(Listener(broker.start())), publish()
    first.write_result(DOWN)
    first.close()
    [fall] = until(lambda: log.payloads("/event"))
    log.client.publish("milliflow/den/fall/clear", "PRESS", 1, retain=True).wait_for_publish()
    publish().write_result(result())
    until(lambda: log.payloads("/state")[-1]["state"] == "empty")
    assert [one["id"] for one in last_falls(log)["open"]] == [fall["id"]]

    log.client.publish("milliflow/den/fall/clear", "PRESS")
    until(lambda: last_falls(log)["fall"] is False and len(log.payloads("/event")) == 2)
    got_up = log.payloads("/event")[1]
    assert (got_up["event_type"], got_up["cause"]) == ("got_up", "cleared")
    assert got_up["ends"] == fall["id"]


def test_retained_messages_that_are_not_ours_are_replaced(broker, keep, publish):
    log = keep(Listener(broker.start()))
    for topic, payload in (("fall", b'{"open": 3}'), ("retired", b"\xff")):
        log.client.publish(f"milliflow/den/{topic}", payload, 1, retain=True).wait_for_publish()
    output = publish()
    output.write_result(result())
    until(lambda: "online" in log.texts("/status"))
    assert last_falls(log) == {"schema": 1, "fall": False, "open": [], "last_fall": None}


def test_a_timeout_is_leaving_and_not_a_broken_stream(broker, keep, publish):
    log = keep(Listener(broker.start()))
    publish().write_result(result(events=(Event(1, "left", 0.0, 1, cause="timeout"),)))
    [event] = until(lambda: log.payloads("/event"))
    assert (event["event_type"], event["cause"]) == ("left", "timeout")
