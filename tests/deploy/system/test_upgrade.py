"""A device that runs the previous release's package is upgraded, under real systemd on x86-64."""

import json
import shutil

import pytest

from milliflow.files import sha256
from tests.deploy.system import sandbox
from tests.deploy.system.sandbox import ROOT, wait_for

pytestmark = pytest.mark.timeout(1800)

SETTINGS = """
engine = "onnxruntime"
service = { source = "ti:/dev/milliflow/ti-data", record = true, results = true }
recording.quota_mb = 100
room = { max_people = 4, hold_s = 120, zones.Mat = { x_m = [-1, 1], y_m = [1, 3] } }
"""
MODELS = "/opt/milliflow/lib/python3*/site-packages/milliflow/models"
DATA = "/var/lib/milliflow/data"


@pytest.fixture(scope="module")
def machine(folder, previous_package):
    root = folder / "rootfs"
    sandbox.make_tree(root, "amd64", ["python3"])
    (root / "srv").mkdir()
    for source in (previous_package, folder / "pc.deb", ROOT / "tests/deploy/radar.py"):
        shutil.copy(source, root / "srv")
    sandbox.hand_over(folder)
    with sandbox.booted(root) as machine:
        wait_for(lambda: machine.unit("multi-user.target").get("ActiveState") == "active")
        yield machine


def stored(machine):
    """The hashes of the settings, the recordings and the installed models."""
    patterns = ("etc/milliflow/config.toml", f"{DATA[1:]}/*.mcap", "var/lib/milliflow/models/**/*")
    paths = (path for pattern in patterns for path in machine.root.glob(pattern))
    return {path: sha256(path) for path in paths if path.is_file()}


def sense(machine):
    """Wait until somebody has been seen for some seconds, and give the model's id."""

    def seen():
        status = machine.status()
        return status.get("state") in ("still", "active") and status["counts"]["results"] > 50

    wait_for(seen, 600)
    model = machine.status()["model"]
    assert machine.unit()["NRestarts"] == "0"
    return model


def recorded_frames(machine):
    script = f"cd $(mktemp -d); milliflow convert {DATA}/recording.mcap all.jsonl; cat all.jsonl"
    return list(map(json.loads, machine.sh(script).stdout.splitlines()))


def test_settings_recordings_and_models_are_kept_and_used(machine, previous_package):
    machine.sh(f"dpkg --install /srv/{previous_package.name}; systemctl stop 'milliflow*'")
    (machine.root / "etc/milliflow/config.toml").write_text(SETTINGS)
    machine.sh(
        f"cp -r {MODELS}/ti /srv/mine; milliflow model install /srv/mine; rm -r /srv/mine;"
        "systemd-run --unit=radar python3 /srv/radar.py /dev/milliflow/ti-data;"
        "systemctl restart milliflow"
    )
    model = sense(machine)
    machine.sh("systemctl restart milliflow")  # It finishes one recording, and begins the next.
    sense(machine)
    before, version = stored(machine), machine.sh("milliflow --version").stdout
    unfinished = machine.root / DATA[1:] / "recording.0001.mcap"
    del before[unfinished]
    frames = recorded_frames(machine)
    results = (machine.root / DATA[1:] / "results.jsonl").read_text().rpartition("\n")[0]

    machine.sh("dpkg --force-confold --install /srv/pc.deb")

    assert machine.sh("milliflow --version").stdout != version
    assert sense(machine) == model
    assert stored(machine).items() > before.items()
    assert unfinished.read_bytes().endswith(b"\x89MCAP0\r\n")
    assert len(list(machine.root.glob("opt/milliflow/lib/*/*/milliflow-*.dist-info"))) == 1
    now = (machine.root / DATA[1:] / "results.jsonl").read_text()
    assert now.startswith(results)
    assert json.loads(now.splitlines()[-2])["people"][0]["zones"] == ["Mat"]

    assert recorded_frames(machine) == frames != []
    machine.sh("milliflow model rollback")
    assert sense(machine) != model
    options = "--model ti --engine onnxruntime"
    replay = machine.sh(f"XDG_CACHE_HOME=/var/cache milliflow run {DATA}/recording.mcap {options}")
    assert any(json.loads(line)["people"] for line in replay.stdout.splitlines())
