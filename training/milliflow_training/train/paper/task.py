"""How the `paper` networks learn (B.4): epochs of shuffled clips, with no augmentation."""

import itertools
from collections.abc import Iterator

import numpy as np
from torch import Tensor

from milliflow.errors import InputError
from milliflow.preprocess.points import INTENSITY
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.networks.paper.clips import Clips
from milliflow_training.networks.paper.downstream import PaperNetwork
from milliflow_training.networks.paper.flow import PointInputs
from milliflow_training.train.corpus import Corpus
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.optimizer import Optimizer, adam
from milliflow_training.train.paper.clip_scores import score_clips
from milliflow_training.train.paper.loss import paper_loss
from milliflow_training.train.paper.recipe import PaperRecipe
from milliflow_training.train.paper.tracks import Clip, Labels, batch_of, clips_of, follow
from milliflow_training.train.precision import autocast
from milliflow_training.train.pretrained import Parent
from milliflow_training.train.task import Figures, TrainingTask


class PaperTask(TrainingTask[tuple[Clips, Labels]]):
    eval_model: PaperNetwork

    def __init__(
        self, recipe: PaperRecipe, parent: Parent | None, distributed: Distributed
    ) -> None:
        corpus = Corpus.load(recipe)
        self.data = corpus.describe(parent)
        classes = self.data.classes
        self._recipe, self._distributed, self._classes = recipe, distributed, classes
        config, schedule = recipe.network, recipe.schedule
        if config.strategy == "s1" and parent is None:
            raise InputError("strategy s1 needs a trained flow model. Give its bundle with --from")
        self._length = config.clip_frames
        # Clips may start on any frame. An epoch draws as many as would tile the data.
        self._clips = self._cut(corpus.training, 1, "training")
        self._validation = self._cut(corpus.validation, min(self._length, 10), "validation")
        self._batch = max(distributed.size, min(schedule.clips, len(self._clips)))
        frames = schedule.epoch_frames or len(self._clips)
        self.checkpoint_steps = max(1, frames // self._length // self._batch)
        self.steps = schedule.epochs * self.checkpoint_steps
        self.steps = min(self.steps, schedule.steps or self.steps)
        self.patience = schedule.patience
        self.samples_per_step = self._batch * self._length

        self.eval_model = PaperNetwork(config, len(classes))
        unit = _intensity_unit(corpus)
        for module in self.eval_model.modules():
            if isinstance(module, PointInputs):
                module.intensity_unit.fill_(unit)
        if parent is not None:
            parent.load_pretrained(self.eval_model)
        self.network = self.eval_model.to(distributed.device)
        learning = [item for item in self.eval_model.parameters() if item.requires_grad]
        self.optimizer = Optimizer(adam(learning))

    def batches(self, step: int) -> Iterator[tuple[Clips, Labels]]:
        distributed, per_epoch = self._distributed, self.checkpoint_steps
        for start in itertools.count(step - step % per_epoch, per_epoch):
            order = np.random.default_rng([self._recipe.seed, start]).permutation(len(self._clips))
            for chosen in np.resize(order, (per_epoch, self._batch))[max(step - start, 0) :]:
                mine = [self._clips[chosen[index]] for index in distributed.share(self._batch)]
                yield batch_of(mine, self._length, distributed.device)

    def loss(self, batch: tuple[Clips, Labels]) -> Tensor:
        (clips, labels), recipe = batch, self._recipe
        with autocast(self._distributed.device, bfloat16=recipe.schedule.bfloat16):
            outputs = self.network.train()(clips)
        return paper_loss(outputs, labels, clips.sources, recipe.loss, self._distributed)

    def learning_rate(self, step: int, start: int) -> float:
        schedule, epoch = self._recipe.schedule, (step - 1) // self.checkpoint_steps
        return schedule.learning_rate * schedule.decay**epoch

    def validate(self) -> Figures:
        scores = score_clips(
            self.eval_model, self._validation, self._recipe.loss, self._distributed.device
        )
        return {f"validation_{name}": value for name, value in scores.items()}

    def _cut(self, sequences: list[Sequence], stride: int, side: str) -> list[Clip]:
        config = self._recipe.network
        tracks = (t for item in sequences for t in follow(item, self._classes, self._recipe))
        if clips := clips_of(tracks, config.task, self._length, stride):
            return clips
        raise InputError(
            f"the {side} data has no {self._length + 1} frames in a row of a person with labels "
            f"for the task {config.task}"
        )


def _intensity_unit(corpus: Corpus) -> float:
    intensity = np.concatenate([sequence.cloud[:, INTENSITY] for sequence in corpus.training])
    if np.isnan(intensity).all():
        raise InputError("the paper network needs intensity, which this data lacks")
    return float(np.nanmean(np.abs(intensity))) or 1.0
