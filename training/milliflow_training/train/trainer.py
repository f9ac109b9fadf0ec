"""The training loop.

Work comes in rounds. A round's randomness comes from the seed and its own first step, and
checkpoints fall between rounds, which is what makes resuming exact.
"""

import copy
import logging
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from tqdm import tqdm

from milliflow.bundle import Bundle
from milliflow.errors import InputError, MilliflowError
from milliflow.roles import SUBTLE_MODEL
from milliflow_training.subtle.corpus import WindowCorpus
from milliflow_training.subtle.recipe import SmoreRecipe
from milliflow_training.subtle.task import SmoreTask
from milliflow_training.train.checkpoint import CHECKPOINT, Checkpoint, Figures, Progress
from milliflow_training.train.corpus import Corpus
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.edge_task import EdgeTask
from milliflow_training.train.paper_task import PaperTask
from milliflow_training.train.pretrained import Parent
from milliflow_training.train.recipe import AnyRecipe, EdgeRecipe
from milliflow_training.train.task import TrainingTask

logger = logging.getLogger(__name__)


def train(
    recipe: AnyRecipe, run: Path, distributed: Distributed, *, restart: bool = False
) -> Progress:
    """Train into the folder `run`, going on from its checkpoint unless told to restart."""
    if recipe.schedule.clips < distributed.size:
        raise InputError(f"{distributed.size} processes cannot share {recipe.schedule.clips} clips")
    trainer = _Trainer(recipe, distributed)
    found = distributed.is_main and (run / CHECKPOINT).exists() and not restart
    if checkpoint := distributed.broadcast(Checkpoint.load(run) if found else None):
        trainer.resume(checkpoint, run)
    course, losses = trainer.course, []
    hidden = not distributed.is_main or trainer.progress.finished
    with tqdm(
        total=course.steps, initial=trainer.step, unit="step", mininterval=1, disable=hidden
    ) as bar:
        while not trainer.progress.finished:
            for loss in course.round(trainer.step):
                losses.append(trainer.update(loss))
                bar.update()
                if trainer.step == course.steps:
                    break
            if len(losses) >= course.checkpoint_steps or trainer.step == course.steps:
                bar.set_postfix(trainer.validate(float(np.mean(losses))))
                if distributed.is_main:
                    trainer.checkpoint().save(run)
                losses = []
    return trainer.progress


class _Trainer:
    def __init__(self, recipe: AnyRecipe, distributed: Distributed) -> None:
        torch.manual_seed(recipe.seed)
        self.course: TrainingTask
        corpus: Corpus | WindowCorpus
        classes: tuple[str, ...] = ()
        if isinstance(recipe, SmoreRecipe):
            parent = Parent(Bundle.open(recipe.start, SUBTLE_MODEL)) if recipe.start else None
            corpus = WindowCorpus.load(recipe)
            self.course = SmoreTask(recipe, corpus, parent, distributed)
        else:
            parent = None if recipe.start is None else Parent.open(recipe.start)
            corpus = Corpus.load(recipe)
            classes = tuple(dict.fromkeys((*(parent.classes if parent else ()), *corpus.classes)))
            self.course = (
                EdgeTask(recipe, corpus, classes, parent, distributed)
                if isinstance(recipe, EdgeRecipe)
                else PaperTask(recipe, corpus, classes, parent, distributed)
            )
        self._distributed, self.step = distributed, 0
        self._best: dict[str, Tensor] = {}
        inherited = (
            [item for item in parent.sources if item not in corpus.sources] if parent else []
        )
        self.progress = Progress(
            recipe=recipe,
            sensor=corpus.sensor,
            period_s=corpus.period_s,
            classes=classes,
            sources=corpus.sources + inherited,
        )

    def update(self, loss: Tensor) -> float:
        network = self.course.networks["network"]
        network.zero_grad()
        loss.backward()
        gradients = [item.grad for item in network.parameters() if item.grad is not None]
        loss = self._distributed.mean(loss)
        if not (loss + torch.nn.utils.get_total_norm(gradients)).isfinite():
            raise self._diverged()
        self.step += 1
        self.course.update(self.step)
        return loss.item()

    def validate(self, training_loss: float) -> Figures:
        """Score the held-back frames, and keep the best weights so far."""
        course = self.course
        with torch.no_grad():
            figures = {"loss": training_loss} | self._distributed.broadcast(course.validate())
        loss = figures["validation_loss"]
        if loss is None or not np.isfinite(loss):
            raise self._diverged()
        entry = {"step": self.step, "samples": self.step * course.samples_per_step} | figures
        best, history = self.progress.best, (*self.progress.history, entry)
        if best is None or loss < (best["validation_loss"] or 0):
            best, self._best = entry, copy.deepcopy(course.kept.state_dict())
        finished = self.step == course.steps or history[::-1].index(best) == course.patience
        self.progress = self.progress.model_copy(
            update={"step": self.step, "finished": finished, "history": history, "best": best}
        )
        return figures

    def checkpoint(self) -> Checkpoint:
        groups = {name: network.state_dict() for name, network in self.course.networks.items()}
        others = {"best": self._best, "optimizer": self.course.optimizer.tensors()}
        return Checkpoint(self.progress, groups | others)

    def resume(self, checkpoint: Checkpoint, run: Path) -> None:
        saved = checkpoint.progress
        if (saved.recipe, saved.sources) != (self.progress.recipe, self.progress.sources):
            raise InputError(
                f"{run} holds a run of another recipe or other data. "
                "Choose another --out, or pass --force to start it again"
            )
        for name, network in self.course.networks.items():
            # A checkpoint from 0.1.0 has no thresholds, which the next validation fits.
            network.load_state_dict(network.state_dict() | checkpoint.groups[name])
        self.course.optimizer.load(checkpoint.groups["optimizer"])
        self._best, self.step, self.progress = checkpoint.groups["best"], saved.step, saved
        if self._distributed.is_main and not saved.finished:
            logger.info("Resuming %s at step %d", run, self.step)

    def _diverged(self) -> MilliflowError:
        return MilliflowError(
            f"the loss is not finite at step {self.step}. Any earlier checkpoint is kept; "
            "lower the learning rate or check the data"
        )
