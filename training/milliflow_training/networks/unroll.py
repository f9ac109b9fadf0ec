"""The network over whole clips at once, for training."""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from milliflow.inference import features as layout
from milliflow_training.networks.edge import Body, Cloud, EdgeNetwork

_BUCKETS = 8


class Prediction(NamedTuple):
    """Outputs for every frame but the last; the leading axes are (clips, frames)."""

    flow: Tensor
    part: Tensor
    joints: Tensor
    joint_flow: Tensor
    activity: Tensor


def unroll(
    network: EdgeNetwork, points: Tensor, mask: Tensor, context: Tensor, hidden: Tensor
) -> tuple[Prediction, Tensor]:
    """Run clips of one track each, (clips, frames, ...), whose padding follows their points.

    Radar frames differ greatly in size, so they are grouped by size and each group is cut to its
    own longest. That about halves the work and changes no result.
    """
    clips, length, slots = mask.shape
    points, mask, context = (tensor.flatten(0, 1) for tensor in (points, mask, context))
    counts = mask.sum(1).long().clamp(min=1)
    order = counts.argsort(stable=True)
    groups = [(group, int(counts[group].max())) for group in order.chunk(_BUCKETS)]
    restore = order.argsort()

    def gather(pieces: list[Tensor]) -> Tensor:
        if pieces[0].ndim == 3:
            pieces = [functional.pad(piece, (0, 0, 0, slots - piece.shape[1])) for piece in pieces]
        return torch.cat(pieces).index_select(0, restore)

    encoded = [network.encode(points[group, :size], mask[group, :size]) for group, size in groups]
    pooled = gather([pooled for _, pooled in encoded])

    # A clip's last frame is matched to an unrelated one, and that result is cut away below.
    following = torch.arange(len(mask), device=mask.device).roll(-1)
    context = context[following]
    wanted = [following[group] for group, _ in groups]
    targets = _regroup([cloud.features for cloud, _ in encoded], restore, wanted, counts)
    matches = []
    for (group, _), (cloud, _), features in zip(groups, encoded, targets, strict=True):
        after, size = following[group], features.shape[1]
        target = Cloud(features, points[after, :size, :3], mask[after, :size])
        matches.append(network.match(cloud, target, context[group]))

    matched = gather([pooled for _, pooled in matches])
    observation = network.observation(matched, pooled.roll(-1, 0), context)
    states, _ = network.gru(observation.view(clips, length, -1), hidden[None].contiguous())
    body = network.body(states.flatten(0, 1), observation, context)

    step = context[:, layout.STEP]
    decoded = [
        network.decode(match, cloud.xyz, Body(*(item[group] for item in body)), step[group])
        for (group, _), (cloud, _), (match, _) in zip(groups, encoded, matches, strict=True)
    ]
    outputs = (
        gather([flow for flow, _ in decoded]),
        gather([part for _, part in decoded]),
        body.joints,
        body.joint_velocity * step[:, None, None],
        body.activity,
    )
    prediction = Prediction(*(item.unflatten(0, (clips, length))[:, :-1] for item in outputs))
    return prediction, states[:, -2].detach()


def _regroup(
    pieces: list[Tensor], restore: Tensor, wanted: list[Tensor], counts: Tensor
) -> list[Tensor]:
    """Each group of `wanted` frames, cut to its longest, without ever padding all frames alike."""
    sizes = torch.cat([counts.new_full((len(piece),), piece.shape[1]) for piece in pieces])
    first = (sizes.cumsum(0) - sizes)[restore]
    tables = []
    for frames in wanted:
        slot = torch.arange(int(counts[frames].max()), device=counts.device)
        tables.append(first[frames, None] + slot.minimum(counts[frames, None] - 1))
    rows = torch.cat([piece.flatten(0, 1) for piece in pieces])
    found = rows.index_select(0, torch.cat([table.flatten() for table in tables]))
    parts = found.split([table.numel() for table in tables])
    return [part.unflatten(0, table.shape) for part, table in zip(parts, tables, strict=True)]
