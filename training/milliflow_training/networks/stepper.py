"""A network one frame at a time, with explicit state: the form that is exported."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from milliflow.arrays import Floats
from milliflow.inference import features as layout
from milliflow_training.networks.edge import EdgeNetwork
from milliflow_training.networks.point_sets import Padded


class Stepper(nn.Module):
    """Takes the inputs and then the state, and gives the outputs and then the next state.

    The inputs are those of frame t + 1. The outputs are those of frame t, which the state holds
    encoded. Shapes leave out the batch axis.
    """

    input_shapes: dict[str, tuple[int, ...]]
    state_shapes: dict[str, tuple[int, ...]]
    output_names: tuple[str, ...]

    def blank_inputs(self, batch: int) -> tuple[Tensor, ...]:
        shapes = (*self.input_shapes.values(), *self.state_shapes.values())
        return tuple(torch.zeros(batch, *shape) for shape in shapes)


@dataclass(frozen=True)
class Exportable:
    """A trained network, with what `export` needs to check it and write its bundle."""

    stepper: Stepper
    weights: dict[str, Tensor]
    probes: dict[str, Floats]
    """Made-up inputs by name, with steps in place of the batch axis. Every graph must agree with
    PyTorch on them."""
    golden_steps: int = 10
    """How many of those steps the bundle keeps, for checking an engine."""
    manifest: dict[str, Any] = field(default_factory=dict)
    """The manifest's keys that only this kind of network has."""
    with_slots: Callable[[int], Stepper] | None = None
    """The same network with fewer point slots, for a bundle's small graphs."""


class EdgeStepper(Stepper):
    def __init__(self, network: EdgeNetwork, slots: int | None = None) -> None:
        super().__init__()
        self.network = network
        slots, width = slots or network.config.points, network.config.width
        self.input_shapes = {
            "points": (slots, layout.POINT_FEATURES),
            "mask": (slots,),
            "context": (network.config.context_features,),
        }
        self.state_shapes = {
            "features": (slots, width),
            "xyz": (slots, 3),
            "mask": (slots,),
            "hidden": (network.config.hidden,),
        }
        self.output_names = ("flow", "part", "joints", "activity")
        if network.config.posture:
            self.output_names += ("posture", "heading")
        if network.config.fall:
            self.output_names += ("fall",)

    def forward(
        self, points: Tensor, mask: Tensor, context: Tensor, *state: Tensor
    ) -> tuple[Tensor, ...]:
        """Parts, activity, posture and the fall are probabilities."""
        network = self.network
        source, sources, hidden = state[0], Padded(state[1], state[2]), state[3]
        step = context[:, :1].clamp(layout.MIN_STEP_S / 2, layout.MAX_STEP_S * 2)
        context = torch.cat([step, context[:, 1:]], -1)  # An unused batch slot has a step of 0.
        points = torch.where(mask[..., None] > 0, points, torch.zeros(()))
        xyz = points[..., :3]
        target, target_pooled = network.encode(points, Padded(xyz, mask))
        targets = Padded(
            xyz + context[:, None, layout.SHIFT], mask * context[:, layout.PAIRED, None]
        )
        matched, matched_pooled = network.match(source, sources, target, targets)
        observation = network.observation(matched_pooled, target_pooled, context)
        hidden = network.recur(observation, hidden, network.holds_state(sources, targets))
        body = network.body(hidden, observation, context)
        flow, part = network.decode(matched, sources, body, step)
        present = sources.mask[..., None]
        outputs = [
            flow * present,
            functional.softmax(part, -1) * present,
            body.joints,
            functional.softmax(body.activity, -1),
        ]
        if body.posture is not None and body.heading is not None:
            outputs += [functional.softmax(body.posture, -1), body.heading]
        if body.fall is not None:
            outputs.append(body.fall.sigmoid())
        hidden = torch.where(context[:, layout.CONTINUES, None] > 0, hidden, torch.zeros(()))
        return (*outputs, target, xyz, mask.clamp(0, 1), hidden)
