"""The losses of the paper's three tasks (3.6 and B.5). With S2, two of them add up."""

import torch
from torch import Tensor
from torch.nn import functional

from milliflow_training.networks.paper.downstream import Outputs
from milliflow_training.networks.paper.layout import Packed
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.paper.recipe import PaperLoss
from milliflow_training.train.paper.tracks import Labels


def paper_loss(
    outputs: Outputs, labels: Labels, frames: Packed, weights: PaperLoss, distributed: Distributed
) -> Tensor:
    terms = []
    if outputs.flow is not None:
        terms.append(_flow(outputs.flow, labels.flow, frames, weights, distributed))
    if outputs.part is not None:
        terms.append(_balanced(outputs.part, labels.part))
    if outputs.activity is not None:
        total = functional.cross_entropy(outputs.activity, labels.activity, reduction="sum")
        terms.append(distributed.ratio(total, (labels.activity >= 0).sum()))
    return torch.stack(terms).sum()


def frame_means(values: Tensor, valid: Tensor, frames: Packed) -> Tensor:
    """The mean of the valid points' values, in each frame that has any."""
    total, count = frames.total(torch.stack([values * valid, valid.float()], 1)).unbind(1)
    return total[count > 0] / count[count > 0]


def _flow(
    flow: Tensor, true: Tensor, frames: Packed, weights: PaperLoss, distributed: Distributed
) -> Tensor:
    valid, true = true[:, 0].isfinite(), true.nan_to_num()
    error = ((flow - true).square().sum(1) + 1e-10).sqrt()
    large = true.norm(dim=1) > weights.large_m
    if weights.weigh == "groups":
        groups = (valid & large, valid & ~large)
        far, near = (distributed.ratio((error * group).sum(), group.sum()) for group in groups)
        return weights.large * far + weights.small * near
    means = frame_means(error * torch.where(large, weights.large, weights.small), valid, frames)
    return distributed.ratio(means.sum(), means.new_tensor(len(means)))


def _balanced(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy, averaged within each part and then over the parts."""
    counts = torch.bincount(labels[labels >= 0], minlength=logits.shape[1])
    return functional.cross_entropy(logits, labels, 1 / counts.clamp(min=1), ignore_index=-1)
