import grp
import json
import os
import pwd
import shutil
import socket
import time

import pytest

from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.jetson import Jetson
from milliflow.pipeline import Pipeline
from milliflow.setup.rate import check_rate
from milliflow.streams import to_results
from milliflow_deploy import isolation
from milliflow_deploy.doctor import machine, reporting, sensing
from milliflow_deploy.service import instances
from milliflow_deploy.service.plan import Plan
from milliflow_deploy.service.status import Status
from milliflow_deploy.warmup import try_model
from tests.deploy.radar import streaming
from tests.edge.sensors.peers import Board, list_as_usb
from tests.scenes import stream


@pytest.fixture
def doctor(cli):
    def call(*args):
        status, out, _ = cli("doctor", "--json", *args)
        report = json.loads(out)
        checks = {check["name"]: check for check in report["checks"]}
        failed = {name for name, check in checks.items() if check["verdict"] == "fail"}
        assert (status, report["ok"]) == ((1, False) if failed else (0, True))
        assert all(checks[name]["remedy"] for name in failed)
        return checks, failed - {"groups", "disk"}  # Those two depend on who runs the tests.

    return call


def test_a_working_gpu_and_radar_pass(doctor, jetson, standin, tmp_path):
    with streaming(tmp_path / "port") as source:
        checks, failed = doctor(source, "--engine", "tensorrt")
    assert failed == set()
    assert [name for name, check in checks.items() if check["verdict"] == "skip"] == ["service"]
    assert checks["tensorrt"]["detail"] == "10.3.0"
    assert "compute capability" in checks["cuda"]["detail"]
    assert "frames a second" in checks["sensor"]["detail"]


def test_the_engine_for_several_people_must_be_cached_too(standin):
    alone = Config(engine="tensorrt", model="ti", room={"max_people": 1})
    isolation.call(try_model, "ti", alone.model_dump(mode="json"), False)
    assert sensing.check_engine_cache(Plan.of(alone)).verdict == "ok"
    finding = sensing.check_engine_cache(Plan.of(Config(engine="tensorrt", model="ti")))
    assert finding.verdict == "fail" and "batch 4" in finding.detail


@pytest.mark.parametrize(
    ("state", "taken", "free"), [(None, "fail", "ok"), ("active", "ok", "warn")]
)
def test_the_metrics_port_is_taken_only_while_the_service_runs(
    monkeypatch, home, state, taken, free
):
    monkeypatch.setattr(instances, "unit_state", lambda _: state)
    with socket.create_server(("127.0.0.1", 0)) as holder:
        config = Config(metrics={"port": holder.getsockname()[1]})
        assert reporting.check_metrics(config, home).verdict == taken
    assert reporting.check_metrics(config, home).verdict == free


def test_a_missing_dla_library_names_its_package(doctor, jetson, standin):
    standin.fault("no dla")
    checks, failed = doctor("--engine", "tensorrt")
    assert "tensorrt" in failed and "nvidia-l4t-dla-compiler" in checks["tensorrt"]["remedy"]


def test_an_onnx_runtime_that_aborts_is_reported_and_tensorrt_does_without(
    doctor, tmp_path, monkeypatch
):
    (tmp_path / "onnxruntime.py").write_text(
        "import os, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        "os.write(2, b'Assertion failed'); os.abort()"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    checks, failed = doctor()
    assert failed == {"model"}
    assert checks["model"]["detail"] == "it crashed with SIGABRT: Assertion failed"
    # With no TensorRT here this fails too, but for its own reason.
    assert "SIGABRT" not in doctor("--engine", "tensorrt")[0]["model"]["detail"]


def test_a_missing_radar_fails_the_port_and_the_sensor(doctor, tmp_path):
    checks, failed = doctor(f"ti:{tmp_path / 'port'}")
    assert failed == {"ports", "sensor"} and checks["model"]["verdict"] == "ok"


def test_the_ports_of_the_board_that_is_plugged_in_are_checked(monkeypatch, tmp_path):
    plan = Plan.of(Config(service={"source": "ti:"}))
    with Board(tmp_path) as board:
        list_as_usb(monkeypatch, board)
        finding = sensing.check_ports(plan)
        assert finding.verdict == "ok" and str((tmp_path / "data").resolve()) in finding.detail
    list_as_usb(monkeypatch)
    finding = sensing.check_ports(plan)
    assert (finding.verdict, finding.detail) == ("fail", "no TI board is plugged in")


def test_bad_settings_are_one_failure_among_the_checks(cli, settings):
    settings("[mount]\ntilt = 1")
    status, out, _ = cli("doctor")
    assert status == 1
    assert "FAIL  config" in out and "mount.tilt: unknown key" in out and "-> Correct" in out
    assert out.count("FAIL") == 1 and "MB free" in out


def test_a_running_service_is_asked_and_its_port_left_alone(doctor, home):
    Status(
        time_s=time.time() + 4, source="ti:/dev/null", model="ti", engine="x", state="empty",
        activity=None, cause=None, rate_hz=1.5, counts={"results": 1}, failures=("disk full",),
    ).write(home.status)  # fmt: skip
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("milliflow_deploy.service.status._STALE_S", 600)
        checks, failed = doctor("ti:/dev/null")
    assert failed == {"sensor", "service"}
    assert checks["sensor"]["detail"].startswith("1.5 frames a second")


def test_a_service_with_no_frames_is_not_called_ok(home):
    Status(
        time_s=time.time() + 4, source="ti:x", model="ti", engine="x", state="fault",
        activity=None, cause="unplugged", rate_hz=0.0, counts={"results": 0}, failures=(),
    ).write(home.status)  # fmt: skip
    assert sensing.check_service(home).verdict == "warn"


@pytest.mark.parametrize(
    ("l4t", "python", "verdict"),
    [
        ("35.6.4", "3.10.1", "fail"),
        ("36.3", "3.10.1", "fail"),
        (None, "3.10.1", "fail"),
        ("36.5.2", "3.10.1", "ok"),
        ("39.2.1", "3.10.1", "warn"),
        ("39.2.1", "3.12.3", "ok"),
    ],
)
def test_jetpack_releases(monkeypatch, l4t, python, verdict):
    monkeypatch.setattr("platform.python_version", lambda: python)
    assert machine.check_jetpack(Jetson(None, l4t)).verdict == verdict


def test_a_user_outside_the_gpus_groups_is_told_how_to_join(monkeypatch):
    groups = [
        grp.struct_group((name, "x", gid, [])) for name, gid in (("video", 44), ("render", 9))
    ]
    monkeypatch.setattr(grp, "getgrall", lambda: groups)
    monkeypatch.setattr(pwd, "getpwuid", lambda _: pwd.struct_passwd(("ada", *[None] * 6)))
    monkeypatch.setattr(os, "getgroups", lambda: [44])
    assert "usermod -aG render ada" in machine.check_groups().remedy
    monkeypatch.setattr(os, "getgroups", lambda: [9, 44])
    assert machine.check_groups().verdict == "ok"


@pytest.mark.parametrize(("free", "verdict"), [(1e8, "fail"), (5e8, "warn"), (2e9, "ok")])
def test_disk_space(monkeypatch, tmp_path, free, verdict):
    usage = shutil.disk_usage(tmp_path)._replace(free=free)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    assert machine.check_disk(tmp_path / "not/yet").verdict == verdict


@pytest.mark.parametrize(
    ("rate_hz", "verdict"), [(1.8, "fail"), (1.98, "warn"), (3.0, "warn"), (3.3, "ok"), (20, "ok")]
)
def test_a_rate_is_judged_as_the_pipeline_treats_it(rate_hz, verdict):
    assert check_rate(rate_hz).verdict == verdict
    with Pipeline.load("ti") as pipeline:
        try:
            blind = list(to_results(stream(range(40), 1 / rate_hz), pipeline))[-1].blind
        except InputError:
            assert verdict == "fail"
        else:
            assert verdict == ("warn" if blind else "ok")
