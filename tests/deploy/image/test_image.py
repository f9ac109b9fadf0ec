"""What `image` decides before it touches the tree. system/ tests the installation itself."""

import hashlib
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from milliflow.bundle import MANIFEST, SHIPPED, Bundle
from milliflow.roles import DETECTOR
from tests.deploy.models import copy_model, wrong_model
from tests.deploy.system.sandbox import RELEASE, register

pytestmark = pytest.mark.skipif(not shutil.which("dpkg-deb"), reason="needs dpkg")

CONTROL = "Package: {}\nVersion: 1\nArchitecture: arm64\nMaintainer: a\nDescription: b\n"
SOURCE = 'service.source = "ti:/dev/milliflow/ti-data"\n'
CPU = SOURCE + 'engine = "onnxruntime"\n'
TENSORRT = ("python3-libnvinfer", "nvidia-l4t-dla-compiler", "libcudla-12-6")


def make_package(folder, python="python3.10"):
    (folder / "source/DEBIAN").mkdir(parents=True)
    control = CONTROL.format("milliflow") + f"Depends: {python}, passwd\n"
    (folder / "source/DEBIAN/control").write_text(control)
    path = folder / "milliflow_1_arm64.deb"
    subprocess.run(
        ["dpkg-deb", "--build", folder / "source", path], check=True, capture_output=True
    )
    return path


@pytest.fixture
def root(tmp_path, monkeypatch):
    root = tmp_path / "Linux_for_Tegra/rootfs"
    for name in ("etc/milliflow", "usr/bin", "dev", "proc", "run", "sys"):
        (root / name).mkdir(parents=True)
    (root / "usr/bin/dpkg").touch()
    (root / "etc/nv_tegra_release").write_text(RELEASE)
    for name in ("dpkg", "python3.10"):
        register(root, CONTROL.format(name))
    make_package(tmp_path / "build")
    monkeypatch.chdir(tmp_path)
    return root


@pytest.fixture
def image(cli, root, tmp_path, monkeypatch):
    """Run the command as far as the installation, and give what it staged."""

    def call(settings, *options, tree=root):
        staged = {}

        def look(tree, stage, apt):
            staged.update({str(p.relative_to(stage)): p.read_bytes() for p in stage.rglob("*.*")})

        monkeypatch.setattr("milliflow_deploy.commands.image._install", look)
        (tmp_path / "device.toml").write_text(settings)
        status, _, err = cli("image", tree, "--config", "device.toml", *options)
        assert status == (0 if staged else 2), err
        return SimpleNamespace(staged=staged, err=err)

    return call


def test_only_a_jetson_tree_is_accepted_and_never_this_machine(image, root, tmp_path):
    (tmp_path / "link").symlink_to("/")
    for tree in ("/", "/usr/..", tmp_path / "link"):
        assert "this machine's own root" in image(CPU, tree=tree).err
    assert f"Give {root}," in image(CPU, tree=root.parent).err
    assert "not a Jetson Linux" in image(CPU, tree=tmp_path / "absent").err
    (root / "run").rmdir()
    (root / "run").symlink_to(tmp_path)
    assert "it has no run" in image(CPU).err


def test_the_package_must_suit_the_release(image, root, tmp_path):
    other = make_package(tmp_path / "other", "python3.12")
    assert "-DDEVICE=jetpack6" in image(CPU, "--package", other).err
    assert "not a milliflow package" in image(CPU, "--package", "device.toml").err
    (root / "etc/nv_tegra_release").write_text(RELEASE.replace("R36", "R35"))
    assert "JetPack 6.1 or later" in image(CPU).err


def test_a_device_that_could_not_sense_offline_is_refused(image, root):
    assert f"--apt {' '.join(TENSORRT)}," in image(SOURCE).err
    assert "needs libcudla-12-6," in image(SOURCE, "--apt", *TENSORRT[:2]).err
    assert image(SOURCE, "--apt", *TENSORRT).staged
    for name in TENSORRT:
        register(root, CONTROL.format(name))
    assert image(SOURCE).staged
    assert "names no sensor" in image("").err
    assert "would not have" in image(SOURCE + 'sensor.ti.cfg = "/home/ada/radar.cfg"').err
    assert "would not have" in image(SOURCE + 'sensor.ti.cfg = "../radar.cfg"').err


def test_a_data_folder_that_the_unit_would_keep_read_only_is_refused(image, root):
    def keeping(folder):
        return image(f'{CPU}service.results = true\nservice.folder = "{folder}"')

    assert keeping("/var/lib/milliflow/data/room").staged
    for folder in ("/mnt/ssd/room", "room", "/var/lib/milliflow/data/../models"):
        assert "ReadWritePaths" in keeping(folder).err
    drop_ins = root / "etc/systemd/system/milliflow.service.d"
    drop_ins.mkdir(parents=True)
    (drop_ins / "disk.conf").write_text("[Service]\nReadWritePaths=/srv -/mnt/ssd\n")
    assert keeping("/mnt/ssd/room").staged


def test_named_files_go_along_but_secrets_only_when_asked(image, tmp_path, caplog):
    (tmp_path / "radar.cfg").write_text("sensorStart")
    (tmp_path / "bridge.secret").write_text("hush")
    settings = CPU + 'sensor = { ti.cfg = "radar.cfg", secret_file = "bridge.secret" }'
    staged = image(settings).staged
    assert staged["settings/radar.cfg"] == b"sensorStart" and b"hush" not in staged.values()
    assert "/etc/milliflow/bridge.secret is not in the image" in caplog.text
    assert image(settings, "--with-secrets").staged["settings/bridge.secret"] == b"hush"


def test_a_detector_goes_along_whole_and_a_bundle_that_would_be_missing_is_refused(image, tmp_path):
    shutil.copytree(SHIPPED / "detector", tmp_path / "mine")
    staged = image(CPU + 'detector = "./mine"').staged
    for name in (MANIFEST, *Bundle.open("detector", DETECTOR).manifest.sha256):
        assert staged[f"settings/mine/{name}"] == (SHIPPED / "detector" / name).read_bytes()
    assert "neither a shipped model" in image(CPU + 'detector = "absent"').err
    assert "Use --model" in image(CPU + f'model = "{copy_model(tmp_path / "own").name}"').err
    assert image(CPU + 'model = "ti"').staged


def test_an_identity_that_the_tree_already_has_is_pointed_out(image, root, caplog):
    (root / "etc/machine-id").write_text("0123456789abcdef" * 2)
    assert image(CPU).staged and "machine-id. Delete it" in caplog.text


def test_settings_in_the_tree_are_replaced_only_if_untouched_or_forced(image, root):
    path = root / "etc/milliflow/config.toml"
    path.write_text("# as shipped")
    checksum = hashlib.md5(path.read_bytes()).hexdigest()
    conffiles = f"Conffiles:\n /etc/milliflow/config.toml {checksum}\n"
    register(root, CONTROL.format("milliflow") + conffiles)
    assert image(CPU).staged
    path.write_text("# edited")
    assert "--force" in image(CPU).err
    assert image(CPU, "--force").staged


def test_the_model_is_checked_on_the_host(image, tmp_path):
    assert "model/manifest.json" in image(CPU, "--model", copy_model(tmp_path / "good")).staged
    assert "golden sequence" in image(CPU, "--model", wrong_model(tmp_path / "bad")).err


def test_an_ordinary_user_needs_sudo_only_for_the_installation(cli, root, tmp_path, monkeypatch):
    sudo = tmp_path / "bin/sudo"
    sudo.parent.mkdir()
    sudo.write_text(f'#!/bin/sh\necho "$@" > {tmp_path}/asked\n')
    sudo.chmod(0o755)
    monkeypatch.setenv("PATH", str(sudo.parent), prepend=":")
    monkeypatch.setattr("os.geteuid", lambda: 1000)
    assert cli("image", root, "--apt", *TENSORRT)[0] == 0
    assert (tmp_path / "asked").read_text().startswith("unshare --mount --pid")
