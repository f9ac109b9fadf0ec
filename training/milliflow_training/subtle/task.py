"""S'More's training task: batches that are half static and half moving, in one stage or two."""

import itertools
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn

from milliflow.subtle.window import FRAMES, Window
from milliflow_training.networks.smore import SmoreNetwork
from milliflow_training.subtle.corpus import WindowCorpus
from milliflow_training.subtle.losses import motion_losses, occupancy_loss
from milliflow_training.subtle.recipe import SmoreRecipe
from milliflow_training.subtle.samples import Sample, sample
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.optimizer import muon
from milliflow_training.train.precision import autocast, has_bfloat16
from milliflow_training.train.pretrained import Parent
from milliflow_training.train.schedule import trapezoid
from milliflow_training.train.task import Figures, TrainingData, TrainingTask

_MAX_VALIDATION = 400
"""Windows of each class."""

Batch = dict[str, Tensor]


class SmoreTask(TrainingTask[tuple[Batch, bool]]):
    """Each batch comes with whether it is one of the first stage."""

    eval_model: SmoreNetwork
    max_gradient_norm = 1.0

    def __init__(
        self, recipe: SmoreRecipe, parent: Parent | None, distributed: Distributed
    ) -> None:
        corpus = WindowCorpus.load(recipe)
        self.data = TrainingData(corpus.sensor, corpus.period_s, corpus.sources)
        self._recipe, self._corpus, self._distributed = recipe, corpus, distributed
        schedule = recipe.schedule
        self.eval_model = network = SmoreNetwork(recipe.network)
        if parent is not None:
            parent.load_pretrained(network)
        self.network = network.to(distributed.device)
        self.optimizer = muon(network, schedule.weight_decay)
        self.steps, self.checkpoint_steps = schedule.steps, schedule.checkpoint_steps
        self.samples_per_step = schedule.clips
        self._first_steps = int(schedule.first_stage * schedule.steps)

    def batches(self, step: int) -> Iterator[tuple[Batch, bool]]:
        for done in itertools.count(step):
            rows = []
            for clip in self._distributed.share(self._recipe.schedule.clips):
                rng, moving = np.random.default_rng([self._recipe.seed, done, clip]), clip % 2
                windows = self._corpus.training[moving]
                window = windows[rng.integers(len(windows))]
                rows.append(self._row(window, moving, rng, augment=True))
            yield self._stack(rows), done < self._first_steps

    def loss(self, batch: tuple[Batch, bool]) -> Tensor:
        (tensors, first), network = batch, self.eval_model
        losses, _ = self._losses(tensors, network.completion, None if first else network.motion)
        return self._total(losses)

    def learning_rate(self, step: int, start: int) -> float:
        first = self._first_steps
        start, stop = (start, first) if step <= first else (max(start, first), self.steps)
        factor = trapezoid(step, start, stop, warm_up=0.03, decay=0.7)
        return self._recipe.schedule.learning_rate * factor

    def validate(self) -> Figures:
        rng, network = np.random.default_rng(0), self.eval_model
        chosen = [
            (window, moving)
            for moving, windows in enumerate(self._corpus.validation)
            for window in windows[:: len(windows) // (_MAX_VALIDATION + 1) + 1]
        ]
        order, size = rng.permutation(len(chosen)), self._recipe.schedule.clips
        terms, correct = [], 0
        for part in np.array_split(order, -(-len(order) // size)):
            batch = self._stack([self._row(*chosen[i], rng, augment=False) for i in map(int, part)])
            losses, logit = self._losses(batch, network.completion, network.motion, Distributed())
            terms.append(losses | {"loss": self._total(losses)})
            correct += int(((logit > 0) == batch["moving"]).sum())
        means = {name: np.mean([item[name].item() for item in terms]) for name in terms[0]}
        figures: Figures = {f"validation_{name}": float(mean) for name, mean in means.items()}
        return figures | {"validation_accuracy": correct / len(chosen)}

    def _losses(
        self,
        batch: Batch,
        completion: nn.Module | None,
        motion: nn.Module | None,
        distributed: Distributed | None = None,
    ) -> tuple[dict[str, Tensor], Tensor]:
        """The loss terms, and the logits of moving. After a first stage, completion is frozen."""
        config, distributed = self._recipe.network, distributed or self._distributed
        device, losses = self._distributed.device, {}
        bfloat16 = self._recipe.schedule.bfloat16 and has_bfloat16(device)
        occupancy = observed = config.fold(batch["occupancy"]).to(
            torch.bfloat16 if bfloat16 else torch.float
        )
        with autocast(device, bfloat16=bfloat16):
            if completion is not None:
                frozen = self._first_steps > 0 and motion is not None
                with torch.set_grad_enabled(torch.is_grad_enabled() and not frozen):
                    logits = completion(observed)
                pixel, place = config.locate(batch["probes"][..., 1:])
                probes = (pixel * FRAMES + batch["probes"][..., 0]) * config.voxels + place
                probed = logits.flatten(1).gather(1, probes)
                losses["occupancy"] = occupancy_loss(probed, batch["known"], distributed)
                occupancy = logits.sigmoid()
            if motion is None:
                return losses, torch.empty(0)
            pixel, place = config.locate(batch["voxels"])
            logit, flow = motion(occupancy, observed, batch["stretch"], pixel)
        flow = flow.take_along_dim(place[..., None, None], 2)[:, :, 0]
        return losses | motion_losses(
            logit, flow, batch["moving"], batch["flow"], distributed
        ), logit

    def _total(self, losses: dict[str, Tensor]) -> Tensor:
        weights = self._recipe.loss
        return torch.stack([getattr(weights, name) * loss for name, loss in losses.items()]).sum()

    def _row(
        self, window: Window, moving: int, rng: np.random.Generator, *, augment: bool
    ) -> tuple[object, ...]:
        return *sample(window, self._recipe.network.grid, rng, augment=augment), float(moving)

    def _stack(self, rows: list[tuple[object, ...]]) -> Batch:
        batch = {}
        for name, column in zip((*Sample._fields, "moving"), zip(*rows, strict=True), strict=True):
            tensor = torch.from_numpy(np.stack(column)).to(self._distributed.device)
            batch[name] = tensor.float() if tensor.is_floating_point() else tensor
        return batch
