"""A device's life, in order: the real package and units under real systemd, on x86-64.

TensorRT, its driver and the radar are stand-ins.
"""

import json
import shutil
import time

import pytest

from milliflow.files import sha256
from milliflow.roles import PERSON_MODEL
from tests.deploy.models import copy_model, wrong_model
from tests.deploy.system import sandbox
from tests.deploy.system.sandbox import ROOT, run, wait_for

SETTINGS = '[service]\nsource = "ti:/dev/milliflow/ti-data"\nresults = true\n'
REPORTING = """
[mqtt]
broker = "mqtt://127.0.0.1:18830"
username = "radar"
password_file = "mqtt.password"
[metrics]
port = 9464
"""
BROKER = "listener 18830 127.0.0.1\npassword_file /srv/passwords\nuser root\n"
DATA = "var/lib/milliflow/data"
INSTANCES = BEDROOM, HALL = "milliflow@bed-room", "milliflow@hall"
# It fails unless daemons are held back, and makes identities as dbus and openssh-server do.
POSTINST = """#!/bin/sh -e
/usr/sbin/policy-rc.d || status=$?
test "$status" = 101
test -f /opt/nvidia/l4t-packages/.nv-l4t-disable-boot-fw-update-in-preinstall
mkdir -p /etc/ssh
echo 0123456789abcdef0123456789abcdef | tee /etc/machine-id /etc/ssh/ssh_host_rsa_key
"""


def offer_tensorrt(root):
    """Put the stand-in TensorRT in an apt repository inside the tree."""
    source, repository = root.parent / "tensorrt", root / "srv/apt"
    modules = source / "usr/lib/python3/dist-packages"
    junk = shutil.ignore_patterns("__pycache__")
    shutil.copytree(ROOT / "tests/deploy/standin", modules, ignore=junk)
    doubles = "tests/edge/engines/doubles"
    shutil.copytree(ROOT / doubles, modules / doubles, ignore=junk)
    control = (
        "Package: python3-libnvinfer\nVersion: 10.3\nArchitecture: all\nMaintainer: tests\n"
        "Description: stand-in\n"
    )
    (source / "DEBIAN").mkdir()
    (source / "DEBIAN/control").write_text(control)
    (source / "DEBIAN/postinst").write_text(POSTINST)
    (source / "DEBIAN/postinst").chmod(0o755)
    for name in ("nvidia-l4t-dla-compiler", "libcudla-12-6"):
        sandbox.register(root, control.replace("python3-libnvinfer", name))
    repository.mkdir(parents=True)
    run("dpkg-deb", "--root-owner-group", "--build", source, repository / "trt.deb")
    size, digest = (repository / "trt.deb").stat().st_size, sha256(repository / "trt.deb")
    entry = f"{control}Filename: ./trt.deb\nSize: {size}\nSHA256: {digest}\n"
    (repository / "Packages").write_text(entry)
    (root / "etc/apt/sources.list").write_text("deb [trusted=yes] file:/srv/apt ./\n")


@pytest.fixture(scope="module")
def root(folder):
    root = folder / "rootfs"
    sandbox.make_tree(root, "amd64", ["python3", "apt", "mosquitto", "mosquitto-clients"])
    offer_tensorrt(root)
    (root / "srv/radar.py").write_text((ROOT / "tests/deploy/radar.py").read_text())
    copy_model(root / "srv/second")
    wrong_model(root / "srv/wrong")
    copy_model(folder / "first")
    (folder / "device.toml").write_text(SETTINGS)
    (root / "etc/ssh").mkdir(exist_ok=True)
    (root / "etc/ssh/ssh_host_own_key").write_text("the operator put this here")
    sandbox.hand_over(folder)
    return root


@pytest.fixture(scope="module")
def image(folder, root, on_host):
    def call(*options):
        """In a namespace that outlives the command, to show what it leaves mounted."""
        script = '"$@"; status=$?; grep -F rootfs/ /proc/self/mountinfo && exit 99; exit $status'
        command = [*on_host, "image", root, "--package", "pc.deb", *options]
        outer = ["unshare", "--mount", "--net", "--propagation=shared", "sh", "-c", script, "-"]
        return run(
            *sandbox.shifted(*outer, *command), cwd=folder, env=sandbox.ENVIRONMENT, check=False
        )

    return call


@pytest.fixture(scope="module")
def machine(root):
    with sandbox.booted(root) as machine:
        yield machine


def sensing(machine, name="milliflow"):
    return machine.status(name).get("state") in ("still", "active")


def builds(machine):
    """How often each engine has been built: for one person, for several, and the detector's."""
    graphs = [*(("first", size) for size in PERSON_MODEL.batch_sizes), ("detector", 1)]
    journal = machine.journal()
    return [journal.count(f"engine for {name} (fp32, batch {size})") for name, size in graphs]


def recover(machine, record_property, name, damage):
    """Do the damage, then time how long it is until another process gives results."""
    wait_for(lambda: sensing(machine))
    before, start_s = machine.unit()["MainPID"], time.monotonic()
    machine.sh(damage)
    wait_for(lambda: machine.unit()["MainPID"] != before)
    machine.sh("rm -f /run/standin-fault")
    wait_for(lambda: machine.unit()["SubState"] == "running" and sensing(machine), 600)
    record_property(f"recovery_s from {name}", round(time.monotonic() - start_s, 1))


def test_an_image_that_fails_leaves_nothing_behind(image, root):
    done = image("--apt", "python3-libnvinfer", "no-such-package")
    assert done.returncode == 1, done.stderr
    assert "Unable to locate package no-such-package" in done.stderr
    assert list(root.glob("opt/nvidia/l4t-packages/.nv*")) == []
    assert [*(root / "run").glob("stage"), *(root / "dev").iterdir()] == []


def test_only_secrets_are_kept_from_the_devices_other_users(image, folder, root):
    sensor = '[sensor]\nsecret_file = "bridge.secret"\nvayyar.module = "sdk.py"\n'
    (folder / "secret.toml").write_text(f'engine = "onnxruntime"\n{SETTINGS}{sensor}')
    for name in ("bridge.secret", "sdk.py"):
        (folder / name).write_text("0123456789abcdef" * 2)
    done = image("--config", "secret.toml", "--with-secrets")
    assert done.returncode == 0, done.stderr
    modes = {path.name: path.stat().st_mode & 0o777 for path in root.glob("etc/milliflow/*")}
    assert modes.pop("instances") == 0o755
    assert modes == {"config.toml": 0o640, "bridge.secret": 0o640, "sdk.py": 0o644}
    for name in ("bridge.secret", "sdk.py"):  # A purge would rightly keep them.
        (root / "etc/milliflow" / name).unlink()


def test_an_image_has_the_settings_and_the_model_but_no_identity(image, root):
    options = ("--config", "device.toml", "--model", "first", "--force")
    done = image("--apt", "python3-libnvinfer", *options)
    assert done.returncode == 0, done.stderr
    assert (root / "etc/milliflow/config.toml").read_text() == SETTINGS
    assert (root / "etc/systemd/system/multi-user.target.wants/milliflow.service").is_symlink()
    assert len(list(root.glob("var/lib/milliflow/models/first-*/manifest.json"))) == 1
    assert (root / "etc/machine-id").read_text() == ""
    assert [path.name for path in root.glob("etc/ssh/*")] == ["ssh_host_own_key"]
    assert not (root / "usr/sbin/policy-rc.d").is_symlink()
    assert list(root.glob("opt/nvidia/l4t-packages/.nv*")) == []
    assert (root / "etc/ld.so.cache").exists()
    assert not (root / "var/cache/milliflow/engines").exists()
    assert list((root / "var/cache/milliflow/code/numba").glob("tracking_*/*.nbc"))


def test_it_boots_to_ready_as_its_own_user_and_waits_for_the_radar(machine):
    status = wait_for(lambda: (now := machine.status()).get("state") == "fault" and now, 240)
    assert "/dev/milliflow/ti-data" in status["cause"]
    assert (status["model"].split("-")[0], status["engine"]) == ("first", "tensorrt")
    engine, service = machine.unit("milliflow-engine"), machine.unit()
    assert (engine["Result"], engine["ExecMainStatus"]) == ("success", "0")
    assert (service["SubState"], service["NRestarts"]) == ("running", "0")
    assert machine.sh(f"stat -c %U /proc/{service['MainPID']}").stdout == "milliflow\n"
    assert builds(machine) == [1, 1, 1]
    assert "Fault: " in machine.journal("--priority=warning")


def test_it_senses_once_the_radar_is_plugged_in(machine):
    machine.sh("systemd-run --unit=radar python3 /srv/radar.py /dev/milliflow/ti-data")
    wait_for(lambda: sensing(machine))
    assert machine.unit()["NRestarts"] == "0"


def test_it_recovers_from_kill_9(machine, record_property):
    recover(machine, record_property, "kill -9", "systemctl kill --signal=KILL milliflow")


def test_it_recovers_from_a_hung_loop(machine, record_property):
    recover(machine, record_property, "a hung loop", "echo hang > /run/standin-fault")
    assert "pipeline.py" in machine.journal()  # Where it hung.


def test_it_recovers_from_a_corrupt_engine_cache(machine, record_property):
    damage = "truncate -s 999 /var/cache/milliflow/engines/*; systemctl kill -s KILL milliflow"
    recover(machine, record_property, "a corrupt engine cache", damage)
    assert builds(machine) == [2, 2, 2]


def test_it_recovers_from_torn_compiled_code(machine, record_property):
    files = r"find /var/cache/milliflow/code -name '*.nb[ic]' -exec truncate -s 20 {} +"
    recover(machine, record_property, "torn code", f"{files}; systemctl kill -s KILL milliflow")


def test_doctor_checks_it_from_end_to_end(machine):
    checks = json.loads(machine.sh("milliflow doctor --json").stdout)["checks"]
    # This tree's Python is the host's, which need not be JetPack 6's.
    # Nobody walks far enough here to show the mount.
    verdicts = {check["verdict"] for check in checks if check["name"] not in ("jetpack", "mount")}
    assert verdicts == {"ok"}, checks
    assert machine.sh("find /var/cache/milliflow ! -user milliflow").stdout == ""


def test_it_publishes_and_serves_metrics_from_inside_its_sandbox(machine):
    settings = machine.root / "etc/milliflow/config.toml"
    settings.write_text(SETTINGS + REPORTING)
    (machine.root / "srv/broker.conf").write_text(BROKER)
    machine.sh(
        "mosquitto_passwd -c -b /srv/passwords radar secret; cd /etc/milliflow;"
        "systemd-run --unit=broker mosquitto -c /srv/broker.conf;"
        "umask 077; echo secret > mqtt.password"
    )
    assert machine.sh("systemctl restart milliflow", check=False).returncode
    assert "cannot read mqtt.password_file" in machine.journal("--priority=err")
    machine.sh("cd /etc/milliflow; chgrp milliflow mqtt.password; chmod 640 mqtt.password")
    machine.sh("systemctl restart milliflow")
    listen = "mosquitto_sub -h 127.0.0.1 -p 18830 -u radar -P secret -C 1 -W 60 -t milliflow/+/"
    wait_for(lambda: json.loads(machine.sh(f"{listen}state").stdout)["present"])
    fetch = "import urllib.request as web; print(web.urlopen('http://127.0.0.1:9464').read())"
    assert "milliflow_mqtt_up 1" in machine.sh(f'python3 -c "{fetch}"').stdout
    checks = json.loads(machine.sh("milliflow doctor --json", check=False).stdout)["checks"]
    verdicts = {check["name"]: check["verdict"] for check in checks}
    assert (verdicts["mqtt"], verdicts["metrics"]) == ("ok", "ok")
    settings.write_text(SETTINGS)
    machine.sh("systemctl restart milliflow; rm /etc/milliflow/mqtt.password")
    assert machine.sh(f"{listen}status").stdout == "offline\n"
    wait_for(lambda: sensing(machine))


def test_instances_sense_beside_the_service_and_share_its_engines(machine):
    built, settings = builds(machine), machine.root / "etc/milliflow/instances"
    (settings / "bed-room.toml").write_text('service = {source = "ti:/dev/a", results = true}')
    (settings / "hall.toml").write_text('service = {source = "ti:/dev/b", folder = "/srv/hall"}')
    drop_ins = f"/etc/systemd/system/{HALL}.service.d"
    machine.sh(
        "for port in a b; do systemd-run python3 /srv/radar.py /dev/$port; done;"
        f"install -d -o milliflow /srv/hall; mkdir {drop_ins};"
        f"(echo '[Service]'; echo ReadWritePaths=/srv/hall) > {drop_ins}/folder.conf;"
        f"systemctl enable --now {BEDROOM}; systemctl start {HALL}"
    )
    for name, port in zip(INSTANCES, "ab", strict=True):
        wait_for(lambda name=name: sensing(machine, name))
        status = machine.status(name)
        assert (status["source"], status["failures"]) == (f"ti:/dev/{port}", [])
        journal = machine.sh(f"journalctl --sync; journalctl -t {name}").stdout
        assert "Sensing from" in journal and "Building" not in journal
    assert sensing(machine) and builds(machine) == built
    assert (machine.root / "var/lib/milliflow/instances/bed-room/results.jsonl").exists()
    assert (machine.root / "srv/hall/room.json").exists()

    second = machine.sh("milliflow serve --name hall", check=False)
    assert second.returncode == 2 and "already running" in second.stderr
    checks = json.loads(machine.sh("milliflow doctor --json").stdout)["checks"]
    services = [(one["instance"], one["verdict"]) for one in checks if one["name"] == "service"]
    assert services == [(None, "ok"), ("bed-room", "ok"), ("hall", "ok")]

    process = machine.unit(HALL)["MainPID"]
    machine.sh(f"systemctl restart milliflow; systemctl kill -s KILL {BEDROOM}")
    wait_for(lambda: machine.unit(BEDROOM)["NRestarts"] == "1" and sensing(machine, BEDROOM))
    assert machine.unit(HALL)["MainPID"] == process and sensing(machine, HALL)


def test_setup_runs_with_only_what_the_package_holds(machine):
    machine.sh("systemd-run --unit=spare python3 /srv/radar.py /dev/c")
    wait_for(lambda: not machine.sh("test -e /dev/c", check=False).returncode)
    flags = "--seconds 10 --height 1.5 --tilt 0 --out /srv/spare.toml"
    machine.sh(f"XDG_CACHE_HOME=/srv/cache milliflow setup ti:/dev/c {flags}; systemctl stop spare")
    assert "position_m = [0.0, 0.0, 1.5]" in (machine.root / "srv/spare.toml").read_text()
    assert "frames a second" in (machine.root / "srv/spare.html").read_text()


def test_the_installed_model_is_the_one_served(machine):
    def served():
        (model,) = {
            wait_for(lambda name=name: machine.status(name).get("model"))
            for name in ("milliflow", *INSTANCES)
        }
        return model.split("-")[0]

    process = machine.unit()["MainPID"]
    assert machine.sh("milliflow model install /srv/wrong", check=False).returncode == 2
    assert machine.unit()["MainPID"] == process
    machine.sh("umask 077; milliflow model install /srv/second")
    assert served() == "second"
    machine.sh("milliflow model rollback")
    assert served() == "first"


def test_no_points_are_stored_and_stopping_is_clean(machine):
    machine.sh("systemctl stop milliflow")
    assert machine.unit()["Result"] == "success"
    kept = {path.name for path in (machine.root / DATA).iterdir()}
    assert kept == {"results.jsonl", "room.json"}
    lines = (machine.root / DATA / "results.jsonl").read_text().splitlines()
    results = list(map(json.loads, lines))
    assert any(result["people"] for result in results)
    assert not any("points" in result or "flow" in result for result in results)
    assert "Stopped: " in machine.journal()


def test_bad_settings_fail_once(machine):
    machine.sh("echo 'recrod = true' >> /etc/milliflow/config.toml")
    assert machine.sh("systemctl start milliflow", check=False).returncode
    time.sleep(2)  # Longer than RestartSec.
    service = machine.unit()
    assert (service["ActiveState"], service["ExecMainStatus"]) == ("failed", "2")
    assert machine.journal("--priority=err").count("service.recrod: unknown key") == 1
    machine.sh("sed -i s/recrod/record/ /etc/milliflow/config.toml")


def test_an_upgrade_keeps_the_settings_and_the_model_and_starts_the_service(machine, folder):
    (machine.root / "srv/pc.deb").hardlink_to(folder / "pc.deb")
    before = {name: machine.unit(name)["MainPID"] for name in INSTANCES}
    machine.sh("dpkg --install /srv/pc.deb")
    wait_for(lambda: sensing(machine), 600)
    for name in INSTANCES:  # One is enabled, and the other was only running.
        wait_for(lambda name=name: sensing(machine, name), 600)
        assert machine.unit(name)["MainPID"] != before[name]
    assert machine.status()["model"].startswith("first-")
    wait_for((machine.root / DATA / "recording.mcap").exists)


def test_purging_keeps_only_models_and_recordings(machine):
    machine.sh("dpkg --remove milliflow")
    assert {machine.unit(name)["ActiveState"] for name in ("milliflow", *INSTANCES)} == {"inactive"}
    rooms = "find /var/lib/milliflow /srv -name '*room.json*'"
    assert len(machine.sh(rooms).stdout.split()) == 3
    # A purge would rightly keep what the user wrote.
    machine.sh(f"rm -r /etc/milliflow/instances/* /etc/systemd/system/{HALL}.service.d")
    assert (machine.root / DATA / "recording.mcap").read_bytes().endswith(b"\x89MCAP0\r\n")
    assert (machine.root / "etc/milliflow/config.toml").exists()
    assert "still in /var/lib/milliflow" in machine.sh("dpkg --purge milliflow").stdout
    left = machine.sh("find /etc /opt /usr /var/cache /var/lib -name '*milliflow*'").stdout
    assert left == "/var/lib/milliflow\n"
    assert machine.sh(rooms).stdout == ""
    assert (machine.root / DATA / "recording.mcap").exists()
    assert list(machine.root.glob("var/lib/milliflow/models/first-*/manifest.json"))
