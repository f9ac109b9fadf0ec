"""Inputs to check an exported person network on."""

import math
from typing import cast

import numpy as np

from milliflow.arrays import Floats
from milliflow.config import Mount
from milliflow.engines.engine import Engine
from milliflow.inference.network import PersonNetwork
from milliflow.preprocess.points import DOPPLER, INTENSITY
from milliflow.tracking.tracker import TrackedPerson
from milliflow_training.networks.stepper import Stepper

PARITY_STEPS = 200


def probe_inputs(
    stepper: Stepper,
    steps: int,
    period_s: float,
    kind: type[PersonNetwork] = PersonNetwork,
    optional: tuple[int, ...] = (DOPPLER, INTENSITY),
) -> dict[str, Floats]:
    """A made-up, swaying body, with full, sparse, empty and duplicate frames, gaps and new tracks.

    It is made up so that a bundle holds none of its training data. `kind` is the runtime's class
    that fills the network's inputs, and `optional` the columns that it can do without.
    """
    rng, buffers = np.random.default_rng(0), _InputBuffers(stepper)
    network = kind(cast(Engine, buffers), Mount())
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
            cloud[:, optional] = np.nan
        velocity = np.zeros(3) if before is None else (origin - before.position) / period_s
        now = TrackedPerson(1, step % 150 == 0, origin, velocity, np.ones(count, np.bool_))
        network.set_inputs(cloud, now, before, period_s, paired=step % 23 != 4)
        rows.append({name: values.copy() for name, values in buffers.inputs.items()})
        before = now
    inputs = {name: np.concatenate([row[name] for row in rows]) for name in buffers.inputs}
    return inputs | {"points": inputs["points"].round(2)}  # Rounded, they compress well.


class _InputBuffers:
    """The input buffers of an engine that does not exist yet."""

    def __init__(self, stepper: Stepper) -> None:
        shapes = stepper.input_shapes.items()
        self.inputs = {name: np.zeros((1, *shape), np.float32) for name, shape in shapes}
