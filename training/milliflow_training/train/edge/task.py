"""How the `edge` network learns.

A round draws a set of long episodes and walks through them clip by clip, carrying the recurrent
state, so the network meets both a cold start and a long history.
"""

import copy
import math
from collections.abc import Iterable, Iterator

import numpy as np
import torch
from torch import Tensor, nn

from milliflow.arrays import Floats, Ints
from milliflow.body.activity import LOWEST_THRESHOLD
from milliflow.bundle import ActivityCalibration
from milliflow.inference.features import STEP
from milliflow_training.networks.edge import EdgeNetwork
from milliflow_training.networks.unroll import Prediction, unroll
from milliflow_training.train.corpus import Corpus
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.edge.activity_calibration import fit_activity_calibration
from milliflow_training.train.edge.episodes import Episode, EpisodeMaker
from milliflow_training.train.edge.loss import total_loss
from milliflow_training.train.edge.recipe import EdgeRecipe
from milliflow_training.train.optimizer import muon
from milliflow_training.train.pretrained import Parent
from milliflow_training.train.task import Figures

_CLIPS_PER_EPISODE = 4
_BATCHES_PER_ROUND = 4
_MAX_VALIDATION_EPISODES = 192

Batch = dict[str, Tensor]


class _Unrolled(nn.Module):
    def __init__(self, network: EdgeNetwork) -> None:
        super().__init__()
        self.network = network

    def forward(self, batch: Batch, state: Tensor) -> tuple[Prediction, Tensor]:
        return unroll(self.network, batch["points"], batch["mask"], batch["context"], state)


class EdgeTask:
    def __init__(self, recipe: EdgeRecipe, parent: Parent | None, distributed: Distributed) -> None:
        corpus = Corpus.load(recipe)
        self.data = corpus.describe(parent)
        classes = self.data.classes
        self._recipe, self._corpus, self._distributed = recipe, corpus, distributed
        schedule = recipe.schedule
        self._network = EdgeNetwork(recipe.network, len(classes))
        if parent is not None:
            parent.load_pretrained(self._network)
        self.eval_model = copy.deepcopy(self._network).requires_grad_(False).to(distributed.device)
        naming = parent.bundle.manifest.naming if parent else ActivityCalibration()
        thresholds = [naming.thresholds.get(name, LOWEST_THRESHOLD) for name in classes or [""]]
        self._naming = np.array([*thresholds, naming.sharpness])
        self.eval_model.register_buffer("naming", torch.zeros(len(self._naming)))
        self._unrolled = distributed.wrap(_Unrolled(self._network).to(distributed.device))
        self.networks: dict[str, nn.Module] = {"network": self._network, "average": self.eval_model}
        self.optimizer = muon(self._network, schedule.weight_decay)
        self.steps, self.checkpoint_steps = schedule.steps, schedule.checkpoint_steps
        self.patience: int | None = None
        self.samples_per_step = schedule.clips * schedule.clip_frames
        self._frames = _CLIPS_PER_EPISODE * schedule.clip_frames + 1
        slots = min(schedule.points, recipe.network.points)
        self._maker = EpisodeMaker(classes, self._frames, slots, whole_scene=recipe.whole_scene)
        # A parent's other classes count as absent too, which spares what it knows of them.
        held = [{sequence.info.activity for sequence in group} for group in corpus.groups]
        self._absent = np.array(
            [[name not in names for name in classes] or [False] for names in held], np.float32
        )

    def round(self, step: int) -> Iterator[Tensor]:
        schedule, distributed = self._recipe.schedule, self._distributed
        batches = [
            self._drawn(step + index, distributed.share(schedule.clips))
            for index in range(_BATCHES_PER_ROUND)
        ]
        states = [self._cold_state(batch) for batch in batches]
        for start in range(0, self._frames - 1, schedule.clip_frames):
            for index, batch in enumerate(batches):
                clip = {k: v[:, start : start + schedule.clip_frames + 1] for k, v in batch.items()}
                predicted, states[index] = self._unrolled(clip, states[index])
                yield total_loss(predicted, _labels(clip), self._recipe.loss, distributed)

    @torch.no_grad()
    def update(self, step: int) -> None:
        nn.utils.clip_grad_norm_(self._network.parameters(), 1.0)
        done = (step - 0.5) / self.steps
        # Warm up, hold, then fall in a straight line.
        rate = self._recipe.schedule.learning_rate * min(done / 0.02, 1.0, (1 - done) / 0.7)
        self.optimizer.step(rate)
        for mean, now in zip(self.eval_model.parameters(), self._network.parameters(), strict=True):
            mean.lerp_(now, max(0.005, 10 / (step + 9)))

    def validate(self) -> Figures:
        starts = [
            (sequence, start)
            for sequence in self._corpus.validation
            for start in range(0, max(len(sequence) - self._frames // 2, 1), self._frames)
        ]
        starts = starts[:: math.ceil(len(starts) / _MAX_VALIDATION_EPISODES)]
        losses, error, zero, right, known = [], 0.0, 0.0, 0, 0
        episodes: list[tuple[Floats, Ints, float]] = []
        for first in range(0, len(starts), 8):
            batch = self._stack([self._maker.plain(*item) for item in starts[first : first + 8]])
            predicted, _ = _Unrolled(self.eval_model)(batch, self._cold_state(batch))
            true = _labels(batch)
            losses.append(total_loss(predicted, true, self._recipe.loss, Distributed()).item())
            error += (predicted.flow - true["flow"]).norm(dim=-1).nanmean(-1).nansum().item()
            zero += true["flow"].norm(dim=-1).nanmean(-1).nansum().item()
            right += (predicted.activity.argmax(-1) == true["activity"]).sum().item()
            known += int((true["activity"] >= 0).sum())
            odds, steps_s = predicted.activity.softmax(-1), true["context"][:, 0, STEP].tolist()
            episodes += zip(
                odds.cpu().numpy(), true["activity"].cpu().numpy(), steps_s, strict=True
            )
        self.eval_model.get_buffer("naming").copy_(
            torch.from_numpy(fit_activity_calibration(episodes, self._naming))
        )
        return {
            "validation_loss": float(np.mean(losses)),
            "validation_epe_of_zero_flow": error / zero if zero else None,
            "validation_activity_accuracy": right / known if known else None,
        }

    def _drawn(self, step: int, clips: Iterable[int]) -> Batch:
        recipe, episodes, groups = self._recipe, [], []
        weights = np.array([data.weight for data in recipe.data])
        for clip in clips:
            rng = np.random.default_rng([recipe.seed, step, clip])
            groups.append(rng.choice(len(weights), p=weights / weights.sum()))
            episodes.append(
                self._maker.varied(self._corpus.groups[groups[-1]], recipe.augment, rng)
            )
        absent = torch.from_numpy(self._absent[groups]).to(self._distributed.device)
        return self._stack(episodes) | {"absent": absent[:, None].expand(-1, self._frames, -1)}

    def _stack(self, episodes: list[Episode]) -> Batch:
        slots = max(int(episode.mask.sum(1).max()) for episode in episodes) or 1
        batch = {}
        for name, arrays in zip(Episode._fields, zip(*episodes, strict=True), strict=True):
            per_point = name in ("points", "mask", "flow", "part")
            stacked = np.stack([array[:, :slots] if per_point else array for array in arrays])
            batch[name] = torch.from_numpy(stacked).to(self._distributed.device)
        return batch

    def _cold_state(self, batch: Batch) -> Tensor:
        return batch["mask"].new_zeros(len(batch["mask"]), self._recipe.network.hidden)


def _labels(batch: Batch) -> Batch:
    return {name: tensor[:, :-1] for name, tensor in batch.items()}
