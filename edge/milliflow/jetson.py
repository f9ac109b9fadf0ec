"""Recognising a Jetson from the files that its kernel and NVIDIA's Linux (L4T) provide."""

import re
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

_RELEASE = re.compile(r"R(\d+) \(release\), REVISION: (\d+(?:\.\d+)*)")


@dataclass(frozen=True)
class Jetson:
    """A Jetson board. A container may hide either fact."""

    model: str | None
    """Such as `NVIDIA Jetson AGX Orin Developer Kit`."""
    l4t: str | None
    """The Jetson Linux release, such as `36.4.3`."""


def detect_jetson(root: Path = Path("/")) -> Jetson | None:
    """The board whose file system is at `root`, or None if it is not a Jetson."""
    release = _read(root / "etc/nv_tegra_release")
    model = _read(root / "proc/device-tree/model")
    # Makers of carrier boards rename the model, but they keep the chip in the compatible list.
    compatible = _read(root / "proc/device-tree/compatible")
    if not (release or "nvidia,tegra" in compatible or "Jetson" in model):
        return None
    match = _RELEASE.search(release)
    return Jetson(model=model or None, l4t=".".join(match.groups()) if match else None)


def has_offline_cores(cpus: Path = Path("/sys/devices/system/cpu")) -> bool:
    """Whether some CPU cores are switched off, as they are in a Jetson's lower power modes."""
    return _read(cpus / "online") != _read(cpus / "present")


def power_mode() -> str | None:
    """The name of the nvpmodel power mode, since the ids differ between modules."""
    program = shutil.which("nvpmodel") or shutil.which("/usr/sbin/nvpmodel")
    if program is None:
        return None
    query = subprocess.run([program, "-q"], capture_output=True, text=True, check=False)
    found = re.search(r"NV Power Mode: *(.+)", query.stdout)
    return found[1].strip() if found else None


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip("\0\n ")
    except OSError:
        return ""
