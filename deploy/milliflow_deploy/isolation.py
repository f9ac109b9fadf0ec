"""Running a function in a process of its own.

NVIDIA's libraries and ONNX Runtime can abort a process as they load, and a tool that looks for
such faults must outlive them. It is also how root acts as the service's user.
"""

import json
import logging
import os
import platform
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Collection
from importlib import import_module
from typing import Any

from milliflow.errors import EngineError, InputError, MilliflowError
from milliflow_deploy.places import SYSTEM, USER, is_packaged

_LIMIT_S = 1800
# Unlike -m, this imports nothing from the current folder.
_START = f"import sys; del sys.path[0]; from {__name__} import answer; answer()"


def call(
    function: Callable[..., Any], *args: Any, as_service: bool = False, unset: Collection[str] = ()
) -> Any:
    """Call a module's function with JSON values. Its errors and its crashes are raised here.

    With `as_service`, root with the package takes on the service's user, groups and caches.
    `unset` names environment variables that the process does not inherit.
    """
    request = json.dumps([function.__module__, function.__name__, args]).encode()
    options: dict[str, Any] = (
        _service_identity() if as_service and acts_as_service() else {"env": os.environ}
    )
    options["env"] = {name: value for name, value in options["env"].items() if name not in unset}
    with tempfile.TemporaryFile() as errors:
        try:
            child = subprocess.run(
                [sys.executable, "-c", _START],
                input=request,
                stdout=subprocess.PIPE,
                stderr=errors,
                timeout=_LIMIT_S,
                check=False,
                **options,
            )
        except subprocess.TimeoutExpired:
            raise EngineError(f"it hung for {_LIMIT_S // 60} minutes") from None
        if not child.stdout:  # A crash on the way out, after the answer, is harmless.
            errors.seek(max(0, errors.seek(0, os.SEEK_END) - 1000))
            lines = errors.read().decode(errors="replace").strip().splitlines()
            raise EngineError(": ".join([_ending(child.returncode), *lines[-1:]]))
    reply = json.loads(child.stdout)
    if "error" in reply:
        raise (InputError if reply["is_input"] else EngineError)(reply["error"])
    return reply["value"]


def acts_as_service() -> bool:
    return is_packaged() and os.geteuid() == 0


def answer() -> None:
    """The child's side of `call`."""
    module, name, args = json.load(sys.stdin)
    with os.fdopen(os.dup(1), "w") as channel:
        os.dup2(2, 1)  # Libraries print too.
        logging.basicConfig(format="%(message)s")
        try:
            reply = {"value": getattr(import_module(module), name)(*args)}
        except MilliflowError as error:
            reply = {"error": str(error), "is_input": isinstance(error, InputError)}
        channel.write(json.dumps(reply))


def _ending(status: int) -> str:
    return f"it crashed with {signal.Signals(-status).name}" if status < 0 else "it failed"


def _service_identity() -> dict[str, Any]:
    """What the units and /usr/bin/milliflow give the service."""
    import pwd

    try:
        user = pwd.getpwnam(USER)
    except KeyError:
        raise InputError(f"there is no user {USER}. Install the package again") from None
    environment = {
        "HOME": SYSTEM.cache,
        "XDG_CACHE_HOME": SYSTEM.cache.parent,
        "CUDA_CACHE_PATH": SYSTEM.cache / "cuda",
        "NUMBA_CACHE_DIR": SYSTEM.cache / "code/numba",
        "PYTHONPYCACHEPREFIX": SYSTEM.cache / "code/python",
        "PATH": os.defpath,
    }
    if platform.machine() == "aarch64":
        environment["NUMBA_CPU_NAME"] = "generic"
    return {
        "user": user.pw_uid,
        "group": user.pw_gid,
        "extra_groups": os.getgrouplist(USER, user.pw_gid),
        "env": environment,
        "cwd": SYSTEM.config.parent,
        "umask": 0o027,
    }
