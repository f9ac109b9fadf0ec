"""The real arm64 package in an emulated aarch64 tree, in order: install, run, upgrade, remove.

The tree is Debian's, with conda-forge's Python 3.10 in the place of JetPack 6's.
"""

import itertools
import json
import shutil

import numpy as np
import pytest

from milliflow_deploy.workload import swaying_body
from tests.deploy.models import copy_model
from tests.deploy.system import sandbox
from tests.deploy.system.sandbox import run
from tests.scenes import stream, write_csv

pytestmark = pytest.mark.timeout(3600)

SETTINGS = 'engine = "onnxruntime"\nservice.source = "ti:/dev/milliflow/ti-data"\n'
LINK = "etc/systemd/system/multi-user.target.wants/milliflow.service"

# This table of interpreters belongs to the user namespace, not to the machine.
EMULATED = """
set -e
mount -t binfmt_misc binfmt binfmt
sed "s#/usr/libexec/[^:]*#$PWD/qemu/usr/bin/qemu-aarch64-static#" \
    qemu/usr/lib/binfmt.d/qemu-aarch64.conf > binfmt/register
exec "$@"
"""
CHROOT = """
set -e
mount -t proc proc rootfs/proc
mount -t tmpfs -o mode=755 tmpfs rootfs/dev
for node in null urandom; do touch rootfs/dev/$node; mount --bind /dev/$node rootfs/dev/$node; done
mount -t tmpfs tmpfs rootfs/sys
mkdir -p rootfs/sys/devices/system/cpu
for list in possible present; do echo 0 > rootfs/sys/devices/system/cpu/$list; done
HOME=/root QEMU_CPU=cortex-a76 OMP_NUM_THREADS=1 exec chroot rootfs sh -ec "$1"
"""


@pytest.fixture(scope="module")
def root(folder, arm64_package):
    root = folder / "rootfs"
    sandbox.make_tree(root, "arm64", [])
    python = ["--platform=linux-aarch64", "-c", "conda-forge", "python=3.10"]
    run("micromamba", "create", "--yes", "--always-copy", "--prefix", root / "opt/python", *python)
    for name in ("bin", "lib"):
        (root / f"usr/{name}/python3.10").symlink_to(f"/opt/python/{name}/python3.10")
    control = (
        "Package: python3.10\nVersion: 3.10\nArchitecture: arm64\nMaintainer: a\nDescription: b\n"
    )
    sandbox.register(root, control)

    sandbox.apt("amd64", "update")
    sandbox.apt("amd64", "download", "qemu-user-static", cwd=folder)
    run("dpkg-deb", "--extract", *folder.glob("qemu-user-static_*.deb"), folder / "qemu")
    (folder / "binfmt").mkdir()

    (root / "srv").mkdir(exist_ok=True)
    shutil.copy(arm64_package, root / "srv/first.deb")
    make_next_version(arm64_package, root / "srv/next.deb", folder / "next")
    copy_model(folder / "mine")
    (folder / "device.toml").write_text(SETTINGS)
    sandbox.hand_over(folder)
    return root


def make_next_version(package, path, scratch):
    """It has other default settings, which must not displace the user's."""
    run("dpkg-deb", "--raw-extract", package, scratch)
    run("sed", "-i", "s/^Version: .*/&+next/", scratch / "DEBIAN/control")
    run("sed", "-i", "1i# New in this version.", scratch / "etc/milliflow/config.toml")
    run("dpkg-deb", "-Znone", "--build", scratch, path)


@pytest.fixture(scope="module")
def emulated(folder, root):
    def call(*command):
        namespaces = ["unshare", "--mount", "--pid", "--net", "--fork", "--kill-child"]
        whole = sandbox.shifted(*namespaces, "--mount-proc", "sh", "-c", EMULATED, "-", *command)
        return run(*whole, cwd=folder, env=sandbox.ENVIRONMENT).stdout

    return call


@pytest.fixture(scope="module")
def device(emulated):
    return lambda script: emulated("sh", "-c", CHROOT, "-", script)


def test_the_image_command_installs_it(emulated, device, root, on_host):
    options = ["--package", root / "srv/first.deb", "--config", "device.toml", "--model", "mine"]
    emulated(*on_host, "image", root, *options)
    assert (root / LINK).is_symlink()
    assert list((root / "var/cache/milliflow/code/numba").glob("tracking_*/*.nbc"))
    assert device("uname -m; id -nG milliflow").split() == [
        *("aarch64", "milliflow", "dialout", "video", "render")
    ]


@pytest.fixture(params=["walk.csv", "mars.csv", "sweeps.npz"])
def recording(request, root):
    path = root / "srv" / request.param
    if request.param == "walk.csv":
        write_csv(path, stream(range(60), velocity=(0.3, 0.1, 0)))
    elif request.param == "mars.csv":
        (real,) = request.getfixturevalue("data").glob("mars/**/subject3/*/radar_data_test.csv")
        path.write_text("".join(real.read_text().splitlines(keepends=True)[:6000]))
    else:
        sweeps = list(itertools.islice(swaying_body(0.1), 24))
        iq = np.stack([sweep.iq for sweep in sweeps])
        np.savez(path, iq=iq, **vars(sweeps[0].layout))
    return path


def test_the_main_job_gives_the_results_of_x86(
    emulated, device, on_host, recording, record_property
):
    # Thinning picks among more points by their exact bits, in which sweeps' points differ.
    options = ("--model=ti", "--engine=onnxruntime", "--set=radar.max_points=128")
    run_cached = (
        "XDG_CACHE_HOME=/var/cache milliflow run"  # With the kernels that `image` compiled.
    )
    arm = device(f"{run_cached} /srv/{recording.name} {' '.join(options)}").splitlines()
    x86 = emulated(*on_host, "run", recording, *options).splitlines()
    assert len(arm) >= 20 and sum('"joints":{' in line for line in arm) > len(arm) / 2
    largest = difference(list(map(json.loads, arm)), list(map(json.loads, x86)))
    record_property(f"largest difference in {len(arm)} results of {recording.name}", largest)
    assert largest <= 2e-3


def difference(first, second):
    """The largest difference between numbers. Everything else must be equal."""
    if isinstance(first, dict):
        assert list(first) == list(second)
        return difference(list(first.values()), list(second.values()))
    if isinstance(first, list):
        return max((difference(a, b) for a, b in zip(first, second, strict=True)), default=0)
    if isinstance(first, float):
        return float(np.abs(first - second))
    assert first == second
    return 0


def test_every_native_dependency_loads(device):
    modules = "cryptography.x509, cuda.bindings.driver, h5py, lz4.frame, orjson, psutil, zstandard"
    script = f"import {modules}, numpy; print(numpy.__version__)"
    assert device(f"/opt/milliflow/bin/python -c '{script}'").startswith("1.26.")


def test_an_upgrade_keeps_settings_models_and_recordings(device, root):
    device("cd /var/lib/milliflow; mkdir data; echo kept > data/recording.mcap")
    device("dpkg --force-confdef --force-confold --install /srv/next.deb")
    assert device("dpkg-query --show --showformat='${Version}' milliflow").endswith("+next")
    assert (root / "etc/milliflow/config.toml").read_text() == SETTINGS
    assert device("milliflow model list").startswith("* mine-")
    assert (root / "var/lib/milliflow/data/recording.mcap").read_text() == "kept\n"
    assert (root / LINK).is_symlink()


def test_removing_and_purging_leave_only_the_users_data(device, root):
    device("dpkg --remove milliflow")
    assert not (root / "opt/milliflow").exists()
    assert (root / "etc/milliflow/config.toml").read_text() == SETTINGS
    device("dpkg --purge milliflow")
    left = device("find /etc /opt /usr /var/cache /var/lib -name '*milliflow*'")
    assert left == "/var/lib/milliflow\n"
    assert (root / "var/lib/milliflow/data/recording.mcap").read_text() == "kept\n"
    assert list(root.glob("var/lib/milliflow/models/mine-*/manifest.json"))
