"""The protocol that every engine follows.

A graph has static shapes, and all of its tensors are float32 with the batch as the first axis.
Recurrent state is a pair of tensors, the input `state_in.NAME` and the output `state_out.NAME`.
An engine keeps state to itself: it starts at zero, and each run feeds the next.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

from milliflow.arrays import Floats
from milliflow.errors import EngineError

STATE_IN = "state_in."
STATE_OUT = "state_out."

Shapes = Mapping[str, tuple[int, ...]]


class Engine(Protocol):
    """One compiled graph with its buffers. Use it from one thread."""

    @property
    def name(self) -> str:
        """`onnxruntime` or `tensorrt`."""

    @property
    def uses_cuda_graph(self) -> bool:
        """Whether a step really is one CUDA graph launch."""

    @property
    def inputs(self) -> Mapping[str, Floats]:
        """The input buffers, state aside. Fill them in place; they keep their values."""

    def run(self) -> Mapping[str, Floats]:
        """Run one step. The output buffers, state aside, are valid until the next call."""

    def reset(self) -> None:
        """Set the state to zero."""

    def state(self) -> Mapping[str, Floats]:
        """A copy of the state."""

    def set_state(self, state: Mapping[str, Floats]) -> None:
        """Replace the state, to go on where another engine left off."""

    def close(self) -> None:
        """Release the buffers and the device."""


@dataclass(frozen=True)
class Tensor:
    """An input or output as a runtime describes it."""

    name: str
    shape: tuple[object, ...]
    """Runtimes mark a dynamic axis with -1, a name or None."""
    is_input: bool
    is_float32: bool


@dataclass(frozen=True)
class Signature:
    """The shapes of a graph's tensors, by name. State is named without its prefix."""

    inputs: Shapes
    outputs: Shapes
    state: Shapes

    @classmethod
    def of(cls, tensors: list[Tensor]) -> "Signature":
        """Sort a graph's tensors, refusing a graph that breaks the rules above."""
        inputs = {item.name: _static_shape(item) for item in tensors if item.is_input}
        outputs = {item.name: _static_shape(item) for item in tensors if not item.is_input}
        state, next_state = _take(inputs, STATE_IN), _take(outputs, STATE_OUT)
        if state != next_state:
            raise EngineError(
                f"the graph takes the state {state} but gives the state {next_state}. "
                "Export the model again"
            )
        return cls(inputs, outputs, state)


def _static_shape(tensor: Tensor) -> tuple[int, ...]:
    shape = tuple(size for size in tensor.shape if isinstance(size, int) and size > 0)
    if shape != tensor.shape or not tensor.is_float32:
        raise EngineError(
            f"the graph's tensor {tensor.name} is not float32 with a static shape. "
            "Export the model again"
        )
    return shape


def _take(shapes: dict[str, tuple[int, ...]], prefix: str) -> Shapes:
    names = [name for name in shapes if name.startswith(prefix)]
    return {name.removeprefix(prefix): shapes.pop(name) for name in names}
