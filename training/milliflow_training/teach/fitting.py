"""Training the classifier, and running it over whole clips."""

from collections.abc import Collection, Sequence

import numpy as np
import torch
from torch.nn import functional
from tqdm import trange

from milliflow.arrays import Floats
from milliflow_training.teach.classifier import Classifier
from milliflow_training.teach.examples import SLOTS, Example
from milliflow_training.teach.segments import UNLABELLED, SegmentSampler

_STREAMS = 32
_SEGMENT_S = 5.0
_NEW_TRACK_SHARE = 0.3
_USUAL_QUANTILE = 0.95
_HIGHEST_THRESHOLD = 0.8


def fit(
    classifier: Classifier,
    groups: Sequence[Sequence[Example]],
    steps: int,
    learning_rate: float,
    rng: np.random.Generator,
) -> None:
    """`groups` has the clips of other activities, and then those of each taught class.

    The GRU's state passes from one segment to an unrelated next, as it will in a long track.
    """
    sampler = SegmentSampler(groups, rng)
    frames = round(_SEGMENT_S / np.median([item.step_s for group in groups for item in group]))
    optimizer = torch.optim.AdamW(classifier.parameters(), learning_rate, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
    hidden = None
    for _ in trange(steps, desc="Learning", unit="step", disable=None):
        segments = [vars(sampler.draw(frames)).values() for _ in range(_STREAMS)]
        points, mask, count, speed_mps, label = (
            torch.from_numpy(np.stack(column)) for column in zip(*segments, strict=True)
        )
        logits, hidden = classifier(points, mask, count.float(), speed_mps.float(), hidden)
        # The runtime does not read the activity in a frame with no points.
        scored = (label != UNLABELLED) & (count > 0)
        loss = functional.cross_entropy(logits[scored], label[scored], reduction="sum")
        optimizer.zero_grad()
        (loss / label.numel()).backward()
        torch.nn.utils.clip_grad_norm_(classifier.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        hidden = hidden.detach() * torch.from_numpy(rng.random((_STREAMS, 1)) > _NEW_TRACK_SHARE)


def fit_suppression(
    classifier: Classifier, groups: Sequence[Sequence[Example]], recorded: Collection[int]
) -> None:
    """Let each own class suppress taught ones above the probability that their clips gave it.

    The classifier has seen the own classes in `recorded`, so those suppress nothing.
    """
    usual = [
        np.quantile(np.concatenate(frames), _USUAL_QUANTILE, axis=0)
        for group in groups[1:]
        if (frames := [item.own[item.active_frames] for item in group if len(item.active_frames)])
    ]
    suppress_above = np.max(usual, 0).clip(max=_HIGHEST_THRESHOLD)
    suppress_above[list(recorded)] = 1
    classifier.suppress_above.copy_(torch.from_numpy(suppress_above))


@torch.no_grad()
def predict(classifier: Classifier, example: Example) -> Floats:
    """(frames, classes): what the taught model's `activity` output will be."""
    points, count, speed_mps, own = (
        torch.from_numpy(values)[None]
        for values in (example.points, example.count, example.speed_mps, example.own)
    )
    logits, _ = classifier(points, torch.arange(SLOTS) < count[..., None], count, speed_mps, None)
    return classifier.join(own, logits)[0].numpy()
