"""`milliflow image`."""

import logging
import os
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Annotated

import tyro
from tyro.conf import Positional

from milliflow.bundle import MANIFEST, Bundle
from milliflow.errors import EngineError, InputError, MilliflowError
from milliflow_deploy.image.payload import Payload
from milliflow_deploy.image.tree import Tree, find_package

log = logging.getLogger(__name__)

_TENSORRT = "python3-libnvinfer"
# JetPack 6's TensorRT does not import without these.
_DLA_LIBRARIES = ("nvidia-l4t-dla-compiler", "libcudla-12-6")
_APT_SOURCES = "etc/apt/sources.list.d/nvidia-l4t-apt-source.list"


@dataclass(frozen=True)
class Image:
    """Prepare a Jetson Linux root file system, so that a board senses as soon as it is flashed."""

    rootfs: Positional[Path]
    """The rootfs folder of Linux_for_Tegra, after apply_binaries.sh."""
    package: Annotated[Path | None, tyro.conf.arg(metavar="DEB")] = None
    """By default, the one in ./build."""
    config: Annotated[Path | None, tyro.conf.arg(metavar="TOML")] = None
    """The device's settings. Files that they name by relative paths go along."""
    model: Annotated[str | None, tyro.conf.arg(metavar="FOLDER")] = None
    """A bundle to install. By default, the one shipped for the sensor is served."""
    apt: Annotated[tuple[str, ...], tyro.conf.arg(metavar="PACKAGE ...")] = ()
    """Packages to fetch and install first, such as python3-libnvinfer for TensorRT."""
    with_secrets: bool = False
    """Include the secrets that the settings name. Every device will have the same ones."""
    force: bool = False
    """Replace settings that the tree already has, and accept a model for another sensor."""

    def run(self) -> None:
        tree = Tree.open(self.rootfs)
        if sys.platform != "linux" or not shutil.which("dpkg-deb"):
            raise InputError("an image is prepared on Ubuntu or Debian, like NVIDIA's flash tools")
        package = (self.package or find_package()).resolve(strict=True)
        tree.check_package(package)
        payload = Payload()
        if self.config:
            payload = Payload.read(self.config, tree, with_secrets=self.with_secrets)
        if not self.force:
            for name, content in payload.files.items():
                tree.check_free(name, content)
        self._check_tensorrt(tree, payload)
        bundle = self._checked_bundle(payload)
        with tempfile.TemporaryDirectory() as stage:
            self._stage(Path(stage), package, payload, bundle)
            _install(tree, Path(stage), self.apt)
        for path in payload.withheld:
            log.warning("The secret %s is not in the image. Each device needs its own copy", path)
        for path in tree.identities():
            log.warning("Every device would share %s. Delete it before flashing several", path)
        print(f"{tree.root} is ready to flash")

    def _check_tensorrt(self, tree: Tree, payload: Payload) -> None:
        sources = tree.root / _APT_SOURCES
        if self.apt and sources.is_file() and b"<SOC>" in sources.read_bytes():
            raise InputError(
                f"{sources} does not name the chip yet. For an Orin, run: "
                f"sudo sed -i 's/<SOC>/t234/' {sources}"
            )
        coming = {name.partition("=")[0] for name in self.apt}
        if "nvidia-jetpack" in coming:
            coming.add(_TENSORRT)
        needed = [_TENSORRT, *_DLA_LIBRARIES] if tree.jetpack.major == 6 else [_TENSORRT]
        missing = [name for name in needed if not (name in coming or tree.has(name))]
        if missing and payload.config.engine != "onnxruntime":
            raise InputError(
                f"TensorRT needs {' and '.join(missing)}, which the tree lacks and a device with "
                f"no network cannot fetch. Pass --apt {' '.join([*self.apt, *missing])}, or set "
                'engine = "onnxruntime" in the settings'
            )

    def _checked_bundle(self, payload: Payload) -> Bundle | None:
        if self.model is None:
            return None
        from milliflow_deploy.warmup import try_model

        if payload.config.model:
            raise InputError("the settings name a model, which would be served instead of --model")
        bundle = Bundle.open(self.model)
        settings = {"engine": "onnxruntime", "precision": payload.config.precision}
        try:
            try_model(str(bundle.folder), settings, sweeps=False)
        except EngineError as error:
            raise InputError(f"{self.model} is refused: {error}") from None
        return bundle

    def _stage(self, stage: Path, package: Path, payload: Payload, bundle: Bundle | None) -> None:
        """Lay out what `install.sh` and `image.inside` expect."""
        (stage / "milliflow.deb").symlink_to(package)
        contents = {Path("settings", name): content for name, content in payload.files.items()}
        if bundle:
            for file in (MANIFEST, *bundle.manifest.sha256):
                contents[Path("model", file)] = (bundle.folder / file).read_bytes()
        flags = {
            "withheld": payload.withheld,
            "with-secrets": self.with_secrets,
            "force": self.force,
        }
        contents |= {Path(flag): b"" for flag, on in flags.items() if on}
        for name, content in contents.items():
            (stage / name).parent.mkdir(parents=True, exist_ok=True)
            (stage / name).write_bytes(content)


def _install(tree: Tree, stage: Path, apt: tuple[str, ...]) -> None:
    script = files("milliflow_deploy.image") / "install.sh"
    command = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "sh", str(script)]
    if os.geteuid() != 0:
        if not shutil.which("sudo"):
            raise InputError(
                "installing into the tree needs root, and there is no sudo. Become root"
            )
        log.info("Installing into the tree needs root, so this step uses sudo")
        command.insert(0, "sudo")
    command += [str(tree.root), str(stage), *apt]
    status = subprocess.run(command, stdout=2, check=False).returncode
    if status:
        raise (InputError if status == 2 else MilliflowError)(
            "the tree is not ready, for the reason above. Nothing is left mounted, and it is safe "
            "to run this again"
        )
