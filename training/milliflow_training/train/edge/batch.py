"""The same stretch of several episodes, as tensors."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from milliflow_training.train.edge.episodes import PER_POINT, Episode

Batch = dict[str, Tensor]
"""An `Episode`'s fields. Per-point ones are end to end, and the rest are (clips, frames, ...)."""


def make_batch(episodes: Sequence[Episode], start: int, stop: int, device: torch.device) -> Batch:
    """Frames `start` to `stop`. The last is there only as a target, so it has no labels."""
    rows = [slice(item.counts[:start].sum(), item.counts[:stop].sum()) for item in episodes]
    arrays = {
        name: np.concatenate([array[own] for array, own in zip(column, rows, strict=True)])
        if name in PER_POINT
        else np.stack([array[start:stop] for array in column])
        for name, column in zip(Episode._fields, zip(*episodes, strict=True), strict=True)
    }
    last = np.zeros(arrays["counts"].shape, np.bool_)
    last[:, -1] = True
    of_last = np.repeat(last.ravel(), arrays["counts"].ravel())
    arrays["flow"][of_last], arrays["part"][of_last] = np.nan, -1
    for name in ("joints", "joint_flow", "heading"):
        arrays[name][:, -1] = np.nan
    for name in ("activity", "posture"):
        arrays[name][:, -1] = False
    return {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
