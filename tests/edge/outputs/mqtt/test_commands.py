"""MQTT from `run` and the service."""

import json

from tests.deploy.radar import streaming
from tests.edge.outputs.broker import HOST, HomeAssistant, Listener
from tests.edge.outputs.mqtt.entities import shows
from tests.edge.outputs.rooms import running, until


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


def test_the_service_publishes_and_its_will_says_offline(broker, keep, tmp_path, monkeypatch, cli):
    for kind in ("CONFIG", "DATA", "CACHE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / kind))
    home = keep(HomeAssistant(broker.start(broker.login("radar", "secret"))))
    log = keep(Listener(broker))  # `home` gets the retained status again for each of its entities.
    (tmp_path / "word").write_text("secret\n")
    (tmp_path / "word").chmod(0o644)
    (tmp_path / "room.toml").write_text(
        f'[mqtt]\nbroker = "mqtt://{HOST}:{broker.guarded_port}"\n'
        'username = "radar"\npassword_file = "word"\n[metrics]\nport = 0'
    )
    flags = ("--config", tmp_path / "room.toml")
    with streaming(tmp_path / "port") as source, running("serve", source, *flags) as service:
        until(lambda: "online" in log.texts("/status"), 240)  # It may have to compile first.
        shows(home, "ON", "1", entities=("Presence", "People"))
        statuses = log.texts("/status")
        report = json.loads(cli("doctor", source, "--json", *flags)[1])
        checks = {check["name"]: check for check in report["checks"]}
        assert "every user can read" in checks["mqtt"]["detail"]
        assert checks["metrics"]["verdict"] == "ok"
        assert log.texts("/status") == statuses
        service.kill()
        shows(home, "unavailable", entities=["Presence"])
