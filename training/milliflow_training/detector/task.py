"""How the detector learns: shuffled frames of scenes that are never used twice."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from milliflow.arrays import Ints
from milliflow.tracking import votes
from milliflow_training.detector.recipe import DetectorRecipe
from milliflow_training.detector.samples import MAX_OWNERS, OWNER, Samples
from milliflow_training.detector.source import SceneSource
from milliflow_training.detector.streams import PERIOD_S
from milliflow_training.networks.detector import CellOutputs, DetectorNetwork
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.optimizer import muon
from milliflow_training.train.precision import autocast
from milliflow_training.train.pretrained import Parent
from milliflow_training.train.schedule import trapezoid, update_average
from milliflow_training.train.task import Figures, TrainingData

_VALIDATION_FRAMES = 6000


class DetectorTask:
    def __init__(
        self, recipe: DetectorRecipe, parent: Parent | None, distributed: Distributed
    ) -> None:
        self._recipe, self._distributed, schedule = recipe, distributed, recipe.schedule
        self._source = SceneSource(recipe)
        self.data = TrainingData("any", PERIOD_S, self._source.sources)
        self._network = DetectorNetwork(recipe.network).to(distributed.device)
        if parent is not None:
            parent.load_pretrained(self._network)
        self._wrapped = distributed.wrap(self._network)
        self.eval_model = copy.deepcopy(self._network).requires_grad_(False)
        self.networks: dict[str, nn.Module] = {"network": self._network, "average": self.eval_model}
        self.optimizer = muon(self._network, schedule.weight_decay)
        self.steps, self.checkpoint_steps = schedule.steps, schedule.checkpoint_steps
        self.patience: int | None = None
        self.samples_per_step = schedule.frames
        self._validation: Samples | None = None

    def round(self, step: int) -> Iterator[Tensor]:
        schedule, device = self._recipe.schedule, self._distributed.device
        rng = np.random.default_rng([self._recipe.seed, step])
        samples = self._source.draw(self._recipe.scenes.per_round, rng)
        order = np.resize(
            rng.permutation(len(samples.mask)), (schedule.steps_per_round, schedule.frames)
        )
        for frames in order[:, self._distributed.share(schedule.frames)]:
            features, geometry, mask, targets = self._batch(samples, frames)
            with autocast(device, bfloat16=schedule.bfloat16):
                outputs = self._wrapped(features, geometry, mask)
            yield torch.stack(list(loss_terms(outputs, targets, mask).values())).sum()

    @torch.no_grad()
    def update(self, step: int) -> None:
        nn.utils.clip_grad_norm_(self._network.parameters(), 2.0)
        factor = trapezoid((step - 0.5) / self.steps, warm_up=0.01, decay=0.6)
        self.optimizer.step(self._recipe.schedule.learning_rate * factor)
        update_average(self.eval_model, self._network, step, min_weight=0.002)

    def validate(self) -> Figures:
        if self._validation is None:
            rng = np.random.default_rng([self._recipe.seed, 0, 1])
            drawn = self._source.draw(self._recipe.scenes.per_round, rng, held_out=True)
            chosen = rng.permutation(len(drawn.mask))[:_VALIDATION_FRAMES]
            self._validation = Samples(*(array[chosen] for array in drawn))
        count, rows = len(self._validation.mask), []
        for frames in np.array_split(np.arange(count), count // 128 + 1):
            features, geometry, mask, targets = self._batch(self._validation, frames)
            rows.append(loss_terms(self.eval_model(features, geometry, mask), targets, mask))
        means = {name: float(np.mean([row[name].item() for row in rows])) for name in rows[0]}
        return {"validation_loss": sum(means.values()), **means}

    def _batch(self, samples: Samples, frames: Ints) -> list[Tensor]:
        return [torch.from_numpy(array[frames]).to(self._distributed.device) for array in samples]


def loss_terms(outputs: CellOutputs, targets: Tensor, mask: Tensor) -> dict[str, Tensor]:
    """Weighted means over frames. A person counts about the same however many cells they have."""
    columns, frames = targets.permute(2, 0, 1), len(mask)
    on_body, share, owner = columns[votes.ON_BODY], columns[votes.SHARE], columns[OWNER].long()
    weight = on_body * share
    entropy = functional.binary_cross_entropy_with_logits
    # Cells on nobody weigh as cells on a body do, so that the probability stays calibrated.
    per_cell = mask * (mask.sum(1, keepdim=True) + 8) ** -0.5
    share_logit = outputs.share_logit[0]
    blank = mask.new_zeros(frames, MAX_OWNERS)
    true_count = blank.scatter_add(1, owner, weight)
    count = blank.scatter_add(1, owner, on_body * share_logit.sigmoid())
    miss_m = _length(outputs.offset - columns[votes.OFFSET : votes.OFFSET + 2])
    miss_mps = _length(outputs.velocity - columns[votes.VELOCITY : votes.VELOCITY + 2])
    deviation_m, vote_weight = outputs.deviation[0], weight + 0.02 * on_body * (share > 0)
    terms = {
        "on_body": 1.2 * entropy(outputs.on_body_logit[0], on_body, per_cell, reduction="sum"),
        "share": 0.5 * entropy(share_logit, share, on_body, reduction="sum"),
        "count": (count - true_count).square().sum(),
        "offset": (
            vote_weight * (2 * miss_m + 0.3 * (miss_m / deviation_m + (deviation_m / 0.03).log()))
        ).sum(),
        "velocity": 0.7 * (vote_weight * miss_mps).sum(),
    }
    return {name: total / frames for name, total in terms.items()}


def _length(vectors: Tensor) -> Tensor:
    return (vectors.square().sum(0) + 1e-4).sqrt()
