"""Logins, and brokers that fail or refuse."""

import re
import signal
import subprocess
import time
import tracemalloc
from pathlib import Path
from unittest.mock import Mock

import psutil
import pytest

from milliflow.config import Config
from milliflow.outputs.mqtt import outbox, publisher
from milliflow.outputs.mqtt.connection import BrokerError
from milliflow.results import Event
from milliflow.session import Session
from tests.deploy.radar import streaming
from tests.edge.outputs.broker import HOST, Listener, certificate
from tests.edge.outputs.mqtt.relay import Relay
from tests.edge.outputs.rooms import person, result, until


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


def test_the_manuals_certificate_is_trusted(broker, keep, publish, tmp_path):
    manual = (Path(__file__).parents[4] / "docs/home-assistant.md").read_text(encoding="utf-8")
    command = re.search(r"(?s)openssl req.*?(?=```)", manual)[0]
    command = command.replace("DNS:homeassistant.local", f"IP:{HOST}")
    subprocess.run(command, shell=True, cwd=tmp_path, check=True, capture_output=True)
    files = [f"certfile {tmp_path / 'mqtt.pem'}", f"keyfile {tmp_path / 'mqtt.key'}"]
    log = keep(Listener(broker.start(*files, "allow_anonymous true")))
    url = f"mqtts://{HOST}:{broker.guarded_port}"
    publish(broker=url, ca_file=tmp_path / "mqtt.pem").write_result(result())
    until(lambda: "online" in log.texts("/status"))


def test_a_topic_that_the_broker_forbids_is_reported(broker, keep, publish, tmp_path):
    (tmp_path / "acl").write_text("topic readwrite milliflow/#\n")
    log = keep(Listener(broker.start("allow_anonymous true", f"acl_file {tmp_path / 'acl'}")))
    output = publish(broker=f"mqtt://{HOST}:{broker.guarded_port}")
    output.write_result(result())
    assert "homeassistant/device/milliflow_den/config: Not auth" in until(lambda: output.failure)
    until(lambda: log.texts("/state"))


@pytest.mark.parametrize("most", [1, 10])
def test_a_backlog_stays_within_the_brokers_receive_maximum(broker, keep, publish, most):
    log = keep(Listener(broker.start("allow_anonymous true", f"max_inflight_messages {most}")))
    relay = keep(Relay(broker, receive_maximum=most))
    backlog = [Event(id_, "entered", 0.0, id_) for id_ in range(1, 40)]
    publish(broker=relay.url).write_result(result(events=(*backlog, Event(40, "fall", 0.0, 1))))
    until(lambda: relay.disconnections or len(log.texts("/event")) == 40)
    assert not relay.disconnections and log.payloads("/event")[-1]["event_type"] == "fall"


def test_a_message_that_is_too_large_for_the_broker_holds_up_no_fall(broker, keep, publish):
    log = keep(Listener(broker.start("allow_anonymous true", "max_packet_size 2000")))
    output = publish(points=True)
    output.write_result(result(person(), events=(Event(1, "fall", 0.0, 1),)))
    until(lambda: log.texts("/event"))
    assert "Raise its maximum packet size" in until(lambda: output.failure)
    assert log.payloads("/fall")[-1]["fall"] and not output.reconnects


def test_a_broker_that_retains_nothing_is_named(broker, publish):
    broker.start("allow_anonymous true", "retain_available false")
    output = publish()
    assert "retained messages" in until(lambda: output.failure)


def test_a_dead_broker_costs_no_frames(broker, tmp_path):
    with (
        streaming(tmp_path / "port") as source,
        Session(source, Config(mqtt={"broker": broker.url})) as session,
    ):
        results = filter(None, session)
        frames = [next(results).frame for _ in range(15)]
    assert frames == list(range(frames[0], frames[0] + 15))
    assert "cannot reach" in session.publisher.failure
