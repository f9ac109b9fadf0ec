"""The `edge` network's loss. A term counts only the frames that have its label."""

import torch
from torch import Tensor
from torch.nn import functional

from milliflow.inference.features import STEP
from milliflow_training.networks.unroll import Prediction
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.edge.batch import Batch
from milliflow_training.train.edge.recipe import Loss

_REFERENCE_STEP_S = 0.1  # Flow is compared per this step, or slow streams would outweigh the rest.
_SMOOTHING = 0.02
_PER_FRAME_LABELS = ("joints", "joint_flow", "heading", "activity", "posture")


def loss_terms(
    predicted: Prediction, batch: Batch, weights: Loss, distributed: Distributed
) -> dict[str, Tensor]:
    """Each term before its weight, by the name of that weight."""
    body, counts = predicted.body, batch["counts"]
    true = {name: batch[name].flatten(0, 1) for name in _PER_FRAME_LABELS}
    step_s = batch["context"][..., STEP].flatten()
    scale = (_REFERENCE_STEP_S / step_s).repeat_interleave(counts.flatten())[:, None]
    joint_velocity = true["joint_flow"] / step_s[:, None, None]
    offsets = weights.absent_classes * batch["absent"].repeat_interleave(counts.shape[1], 0)
    part = functional.cross_entropy(predicted.part, batch["part"], ignore_index=-1, reduction="sum")
    terms = {
        "flow": flow_loss(
            predicted.flow * scale, batch["flow"] * scale, counts, weights, distributed
        ),
        "joint_flow": _REFERENCE_STEP_S
        * _joint_error(body.joint_velocity, joint_velocity, distributed),
        "joints": _joint_error(body.joints, true["joints"], distributed),
        "part": distributed.ratio(part, (batch["part"] >= 0).sum()),
        "activity": class_loss(body.activity, true["activity"], offsets, distributed),
    }
    if body.posture is not None and body.heading is not None:
        posture = class_loss(
            body.posture, true["posture"], torch.zeros_like(body.posture), distributed
        )
        # The squared error makes the output the mean direction, whose length is its certainty.
        distance, known = _distances(body.heading, true["heading"])
        heading = distributed.ratio((distance.square() * known).sum(), known.sum())
        terms |= {"posture": posture, "heading": heading}
    return terms


def total_loss(terms: dict[str, Tensor], weights: Loss) -> Tensor:
    weighted = [term * getattr(weights, name) for name, term in terms.items()]
    return torch.stack(weighted).sum()


def flow_loss(
    predicted: Tensor, true: Tensor, counts: Tensor, weights: Loss, distributed: Distributed
) -> Tensor:
    """End-point error in which large motions count for more (milliFlow, equation 1).

    The flows are (points, 3), and `counts` is (clips, frames).
    """
    error, valid = _distances(predicted, true)
    large = true.nan_to_num().norm(dim=-1) > weights.large_m
    weight = torch.where(large, weights.large, weights.small) * valid
    frame_weight, frame_valid = (frame_sums(values, counts) for values in (weight, valid))
    # Balanced within each clip, or one in which the whole body travels would count double.
    per_clip = frame_weight.sum(1, keepdim=True) / frame_valid.sum(1, keepdim=True).clamp(min=1)
    means = frame_sums(error * weight, counts) / (frame_valid * per_clip).clamp(min=1e-6)
    return distributed.ratio(means.sum(), (frame_valid > 0).sum())


def class_loss(
    logits: Tensor, allowed: Tensor, offsets: Tensor, distributed: Distributed
) -> Tensor:
    """Minus the log probability of the `allowed` classes together. All are (frames, classes).

    `offsets` are taken off the logits, and label smoothing leaves their classes out likewise.
    """
    known = allowed.any(-1)
    logs = functional.log_softmax(logits - offsets, -1)
    right = logs.masked_fill(~allowed, -1e4).logsumexp(-1)
    smooth = (functional.softmax(-offsets, -1) * logs).sum(-1)
    total = -(((1 - _SMOOTHING) * right + _SMOOTHING * smooth) * known).sum()
    return distributed.ratio(total, known.sum())


def frame_sums(values: Tensor, counts: Tensor) -> Tensor:
    """Sum per-point values, (points,), within each frame of `counts`, (clips, frames)."""
    frame = torch.repeat_interleave(counts.flatten())
    return values.new_zeros(counts.numel()).index_add(0, frame, values).view_as(counts)


def _distances(predicted: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
    valid = true[..., 0].isfinite().float()
    return ((predicted - true.nan_to_num()).square().sum(-1) + 1e-8).sqrt(), valid


def _joint_error(predicted: Tensor, true: Tensor, distributed: Distributed) -> Tensor:
    """The mean distance within each frame and then over frames, as the metrics have it."""
    error, valid = _distances(predicted, true)
    counts = valid.sum(-1)
    return distributed.ratio(
        ((error * valid).sum(-1) / counts.clamp(min=1)).sum(), (counts > 0).sum()
    )
