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
from unittest.mock import Mock

import pytest

from milliflow.config import Config
from milliflow.outputs import latest
from milliflow.outputs.mqtt.connection import BrokerError, Connection
from milliflow.outputs.mqtt.publisher import Publisher
from milliflow.results import Result
from milliflow.room.events import EventLog, Raised
from milliflow.session import Session
from tests.edge.outputs.broker import Listener, Mosquitto
from tests.edge.outputs.rooms import BOX, fall_in, person, result, until

PYTHON = os.environ.get("HOME_ASSISTANT_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="run `make test-home-assistant`")

DOCS = (Path(__file__).parents[2] / "docs/home-assistant.md").read_text(encoding="utf-8")
AUTOMATIONS = re.findall(r"```yaml\n(.*?)```", DOCS, re.DOTALL)
AUTOMATIONS.append(AUTOMATIONS[1].replace("_bed_exit", "_event").replace("bed_exit", "entered"))
MQTT = {"id": "den", "name": "Living room radar"}
FALL, FALLEN = {1: Raised(0.0, 0.9)}, "Somebody has fallen in the living room"
# What Home Assistant logs when the test kills the broker under it.
EXPECTED_WARNINGS = re.compile(r"connection was lost|failed to receive on socket|mqtt_broker_error")
STANDING, LYING = person(posture="standing"), person(activity="unknown", posture="lying")


class HomeAssistant:
    def __init__(self, folder, broker, automations=AUTOMATIONS):
        self.lines = []
        command = [PYTHON, Path(__file__).with_name("server.py"), folder, str(broker.port)]
        self._child = subprocess.Popen(
            [*command, *automations], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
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

    def attributes(self, name):
        return self.history(name)[-1]["attributes"]

    def messages(self):
        return list(filter(None, self.all("message")))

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

    def __init__(self, broker, zones=("sofa",), beds=(), **settings):
        zones = dict.fromkeys(zones, BOX) | dict.fromkeys(beds, BOX | {"kind": "bed"})
        config = Config(mqtt=MQTT | {"broker": broker.url}, room={"zones": zones}, **settings)
        self._log, self._incidents, self._people = EventLog(), {}, ()
        self._output = Publisher(config, lambda: ("squat",), self._log.stop, self._clear)
        self.close = self._output.close

    def see(self, *people, incidents=(), notice=None, blind=None):
        self._people, self._incidents = people, dict(incidents)
        notices = [(notice, 1, None)] if notice else []
        events = self._log.update(0.0, people, incidents=self._incidents, notices=notices)
        now = result(*people, events=events)
        self._output.write_result(replace(now, fallen=(*self._incidents,), blind=blind))

    def fail(self):
        events = self._log.update(0.0, (), "fault", incidents=self._incidents)
        self._output.write_result(replace(Result.fault(0.0, "unplugged"), events=events))

    def _clear(self):
        self._log.mark_cleared(self._incidents)
        self.see(*self._people)


@pytest.fixture
def house(tmp_path, monkeypatch):
    """The broker, and functions that start a Home Assistant and a radar."""
    monkeypatch.setattr(latest, "GRACE_S", 3600)
    with ExitStack() as stack:
        broker = Mosquitto(tmp_path).start()
        stack.callback(broker.stop)
        yield (
            broker,
            lambda *more: stack.enter_context(closing(HomeAssistant(tmp_path, broker, *more))),
            lambda **options: stack.enter_context(closing(Radar(broker, **options))),
        )


def test_a_fall_reaches_the_alarm_whatever_fails(house):
    broker, start_home, start_radar = house
    home, radar = start_home(), start_radar()
    radar.see()
    home.shows(presence="off", fall="off", posture="nobody", crowded="off", last_fall="unknown")
    radar.see(STANDING)
    home.shows(presence="on", people="1", activity="squat", posture="standing", sofa="off")
    radar.see(LYING, incidents=FALL)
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
    radar.see(LYING, incidents=FALL)
    radar.see(STANDING)
    time.sleep(11)
    broker.start()
    until(lambda: home.events()[earlier:] == ["fall", "got_up"], 60)
    home.shows(fall="off", presence="on")
    assert home.state("last_fall") > before


def test_a_fall_outlasts_a_restart_of_either_side(house, tmp_path):
    """With the real session, room and default state file. The radar is unplugged throughout."""
    broker, start_home, _ = house
    home, config = start_home(), Config(mqtt=MQTT | {"broker": broker.url})

    def run_until(probe):
        until(lambda: (next(steps), probe())[1], 60)

    with Session(f"ti:{tmp_path / 'port'}", config, wait=True) as session:
        steps = iter(session)
        fall_in(session.room.state)
        run_until(lambda: home.state("fall") == home.state("radar_fault") == "on")
    raised = len(home.history("fall"))
    until(lambda: home.attributes("fall")["blind"] == "milliflow has stopped")
    with Session(f"ti:{tmp_path / 'port'}", config, wait=True) as session:
        steps = iter(session)
        run_until(lambda: "port" in home.attributes("fall")["blind"])
        assert {line["state"] for line in home.history("fall")[raised:]} == {"on"}
        assert home.messages() == [FALLEN]
        home.close()
        home = start_home()
        run_until(lambda: home.messages() == [FALLEN] and home.state("radar_fault") == "on")
        with closing(Listener(broker)) as other:  # Deleting a retained press is no press.
            other.client.publish("milliflow/den/fall/clear", "", 1, True).wait_for_publish()
            run_until(lambda: len(other.texts("/state")) > 1)
        assert home.state("fall") == "on"
        home.press_clear()
        run_until(lambda: home.state("fall") == "unavailable" and "got_up" in home.events())


def test_a_night_in_a_bedroom(house):
    _, start_home, start_radar = house
    home = start_home(AUTOMATIONS[1:3])
    radar = start_radar(zones=(), beds=["bed"], alerts={"inactive_s": 600})
    radar.see(person(activity="unknown", posture="lying", zones=["bed"]))
    home.shows(bed="on", fall="off", long_lie="off", bed_exit="unknown", inactive="unknown")
    radar.see(STANDING, notice="bed_exit")
    until(lambda: home.all("action") == ["light.turn_on"])
    home.shows(bed="off", inactive="unknown")
    radar.see(STANDING, notice="inactive")
    until(lambda: home.attributes("inactive")["event_type"] == "inactive")
    radar.see(LYING, incidents={1: Raised(None, None, long_lie=True)})
    home.shows(fall="on", long_lie="on")
    radar.fail()
    home.shows(presence="unavailable", fall="on", long_lie="on")
    radar.see(STANDING)
    home.shows(fall="off", long_lie="off")
    assert home.state("last_fall").startswith("20")
    assert {"bed_exit", "inactive", "long_lie", "got_up"} <= set(home.events())
    radar.close()
    start_radar().see()
    home.shows(sofa="off", bed=None, bed_exit=None, inactive=None)
    assert home.all("action") == ["light.turn_on", "notify.notify"]


def test_no_fall_is_claimed_only_while_one_could_be_seen(house, monkeypatch):
    _, start_home, start_radar = house
    home, radar = start_home([AUTOMATIONS[3].replace("minutes: 5", "seconds: 2")]), start_radar()
    radar.see(STANDING)
    home.shows(fall="off", long_lie="off", fall_detection="off")
    for reason, shown, break_it in (
        ("it is 2D", "unknown", lambda: radar.see(STANDING, blind="it is 2D")),
        ("unplugged", "unavailable", radar.fail),
    ):
        break_it()
        home.shows(fall=shown, long_lie=shown, fall_detection="on")
        until(lambda reason=reason: f"Falls cannot be seen: {reason}" in home.messages())
        radar.see(STANDING)
        home.shows(fall="off", fall_detection="off")
    # As in a power cut, the broker is left with "no fall", and sends the will.
    monkeypatch.setattr(Connection, "poll", Mock(side_effect=BrokerError("cut off")))
    home.shows(fall="unavailable", long_lie="unavailable", fall_detection="unavailable")
    until(lambda: "Falls cannot be seen: the device is offline" in home.messages())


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
