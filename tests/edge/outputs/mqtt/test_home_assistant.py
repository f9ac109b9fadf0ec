"""Discovery, and the entities' states."""

import json
import re
import time
from hashlib import sha256

import pytest

from milliflow.outputs.mqtt import session as conversation
from milliflow.results import Result
from tests.edge.outputs.broker import HomeAssistant, Listener
from tests.edge.outputs.mqtt.entities import SENSED, shows
from tests.edge.outputs.mqtt.relay import Relay
from tests.edge.outputs.rooms import AWKWARD, person, result, until


def test_entities_follow_the_room_and_a_fault_is_never_an_empty_one(broker, keep, publish):
    home, log = keep(HomeAssistant(broker.start())), keep(Listener(broker))
    output = publish()
    shows(home, *["unavailable"] * 5)
    output.write_result(result(person(1, "unknown"), person(2, "walk", ["Sofa"]), person(3)))
    shows(home, "ON", "ON", "3", "walk", "ON")
    output.write_result(result(person(1, None, state="still")))
    shows(home, "ON", "OFF", "1", "None", "OFF")

    output.write_result(Result.fault(1.0, 'ti:"port" is silent'))
    shows(home, *["unavailable"] * 5, "ON", entities=(*SENSED, "Radar fault"))
    fault = until(lambda: [text for text in log.texts("/state") if '"fault"' in text])[0]
    for component in home.components.values():  # Even for a client that ignores availability.
        if component["name"] in SENSED:
            assert home.render(component["value_template"], fault) == "None"
    attributes = home.render(home.components["fault"]["json_attributes_template"], fault)
    assert json.loads(attributes) == {"cause": 'ti:"port" is silent'}
    assert [json.loads(fault)[key] for key in ("present", "count", "people")] == [None] * 3

    output.write_result(result())
    shows(home, "OFF", "OFF", "0", "nobody", "OFF", "OFF", entities=(*SENSED, "Radar fault"))
    assert {"walk", "unknown", "nobody"} <= set(home.components["activity"]["options"])
    output.close()
    shows(home, *["unavailable"] * 5)
    assert output.failure is None


@pytest.mark.parametrize("classes", [("walk",), ("unknown", "walk")])
def test_unknown_is_one_option_whether_or_not_the_model_lists_it(broker, keep, publish, classes):
    """Home Assistant ignores a value that is no option, and would keep showing the last one."""
    home = keep(HomeAssistant(broker.start()))
    output = publish(classes=lambda: classes)
    for activity in ("walk", "unknown"):
        output.write_result(result(person(1, activity)))
        shows(home, activity, entities=["Activity"])
    assert sorted(home.components["activity"]["options"]) == ["nobody", "unknown", "walk"]


def test_entities_return_after_a_broker_restart_and_after_a_birth(
    broker, keep, publish, monkeypatch
):
    monkeypatch.setattr(conversation, "_EAGER_S", 1.5)
    output = publish(heartbeat_s=3600)
    output.write_result(result(person()))
    assert "cannot reach" in until(lambda: output.failure)
    for _ in range(2):
        broker.stop()
        home = keep(HomeAssistant(broker.start()))
        shows(home, "ON", "ON", "1", "squat", "OFF")
    assert (output.reconnects, output.working) == (1, True)

    home.close()
    time.sleep(2.5)  # Until it has gone quiet.
    home = keep(HomeAssistant(broker))
    until(lambda: home.components)
    assert home.state("Presence") in (None, "unavailable")
    home.announce()
    shows(home, "ON", "ON", "1", "squat", "OFF")


def test_discovery_follows_the_zones_and_the_model(broker, keep, publish):
    home = keep(HomeAssistant(broker.start()))
    first = publish(["Sofa", "bed"])
    before = until(lambda: len(home.components) == 15 and home.components.copy())
    first.close()
    classes = []
    publish(["desk", "Sofa"], lambda: tuple(classes), name="Renamed")
    until(lambda: "zone_desk" in home.components and "zone_bed" not in home.components)
    kept = {key: home.components[key]["unique_id"] for key in before.keys() - {"zone_bed"}}
    assert kept.items() <= {key: part["unique_id"] for key, part in before.items()}.items()
    assert f"milliflow_den_zone_sofa-{sha256(b'Sofa').hexdigest()[:8]}" in kept.values()
    classes.append("bow")
    until(lambda: "bow" in home.components["activity"]["options"])
    assert "zone_bed" not in home.texts("/config")[-1]
    without_bed = json.dumps({"state": "empty", "zones": {}})
    assert home.render(before["zone_bed"]["value_template"], without_bed) == "None"


def test_awkward_names_stay_text(broker, keep, publish):
    home, log = keep(HomeAssistant(broker.start())), keep(Listener(broker))
    zones = (*AWKWARD, "a b 1", "a_b_1", "items", "厨房", "卧室")
    output = publish(zones, lambda: AWKWARD, name=AWKWARD[1])
    output.write_result(result(person(1, AWKWARD[1], zones[::2])))
    shows(home, *(["ON", "OFF"] * 5)[:9], AWKWARD[1], entities=(*zones, "Activity"))
    config = until(lambda: log.payloads("/config"))[0]
    assert config["device"]["name"] == AWKWARD[1]
    assert all(re.fullmatch(r"[\w-]+", key, re.ASCII) for key in config["components"])
    assert {message.topic for message in log.messages} == {
        "homeassistant/device/milliflow_den/config",
        "milliflow/den/fall",
        "milliflow/den/state",
        "milliflow/den/status",
    }


@pytest.mark.parametrize("waits_s", [20, 0])
def test_a_zone_is_removed_although_retained_messages_come_late(
    broker, keep, publish, monkeypatch, waits_s
):
    """It waits for the earlier discovery message, and still uses one that comes after the wait."""
    home, first = keep(HomeAssistant(broker.start())), publish(["Sofa", "bed"])
    until(lambda: "zone_bed" in home.components)
    first.close()
    monkeypatch.setattr(conversation, "_RETAINED_S", waits_s)
    relay = keep(Relay(broker, **{"look_up_after_s" if waits_s else "deliver_after_s": 0.3}))
    publish(["Sofa"], broker=relay.url)
    until(lambda: "zone_bed" not in home.components)


def test_a_zone_removed_while_home_assistant_is_down_is_removed_at_its_birth(broker, keep, publish):
    log, first = keep(Listener(broker.start())), publish(["Sofa", "bed"])
    until(lambda: log.texts("/config"))
    first.close()
    for count in (3, 4):  # The note of the removal must outlast a restart too.
        later = publish(["Sofa"])
        until(lambda count=count: len(log.texts("/config")) == count)
        if count == 3:
            later.close()
    log.client.publish("homeassistant/status", "online")
    until(lambda: len(log.texts("/config")) == 7 and log.texts("/retired")[-1] == "")
    whole, removal, final = (c["components"].get("zone_bed") for c in log.payloads("/config")[4:])
    assert (whole["name"], removal, final) == ("bed", {"platform": "binary_sensor"}, None)
