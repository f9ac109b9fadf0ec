"""Checks of the board, its software and its disk."""

import os
import platform
import shutil
from pathlib import Path

from milliflow.errors import MilliflowError
from milliflow.jetson import Jetson, power_mode
from milliflow.setup.finding import Finding
from milliflow_deploy import isolation, probes
from milliflow_deploy.places import GPU_GROUPS, USER, is_packaged
from milliflow_deploy.releases import jetpack_of

_LEAST_FREE_MB = 300
"""Enough for the engine cache and the compiled code."""
_WARN_BELOW_MB = 1000


def check_board(jetson: Jetson | None) -> Finding:
    if jetson is None:
        return Finding("ok", f"not a Jetson: {platform.system()} on {platform.machine()}")
    return Finding("ok", f"{jetson.model or 'a Jetson'}, power mode {power_mode() or 'unknown'}")


def check_jetpack(jetson: Jetson | None) -> Finding:
    if jetson is None:
        return Finding("skip", "not a Jetson")
    try:
        jetpack = jetpack_of(jetson.l4t)
    except MilliflowError as error:
        return Finding.failure(error, "Flash JetPack 6.1 or later")
    detail, python = f"{jetpack.major}, Jetson Linux {jetson.l4t}", platform.python_version()
    if not python.startswith(f"{jetpack.python}."):
        return Finding(
            "warn",
            f"{detail}, whose TensorRT is for Python {jetpack.python}, but this is {python}",
            f"Install the package built with -DDEVICE=jetpack{jetpack.major}",
        )
    return Finding("ok", detail)


def check_groups() -> Finding:
    """The GPU's device files belong to these groups."""
    import grp
    import pwd

    user = USER if is_packaged() else pwd.getpwuid(os.geteuid()).pw_name
    if is_packaged():
        held = {group.gr_name for group in grp.getgrall() if user in group.gr_mem}
        missing = [name for name in GPU_GROUPS if name not in held]
    elif user == "root":
        return Finding("ok", "root needs none")
    else:
        lacking = {group.gr_name for group in grp.getgrall() if group.gr_gid not in os.getgroups()}
        missing = [name for name in GPU_GROUPS if name in lacking]
    if missing:
        return Finding(
            "fail",
            f"{user} is not in {' or '.join(missing)}, so the GPU is closed to it",
            "Run `sudo dpkg-reconfigure milliflow`"
            if is_packaged()
            else f"Run `sudo usermod -aG {','.join(missing)} {user}`, then log in again",
        )
    return Finding("ok", f"{user} is in the GPU's groups")


def check_tensorrt() -> Finding:
    try:
        return Finding("ok", isolation.call(probes.tensorrt_version, as_service=True))
    except MilliflowError as error:
        return Finding.failure(error, "Install the apt package nvidia-jetpack again")


def check_cuda() -> Finding:
    try:
        return Finding("ok", isolation.call(probes.gpu_description, as_service=True))
    except MilliflowError as error:
        return Finding.failure(error, "Reboot, and see `dmesg` for the GPU driver's errors")


def check_disk(*folders: Path) -> Finding:
    free_mb, folder = min((_free_mb(folder), folder) for folder in folders)
    detail = f"{free_mb:,.0f} MB free for {folder}"
    if free_mb >= _WARN_BELOW_MB:
        return Finding("ok", detail)
    remedy = "Delete old recordings, or set quota_mb under [recording]"
    return Finding("fail" if free_mb < _LEAST_FREE_MB else "warn", detail, remedy)


def _free_mb(folder: Path) -> float:
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    return shutil.disk_usage(nearest).free / 1e6
