import json
import re
import signal
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from milliflow.config import Config
from milliflow.outputs.mqtt.names import Topics
from milliflow_deploy.commands import model
from milliflow_deploy.places import places
from milliflow_deploy.service import daemon, instances
from milliflow_deploy.service.plan import Plan
from milliflow_deploy.service.status import Status
from tests.deploy.models import copy_model
from tests.deploy.radar import packet, streaming
from tests.edge.outputs.rooms import logged, running, until
from tests.edge.outputs.view.runs import fetch

UNITS = Path(__file__).parents[3] / "deploy/systemd"
TRIED = {"engine": "onnxruntime", "golden_error": 0.0}


def configure(name, text):
    where = places(name)
    where.config.parent.mkdir(parents=True, exist_ok=True)
    where.config.write_text(text)
    return where


def test_two_radars_keep_apart(cli, tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("c")))  # For a short address.
    scenes = {"a": packet, "b": lambda number, rng: packet(number, rng, people_x_m=())}
    with ExitStack() as stack:
        services = {}
        for name, scene in scenes.items():
            source = stack.enter_context(streaming(tmp_path / name, packet=scene))
            configure(name, f'service = {{source = "{source}", results = true}}\nview.port = 0')
            services[name] = stack.enter_context(running("serve", "--name", name))
        for name, states in (("a", ("active", "still")), ("b", ("empty",))):
            path = places(name).status
            until(lambda p=path, s=states: (now := Status.read(p)) and now.state in s, 240)

        (tmp_path / "link").symlink_to(places("a").data)
        for flags, message in (
            (["--name", "a", "--set", f"service.folder={tmp_path}"], "a is already running"),
            (["ti:x", "--set", f"service.folder={tmp_path / 'link'}"], "another service keeps"),
        ):
            status, _, err = cli("serve", *flags)
            assert status == 2 and message in err
        assert places("a").status.exists() and places("a").watch_socket.exists()

        status, _, err = cli("view")
        assert status == 2 and "--name a or --name b" in err
        view = stack.enter_context(running("view", "--name", "b"))
        assert fetch(logged(view, r"http://127\.0\.0\.1:\d+"), "/status")["source"].endswith("/b")

        monkeypatch.setattr("milliflow_deploy.isolation.call", lambda *_, **__: TRIED)
        checks = json.loads(cli("doctor", "--json")[1])["checks"]
        found = [(one["instance"], one["verdict"]) for one in checks if one["name"] == "service"]
        assert found == [("a", "ok"), ("b", "ok")]
        assert re.findall("== .*", cli("doctor", "--name", "b")[1]) == ["== milliflow@b.service"]

        for service in services.values():
            service.send_signal(signal.SIGTERM)
            assert service.wait() == 0
    for name, occupied in (("a", True), ("b", False)):
        lines = (places(name).data / "results.jsonl").read_text().splitlines()
        assert any(json.loads(line)["people"] for line in lines) == occupied
        assert (places(name).data / "room.json").exists()
    assert not places().data.exists()


def test_each_instance_is_a_device_of_its_own_unless_it_says_otherwise():
    plans = [Plan.of(Config(), name) for name in (None, "bedroom", "hall")]
    assert plans[0].config == Config()
    assert len({Topics.of(plan.config.mqtt).discovery for plan in plans}) == 3
    assert plans[1].config.mqtt.name == "milliflow bedroom"
    longest = Plan.of(Config(), "a" * 32).config
    assert Config.model_validate(longest.model_dump()).mqtt == longest.mqtt
    chosen = Config(mqtt={"id": "mine", "name": "milliflow"})
    assert Plan.of(chosen, "hall").config == chosen


@pytest.mark.parametrize("name", ["", "../x", "Bed room", "a/b", "küche", "a" * 33, "a\n"])
@pytest.mark.parametrize("command", [["serve"], ["doctor"], ["view"], ["model", "list"]])
def test_a_name_that_would_not_suit_a_path_or_a_topic_is_refused(cli, command, name):
    status, _, err = cli(*command, f"--name={name}")
    assert status == 2 and "cannot name an instance" in err


def test_an_instance_with_no_settings_is_told_where_they_go(cli, settings):
    settings('service.source = "ti:x"')
    status, _, err = cli("serve", "--name", "hall")
    assert status == 2 and "instances/hall.toml" in err
    status, out, _ = cli("doctor", "--name", "hall")
    assert status == 1 and "instances/hall.toml" in out


@pytest.mark.parametrize(
    ("state", "expected"), [("active", [None, "a"]), ("failed", [None, "a"]), ("inactive", ["a"])]
)
def test_the_unnamed_service_counts_until_it_is_stopped_for_instances(monkeypatch, state, expected):
    monkeypatch.setattr(instances, "unit_state", lambda where: where.name or state)
    assert [where.name for where in instances.services_in_use()] == [None]
    configure("a", "")
    places("gone").status.parent.mkdir(parents=True)
    assert [where.name for where in instances.services_in_use()] == expected


def test_an_installed_model_goes_to_the_instances_of_its_kind(cli, tmp_path, monkeypatch):
    configure("a", 'service.source = "ti:x"')
    configure("b", 'service.source = "vayyar-evk://127.0.0.1:1"')
    configure("c", 'service.source = "ti:y"\nmodel = "ti"')
    restarted = []
    monkeypatch.setattr(model, "_restart", lambda some: restarted.append([w.name for w in some]))

    def served():
        rows = json.loads(cli("model", "list", "--json")[1])
        return {name: row["id"].split("-")[0] for row in rows for name in row["instances"]}

    status, _, err = cli("model", "install", copy_model(tmp_path / "odd", sensor="other"))
    assert status == 2 and "the instance a reads a ti one" in err
    assert cli("model", "install", copy_model(tmp_path / "mine"))[0] == 0
    assert served() == {"a": "mine", "b": "vayyar", "c": "ti"}
    assert cli("model", "list", "--name", "b")[1].count("*") == 1
    assert "shared" in cli("model", "rollback", "--name", "a")[2]
    assert cli("model", "rollback")[0] == 0
    assert served()["a"] == "ti" and restarted == [["a"], ["a"]]


def test_every_instance_is_prepared_even_after_one_with_bad_settings(cli, monkeypatch):
    prepared = []
    monkeypatch.setattr(daemon, "prepare", lambda plan: prepared.append(plan.where.name))
    configure("a", "nonsense = 1")
    configure("b", 'service.source = "ti:x"')
    status, _, err = cli("serve", "--prepare")
    assert (status, prepared) == (2, [None, "b"]) and "a.toml: nonsense" in err


def test_a_purge_is_told_of_rooms_in_other_folders():
    configure("a", 'service.folder = "/srv/two words"')
    configure("b", "broken")
    configure("c", "")
    listed = subprocess.check_output([sys.executable, "-m", "milliflow_deploy.room_files"])
    assert listed == b"/srv/two words/room.json\0/srv/two words/room.json.unread\0"


def test_the_template_differs_from_the_service_only_in_its_name_and_folders():
    template = (UNITS / "milliflow@.service").read_text().partition("\n")[2]
    unnamed = re.sub(r"@%i|: %i| --name=%i", "", template).replace("instances/%i", "data")
    assert unnamed == (UNITS / "milliflow.service").read_text()
