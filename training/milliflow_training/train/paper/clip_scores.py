"""Scoring a `paper` network on clips in PyTorch: for validation, and for the downstream tasks."""

import numpy as np
import torch

from milliflow.body.skeleton import PARTS
from milliflow_training.evaluation.metrics import mean_iou, part_counts
from milliflow_training.networks.paper.downstream import PaperNetwork
from milliflow_training.networks.paper.layers import folded
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.paper.loss import frame_means, paper_loss
from milliflow_training.train.paper.recipe import PaperLoss
from milliflow_training.train.paper.tracks import Clip, batch_of

_FRAMES_PER_BATCH = 80


@torch.no_grad()
def score_clips(
    network: PaperNetwork, clips: list[Clip], weights: PaperLoss, device: torch.device
) -> dict[str, float]:
    network, length = folded(network), network.config.clip_frames
    size = _FRAMES_PER_BATCH // length
    columns: dict[str, list[torch.Tensor]] = {}
    parts = np.zeros((2, len(PARTS)), np.int64)
    for first in range(0, len(clips), size):
        inputs, labels = batch_of(clips[first : first + size], length, device)
        outputs, frames = network(inputs), inputs.sources
        found = {
            "loss": paper_loss(outputs, labels, frames, weights, Distributed()).expand(inputs.count)
        }
        if network.config.task == "flow":
            valid, true = labels.flow[:, 0].isfinite(), labels.flow.nan_to_num()
            found["epe_m"] = frame_means((outputs.flow - true).norm(dim=1), valid, frames)
            found["zero"] = frame_means(true.norm(dim=1), valid, frames)
        if outputs.part is not None:
            part, known = outputs.part.argmax(1), labels.part >= 0
            found["part_accuracy"] = frame_means((part == labels.part).float(), known, frames)
            pair = (part[known].cpu().numpy(), labels.part[known].cpu().numpy())
            parts += part_counts(*pair, len(PARTS))
        if outputs.activity is not None:
            found["activity_accuracy"] = (outputs.activity.argmax(1) == labels.activity).float()
        for name, values in found.items():
            columns.setdefault(name, []).append(values)
    scores = {name: torch.cat(values).mean().item() for name, values in columns.items()}
    if zero := scores.pop("zero", None):
        scores["epe_of_zero_flow"] = scores["epe_m"] / zero
    if parts.any():
        scores["part_miou"] = mean_iou(*parts)
    return scores
