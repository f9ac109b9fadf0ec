"""Running a plan: one upload, the network, one copy of the state and one download a step."""

import logging
import math
import weakref
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from milliflow.arrays import Floats
from milliflow.engines.cuda import Gpu, current, open_gpu
from milliflow.engines.engine import STATE_IN, STATE_OUT, Shapes, Signature, Tensor
from milliflow.engines.tensor_rt.library import messages_of
from milliflow.errors import EngineError

log = logging.getLogger(__name__)

_FLOAT_BYTES = 4
_ALIGNMENT = 256 // _FLOAT_BYTES  # TensorRT wants every tensor on a 256-byte boundary.


class _Block:
    """Tensors laid end to end in device memory, so that one copy moves them all."""

    def __init__(self, gpu: Gpu, shapes: Shapes) -> None:
        self._shapes = shapes
        self._offsets: dict[str, int] = {}
        count = 0
        for name, shape in shapes.items():
            self._offsets[name] = count
            count += math.ceil(math.prod(shape) / _ALIGNMENT) * _ALIGNMENT
        self.count = max(count, 1)  # CUDA refuses to allocate nothing.
        self.size_bytes = self.count * _FLOAT_BYTES
        self.address = gpu.allocate(self.size_bytes)

    def addresses(self, prefix: str = "") -> dict[str, int]:
        return {
            prefix + name: self.address + offset * _FLOAT_BYTES
            for name, offset in self._offsets.items()
        }

    def views(self, memory: Floats) -> Mapping[str, Floats]:
        """The same layout over host memory."""
        return MappingProxyType(
            {
                name: memory[self._offsets[name] :][: math.prod(shape)].reshape(shape)
                for name, shape in self._shapes.items()
            }
        )


@dataclass
class _Native:
    """The only references to TensorRT's objects, which must be freed newest first."""

    runtime: Any = None
    engine: Any = None
    execution: Any = None


class TensorRTEngine:
    """A plan on the GPU. A step leaves the state on the device."""

    name = "tensorrt"

    def __init__(self, trt: Any, plan: bytes, *, cuda_graph: bool = True) -> None:
        self._messages = messages_of(trt)
        self._gpu = open_gpu()
        self._native = _Native()
        self._release = weakref.finalize(self, _release, self._gpu, self._native)
        try:
            with current(self._gpu):
                self._load(trt, plan)
                self._bind(self._signature(trt))
            self.uses_cuda_graph = False
            self.reset()
            self.run()  # TensorRT finishes its set-up in the first step, which cannot be captured.
            self.uses_cuda_graph = cuda_graph and self._capture()
            self.reset()
        except BaseException:
            self.close()
            raise

    def run(self) -> Mapping[str, Floats]:
        with current(self._open_gpu()):
            if self.uses_cuda_graph:
                self._gpu.launch()
            else:
                self._enqueue()
            self._gpu.synchronize()
        return self._outputs

    def reset(self) -> None:
        with current(self._open_gpu()):
            self._gpu.zero(self._state.address, self._state.size_bytes)
            self._gpu.synchronize()

    def state(self) -> Mapping[str, Floats]:
        with current(self._open_gpu()):
            self._gpu.download(self._host_state, self._state.address)
            self._gpu.synchronize()
        return self._state.views(self._host_state.copy())

    def set_state(self, state: Mapping[str, Floats]) -> None:
        for name, array in self._state.views(self._host_state).items():
            array[:] = state[name]
        with current(self._open_gpu()):
            self._gpu.upload(self._state.address, self._host_state)
            self._gpu.synchronize()

    def close(self) -> None:
        self._release()

    def _open_gpu(self) -> Gpu:
        if not self._release.alive:
            raise EngineError("the engine is closed")
        return self._gpu

    def _load(self, trt: Any, plan: bytes) -> None:
        native = self._native
        self._messages.forget()
        native.runtime = trt.Runtime(self._messages.logger)
        native.engine = native.runtime.deserialize_cuda_engine(plan)
        if native.engine is None:
            raise self._messages.failure("load the engine")
        native.execution = native.engine.create_execution_context()
        if native.execution is None:
            raise self._messages.failure("start the engine")

    def _signature(self, trt: Any) -> Signature:
        native = self._native
        names = [native.engine.get_tensor_name(i) for i in range(native.engine.num_io_tensors)]
        return Signature.of(
            [
                Tensor(
                    name,
                    tuple(native.engine.get_tensor_shape(name)),
                    is_input=native.engine.get_tensor_mode(name) == trt.TensorIOMode.INPUT,
                    is_float32=native.engine.get_tensor_dtype(name) == trt.DataType.FLOAT,
                )
                for name in names
            ]
        )

    def _bind(self, signature: Signature) -> None:
        gpu = self._gpu
        self._in, self._out = _Block(gpu, signature.inputs), _Block(gpu, signature.outputs)
        self._state, self._next_state = _Block(gpu, signature.state), _Block(gpu, signature.state)
        self._host_in, self._host_out = gpu.pinned(self._in.count), gpu.pinned(self._out.count)
        self._host_state = gpu.pinned(self._state.count)
        self._host_in.fill(0)
        self.inputs = self._in.views(self._host_in)
        self._outputs = self._out.views(self._host_out)
        addresses = self._in.addresses() | self._state.addresses(STATE_IN)
        addresses |= self._out.addresses() | self._next_state.addresses(STATE_OUT)
        for name, address in addresses.items():
            if not self._native.execution.set_tensor_address(name, address):
                raise self._messages.failure(f"bind {name}")

    def _enqueue(self) -> None:
        gpu = self._gpu
        gpu.upload(self._in.address, self._host_in)
        if not self._native.execution.execute_async_v3(gpu.stream):
            raise self._messages.failure("run the engine")
        # A CUDA graph freezes addresses, so the two states cannot be swapped.
        gpu.copy(self._state.address, self._next_state.address, self._state.size_bytes)
        gpu.download(self._host_out, self._out.address)

    def _capture(self) -> bool:
        try:
            with current(self._gpu):
                self._gpu.begin_capture()
                try:
                    self._enqueue()
                finally:
                    self._gpu.end_capture()
        except EngineError as error:
            cause = str(error.__context__ or error)  # Ending a failed capture fails too.
            log.warning("Running without a CUDA graph, which is slower: %s", cause)
            return False
        return True


def _release(gpu: Gpu, native: _Native) -> None:
    # After a CUDA error every call fails, and saying so again would hide the first cause.
    with suppress(EngineError), current(gpu):
        try:
            gpu.synchronize()
        finally:
            native.execution = None
            native.engine = None
            native.runtime = None
            gpu.release()
