"""The `edge` network's loss. A term counts only the frames that have its label.

Labels are masked and never indexed, so that every shape is known before the step runs.
"""

import torch
from torch import Tensor
from torch.nn import functional

from milliflow.inference.features import STEP
from milliflow_training.networks.unroll import Prediction
from milliflow_training.train.edge.recipe import Loss
from milliflow_training.train.task import Tensors

_REFERENCE_STEP_S = 0.1  # Flow is compared per this step, or slow streams would outweigh the rest.
_SMOOTHING = 0.02
_FALL_WEIGHT = 3.0  # Of a frame just after a fall, since such frames are few.


def labels_of(batch: Tensors) -> Tensors:
    """A batch's per-frame tensors, with the rows of a `Prediction`."""
    return {name: array[:-1].flatten(0, 1) for name, array in batch.items() if array.ndim > 1}


def loss_terms(predicted: Prediction, batch: Tensors, weights: Loss) -> Tensors:
    """Each term before its weight, by the name of that weight."""
    body, true, clips = predicted.body, labels_of(batch), batch["mask"].shape[1]
    step_s = true["context"][:, STEP, None, None]
    flows = (
        (flow * (_REFERENCE_STEP_S / step_s)).unflatten(0, (-1, clips))
        for flow in (predicted.flow, true["flow"])
    )
    part = true["part"].long()
    # With the classes on axis 1, PyTorch's softmax is many times faster on a CPU.
    entropy = functional.cross_entropy(
        predicted.part.transpose(1, 2), part, ignore_index=-1, reduction="none"
    )
    terms = {
        "flow": flow_loss(next(flows), next(flows), weights),
        "joint_flow": _REFERENCE_STEP_S
        * _joint_error(body.joint_velocity, true["joint_flow"] / step_s),
        "joints": _joint_error(body.joints, true["joints"]),
        "part": _mean(entropy, part >= 0),
        "activity": class_loss(
            body.activity, true["activity"], weights.absent_classes * true["absent"]
        ),
    }
    if body.posture is not None and body.heading is not None:
        terms["posture"] = class_loss(body.posture, true["posture"], torch.zeros_like(body.posture))
        # The squared error makes the output the mean direction, whose length is its certainty.
        distance, known = distances(body.heading, true["heading"])
        terms["heading"] = _mean(distance.square(), known)
    if body.fall is not None:
        logit, fell = body.fall[:, 0], true["fall"].nan_to_num()
        entropy = _FALL_WEIGHT * fell * functional.softplus(-logit) + (
            1 - fell
        ) * functional.softplus(logit)
        terms["fall"] = _mean(entropy, true["fall"].isfinite())
    return terms


def total_loss(terms: Tensors, weights: Loss) -> Tensor:
    weighted = [term * getattr(weights, name) for name, term in terms.items()]
    return torch.stack(weighted).sum()


def flow_loss(predicted: Tensor, true: Tensor, weights: Loss) -> Tensor:
    """End-point error in which large motions count for more (milliFlow, equation 1).

    The flows are (frames, clips, slots, 3).
    """
    error, valid = distances(predicted, true)
    large = true.nan_to_num().square().sum(-1) > weights.large_m**2
    weight = (weights.small + (weights.large - weights.small) * large) * valid
    counts = valid.sum(-1)
    # Balanced within each clip, or one in which the whole body travels would count double.
    per_clip = weight.sum((0, 2)) / counts.sum(0).clamp(min=1)
    return _mean((error * weight).sum(-1) / (counts * per_clip).clamp(min=1e-6), counts > 0)


def class_loss(logits: Tensor, allowed: Tensor, offsets: Tensor) -> Tensor:
    """Minus the log probability of the `allowed` classes together. All are (frames, classes).

    `offsets` are taken off the logits, and label smoothing leaves their classes out likewise.
    """
    logs = functional.log_softmax(logits - offsets, -1)
    right = logs.masked_fill(~allowed, -1e4).logsumexp(-1)
    smooth = (functional.softmax(-offsets, -1) * logs).sum(-1)
    return -_mean((1 - _SMOOTHING) * right + _SMOOTHING * smooth, allowed.any(-1))


def distances(predicted: Tensor, true: Tensor) -> tuple[Tensor, Tensor]:
    """Along the last axis, and 1 where there is a label."""
    valid = true[..., 0].isfinite().float()
    return ((predicted - true.nan_to_num()).square().sum(-1) + 1e-8).sqrt(), valid


def _joint_error(predicted: Tensor, true: Tensor) -> Tensor:
    """The mean distance within each frame and then over frames, as the metrics have it."""
    error, valid = distances(predicted, true)
    counts = valid.sum(-1)
    return _mean((error * valid).sum(-1) / counts.clamp(min=1), counts > 0)


def _mean(values: Tensor, known: Tensor) -> Tensor:
    return (values * known).sum() / known.sum().clamp(min=1)
