"""What must be true of a root file system, and of the package, before anything is changed."""

import hashlib
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from milliflow.errors import InputError
from milliflow.jetson import detect_jetson
from milliflow_deploy.places import SYSTEM, UNIT
from milliflow_deploy.releases import JetPack, jetpack_of

_STATUS = "var/lib/dpkg/status"
_REQUIRED_PATHS = ("etc/nv_tegra_release", _STATUS, "usr/bin/dpkg", "dev", "proc", "run", "sys")
_IDENTITY = ("etc/machine-id", "var/lib/dbus/machine-id", "etc/ssh/ssh_host_*_key")


@dataclass(frozen=True)
class Tree:
    """A Jetson Linux root file system that is not the running one."""

    root: Path
    jetpack: JetPack

    @classmethod
    def open(cls, path: Path) -> "Tree":
        root = path.resolve()
        if root.exists() and root.samefile("/"):
            raise InputError(
                f"{path} is this machine's own root. Give the rootfs folder of Linux_for_Tegra; "
                "on a running Jetson, install the package with apt"
            )
        for sign in _REQUIRED_PATHS:
            # A link that leaves the tree would be answered by this machine's own files.
            if not ((root / sign).exists() and (root / sign).resolve().is_relative_to(root)):
                hint = root / "rootfs" if (root / "rootfs").is_dir() else "Linux_for_Tegra/rootfs"
                raise InputError(
                    f"{path} is not a Jetson Linux root file system: it has no {sign}. Give "
                    f"{hint}, after running apply_binaries.sh"
                )
        jetson = detect_jetson(root)
        return cls(root, jetpack_of(jetson.l4t if jetson else None))

    def has(self, package: str) -> bool:
        return self._query(package, "db:Status-Status") == "installed"

    def check_package(self, package: Path) -> None:
        fields = "${Package}\n${Architecture}\n${Depends}"
        found = _output("dpkg-deb", "--show", f"--showformat={fields}", str(package)).split("\n")
        if found[0] != "milliflow":
            raise InputError(f"{package} is not a milliflow package")
        architecture, python = self._query("dpkg", "Architecture"), found[2].partition(",")[0]
        if found[1] != architecture or not self.has(python):
            raise InputError(
                f"{package.name} needs {found[1]} and {python}, which this JetPack "
                f"{self.jetpack.major} tree does not have. Build the package with "
                f"-DDEVICE=jetpack{self.jetpack.major}"
            )

    def check_free(self, name: Path, content: bytes) -> None:
        """Raise if the settings folder has another file of this name that is not the package's."""
        path = self.inside(SYSTEM.config.parent / name)
        if not path.is_file():
            return
        old = path.read_bytes() if os.access(path, os.R_OK) else b""  # A secret is root's.
        checksum = hashlib.md5(old, usedforsecurity=False).hexdigest()
        if old != content and checksum not in self._query("milliflow", "Conffiles"):
            raise InputError(f"{path} already exists. Pass --force to replace it")

    def may_write(self, folder: Path) -> bool:
        """Whether the unit's sandbox leaves this folder of the device writable."""
        allowed = [SYSTEM.data]
        for drop_in in self.root.glob(f"etc/systemd/system/{UNIT}.d/*.conf"):
            for line in re.findall(r"(?m)^ReadWritePaths *=(.*)", drop_in.read_text("utf-8")):
                allowed += [Path(word.lstrip("-+")) for word in line.split()]
        return any(Path(os.path.normpath(folder)).is_relative_to(top) for top in allowed)

    def identities(self) -> list[Path]:
        """Files that every device flashed from this tree would share, and should not."""
        found = (path for pattern in _IDENTITY for path in self.root.glob(pattern))
        return sorted(path for path in found if not path.is_symlink() and path.stat().st_size > 16)

    def inside(self, path: Path) -> Path:
        return self.root / path.relative_to("/")

    def _query(self, package: str, field: str) -> str:
        database = f"--admindir={(self.root / _STATUS).parent}"
        return _output("dpkg-query", database, "--show", f"--showformat=${{{field}}}", package)


def find_package() -> Path:
    """The one that the device build left in ./build."""
    found = list(Path("build").glob("milliflow_*_arm64.deb"))
    if len(found) != 1:
        raise InputError(
            f"./build holds {len(found)} arm64 packages. Name one with --package, or build it: "
            "cmake -S . -B build && cmake --build build --target package"
        )
    return found[0]


def _output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout
