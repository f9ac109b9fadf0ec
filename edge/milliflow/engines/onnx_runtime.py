"""The CPU engine."""

import os
import platform
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

import numpy as np

from milliflow.arrays import Floats
from milliflow.engines.engine import STATE_IN, STATE_OUT, Shapes, Signature, Tensor
from milliflow.errors import EngineError
from milliflow.jetson import has_offline_cores, power_mode

_FATAL_ONLY = 4  # Errors reach us as exceptions, so the log would only repeat them.


class OfflineCoresError(EngineError):
    """ONNX Runtime cannot load in this power mode."""

    exit_code = 2  # A restart would not help, and systemd does not make one after this status.


class OnnxRuntimeEngine:
    """A graph run by ONNX Runtime on the calling thread, in buffers that are bound once."""

    name = "onnxruntime"
    uses_cuda_graph = False

    def __init__(self, graph: Path, content: bytes | None = None) -> None:
        """`content` is the file's, if it has been read already."""
        self._session = _open_session(graph, content)
        signature = _signature(self._session)
        self.inputs = _zeros(signature.inputs)
        self._outputs = _zeros(signature.outputs)
        # Two sets of state take turns as input and output, so state is never copied.
        self._states = even, odd = _zeros(signature.state), _zeros(signature.state)
        self._binding, self._next_binding = self._bind(even, odd), self._bind(odd, even)

    def run(self) -> Mapping[str, Floats]:
        if self._session is None:
            raise EngineError("the engine is closed")
        try:
            self._session.run_with_iobinding(self._binding)
        except RuntimeError as error:
            raise EngineError(f"ONNX Runtime failed to run the graph: {error}") from error
        self._binding, self._next_binding = self._next_binding, self._binding
        self._states = self._states[::-1]
        return self._outputs

    def reset(self) -> None:
        for state in self._states:
            for array in state.values():
                array.fill(0)

    def state(self) -> Mapping[str, Floats]:
        return {name: array.copy() for name, array in self._states[0].items()}

    def set_state(self, state: Mapping[str, Floats]) -> None:
        for name, array in self._states[0].items():
            array[:] = state[name]

    def close(self) -> None:
        self._binding = self._next_binding = self._session = None

    def _bind(self, state_in: Mapping[str, Floats], state_out: Mapping[str, Floats]) -> Any:
        binding = self._session.io_binding()
        for bind, prefix, arrays in (
            (binding.bind_input, "", self.inputs),
            (binding.bind_input, STATE_IN, state_in),
            (binding.bind_output, "", self._outputs),
            (binding.bind_output, STATE_OUT, state_out),
        ):
            for name, array in arrays.items():
                bind(prefix + name, "cpu", 0, np.float32, array.shape, array.ctypes.data)
        return binding


def _open_session(graph: Path, content: bytes | None) -> Any:
    # Official builds report usage to Microsoft. The variable counts only before the first import.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    if "onnxruntime" not in sys.modules:
        _check_importable()
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    # With static shapes the memory pattern shares buffers already, and this costs 4% of a step.
    options.enable_mem_reuse = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.use_device_allocator_for_initializers", "1")
    try:
        return onnxruntime.InferenceSession(
            content or graph, options, providers=["CPUExecutionProvider"], enable_fallback=False
        )
    except Exception as error:  # Its exceptions share no narrower base.
        raise EngineError(f"ONNX Runtime cannot load {graph}: {error}") from error


def _check_importable() -> None:
    """Some Arm builds, 1.23 among them, abort at import if cores are offline, so try one first.

    They size a table by the number of cores and index it by core id (microsoft/onnxruntime#24092).
    """
    if platform.machine() != "aarch64" or not has_offline_cores():
        return
    # The current folder is taken off the path, so that nothing is imported from it.
    command = [sys.executable, "-c", "import sys; del sys.path[0]; import onnxruntime"]
    if subprocess.run(command, capture_output=True, check=False).returncode < 0:
        raise OfflineCoresError(
            f"the power mode {power_mode() or 'in force'} has CPU cores offline, and this ONNX "
            "Runtime then crashes as it loads. Pass --engine tensorrt, or choose a mode that uses "
            "every core with `sudo nvpmodel -m MODE` and reboot"
        )


def _signature(session: Any) -> Signature:
    return Signature.of(
        [
            Tensor(item.name, tuple(item.shape), is_input, item.type == "tensor(float)")
            for is_input, items in ((True, session.get_inputs()), (False, session.get_outputs()))
            for item in items
        ]
    )


def _zeros(shapes: Shapes) -> Mapping[str, Floats]:
    # Read-only, because replacing an array would free memory that the session still uses.
    return MappingProxyType({name: np.zeros(shape, np.float32) for name, shape in shapes.items()})
