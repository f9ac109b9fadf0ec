"""Checking that an exported graph computes what PyTorch does, state included."""

import copy
import math
from pathlib import Path
from typing import cast

import numpy as np
import torch

from milliflow.arrays import Floats
from milliflow.config import Mount
from milliflow.engines.engine import Engine
from milliflow.engines.onnx_runtime import OnnxRuntimeEngine
from milliflow.inference.network import PaperPersonNetwork, PersonNetwork
from milliflow.preprocess.points import DOPPLER, INTENSITY
from milliflow.tracking.tracker import TrackedPerson
from milliflow_training.networks.paper.stepper import PaperStepper
from milliflow_training.networks.stepper import Stepper

Steps = dict[str, Floats]
"""Tensors by name, with steps in place of the batch axis."""


def probe_inputs(stepper: Stepper, steps: int, period_s: float) -> Steps:
    """A made-up, swaying body, with full, sparse, empty and duplicate frames, gaps and new tracks.

    It is made up so that a bundle holds none of its training data.
    """
    rng, tape = np.random.default_rng(0), _Tape(stepper)
    kind = PaperPersonNetwork if isinstance(stepper, PaperStepper) else PersonNetwork
    network = kind(cast(Engine, tape), Mount())
    slots, rows = network.slots, []
    before = None
    for step in range(steps):
        count = min(slots, {2: slots, 5: 0, 6: 1}.get(step % 23, int(rng.integers(8, 48))))
        origin = np.array([0.3 * math.sin(step / 9), 2 + 0.3 * math.cos(step / 14), 0.2])
        xyz = origin + rng.normal(0, (0.25, 0.1, 0.4), (count, 3))
        doppler = rng.normal(0.4 * math.sin(step / 4), 0.3, count)
        cloud = np.column_stack([xyz, doppler, rng.random(count)]).astype(np.float32)
        if step % 23 == 7:
            cloud[:] = cloud[0]
        if step % 100 > 80:
            cloud[:, DOPPLER : None if kind is PersonNetwork else INTENSITY] = np.nan
        velocity = np.zeros(3) if before is None else (origin - before.position) / period_s
        now = TrackedPerson(1, step % 150 == 0, origin, velocity, np.ones(count, np.bool_))
        network.set_inputs(cloud, now, before, period_s, paired=step % 23 != 4)
        rows.append({name: values.copy() for name, values in tape.inputs.items()})
        before = now
    inputs = {name: np.concatenate([row[name] for row in rows]) for name in tape.inputs}
    return inputs | {"points": inputs["points"].round(2)}  # Rounded, they compress well.


class _Tape:
    """The input buffers of an engine that does not exist yet."""

    def __init__(self, stepper: Stepper) -> None:
        shapes = stepper.input_shapes.items()
        self.inputs = {name: np.zeros((1, *shape), np.float32) for name, shape in shapes}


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
