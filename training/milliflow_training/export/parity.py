"""Checking that an exported graph computes what PyTorch does, state included."""

import copy
from pathlib import Path

import numpy as np
import torch

from milliflow.arrays import Floats
from milliflow.config import Precision
from milliflow.engines.golden import TOLERANCE
from milliflow.engines.onnx_runtime import OnnxRuntimeEngine
from milliflow.engines.switching import leading
from milliflow.errors import MilliflowError
from milliflow_training.networks.stepper import Stepper

Steps = dict[str, Floats]
"""Tensors by name, with steps in place of the batch axis."""


@torch.no_grad()
def reference_outputs(stepper: Stepper, inputs: Steps) -> Steps:
    names, state = stepper.output_names, stepper.blank_inputs(1)[len(inputs) :]
    given = (torch.from_numpy(inputs[name]).split(1) for name in stepper.input_shapes)
    rows = []
    for step in zip(*given, strict=True):
        outputs = stepper(*step, *state)
        rows.append(outputs[: len(names)])
        state = outputs[len(names) :]
    columns = zip(*rows, strict=True)
    return {name: torch.cat(column).numpy() for name, column in zip(names, columns, strict=True)}


def half_precision_error(stepper: Stepper, inputs: Steps, expected: Steps) -> float:
    """What rounding costs in the per-point dense layers.

    ONNX Runtime on a CPU skips the casts of a mixed graph, so it cannot show this.
    """

    def rounded(tensor: torch.Tensor) -> torch.Tensor:
        return tensor.half().float() if tensor.ndim >= 3 else tensor

    stepper = copy.deepcopy(stepper)
    for module in stepper.modules():
        if isinstance(module, torch.nn.Linear):
            module.weight.copy_(module.weight.half())
            module.register_forward_pre_hook(lambda _, given: rounded(given[0]))
            module.register_forward_hook(lambda _, __, output: rounded(output))
    outputs = reference_outputs(stepper, inputs)
    return float(np.max([np.abs(outputs[name] - expected[name]).max() for name in outputs]))


def largest_error(graph: Path, inputs: Steps, expected: Steps) -> float:
    """Run the whole sequence in every batch slot, each a step behind the last. NaN if any is."""
    engine = OnnxRuntimeEngine(graph)
    steps, batch = (len(next(iter(side.values()))) for side in (inputs, engine.inputs))
    errors = []
    for step in range(steps):
        slots = min(batch, step + 1)
        at = step - np.arange(slots)
        for name, values in inputs.items():
            engine.inputs[name][:slots] = values[at]
        outputs = engine.run()
        # A late slot's first output is of the blank frames before it began.
        compared = (at > 0) | (step == 0)
        for name, values in expected.items():
            errors.append(np.abs(outputs[name][:slots] - values[at])[compared].max())
    engine.close()
    return float(np.max(errors))


def small_error(small_graph: Path, large_graph: Path, inputs: Steps) -> float:
    """How far the two graphs differ on the points that both have slots for. NaN if any is."""
    small, large = OnnxRuntimeEngine(small_graph), OnnxRuntimeEngine(large_graph)
    steps, batch = len(inputs["mask"]), len(small.inputs["mask"])
    shared, errors = leading(large.inputs, small.inputs), []
    for step in range(steps):
        rows = {name: values[(step - np.arange(batch)) % steps] for name, values in inputs.items()}
        for name, values in leading(rows, small.inputs).items():
            small.inputs[name][:] = shared[name][:] = values
        outputs = small.run()
        for name, expected in leading(large.run(), outputs).items():
            errors.append(np.abs(outputs[name] - expected).max())
    return float(np.max(errors))


def require_agreement(graph: Path, error: float, precision: Precision) -> None:
    if not error <= TOLERANCE[precision]:
        raise MilliflowError(
            f"{graph.name} differs from PyTorch by {error:.2g}; "
            f"the limit is {TOLERANCE[precision]}. No bundle was written"
        )
