import json
import logging
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

import milliflow
from milliflow.bundle import Bundle
from milliflow.config import Config, load_config
from milliflow.results import Result
from milliflow.session import Session
from milliflow_deploy.service.monitor import Monitor
from milliflow_deploy.service.results import ResultLog
from milliflow_deploy.service.status import Status
from milliflow_deploy.service.systemd import BURST, WINDOW_S, JournalFormatter, RateLimit
from milliflow_deploy.store import ModelStore
from milliflow_deploy.warmup import warm_up
from tests.deploy.models import copy_model, wrong_model
from tests.deploy.radar import streaming
from tests.scenes import stream

DEPLOY = Path(__file__).parents[3] / "deploy"


@pytest.fixture
def systemd(monkeypatch):
    """The socket on which systemd would listen."""
    name = f"milliflow-test-{os.getpid()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as listener:
        listener.bind(f"\0{name}")
        listener.settimeout(120)
        monkeypatch.setenv("NOTIFY_SOCKET", f"@{name}")
        yield listener


def hear(systemd, pattern):
    for _ in range(60):
        if re.search(pattern, systemd.recv(4096).decode()):
            return
    pytest.fail(f"the service never said {pattern}")


@contextmanager
def serving(*args):
    command = [sys.executable, "-m", "milliflow", "serve", *args]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as service:
        try:
            yield service
        finally:
            service.kill()


def stop(service):
    service.send_signal(signal.SIGTERM)
    log = service.communicate()[1]
    assert service.returncode == 0, log
    return log


def result(state="empty", frame=0):
    points, labels = np.ones((1, 3), np.float32), np.array([None])
    return Result(frame, 0.0, 0.1, state, points, points, labels, labels, ())


def test_it_outlasts_a_missing_radar_and_stores_only_the_room(home, systemd, tmp_path):
    ModelStore(home.models).install(Bundle.open(copy_model(tmp_path / "mine")), lambda _: None)
    with serving(f"ti:{tmp_path / 'port'}") as service:
        assert systemd.recv(4096) == b"READY=1"
        hear(systemd, "WATCHDOG=1\nSTATUS=fault: cannot open")
        with streaming(tmp_path / "port"):
            hear(systemd, "STATUS=(active|still)")
            assert Status.read(home.status).model.startswith("mine-")
        hear(systemd, "STATUS=fault")
        log = stop(service)
    counts = {name: int(count) for name, count in re.findall(r"(\w+)=(\d+)", log)}
    assert counts["frames"] == counts["results"] + counts["merged"] + counts["dropped"] > 0
    assert [path.name for path in home.data.iterdir()] == ["room.json"]
    assert not home.status.exists()
    assert not re.search(r"\d\.\d{3}", log.replace(str(tmp_path), ""))


def test_sigterm_finishes_the_recording_and_the_results(home, settings, systemd, tmp_path):
    with streaming(tmp_path / "port") as source:
        settings(f'[service]\nsource = "{source}"\nrecord = true\nresults = true')
        with serving() as service:
            hear(systemd, "STATUS=(active|still)")
            counts = dict(re.findall(r"(\w+)=(\d+)", stop(service)))
    recording, results = home.data / "recording.mcap", home.data / "results.jsonl"
    assert recording.read_bytes().endswith(b"\x89MCAP0\r\n")
    assert len(list(milliflow.read(recording))) == int(counts["frames"])
    lines = list(map(json.loads, results.read_text().splitlines()))
    assert sum(bool(line["points"]) for line in lines) == int(counts["results"])


def test_a_wrong_engine_is_never_ready(cli, systemd, tmp_path):
    status, _, err = cli("serve", "ti:/no/port", "--model", wrong_model(tmp_path / "wrong"))
    assert status == 1 and "golden sequence" in err
    assert systemd.recv(4096).startswith(b"STATUS=")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no sensor is set"),
        ("[service]\nsorce = 1", "service.sorce: unknown key"),
        ('service.source = "radar:"', "neither a file nor a sensor"),
        (f'service.source = "{__file__}"', "needs a live sensor"),
        ('service.source = "ti:x"\nsensor.ti.cfg = "gone.cfg"', "config/milliflow/gone.cfg"),
        ('service = {source = "ti:x", record = true, folder = "config.toml"}', "cannot write to"),
        ('service = {source = "ti:x", incidents = true, folder = "config.toml"}', "cannot write"),
    ],
)
def test_bad_settings_exit_2_with_one_line(cli, settings, text, message):
    settings(text)
    status, _, err = cli("serve")
    assert status == 2 and message in err and err.count("\n") == 1


def test_every_setting_in_the_packaged_file_is_valid(tmp_path):
    packaged = DEPLOY / "debian/config.toml"
    service = load_config(packaged).service
    assert service.source and not (service.record or service.results or service.incidents)
    uncommented = re.sub(r"(?m)^#(?=\w)", "", packaged.read_text())
    (tmp_path / "all.toml").write_text(uncommented.replace("mqtt://", "mqtts://"))  # For ca_file.
    config = load_config(tmp_path / "all.toml")
    assert config.service.record and config.sensor.ti.cfg == tmp_path / "radar.cfg"


def test_warming_up_changes_no_result():
    def results(warm):
        with milliflow.Pipeline.load("ti") as pipeline:
            if warm:
                warm_up(pipeline, Config(), sweeps=False)
            return [r.as_json() for r in map(pipeline.step, stream(range(12))) if r]

    assert results(warm=True) == results(warm=False) != []


def test_a_flickering_room_logs_seldom_and_ends_on_the_truth(home, caplog):
    caplog.set_level(logging.INFO)
    now = [0.0]
    with Session("ti:/no/port", Config(service={"health_s": 50}), wait=True) as session:
        monitor = Monitor(session, home.status, lambda: now[0])
        for tick in range(700):
            now[0] = tick / 10
            monitor.see(result(("empty", "active", "still")[tick % 3] if tick < 600 else "still"))
    states = [message for message in caplog.messages if message.startswith("State")]
    assert 5 < len(states) <= BURST and states[-1] == "State: still"
    assert sum(message.startswith("Health: state=") for message in caplog.messages) == 1


def test_a_flood_is_cut_off_counted_and_hides_nothing_else():
    now = [0.0]
    limit = RateLimit(lambda: now[0])

    def record(line):
        return logging.LogRecord("", logging.WARNING, "a.py", line, "100%s\nlost", ("%",), None)

    assert sum(limit.filter(record(1)) for _ in range(1000)) == BURST
    assert limit.filter(record(2))
    now[0] = WINDOW_S
    assert limit.filter(after := record(1))
    assert (
        JournalFormatter().format(after) == f"<4>100% | lost ({1000 - BURST} like it were left out)"
    )


def test_results_are_bounded_and_have_no_points(tmp_path):
    with closing(ResultLog(tmp_path / "r.jsonl", 4000, points=False)) as log:
        for frame in range(500):
            log.write_result(result(frame=frame))
    text = (tmp_path / "r.1.jsonl").read_text() + (tmp_path / "r.jsonl").read_text()
    lines = list(map(json.loads, text.splitlines()))
    assert 2000 < len(text) <= 4000
    assert [line["frame"] for line in lines] == list(range(500 - len(lines), 500))
    assert set(lines[0]) == {"schema", "frame", "time_s", "dt_s", "state", "people", "events"}


def test_results_outlast_a_full_disk_and_a_torn_line(tmp_path):
    path = tmp_path / "r.jsonl"
    path.symlink_to("/dev/full")
    with closing(ResultLog(path, 1e6, points=False)) as log:
        log.write_result(result())
        assert log.unwritten == 1 and log.failure
        path.unlink()
        path.write_text('{"frame":1}\n{"fra' + "\0" * 100_000)
        log.write_result(result(frame=2))
        assert log.failure is None
    assert [json.loads(line)["frame"] for line in path.read_text().splitlines()] == [1, 2]


@pytest.mark.parametrize("unit", sorted((DEPLOY / "systemd").iterdir()), ids=lambda path: path.name)
def test_the_sandbox_leaves_the_gpu_in_reach(unit):
    """JetPack 6's systemd hides the GPU for ProtectClock, which a newer one would not show."""
    keys = dict(re.findall(r"(?m)^(\w+)=(.*)", unit.read_text()))
    hiding = (
        "PrivateDevices DevicePolicy DeviceAllow ProtectClock MemoryDenyWriteExecute ProcSubset"
    )
    untried = "PrivateUsers ProtectKernelModules SystemCallFilter DynamicUser"
    assert not keys.keys() & {*hiding.split(), *untried.split()}
    assert {"video", "render"} <= set(keys["SupplementaryGroups"].split())
    assert keys["User"] == "milliflow"
    after = " ".join(re.findall(r"(?m)^After=(.*)", unit.read_text())).split()
    for name in ("nvpmodel", "nv-load-display-modules", "nv-load-gpu-libs"):
        assert f"{name}.service" in after
