"""How the `edge` network learns.

A round draws a set of long episodes and walks through them clip by clip, carrying the recurrent
state, so the network meets both a cold start and a long history.
"""

import copy
from collections.abc import Iterator
from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from milliflow.arrays import Floats
from milliflow.body.activity import LOWEST_THRESHOLD
from milliflow.body.skeleton import mirrored
from milliflow.bundle import ActivityCalibration
from milliflow.errors import InputError
from milliflow.inference.features import STEP
from milliflow_training.networks.edge import EdgeNetwork
from milliflow_training.networks.unroll import Prediction, unroll
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.edge.activity_calibration import Scored, fit_activity_calibration
from milliflow_training.train.edge.batch import Batch, make_batch
from milliflow_training.train.edge.episodes import Episode, mirror
from milliflow_training.train.edge.loss import frame_sums, loss_terms, total_loss
from milliflow_training.train.edge.recipe import EdgeRecipe
from milliflow_training.train.edge.sources import EpisodeSources
from milliflow_training.train.optimizer import muon
from milliflow_training.train.precision import autocast
from milliflow_training.train.pretrained import Parent
from milliflow_training.train.schedule import trapezoid, update_average
from milliflow_training.train.task import Figures

_INTERLEAVED_BATCHES = 4
_VALIDATION_BATCH = 8
_WARM_UP_STEPS = 100
_VALIDATION_RATIOS = ("epe_of_zero_flow", "activity_accuracy", "posture_accuracy")

_Drawn = tuple[Episode, Floats]


class _Unrolled(nn.Module):
    def __init__(self, network: EdgeNetwork, *, bfloat16: bool) -> None:
        super().__init__()
        self.network, self._bfloat16 = network, bfloat16

    def forward(self, batch: Batch, state: Tensor | None) -> tuple[Prediction, Tensor]:
        points, counts, config = batch["points"], batch["counts"], self.network.config
        context, device = batch["context"][..., : config.context_features], points.device
        state = points.new_zeros(len(counts), config.hidden) if state is None else state
        with autocast(device, bfloat16=self._bfloat16):
            return unroll(self.network, points, counts, context, state, packed=device.type == "cpu")


class EdgeTask:
    def __init__(self, recipe: EdgeRecipe, parent: Parent | None, distributed: Distributed) -> None:
        self._recipe, self._distributed = recipe, distributed
        self._sources = EpisodeSources(recipe, parent)
        self.data, schedule = self._sources.data, recipe.schedule
        self._network = EdgeNetwork(recipe.network, len(self.data.classes))
        if parent is not None:
            parent.load_pretrained(self._network)
        self.eval_model = copy.deepcopy(self._network).requires_grad_(False).to(distributed.device)
        inherited = parent.bundle.manifest.naming if parent else ActivityCalibration()
        names = self.data.classes or ("",)
        thresholds = [inherited.thresholds.get(name, LOWEST_THRESHOLD) for name in names]
        self._inherited_calibration = np.array([*thresholds, inherited.sharpness])
        self.eval_model.register_buffer("naming", torch.zeros(len(names) + 1))
        unrolled = _Unrolled(self._network, bfloat16=schedule.bfloat16)
        self._unrolled = distributed.wrap(unrolled.to(distributed.device))
        self.networks: dict[str, nn.Module] = {"network": self._network, "average": self.eval_model}
        self.optimizer = muon(self._network, schedule.weight_decay)
        self.steps, self.checkpoint_steps = schedule.steps, schedule.checkpoint_steps
        self.patience: int | None = None
        self.samples_per_step = schedule.clips * schedule.clip_frames

    def round(self, step: int) -> Iterator[Tensor]:
        """Drawing episodes is costly, so the second half of a round mirrors those of the first."""
        recipe = self._recipe
        generators = [
            [
                np.random.default_rng([recipe.seed, step + index, clip])
                for clip in self._distributed.share(recipe.schedule.clips)
            ]
            for index in range(_INTERLEAVED_BATCHES)
        ]
        batches = [[self._sources.draw(rng) for rng in row] for row in generators]
        yield from self._losses(batches)
        for batch, row in zip(batches, generators, strict=True):
            for index, ((episode, absent), rng) in enumerate(zip(batch, row, strict=True)):
                mirrors = rng.random() < 2 * recipe.augment.mirror
                batch[index] = (
                    (mirror(episode, self.data.classes), absent)
                    if mirrors
                    else self._sources.draw(rng)
                )
        yield from self._losses(batches)

    @torch.no_grad()
    def update(self, step: int) -> None:
        nn.utils.clip_grad_norm_(self._network.parameters(), 1.0, foreach=True)
        warm_up = min(0.02, _WARM_UP_STEPS / self.steps)
        factor = trapezoid((step - 0.5) / self.steps, warm_up=warm_up, decay=0.5)
        self.optimizer.step(self._recipe.schedule.learning_rate * factor)
        update_average(self.eval_model, self._network, step, min_weight=0.005)

    def validate(self) -> Figures:
        """Score the running average of the weights, and fit its activity calibration."""
        network = _Unrolled(self.eval_model, bfloat16=self._recipe.schedule.bfloat16)
        episodes, weights = self._validation_episodes, self._recipe.loss
        losses, totals = [], {name: torch.zeros(2) for name in _VALIDATION_RATIOS}
        scored: list[Scored] = []
        none_absent = np.zeros(max(len(self.data.classes), 1), np.float32)
        for first in range(0, len(episodes), _VALIDATION_BATCH):
            chosen = episodes[first : first + _VALIDATION_BATCH]
            batch = self._batch(
                [(episode, none_absent) for episode in chosen], 0, self._sources.frames
            )
            predicted, _ = network(batch, None)
            losses.append(
                total_loss(loss_terms(predicted, batch, weights, Distributed()), weights).item()
            )
            for name, pair in _ratios(predicted, batch).items():
                totals[name] += torch.stack(pair).cpu()
            rows = predicted.body.activity.softmax(-1).view_as(batch["activity"]).cpu().numpy()
            scored += (
                Scored(
                    own[:-1], item.activity[:-1], item.counts[:-1] > 0, float(item.context[0, STEP])
                )
                for own, item in zip(rows, chosen, strict=True)
            )
        fitted = fit_activity_calibration(scored, self._inherited_calibration)
        classes = self.data.classes
        for index, name in enumerate(classes):  # An exercise's two sides share one threshold.
            if mirrored(name) in classes:
                sides = [index, classes.index(mirrored(name))]
                fitted[sides] = fitted[sides].mean()
        self.eval_model.get_buffer("naming").copy_(torch.from_numpy(fitted))
        figures: Figures = {"validation_loss": float(np.mean(losses))}
        return figures | {
            f"validation_{name}": float(part / whole) if whole else None
            for name, (part, whole) in totals.items()
        }

    @cached_property
    def _validation_episodes(self) -> list[Episode]:
        if episodes := list(self._sources.validation()):
            return episodes
        raise InputError("the recipe holds nothing back to validate on. Raise a validation_share")

    def _losses(self, batches: list[list[_Drawn]]) -> Iterator[Tensor]:
        length, weights = self._recipe.schedule.clip_frames, self._recipe.loss
        states: list[Tensor | None] = [None] * len(batches)
        for start in range(0, self._sources.frames - 1, length):
            for index, drawn in enumerate(batches):
                batch = self._batch(drawn, start, start + length + 1)
                predicted, states[index] = self._unrolled(batch, states[index])
                yield total_loss(loss_terms(predicted, batch, weights, self._distributed), weights)

    def _batch(self, drawn: list[_Drawn], start: int, stop: int) -> Batch:
        (episodes, absent), device = zip(*drawn, strict=True), self._distributed.device
        batch = make_batch(episodes, start, stop, device)
        return batch | {"absent": torch.from_numpy(np.stack(absent)).to(device)}


def _ratios(predicted: Prediction, batch: Batch) -> dict[str, tuple[Tensor, Tensor]]:
    """The numerator and the denominator of each of `_VALIDATION_RATIOS` that the network gives."""
    true, counts = batch["flow"], batch["counts"]
    valid = frame_sums(true[:, 0].isfinite().float(), counts).clamp(min=1)
    error, zero = (
        (frame_sums((flow - true).norm(dim=-1).nan_to_num(), counts) / valid).sum()
        for flow in (predicted.flow, 0)
    )
    ratios = {"epe_of_zero_flow": (error, zero)}
    for name, logits in (
        ("activity", predicted.body.activity),
        ("posture", predicted.body.posture),
    ):
        if logits is not None:
            allowed = batch[name].flatten(0, 1)
            right = allowed.gather(1, logits.argmax(1, keepdim=True))
            ratios[f"{name}_accuracy"] = (right.sum(), allowed.any(1).sum())
    return ratios
