"""The MQTT output against a real Home Assistant and Mosquitto: `make test-home-assistant`."""

import json
import os
import re
import subprocess
import threading
import time
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import pytest

from milliflow.config import Config
from milliflow.outputs.mqtt import publisher
from milliflow.results import Result
from milliflow.room.events import EventLog
from tests.edge.outputs.broker import Listener, Mosquitto
from tests.edge.outputs.rooms import BOX, person, result, until

PYTHON = os.environ.get("HOME_ASSISTANT_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="run `make test-home-assistant`")

DOCS = (Path(__file__).parents[2] / "docs/home-assistant.md").read_text(encoding="utf-8")
AUTOMATIONS = re.findall(r"```yaml\n(.*?)```", DOCS, re.DOTALL)
# What Home Assistant logs when the test kills the broker under it.
EXPECTED_WARNINGS = re.compile(r"connection was lost|failed to receive on socket|mqtt_broker_error")
STANDING, LYING = person(posture="standing"), person(activity="unknown", posture="lying")


class HomeAssistant:
    def __init__(self, folder, broker):
        self.lines = []
        command = [PYTHON, Path(__file__).with_name("server.py"), folder, str(broker.port)]
        self._child = subprocess.Popen(
            [*command, *AUTOMATIONS], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._reader = threading.Thread(target=self._read)
        self._reader.start()
        until(lambda: self.all("started") or self._child.poll() is not None, 200)
        assert self.all("started"), self.lines

    def _read(self):
        for line in self._child.stdout:
            self.lines.append(json.loads(line))

    def all(self, key):
        return [line[key] for line in self.lines[:] if key in line]

    def history(self, name):
        suffix = f".living_room_radar_{name}"
        return [line for line in self.lines[:] if line.get("entity", "").endswith(suffix)]

    def state(self, name):
        return next((line["state"] for line in reversed(self.history(name))), None)

    def shows(self, **states):
        until(lambda: {name: self.state(name) for name in states} == states, 60)

    def events(self):
        """The type of each distinct event."""
        seen = (line["attributes"] or {} for line in self.history("event"))
        return list({one["id"]: one["event_type"] for one in seen if "id" in one}.values())

    def press_clear(self):
        print("button.living_room_radar_clear_fall", file=self._child.stdin, flush=True)

    def close(self):
        self._child.stdin.close()
        self._reader.join()
        self._child.wait()
        self._child.stdout.close()
        assert not [text for text in self.all("warning") if not EXPECTED_WARNINGS.search(text)]


class Radar:
    """The real publisher and event log, given made-up people."""

    def __init__(self, broker, zones=("sofa",)):
        mqtt = {"broker": broker.url, "id": "den", "name": "Living room radar"}
        config = Config(mqtt=mqtt, room={"zones": dict.fromkeys(zones, BOX)})
        self._log, self._falls, self._people = EventLog(), {}, ()
        self._output = publisher.Publisher(config, lambda: ("squat",), self._log.stop, self._clear)
        self.close = self._output.close

    def see(self, *people, fallen=False):
        self._people, self._falls = people, {1: 0.9} if fallen else {}
        events = self._log.update(0.0, people, falls=self._falls)
        self._output.write_result(replace(result(*people, events=events), fallen=(*self._falls,)))

    def fail(self):
        events = self._log.update(0.0, (), "fault", falls=self._falls)
        self._output.write_result(replace(Result.fault(0.0, "unplugged"), events=events))

    def _clear(self):
        self._output.clear_inherited_falls()
        self._log.mark_cleared(self._falls)
        self.see(*self._people)


@pytest.fixture
def house(tmp_path, monkeypatch):
    """The broker, and functions that start a Home Assistant and a radar."""
    monkeypatch.setattr(publisher, "GRACE_S", 3600)
    with ExitStack() as stack:
        broker = Mosquitto(tmp_path).start()
        stack.callback(broker.stop)
        yield (
            broker,
            lambda: stack.enter_context(closing(HomeAssistant(tmp_path, broker))),
            lambda **options: stack.enter_context(closing(Radar(broker, **options))),
        )


def test_a_fall_reaches_the_alarm_whatever_fails(house):
    broker, start_home, start_radar = house
    home, radar = start_home(), start_radar()
    radar.see()
    home.shows(presence="off", fall="off", posture="nobody", crowded="off", last_fall="unknown")
    radar.see(STANDING)
    home.shows(presence="on", people="1", activity="squat", posture="standing", sofa="off")
    radar.see(LYING, fallen=True)
    home.shows(fall="on", posture="lying")
    radar.fail()
    home.shows(presence="unavailable", radar_fault="on", fall="on")
    home.press_clear()
    home.shows(presence="on", fall="off")
    radar.see()
    until(lambda: home.all("action") == ["light.turn_on", "notify.notify", "light.turn_off"])
    radar.fail()
    home.shows(fall="unavailable")

    # A fall that begins and ends while the broker is down.
    before, earlier = home.state("last_fall"), len(home.events())
    broker.stop()
    time.sleep(1)  # Home Assistant shows a time in whole seconds.
    radar.see(LYING, fallen=True)
    radar.see(STANDING)
    time.sleep(11)
    broker.start()
    until(lambda: home.events()[earlier:] == ["fall", "got_up"], 60)
    home.shows(fall="off", presence="on")
    assert home.state("last_fall") > before

    # A fall that outlasts a restart of milliflow, and then one of Home Assistant.
    radar.see(LYING, fallen=True)
    home.shows(fall="on")
    shown = len(home.history("fall"))
    radar.close()
    home.shows(presence="unavailable")
    start_radar().see()
    home.shows(presence="off")
    assert len(home.history("fall")) == shown
    home.close()
    home = start_home()
    home.shows(presence="off", fall="on")
    until(lambda: home.all("action") == ["notify.notify"])
    home.press_clear()
    home.shows(fall="off")
    until(lambda: home.events()[-1:] == ["got_up"])


def test_restarts_fire_no_old_event_and_removed_zones_go(house):
    broker, start_home, start_radar = house
    home, radar = start_home(), start_radar(zones=("sofa", "bed", "desk"))
    radar.see()
    home.shows(sofa="off", bed="off", desk="off")
    radar.close()
    radar = start_radar(zones=("sofa", "bed"))
    radar.see()
    home.shows(sofa="off", desk=None)
    radar.see(person(activity="unknown"))
    until(lambda: home.all("action") == ["light.turn_on"])
    broker.stop()
    home.shows(event="unavailable")
    broker.start()
    home.shows(presence="on")
    home.close()
    assert home.all("action") == ["light.turn_on"]

    radar.close()
    start_radar(zones=("sofa",)).see()
    with closing(Listener(broker)) as log:
        until(lambda: "zone_bed" in "".join(log.texts("/retired")))
        home = start_home()
        until(lambda: log.texts("/retired")[-1] == "", 60)
    time.sleep(2)
    home.shows(sofa="off", presence="off", bed=None, desk=None)
    home.close()
    zones = [name for name in home.all("registered")[0] if name.endswith(("sofa", "bed", "desk"))]
    assert zones == ["binary_sensor.living_room_radar_sofa"]
    assert "light.turn_on" not in home.all("action")
