"""The `edge` network's loss. A term counts only the frames that have its label."""

import torch
from torch import Tensor
from torch.nn import functional

from milliflow.inference.features import STEP
from milliflow_training.networks.unroll import Prediction
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.edge.recipe import Loss

_REFERENCE_STEP_S = 0.1
_SMOOTHING = 0.02


def total_loss(
    predicted: Prediction, batch: dict[str, Tensor], weights: Loss, distributed: Distributed
) -> Tensor:
    """`batch` holds an `Episode`'s fields, (clips, frames, ...), for the predicted frames."""
    # Flow is compared per 0.1 s, or slow streams would outweigh the rest.
    scale = (_REFERENCE_STEP_S / batch["context"][..., STEP])[..., None, None]
    flow = flow_loss(predicted.flow * scale, batch["flow"] * scale, weights, distributed)
    moves = _distances(predicted.joint_flow * scale, batch["joint_flow"] * scale)
    joint_flow = _frame_mean(*moves, distributed)
    joints = _frame_mean(*_distances(predicted.joints, batch["joints"]), distributed)
    part = _cross_entropy(predicted.part, batch["part"], distributed)
    activity = activity_loss(predicted.activity, batch, weights.absent_classes, distributed)
    return (
        flow
        + weights.joint_flow * joint_flow
        + weights.joints * joints
        + weights.part * part
        + weights.activity * activity
    )


def flow_loss(predicted: Tensor, true: Tensor, weights: Loss, distributed: Distributed) -> Tensor:
    """End-point error in which large motions count for more (milliFlow, equation 1)."""
    error, valid = _distances(predicted, true)
    large = true.nan_to_num().norm(dim=-1) > weights.large_m
    weight = torch.where(large, weights.large, weights.small) * valid
    # Balanced within each clip, or one in which the whole body travels would count double.
    per_clip = weight.sum((1, 2), keepdim=True) / valid.sum((1, 2), keepdim=True).clamp(min=1)
    return _frame_mean(error * weight / per_clip.clamp(min=1e-6), valid, distributed)


def _distances(predicted: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
    valid = true[..., 0].isfinite().float()
    return ((predicted - true.nan_to_num()).square().sum(-1) + 1e-8).sqrt(), valid


def _frame_mean(values: Tensor, valid: Tensor, distributed: Distributed) -> Tensor:
    """The mean within each frame and then over frames, as the metrics have it."""
    counts = valid.sum(-1)
    return distributed.ratio(
        ((values * valid).sum(-1) / counts.clamp(min=1)).sum(), (counts > 0).sum()
    )


def _cross_entropy(logits: Tensor, labels: Tensor, distributed: Distributed) -> Tensor:
    known = labels >= 0
    total = functional.cross_entropy(logits[known], labels[known], reduction="sum")
    return distributed.ratio(total, known.sum())


def activity_loss(
    logits: Tensor, batch: dict[str, Tensor], offset: float, distributed: Distributed
) -> Tensor:
    """Cross-entropy whose label smoothing, like its rivals, leaves out the absent classes."""
    known = batch["activity"] >= 0
    offsets = offset * batch.get("absent", torch.zeros_like(logits))[known]
    true = functional.one_hot(batch["activity"][known], logits.shape[-1])
    targets = (1 - _SMOOTHING) * true + _SMOOTHING * functional.softmax(-offsets, -1)
    total = functional.cross_entropy(logits[known] - offsets, targets, reduction="sum")
    return distributed.ratio(total, known.sum())
