import json
import re
import signal
import sys
import time
import tracemalloc
from hashlib import sha256
from unittest.mock import Mock

import psutil
import pytest

from milliflow.config import Config, load_config
from milliflow.errors import InputError
from milliflow.outputs.mqtt import conversation, names, outbox, publisher
from milliflow.outputs.mqtt.connection import BrokerError
from milliflow.outputs.mqtt.publisher import Publisher
from milliflow.results import Event, Result
from milliflow.session import Session
from tests.deploy.radar import streaming
from tests.edge.outputs.broker import HOST, HomeAssistant, Listener, certificate
from tests.edge.outputs.rooms import AWKWARD, BOX, person, result, running, until

SENSED = ("Presence", "Motion", "People", "Activity", "Sofa")


@pytest.fixture
def publish(broker, keep, monkeypatch):
    monkeypatch.setattr(publisher, "RETRY_S", 0.05)
    monkeypatch.setattr(publisher, "GRACE_S", 300)
    monkeypatch.setattr(outbox, "SETTLING_S", 0)

    def start(zones=("Sofa",), classes=lambda: ("squat", "walk"), **settings):
        mqtt = {"broker": broker.url, "id": "den"} | settings
        config = Config(mqtt=mqtt, room={"zones": dict.fromkeys(zones, BOX)})
        return keep(Publisher(config, classes))

    return start


def shows(home, *states, entities=SENSED):
    until(lambda: tuple(map(home.state, entities)) == states)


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


def test_a_stalled_frame_loop_becomes_a_fault(broker, keep, publish, monkeypatch):
    monkeypatch.setattr(publisher, "GRACE_S", 0)
    log = keep(Listener(broker.start()))
    publish().write_result(result())
    until(lambda: [state["state"] for state in log.payloads("/state")][-1:] == ["fault"])
    assert log.texts("/status")[-1] == "offline"


@pytest.mark.parametrize("before", [None, Result.fault(0.0, "silent"), result(person())])
def test_a_stream_that_has_just_begun_is_not_yet_an_empty_room(before, monkeypatch):
    clock = Mock(monotonic=Mock(return_value=100.0))
    monkeypatch.setattr(outbox, "time", clock)
    box, gap = outbox.Outbox(stale_s=300), (Event(1, "left", 0.0, 1, cause="gap"),)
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
    log, output = keep(Listener(broker.start())), publish()
    story = (
        Event(1, "entered", 0.0, 1),
        Event(2, "zone_entered", 0.0, 1, zone="Sofa"),
        Event(3, "zone_left", 0.0, 1, zone="Sofa", ends=2),
        Event(4, "activity_started", 0.0, 1, activity="squat"),
    )
    output.write_result(result(person(), events=story))
    output.write_result(result(person(repetitions=7), frame=90))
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
    before = until(lambda: len(home.components) == 8 and home.components.copy())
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
        "milliflow/den/state",
        "milliflow/den/status",
    }


@pytest.mark.parametrize("trouble", ["absent", "frozen"])
def test_a_dead_broker_fills_a_bounded_queue_whose_events_come_later(
    broker, keep, publish, trouble, monkeypatch
):
    monkeypatch.setattr(outbox, "MAX_EVENTS", 50)
    log = keep(Listener(broker.start()))
    if trouble == "absent":
        broker.stop()
    output = publish(points=True)
    until(lambda: output.failure if trouble == "absent" else log.texts("/status"))
    broker.process.send_signal(signal.SIGSTOP)
    files = len(psutil.Process().net_connections())
    tracemalloc.start()
    for frame in range(1, 1001):
        events = (Event(frame, "entered", 0.0, 1),)
        output.write_result(result(person(frame), frame=frame, events=events, points=500))
        time.sleep(0.0005)
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 1_000_000 and output.dropped == 950
    assert len(psutil.Process().net_connections()) <= files + 3
    if trouble == "absent":
        with monkeypatch.context() as patch:  # Keep it away until somebody listens.
            patch.setattr(publisher, "Connection", Mock(side_effect=BrokerError("away")))
            until(lambda: output.failure == "away")
            log = keep(Listener(broker.start()))
    broker.process.send_signal(signal.SIGCONT)
    until(lambda: any(event["id"].endswith("-1000") for event in log.payloads("/event")))
    numbers = [int(event["id"].partition("-")[2]) for event in log.payloads("/event")]
    assert numbers[-50:] == list(range(951, 1001))


def test_closing_does_not_wait_for_a_frozen_broker(broker, keep, publish, caplog):
    log, output = keep(Listener(broker.start())), publish()
    output.write_result(result())
    until(lambda: "online" in log.texts("/status"))
    broker.process.send_signal(signal.SIGSTOP)
    output.write_result(result(events=(Event(1, "entered", 0.0, 1),)))
    output.close()
    broker.process.send_signal(signal.SIGCONT)
    assert output.failure and "1 events were not delivered" in caplog.text
    until(lambda: log.texts("/status")[-1] == "offline")


def test_tls_with_a_password_and_a_client_certificate(broker, keep, publish, tmp_path, caplog):
    theirs, their_key = certificate(tmp_path / "broker")
    ours, our_key = certificate(tmp_path / "radar")
    guards = [f"certfile {theirs}", f"keyfile {their_key}", f"cafile {ours}"]
    broker.start(*guards, "require_certificate true", broker.login("radar", " pä ss#"))
    (tmp_path / "right").write_bytes("\ufeff pä ss#\r\n".encode())
    (tmp_path / "wrong").write_text("hunter2")
    url = f"mqtts://{HOST}:{broker.guarded_port}"
    good = {"broker": url, "ca_file": theirs, "cert_file": ours, "key_file": our_key}
    good |= {"username": "radar", "password_file": tmp_path / "right"}
    no_certificate = {"cert_file": None, "key_file": None}
    log = keep(Listener(broker))
    for change, cause in [
        ({"password_file": tmp_path / "wrong"}, "refused us"),
        ({"ca_file": None}, "is not trusted"),
        ({"broker": url.replace(HOST, "localhost")}, "Hostname mismatch"),
        (no_certificate, "client certificate"),
        ({"broker": broker.url.replace("mqtt", "mqtts")}, "suits mqtt:// or mqtts://"),
        ({"broker": url.replace("mqtts", "mqtt"), "ca_file": None} | no_certificate, "suits mqtt"),
    ]:
        output = publish(**good | change)
        output.write_result(result())
        until(lambda: cause in (output.failure or ""))  # noqa: B023
        output.close()
    assert not log.messages and "hunter2" not in caplog.text
    publish(**good).write_result(result())
    until(lambda: "online" in log.texts("/status"))


def test_a_topic_that_the_broker_forbids_is_reported(broker, keep, publish, tmp_path):
    (tmp_path / "acl").write_text("topic readwrite milliflow/#\n")
    log = keep(Listener(broker.start("allow_anonymous true", f"acl_file {tmp_path / 'acl'}")))
    output = publish(broker=f"mqtt://{HOST}:{broker.guarded_port}")
    output.write_result(result())
    assert "homeassistant/device/milliflow_den/config: Not auth" in until(lambda: output.failure)
    until(lambda: log.texts("/state"))


@pytest.mark.skipif(sys.platform != "linux", reason="the claim is an abstract socket")
def test_the_default_id_lasts_and_two_cannot_share_it(publish, tmp_path, monkeypatch):
    identity = tmp_path / "machine-id"
    monkeypatch.setattr(names, "_IDENTITIES", (tmp_path / "absent", identity))
    identity.write_text("0123456789abcdef\n")
    first = publish(id=None)
    with pytest.raises(InputError, match=f"publishes as {first.topics.id}"):
        publish(id=None)
    first.close()
    assert publish(id=None).topics == first.topics and first.topics.id not in "0123456789abcdef"
    identity.write_text("fedcba9876543210\n")
    assert publish(id=None).topics != first.topics


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"broker": HOST}, "give mqtts://HOST"),
        ({"broker": f"mqtt://{HOST}:99999"}, "give mqtts://HOST"),
        ({"broker": f"mqtt://me:hunter2@{HOST}"}, "leave the login out"),
        ({"password": "hunter2"}, "password_file"),
        ({"password_file": "x"}, "needs a username"),
        ({"ca_file": "x"}, "not encrypted"),
        ({"id": "a/b"}, "only letters"),
        ({"host": HOST}, 'broker = "mqtts://HOST:PORT"'),
        ({"prefix": "a/#"}, "no +, #"),
    ],
)
def test_bad_settings_are_refused(broker, settings, message):
    flags = {f"mqtt.{key}": value for key, value in ({"broker": broker.url} | settings).items()}
    with pytest.raises(InputError, match=re.escape(message)) as refusal:
        load_config(None, flags)
    assert "hunter2" not in str(refusal.value)


def test_an_id_or_a_username_may_be_all_digits():
    mqtt = load_config(None, {"mqtt.id": 2, "mqtt.username": 1234}).mqtt
    assert (mqtt.id, mqtt.username) == ("2", "1234")


@pytest.mark.parametrize("content", [None, b"", b"me\nsecret\n", "secret".encode("utf-16")])
def test_an_unusable_password_file_is_named(publish, tmp_path, content):
    if content is not None:
        (tmp_path / "word").write_bytes(content)
    with pytest.raises(InputError, match=re.escape(str(tmp_path / "word"))):
        publish(username="me", password_file=tmp_path / "word")


def test_a_file_is_published_only_when_asked(broker, keep, cli, walk, caplog):
    log, flags = keep(Listener(broker.start())), ("--set", "mqtt.id=den")
    _, unpublished, _ = cli("run", walk, *flags, "--set", f"mqtt.broker={broker.url}")
    assert not log.messages and "--paced" in caplog.text
    assert cli("run", walk, *flags, "--mqtt", broker.url)[:2] == (0, unpublished)
    until(lambda: log.texts("/status")[-2:] == ["online", "offline"])
    assert any(state["count"] == 1 for state in log.payloads("/state"))
    made = [event for line in unpublished.splitlines() for event in json.loads(line)["events"]]
    sent = log.payloads("/event")
    assert len([event for event in sent if event.get("cause") != "stop"]) == len(made)
    assert sorted(e["ends"] for e in sent if "ends" in e) == sorted(
        e["id"] for e in sent if "ends" not in e
    )


def test_a_dead_broker_costs_no_frames(broker, tmp_path):
    with (
        streaming(tmp_path / "port") as source,
        Session(source, Config(mqtt={"broker": broker.url})) as session,
    ):
        results = filter(None, session)
        frames = [next(results).frame for _ in range(15)]
    assert frames == list(range(frames[0], frames[0] + 15))
    assert "cannot reach" in session.publisher.failure


def test_the_service_publishes_and_its_will_says_offline(broker, keep, tmp_path, monkeypatch, cli):
    for kind in ("CONFIG", "DATA", "CACHE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / kind))
    home = keep(HomeAssistant(broker.start(broker.login("radar", "secret"))))
    (tmp_path / "word").write_text("secret\n")
    (tmp_path / "word").chmod(0o644)
    (tmp_path / "room.toml").write_text(
        f'[mqtt]\nbroker = "mqtt://{HOST}:{broker.guarded_port}"\n'
        'username = "radar"\npassword_file = "word"\n[metrics]\nport = 0'
    )
    flags = ("--config", tmp_path / "room.toml")
    with streaming(tmp_path / "port") as source, running("serve", source, *flags) as service:
        shows(home, "ON", "1", entities=("Presence", "People"))
        statuses = home.texts("/status")
        report = json.loads(cli("doctor", source, "--json", *flags)[1])
        checks = {check["name"]: check for check in report["checks"]}
        assert "every user can read" in checks["mqtt"]["detail"]
        assert checks["metrics"]["verdict"] == "ok" and home.texts("/status") == statuses
        service.kill()
        shows(home, "unavailable", entities=["Presence"])
