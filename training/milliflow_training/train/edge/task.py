"""How the `edge` network learns: long episodes clip by clip, with the recurrent state carried."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from milliflow.body.activity import LOWEST_THRESHOLD
from milliflow.body.skeleton import mirrored
from milliflow.bundle import ActivityCalibration
from milliflow.errors import InputError
from milliflow.inference.features import STEP
from milliflow_training.networks.edge import EdgeNetwork
from milliflow_training.networks.unroll import Prediction, unroll
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.edge.activity_calibration import Scored, fit_activity_calibration
from milliflow_training.train.edge.batch import cut, pad, training_batches
from milliflow_training.train.edge.episodes import Episode
from milliflow_training.train.edge.loss import distances, labels_of, loss_terms, total_loss
from milliflow_training.train.edge.recipe import EdgeRecipe
from milliflow_training.train.edge.sources import EpisodeSources
from milliflow_training.train.optimizer import muon
from milliflow_training.train.precision import autocast
from milliflow_training.train.pretrained import Parent
from milliflow_training.train.schedule import trapezoid
from milliflow_training.train.task import Figures, Tensors, TrainingTask

_VALIDATION_BATCH = 8
_WARM_UP_STEPS = 100
_VALIDATION_RATIOS = ("epe_of_zero_flow", "activity_accuracy", "posture_accuracy")


class EdgeTask(TrainingTask[Tensors]):
    network: EdgeNetwork
    eval_model: EdgeNetwork
    average_weight, max_gradient_norm, capturable = 0.005, 1.0, True
    validation_noise = 0.05

    def __init__(self, recipe: EdgeRecipe, parent: Parent | None, distributed: Distributed) -> None:
        self._recipe, self._distributed = recipe, distributed
        self._sources = EpisodeSources(recipe, parent)
        self.data, schedule, device = self._sources.data, recipe.schedule, distributed.device
        # Drawn before the workers start, so that they find the simulator compiled.
        self._validation = list(self._sources.validation())
        if not self._validation:
            raise InputError(
                "the recipe holds nothing back to validate on. Raise a validation_share"
            )
        self.network = EdgeNetwork(recipe.network, len(self.data.classes))
        if parent is not None:
            parent.load_pretrained(self.network, self.data.classes)
        self.eval_model = copy.deepcopy(self.network.to(device)).requires_grad_(False)
        inherited = parent.bundle.manifest.naming if parent else ActivityCalibration()
        names = self.data.classes or ("",)
        thresholds = [inherited.thresholds.get(name, LOWEST_THRESHOLD) for name in names]
        self._inherited_calibration = np.array([*thresholds, inherited.sharpness])
        self.eval_model.register_buffer("naming", torch.zeros(len(names) + 1))
        self.optimizer = muon(self.network, schedule.weight_decay)
        self.steps, self.checkpoint_steps = schedule.steps, schedule.checkpoint_steps
        self.samples_per_step = schedule.clips * schedule.clip_frames
        shape = (len(distributed.share(schedule.clips)), recipe.network.hidden)
        self._state_from_slots = {
            slots: torch.zeros(shape, device=device)
            for slots in (schedule.points, recipe.network.points)
        }

    def batches(self, step: int) -> Iterator[Tensors]:
        return training_batches(self._sources, self._recipe, step, self._distributed)

    def loss(self, batch: Tensors) -> Tensor:
        state, weights = self._state_from_slots[batch["mask"].shape[2]], self._recipe.loss
        predicted, after = self._predict(self.network, batch, state * batch["continues"][:, None])
        state.copy_(after)
        return total_loss(loss_terms(predicted, batch, weights), weights)

    def learning_rate(self, step: int, start: int) -> float:
        schedule, warm_up = self._recipe.schedule, min(0.02, _WARM_UP_STEPS / (self.steps - start))
        factor = trapezoid(step, start, self.steps, warm_up=warm_up, decay=schedule.decay_share)
        return schedule.learning_rate * factor

    def validate(self) -> Figures:
        """Score the running average of the weights, and fit its activity calibration."""
        weights, device = self._recipe.loss, self._distributed.device
        losses, totals = [], {name: torch.zeros(2) for name in _VALIDATION_RATIOS}
        scored: list[Scored] = []
        for first in range(0, len(self._validation), _VALIDATION_BATCH):
            chosen = self._validation[first : first + _VALIDATION_BATCH]
            batch = self._whole_episodes(chosen)
            state = torch.zeros(len(chosen), self._recipe.network.hidden, device=device)
            predicted, _ = self._predict(self.eval_model, batch, state)
            losses.append(total_loss(loss_terms(predicted, batch, weights), weights).item())
            for name, pair in _ratios(predicted, labels_of(batch)).items():
                totals[name] += torch.stack(pair).cpu()
            rows = predicted.body.activity.softmax(-1).unflatten(0, (-1, len(chosen))).cpu().numpy()
            scored += (
                Scored(own, item.activity[:-1], item.counts[:-1] > 0, float(item.context[0, STEP]))
                for own, item in zip(rows.swapaxes(0, 1), chosen, strict=True)
            )
        fitted = fit_activity_calibration(
            scored, self._inherited_calibration, self._recipe.naming_precision
        )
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

    def _predict(
        self, network: EdgeNetwork, batch: Tensors, state: Tensor
    ) -> tuple[Prediction, Tensor]:
        context = batch["context"][..., : network.config.context_features]
        with autocast(state.device, bfloat16=self._recipe.schedule.bfloat16):
            return unroll(
                network, batch["points"], batch["mask"], context, state, packed=_packs(state.device)
            )

    def _whole_episodes(self, episodes: list[Episode]) -> Tensors:
        slots = max(1, *(int(episode.counts.max()) for episode in episodes))
        padded = {name: torch.from_numpy(array) for name, array in pad(episodes, slots).items()}
        batch = cut(
            padded, torch.arange(len(episodes)), torch.arange(self._sources.frames)[:, None]
        )
        return {name: array.to(self._distributed.device) for name, array in batch.items()}


def _packs(device: torch.device) -> bool:
    """On a CPU, padded points take 1.9 times as long. Sorted into batches by size, 1.4 times."""
    return device.type == "cpu"


def _ratios(predicted: Prediction, true: Tensors) -> dict[str, tuple[Tensor, Tensor]]:
    """The numerator and the denominator of each of `_VALIDATION_RATIOS` that the network gives."""
    sums = []
    for flow in (predicted.flow, torch.zeros_like(predicted.flow)):
        error, valid = distances(flow, true["flow"])
        sums.append(((error * valid).sum(1) / valid.sum(1).clamp(min=1)).sum())
    ratios = {"epe_of_zero_flow": (sums[0], sums[1])}
    for name, logits in (
        ("activity", predicted.body.activity),
        ("posture", predicted.body.posture),
    ):
        if logits is not None:
            right = true[name].gather(1, logits.argmax(1, keepdim=True))
            ratios[f"{name}_accuracy"] = (right.sum(), true[name].any(1).sum())
    return ratios
