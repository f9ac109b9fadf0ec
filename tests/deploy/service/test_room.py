"""What the service says and keeps of its room."""

import json
import logging
import math
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import islice

import pytest

import milliflow
from milliflow.config import Config
from milliflow.results import Event
from milliflow_deploy.doctor import room, sensing
from milliflow_deploy.service.monitor import Monitor
from milliflow_deploy.service.status import Status
from milliflow_deploy.service.storage import Storage
from milliflow_deploy.workload import swaying_body
from tests.calibration.captures import write_sweeps
from tests.deploy.radar import packet, streaming
from tests.edge.outputs.rooms import result, until
from tests.edge.setup import walks
from tests.scenes import stream, write_csv

# The real command, in which whoever is on the left falls once a file exists.
SERVE = """
import os, sys
from dataclasses import replace
from milliflow.body.state import BodyState
from milliflow.cli import main

def update(*args, real=BodyState.update, **flags):
    body = real(*args, **flags)
    if body.person.position[0] < 0 and os.path.exists(sys.argv[1]):
        return body._replace(fall=1.0, person=replace(body.person, posture="lying"))
    return body._replace(fall=0.0)

BodyState.update = update
sys.exit(main(["serve"]))
"""


def status_when(home, condition):
    return until(lambda: (status := Status.read(home.status)) and condition(status) and status, 240)


def verdicts(status, home):
    return {name: finding.verdict for name, finding in room.check_room(status, home)}


@contextmanager
def monitored(home, source="ti:/no/port", **settings):
    """The service's session, and a function that gives the status after some results."""
    config, now = Config(**settings), [0.0]
    with ExitStack() as stack:
        storage = Storage(config, config.service.folder or home.data)
        session = storage.open_session(source, stack)
        monitor = Monitor(session, home.status, lambda: now[0])

        def see(*results):
            for one in results:
                now[0] += 5
                monitor.see(one)
            return Status.read(home.status)

        yield session, see


def test_a_fall_and_a_still_person_outlast_a_kill_and_a_restart(home, settings, tmp_path):
    fall, folder, people_x_m = tmp_path / "fall", tmp_path / "kept", [-1.2, 1.2]

    def scene(number, rng):
        return packet(number, rng, people_x_m=tuple(people_x_m), step_m=0.15)

    @contextmanager
    def serving():
        home.status.unlink(missing_ok=True)
        command = [sys.executable, "-c", SERVE, fall]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as service:
            try:
                yield service
            finally:
                service.kill()

    def saved():
        return json.loads((folder / "room.json").read_text())["room"]["occupants"]

    def results():
        lines = (folder / "results.jsonl").read_text().split("\n")[:-1]
        return list(map(json.loads, lines))

    with streaming(tmp_path / "port", 0.025, scene) as source:
        service = f'source = "{source}", folder = "{folder}", results = true, incidents = true'
        settings(
            f"rate_hz = 10\nservice = {{{service}}}"
        )  # The room's time runs four times as fast.
        with serving() as service:
            status_when(home, lambda status: status.counts["results"] > 300)
            fall.touch()
            until(lambda: any(one["incident"] for one in saved()), 240)
            people_x_m.clear()
            before = status_when(home, lambda status: status.fallen)
            until(lambda: any(one["incident"] and one["incident"]["raised"] for one in saved()))
            until(lambda: any(folder.glob("incident*.mcap")))
        assert len(list(milliflow.read(folder / "incident.mcap"))) > 0

        for _ in ("after the kill", "after a stop"):
            with serving() as service:
                status = status_when(home, lambda status: status.counts["results"] > 50)
                service.send_signal(signal.SIGTERM)
                log = service.communicate()[1]
            assert (status.fallen, status.state) == (before.fallen, "still")
            assert "Incident open" in log and "Incident closed" not in log
            places = sorted(person["position"][0] for person in results()[-1]["people"])
            assert places == pytest.approx([-1.2, 1.2], abs=0.4)
    events = [event["type"] for line in results() for event in line["events"]]
    assert (events.count("fall"), events.count("got_up")) == (1, 0)
    assert not home.data.exists()


def test_an_incident_is_in_the_status_the_log_and_doctor(home, caplog):
    caplog.set_level(logging.INFO)
    with monitored(home) as (_, see):
        assert verdicts(see(result()), home)["incidents"] == "ok"
        status = see(*[replace(result(), fallen=(3,))] * 2)
        assert status.headline == "empty; incident open: 1 person is down"
        assert verdicts(status, home)["incidents"] == "warn"
        assert "long lie" in see(replace(result(), fallen=(3,), long_lie=(3,))).headline
        assert not see(result(events=(Event(9, "got_up", 0, 3, cause="cleared"),))).alerts
    assert [line for line in caplog.messages if line.startswith("Incident")] == [
        "Incident open: person 3 has fallen",
        "Incident open: person 3 has been down for a long time",
        "Incident closed: person 3 was cleared by a user",
    ]


def test_falls_that_cannot_be_seen_are_never_an_all_clear(home, caplog):
    caplog.set_level(logging.INFO)
    with monitored(home, service={"health_s": 5}) as (_, see):
        status = see(replace(result(), blind="the source has no elevation"))
        assert verdicts(status, home)["falls"] == "warn"
        said = [line for line in caplog.messages if "cannot be seen: the source has" in line]
        assert [line.partition(":")[0] for line in said] == ["State", "Health"]
        assert verdicts(see(result()), home)["falls"] == "ok"
        assert verdicts(see(result().fault(0, "unplugged")), home)["falls"] == "warn"


@pytest.mark.parametrize(("y_m", "verdict"), [((5, 6), "fail"), ((1, 3), "ok")])
def test_doctor_fails_a_region_that_drops_every_point(home, tmp_path, y_m, verdict):
    with (
        streaming(tmp_path / "port", 0.02) as source,
        monitored(home, source, region={"y_m": y_m}, rate_hz=10) as (session, see),
    ):
        latest = next(one for one in session if one and session.counts.points > 600)
        assert verdicts(see(latest), home)["region"] == verdict


@pytest.mark.parametrize(("given_m", "verdict"), [(1.5, "ok"), (2.4, "fail")])
def test_the_status_has_the_learnt_floor_and_doctor_fails_a_wrong_mount(home, given_m, verdict):
    with monitored(home, mount={"position_m": (0, 0, given_m)}) as (session, see):
        assert verdicts(see(result()), home)["mount"] == "skip"
        for step in range(300):  # Under a level radar that is 1.5 m up.
            session.room.floor.add_walker(0, 3 + 1.5 * math.sin(step / 9), given_m - 0.45, 0.1)
        status = see(result())
    assert (status.floor.height_m, status.floor.tilt_rad) == pytest.approx((1.5, 0), abs=0.01)
    assert (status.floor.mismatch is None) == (verdict == "ok")
    assert verdicts(status, home)["mount"] == verdict


def test_doctor_fails_a_radar_that_looks_up_even_if_the_mount_says_so(home):
    with monitored(home, mount={"position_m": (0, 0, 1.5), "tilt_rad": -0.44}) as (session, see):
        for step in range(300):
            session.room.floor.add_walker(0, 3 + 1.5 * math.sin(step / 9), 1.05, 0.1)
        status = see(result())
    finding = dict(room.check_room(status, home))["mount"]
    assert status.floor.mismatch is None and finding.verdict == "fail"
    assert "ceiling, about 25 degrees up" in finding.detail and "--height METRES" in finding.remedy


@pytest.mark.parametrize(
    ("tilt_deg", "points", "verdict"), [(-45, 30, "fail"), (0, 30, "ok"), (-45, 0, "skip")]
)
def test_doctor_fails_a_radar_that_looks_too_far_up_to_find_anybody(
    home, tmp_path, tilt_deg, points, verdict
):
    frames = walks.walk(walks.mount(1.5, tilt_deg), 45, points=points, fan=not points)
    with monitored(home, str(write_csv(tmp_path / "walk.csv", frames))) as (session, see):
        status = see(*filter(None, session))
    assert verdicts(status, home)["mount"] == verdict
    if verdict == "fail":
        assert status.floor is None
        assert math.degrees(status.untracked_tilt_rad) == pytest.approx(tilt_deg, abs=5)


def test_untracked_motion_overrules_an_old_floor_until_the_room_learns_again(home, tmp_path):
    def learn():
        for step in range(210):
            session.room.floor.add_walker(0, 3 + 1.5 * math.sin(step / 9), -0.45, 0.1)

    source = write_csv(tmp_path / "walk.csv", walks.walk(walks.mount(1.5, -45), 45))
    with monitored(home, str(source)) as (session, see):
        results = list(filter(None, session))
        learn()
        assert verdicts(see(*results), home)["mount"] == "fail"
        learn()
        assert verdicts(see(results[-1]), home)["mount"] == "ok"


def test_a_room_that_cannot_be_saved_reaches_the_status_and_sensing_goes_on(home, tmp_path):
    (tmp_path / "file").touch()
    with monitored(home, service={"folder": tmp_path / "file/data"}) as (session, see):
        latest = next(filter(None, session))
        until(lambda: see(latest).failures)
        finding = sensing.check_service(home)
    assert finding.verdict == "fail" and "room.json" in finding.detail


def test_an_incident_among_sweeps_is_kept_as_points(home, tmp_path):
    sweeps = tmp_path / "sweeps.npz"
    write_sweeps(sweeps, list(islice(swaying_body(0.1, 12), 12)))
    with monitored(home, str(sweeps), service={"incidents": True}) as (session, _):
        list(session)
        session.outputs.write_result(result(events=(Event(9, "fall", 0, 1),)))
    path = home.data / "incident.mcap"
    assert path.stat().st_size < sweeps.stat().st_size / 10
    kept, live = (list(milliflow.read(source)) for source in (path, sweeps))
    assert [frame.xyz.tolist() for frame in kept] == [frame.xyz.tolist() for frame in live]
    assert any(len(frame.xyz) for frame in kept)


def test_a_continuous_recording_and_incidents_share_one_quota(home, tmp_path):
    walk = write_csv(tmp_path / "walk.csv", stream(range(150)))
    settings = {"service": {"incidents": True, "record": True}, "recording": {"quota_mb": 0.5}}
    for _ in range(3):
        with monitored(home, str(walk), **settings) as (session, _):
            list(session)
            session.outputs.write_result(result(events=(Event(9, "fall", 0, 1),)))
    sizes = [
        sum(path.stat().st_size for path in home.data.glob(f"{name}*.mcap"))
        for name in ("recording", "incident")
    ]
    assert min(sizes) > 0 and 350_000 < sum(sizes) <= 500_000
