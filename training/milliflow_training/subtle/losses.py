"""S'More's five losses."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from milliflow_training.train.distributed import Distributed

_EPSILON_M = 0.01
_MAX_COSINE = 1 - 1e-4


def occupancy_loss(logits: Tensor, known: Tensor, distributed: Distributed) -> Tensor:
    """`logits`, (batch, probes), alternate between occupied and empty voxels."""
    occupied = 1.0 - torch.arange(logits.shape[1], device=logits.device) % 2
    total = cross_entropy(logits.float(), occupied.expand_as(logits), known, reduction="sum")
    return distributed.ratio(total, known.sum())


def motion_losses(
    logit: Tensor, flow: Tensor, moving: Tensor, true: Tensor, distributed: Distributed
) -> dict[str, Tensor]:
    """Flow, (batch, points, 3), counts on moving objects only."""
    flow, length = flow.float(), true.norm(dim=-1)
    cosine = (flow * true).sum(-1) / (flow.norm(dim=-1) * length + 1e-6)
    errors = {
        "epe": (flow - true).abs().sum(-1),
        "relative": (flow - true).norm(dim=-1) / (length + _EPSILON_M),
        "angle": cosine.clamp(-_MAX_COSINE, _MAX_COSINE).acos(),
    }
    classification = cross_entropy(logit.float(), moving, reduction="sum")
    return {"moving": distributed.ratio(classification, torch.ones_like(moving).sum())} | {
        name: distributed.ratio(error.mean(1) @ moving, moving.sum())
        for name, error in errors.items()
    }
