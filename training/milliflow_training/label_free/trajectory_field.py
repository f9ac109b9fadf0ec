"""NTP (Wang et al., 2022) and MBNT: one field from a place and a time to a whole path.

This is the form of NTP that MBNSF's authors compare with: the output is the path's steps.
"""

import copy
import math
from itertools import pairwise

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor
from torch.nn import functional

from milliflow.arrays import Floats
from milliflow_training.label_free.mlp import Mlp, choose_device, seeded_mlps
from milliflow_training.label_free.progress import progress_bar
from milliflow_training.label_free.sample import Sample
from milliflow_training.label_free.settings import FieldSettings

_LEARNING_RATE, _HALF_LIFE_STEPS, _STEPS = 0.003, 500, 1001
_FRAMES_PER_STEP = 4


def fit_paths(
    clouds: list[Floats], settings: FieldSettings, *, multi_body: bool, progress: bool
) -> Floats:
    """(frames, points, 3): how far each point of the first cloud has moved by each frame."""
    frames, rng = len(clouds), np.random.default_rng(settings.seed)
    schedule_rng = np.random.default_rng([settings.seed, 1])
    samples = [Sample(cloud, settings, rng) for cloud in clouds]
    for number, (sample, later) in enumerate(pairwise(samples), 1):
        sample.check_overlap(later, number)
    times = time_features(frames)
    [mlp] = seeded_mlps(settings.seed, 1, 3 + times.shape[1], 3 * (frames - 1))
    device = choose_device(settings.device)
    field = _Field(mlp.to(device), times.to(device), samples, multi_body=multi_body)
    optimiser = torch.optim.Adam(mlp.parameters(), _LEARNING_RATE, fused=True)
    scheduler = torch.optim.lr_scheduler.StepLR(optimiser, _HALF_LIFE_STEPS, 0.5)
    best, lowest, steps = copy.deepcopy(mlp), math.inf, settings.steps or _STEPS
    with progress_bar("Paths", steps, "step", shown=progress) as bar, threadpool_limits(1, "blas"):
        for step in range(steps):
            all_frames = step % frames == 0 or step == steps - 1
            chosen = (
                np.arange(frames)
                if all_frames
                else schedule_rng.integers(frames, size=_FRAMES_PER_STEP)
            )
            optimiser.zero_grad()
            total = 0.0
            for frame, count in zip(*np.unique(chosen, return_counts=True), strict=True):
                loss = field.loss(int(frame)) * int(count)
                loss.backward()
                total += loss.item()
            if all_frames and total < lowest:
                lowest = total
                best.load_state_dict(mlp.state_dict())
            optimiser.step()
            scheduler.step()
            bar.update()
    increments = best.query(_with_time(torch.tensor(clouds[0], dtype=torch.float32), times[0]))
    return _paths(increments.unflatten(1, (-1, 3))).transpose(0, 1).numpy()


def time_features(frames: int) -> Tensor:
    """(frames, features): cosines at doubling frequencies."""
    frequencies = math.pi * 2.0 ** torch.arange(1 + math.ceil(math.log2(frames)))
    return torch.cos((torch.arange(frames)[:, None] + 0.5) / frames * frequencies)


class _Field:
    def __init__(self, mlp: Mlp, times: Tensor, samples: list[Sample], *, multi_body: bool) -> None:
        self._mlp, self._times, self._samples, self._multi_body = mlp, times, samples, multi_body

    def loss(self, frame: int) -> Tensor:
        sample, frames = self._samples[frame], len(self._samples)
        increments = self._mlp(_with_time(sample.points, self._times[frame]))
        paths = _paths(increments.unflatten(1, (-1, 3)))
        places = (sample.points[:, None] + paths - paths[:, frame, None]).unbind(1)
        after, before = min(frame + 1, frames - 1), max(frame - 1, 0)
        loss = self._samples[after].chamfer(places[after])
        loss = loss + self._samples[before].chamfer(places[before])
        # Consistency: a query at any point along a path should return that same path.
        for other in (after, before, frames // 2):
            if other != frame:
                requeried = self._mlp(_with_time(places[other], self._times[other]))
                loss = loss + functional.mse_loss(requeried, increments)
        if self._multi_body:
            for end, span in ((0, frame), (frames - 1, frames - frame)):
                loss = loss + sample.isometry(places[end], 0.10 + 0.39 * span / frames)
        return loss


def _with_time(points: Tensor, time: Tensor) -> Tensor:
    return torch.cat([points, time.expand(len(points), -1)], 1)


def _paths(increments: Tensor) -> Tensor:
    """(points, frames, 3), starting at 0, from (points, frames - 1, 3)."""
    return functional.pad(increments.cumsum(1), (0, 0, 1, 0))
