"""How the detector learns: random frames from a pool of the latest scenes."""

import copy
import functools
import itertools
import math
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from milliflow.tracking import votes
from milliflow_training.detector.recipe import DetectorRecipe
from milliflow_training.detector.samples import MAX_OWNERS, OWNER
from milliflow_training.detector.source import SceneSource
from milliflow_training.detector.streams import PERIOD_S
from milliflow_training.networks.detector import CellOutputs, DetectorNetwork
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.optimizer import muon
from milliflow_training.train.pool import Block, Pool
from milliflow_training.train.precision import autocast
from milliflow_training.train.pretrained import Parent
from milliflow_training.train.schedule import trapezoid
from milliflow_training.train.task import Figures, Tensors, TrainingData, TrainingTask

_VALIDATION_FRAMES = 6000
_POOL_BLOCKS = 8


class DetectorTask(TrainingTask[Tensors]):
    average_weight, max_gradient_norm, capturable = 0.002, 2.0, True

    def __init__(
        self, recipe: DetectorRecipe, parent: Parent | None, distributed: Distributed
    ) -> None:
        self._recipe, self._distributed, schedule = recipe, distributed, recipe.schedule
        self._source = SceneSource(recipe)
        self.data = TrainingData("any", PERIOD_S, self._source.sources)
        self.network = DetectorNetwork(recipe.network).to(distributed.device)
        if parent is not None:
            parent.load_pretrained(self.network)
        self.eval_model = copy.deepcopy(self.network).requires_grad_(False)
        self.optimizer = muon(self.network, schedule.weight_decay)
        self.steps, self.checkpoint_steps = schedule.steps, schedule.checkpoint_steps
        self.samples_per_step = schedule.frames
        rng = np.random.default_rng([recipe.seed, 0, 1])
        drawn = self._source.draw(recipe.scenes.per_round, rng, held_out=True)
        chosen = rng.permutation(len(drawn.mask))[:_VALIDATION_FRAMES]
        self._validation = [torch.from_numpy(array[chosen]) for array in drawn]

    def batches(self, step: int) -> Iterator[Tensors]:
        """The pool holds a round of scenes, and is renewed in the course of `steps_per_round`."""
        recipe, distributed = self._recipe, self._distributed
        scenes = math.ceil(recipe.scenes.per_round / _POOL_BLOCKS / distributed.size)
        frames = scenes * round(recipe.scenes.seconds / PERIOD_S)
        size = len(distributed.share(recipe.schedule.frames))

        def oldest_block(done: int) -> int:
            return done * _POOL_BLOCKS // recipe.schedule.steps_per_round

        draw = functools.partial(_draw_block, self._source, scenes, frames)
        pool = Pool(draw, (recipe.seed,), oldest_block(step), _POOL_BLOCKS, distributed)
        generator = torch.Generator(distributed.device)
        for done in itertools.count(step):
            arrays = pool.fill(oldest_block(done) + _POOL_BLOCKS - 1)
            generator.manual_seed(done)
            rows = torch.randint(
                len(arrays["mask"]), (size,), generator=generator, device=distributed.device
            )
            yield {name: array[rows] for name, array in arrays.items()}

    def loss(self, batch: Tensors) -> Tensor:
        with autocast(self._distributed.device, bfloat16=self._recipe.schedule.bfloat16):
            outputs = self.network(batch["features"], batch["geometry"], batch["mask"])
        terms = loss_terms(outputs, batch["targets"], batch["mask"])
        return torch.stack(list(terms.values())).sum()

    def learning_rate(self, step: int, start: int) -> float:
        factor = trapezoid(step, start, self.steps, warm_up=0.01, decay=0.6)
        return self._recipe.schedule.learning_rate * factor

    def validate(self) -> Figures:
        device, rows = self._distributed.device, []
        parts = (array.to(device).tensor_split(len(array) // 128 + 1) for array in self._validation)
        for features, geometry, mask, targets in zip(*parts, strict=True):
            rows.append(loss_terms(self.eval_model(features, geometry, mask), targets, mask))
        means = {name: float(np.mean([row[name].item() for row in rows])) for name in rows[0]}
        return {"validation_loss": sum(means.values()), **means}


def _draw_block(source: SceneSource, scenes: int, frames: int, rng: np.random.Generator) -> Block:
    """Frames with no points are left out of the scenes, so some others are repeated."""
    samples = source.draw(scenes, rng)
    while not len(samples.mask):
        samples = source.draw(scenes, rng)
    chosen = np.resize(rng.permutation(len(samples.mask)), frames)
    return {name: array[chosen] for name, array in samples._asdict().items()}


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
