"""The network over whole clips at once, for training."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from milliflow.inference import features as layout
from milliflow_training.networks.edge import Body, EdgeNetwork
from milliflow_training.networks.packed import Packed
from milliflow_training.networks.point_sets import Padded, PointSets

_ROW_MULTIPLE = 512  # oneDNN compiles a kernel for each shape, so the shapes are kept few.
_SHUT = 30.0  # Added to the logit of the GRU's update gate, this keeps the old state.


class Prediction(NamedTuple):
    """Outputs from each frame to the next. Those of a clip's last frame are invalid."""

    flow: Tensor
    """(points, 3)."""
    part: Tensor
    """(points, 6): logits."""
    body: Body
    """With clips * frames rows."""


def unroll(
    network: EdgeNetwork,
    points: Tensor,
    counts: Tensor,
    context: Tensor,
    hidden: Tensor,
    *,
    packed: bool = True,
) -> tuple[Prediction, Tensor]:
    """Run clips of one track each, and give the state from which their last frames go on.

    Args:
        points: (points, features): those of every frame, end to end.
        counts: (clips, frames): how many each frame has.
        context: (clips, frames, features).
        hidden: (clips, hidden): the state before the first frame.
        packed: Whether to use `Packed`, which needs a CPU, or `Padded`. The results are the same.
    """
    clips, total = len(counts), len(points)
    counts, context = counts.flatten(), context.flatten(0, 1)
    ahead = context.roll(-1, 0)
    paired = ahead[:, layout.PAIRED] > 0
    paired[-1] = False
    sources: PointSets
    targets: PointSets
    if packed:
        shifted = points[:, :3] + context[:, layout.SHIFT].repeat_interleave(counts, 0)
        points = functional.pad(points, (0, 0, 0, _ROW_MULTIPLE - total % _ROW_MULTIPLE))
        stops = counts.cumsum(0).numpy()
        spans = np.column_stack([stops - counts.numpy(), stops])
        sources = Packed(points[:, :3].contiguous(), spans)
        targets = Packed(shifted, np.roll(spans, -1, 0) * paired.numpy()[:, None])
    else:
        mask = torch.arange(max(int(counts.max()), 1), device=counts.device) < counts[:, None]
        points = points.new_zeros(*mask.shape, points.shape[1]).index_put((mask,), points)
        sources = Padded(points[..., :3], mask.float())
        shifted = points[..., :3].roll(-1, 0) + ahead[:, None, layout.SHIFT]
        targets = Padded(shifted, (mask.roll(-1, 0) & paired[:, None]).float())

    features, pooled = network.encode(points, sources)
    following = features if packed else features.roll(-1, 0)
    matched, matched_pooled = network.match(features, sources, following, targets)
    observation = network.observation(matched_pooled, pooled.roll(-1, 0), ahead)
    holds = network.holds_state(sources, targets)
    states = _recur(network.gru, observation, holds, hidden)
    body = network.body(states.flatten(0, 1), observation, ahead)
    flow, part = network.decode(matched, sources, body, ahead[:, layout.STEP, None])
    rows = slice(total) if packed else mask
    return Prediction(flow[rows], part[rows], body), states.view(clips, -1, hidden.shape[1])[
        :, -2
    ].detach()


def _recur(gru: nn.GRU, inputs: Tensor, holds: Tensor, hidden: Tensor) -> Tensor:
    """The GRU's states, (clips, frames, hidden), for inputs with clips * frames rows.

    `holds` becomes one more input, whose only effect is to shut the update gate.
    """
    size = gru.hidden_size
    shut = functional.pad(inputs.new_full((size, 1), _SHUT), (0, 0, size, size))
    weights = dict(gru.named_parameters())
    weights["weight_ih_l0"] = torch.cat([weights["weight_ih_l0"], shut], 1)  # type: ignore[assignment]
    inputs = torch.cat([inputs, holds.float()], 1).unflatten(0, (len(hidden), -1))
    with torch.autocast(inputs.device.type, enabled=False):
        states, _ = torch.gru(
            inputs,
            hidden[None].contiguous(),
            list(weights.values()),
            True,
            1,
            0.0,
            True,
            False,
            True,
        )
    return states
