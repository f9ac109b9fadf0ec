"""Importing TensorRT, and collecting its log messages."""

import logging
from collections import deque
from functools import cache
from importlib import import_module
from typing import Any

from milliflow.errors import EngineError

log = logging.getLogger(__name__)

_OLDEST, _NEWEST_MAJOR = (10, 3), 11
_CPU = "To run on the CPU instead, pass --engine onnxruntime"


def import_tensorrt() -> Any:
    """The `tensorrt` module, if it loads and is of a version that we support."""
    try:
        trt = import_module("tensorrt")
        version = tuple(int(part) for part in trt.__version__.split(".")[:2])
    except Exception as error:  # A half-installed library can fail in any way.
        raise EngineError(f"cannot import TensorRT: {error}. {_remedy(error)}. {_CPU}") from error
    if version < _OLDEST or version[0] > _NEWEST_MAJOR:
        remedy = "Install JetPack 6.1 or later" if version < _OLDEST else "Upgrade milliflow"
        raise EngineError(
            f"TensorRT is {trt.__version__}, but milliflow needs {_OLDEST[0]}.{_OLDEST[1]} to "
            f"{_NEWEST_MAJOR}.x. {remedy}. {_CPU}"
        )
    return trt


def _remedy(error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError):
        return (
            "On a Jetson, install the apt package python3-libnvinfer, and make the virtual "
            "environment from the system's Python with --system-site-packages"
        )
    if "libnvdla" in str(error) or "libcudla" in str(error):
        return (
            "On JetPack 6, install the apt packages nvidia-l4t-dla-compiler and libcudla-12-6, "
            "then run `sudo ldconfig`"
        )
    return "On a Jetson, install the apt package nvidia-jetpack again"


class Messages:
    """TensorRT's logger. Its calls fail by returning None or False, and only the log says why."""

    def __init__(self, trt: Any) -> None:
        errors: deque[str] = deque(maxlen=5)

        class Logger(trt.ILogger):  # type: ignore[misc]
            def log(self, severity: Any, msg: str) -> None:
                if severity <= trt.ILogger.Severity.ERROR:
                    errors.append(msg)
                elif severity == trt.ILogger.Severity.WARNING:
                    log.warning("TensorRT: %s", msg)

        self.logger = Logger()
        self._errors = errors

    def forget(self) -> None:
        self._errors.clear()

    def failure(self, action: str, *reasons: str) -> EngineError:
        """An error that gives `reasons`, or else what was logged since the last one."""
        cause = "; ".join(reasons or self._errors) or "it gave no reason"
        self.forget()
        return EngineError(f"TensorRT cannot {action}: {cause}")


@cache
def messages_of(trt: Any) -> Messages:
    """TensorRT keeps using the first logger that it sees, so one must last the whole process."""
    return Messages(trt)
