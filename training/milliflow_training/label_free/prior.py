"""NSFP (Li et al., 2021) and MBNSF (Vidanapathirana et al., 2024): a flow field for each pair."""

import copy
import math
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from milliflow.arrays import Floats
from milliflow_training.label_free.mlp import Mlp, choose_device, seeded_mlps
from milliflow_training.label_free.progress import progress_bar
from milliflow_training.label_free.sample import Sample
from milliflow_training.label_free.settings import FieldSettings

_LEARNING_RATE = 0.003
_PATIENCE, _MIN_IMPROVEMENT = 100, 1e-4
_ISOMETRY_THRESHOLD_M = 0.03


def fit_fields(
    clouds: list[Floats], settings: FieldSettings, *, multi_body: bool, progress: bool
) -> Iterator[Callable[[Floats], Floats]]:
    """For each pair in turn, a function from positions in its first cloud to their flow.

    As in MBNSF's trajectory experiment, each pair is warm-started from the weights and optimiser
    state of the one before. The backward network is used only when there is a single pair.
    """
    prior = _FlowPrior(settings, multi_body=multi_body, cycle=len(clouds) == 2)
    rng = np.random.default_rng(settings.seed)
    steps = settings.steps or (1000 if multi_body else 5000)
    samples = (Sample(cloud, settings, rng) for cloud in clouds)
    for number, pair in enumerate(pairwise(samples), 1):
        pair[0].check_overlap(pair[1], number)
        label = f"Pair {number} of {len(clouds) - 1}"
        with (
            progress_bar(label, steps, "step", shown=progress) as bar,
            threadpool_limits(1, "blas"),
        ):
            field = prior.fit(*pair, steps, bar)
        yield _as_function(field)


class _FlowPrior:
    def __init__(self, settings: FieldSettings, *, multi_body: bool, cycle: bool) -> None:
        device = choose_device(settings.device)
        forward, backward = (mlp.to(device) for mlp in seeded_mlps(settings.seed, 2))
        if not multi_body:
            backward.load_state_dict(forward.state_dict())
        self._forward, self._backward = forward, backward if cycle else None
        self._multi_body = multi_body
        self._optimiser = torch.optim.Adam(
            [*forward.parameters(), *backward.parameters()],
            _LEARNING_RATE,
            weight_decay=0 if multi_body else 1e-4,
            fused=True,
        )

    def fit(self, source: Sample, target: Sample, steps: int, bar: "tqdm[Any]") -> Mlp:
        """The field as it was at the step with the lowest loss."""
        best, lowest = copy.deepcopy(self._forward), math.inf
        to_beat, stale_steps = math.inf, 0
        for _ in range(steps):
            loss = self._loss(source, target)
            if (value := loss.item()) < lowest:
                lowest = value
                best.load_state_dict(self._forward.state_dict())
            to_beat, stale_steps = (
                (value - _MIN_IMPROVEMENT, 0) if value < to_beat else (to_beat, stale_steps + 1)
            )
            if stale_steps >= _PATIENCE:
                break
            self._optimiser.zero_grad()
            loss.backward()
            self._optimiser.step()
            bar.set_postfix(loss=lowest, refresh=False)
            bar.update()
        return best

    def _loss(self, source: Sample, target: Sample) -> torch.Tensor:
        moved = source.points + self._forward(source.points)
        loss = target.chamfer(moved)
        if self._backward is not None:
            loss = loss + source.chamfer(moved - self._backward(moved))
        if self._multi_body:
            loss = loss + source.isometry(moved, _ISOMETRY_THRESHOLD_M)
        return loss


def _as_function(field: Mlp) -> Callable[[Floats], Floats]:
    return lambda points: field.query(torch.tensor(points, dtype=torch.float32)).numpy()
