"""The network over whole clips at once, for training."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from milliflow.inference import features as layout
from milliflow_training.networks.edge import Body, EdgeNetwork
from milliflow_training.networks.packed import Packed
from milliflow_training.networks.point_sets import Padded, PointSets

_ROW_MULTIPLE = 512  # oneDNN compiles a kernel for each shape, so the shapes are kept few.


class Prediction(NamedTuple):
    """Outputs from each frame to the next, with a row for every frame but the last of every clip.

    Rows are in order of frame, and then of clip.
    """

    flow: Tensor
    """(rows, slots, 3)."""
    part: Tensor
    """(rows, slots, 6): logits."""
    body: Body


def unroll(
    network: EdgeNetwork,
    points: Tensor,
    mask: Tensor,
    context: Tensor,
    hidden: Tensor,
    *,
    packed: bool,
) -> tuple[Prediction, Tensor]:
    """Run clips of one track each, and give the state from which their last frames go on.

    Args:
        points: (frames, clips, slots, features).
        mask: (frames, clips, slots): 1 for a point and 0 for padding.
        context: (frames, clips, features).
        hidden: (clips, hidden): the state before the first frame.
        packed: Whether to use `Packed`, which needs a CPU, or `Padded`. The results are the same.
    """
    clips = len(hidden)
    points, mask, context = (values.flatten(0, 1) for values in (points, mask, context))
    ahead = context[clips:]
    points, everything, sources, targets = (_packed if packed else _padded)(
        points, mask, context, clips
    )
    features, pooled = network.encode(points, everything)
    following = features if packed else features[clips:]
    matched, matched_pooled = network.match(
        features[: len(sources.xyz)], sources, following, targets
    )
    observation = network.observation(matched_pooled, pooled[clips:], ahead)
    holds, states = network.holds_state(sources, targets), []
    with torch.autocast(hidden.device.type, enabled=False):
        for inputs, hold in zip(observation.split(clips), holds.split(clips), strict=True):
            hidden = network.recur(inputs, hidden, hold)
            states.append(hidden)
    body = network.body(torch.cat(states), observation, ahead)
    flow, part = network.decode(matched, sources, body, ahead[:, layout.STEP, None])
    if packed:
        flow, part = (_unpacked(rows, mask[:-clips]) for rows in (flow, part))
    return Prediction(flow, part, body), hidden.detach()


_Layout = tuple[Tensor, PointSets, PointSets, PointSets]
"""The points, and the sets of all frames, of the source frames and of their targets."""


def _padded(points: Tensor, mask: Tensor, context: Tensor, clips: int) -> _Layout:
    xyz, ahead = points[..., :3], context[clips:, None]
    targets = Padded(
        xyz[clips:] + ahead[..., layout.SHIFT], mask[clips:] * ahead[..., layout.PAIRED]
    )
    return points, Padded(xyz, mask), Padded(xyz[:-clips], mask[:-clips]), targets


def _packed(points: Tensor, mask: Tensor, context: Tensor, clips: int) -> _Layout:
    frame, slot = mask.nonzero(as_tuple=True)
    points, offsets = points[frame, slot], frame.numpy().searchsorted(np.arange(len(mask) + 1))
    shifted = points[:, :3] + context[frame, layout.SHIFT]
    points = functional.pad(points, (0, 0, 0, _rounded_up(len(points)) - len(points)))
    xyz, spans = points[:, :3].contiguous(), np.column_stack([offsets[:-1], offsets[1:]])
    sources = Packed(xyz[: _rounded_up(offsets[-clips - 1])], spans[:-clips])
    paired = context[clips:, layout.PAIRED, None].numpy() > 0
    return points, Packed(xyz, spans), sources, Packed(shifted, spans[clips:] * paired)


def _unpacked(rows: Tensor, mask: Tensor) -> Tensor:
    places = mask.flatten().nonzero()[:, 0]
    blank = rows.new_zeros(mask.numel(), rows.shape[1])
    return blank.index_copy(0, places, rows[: len(places)]).view(*mask.shape, -1)


def _rounded_up(rows: int) -> int:
    return (rows // _ROW_MULTIPLE + 1) * _ROW_MULTIPLE
