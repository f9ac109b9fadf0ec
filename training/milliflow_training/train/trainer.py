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

from milliflow.errors import InputError, MilliflowError
from milliflow_training.train.checkpoint import CHECKPOINT, Checkpoint, Progress
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.kinds import kind_of
from milliflow_training.train.pretrained import Parent
from milliflow_training.train.recipe import Recipe
from milliflow_training.train.task import Figures

logger = logging.getLogger(__name__)


def train(
    recipe: Recipe, run: Path, distributed: Distributed, *, restart: bool = False
) -> Progress:
    """Train into the folder `run`, going on from its checkpoint unless told to restart."""
    trainer = _Trainer(recipe, distributed)
    found = distributed.is_main and (run / CHECKPOINT).exists() and not restart
    if checkpoint := distributed.broadcast(Checkpoint.load(run) if found else None):
        trainer.resume(checkpoint, run)
    task, losses = trainer.task, []
    hidden = not distributed.is_main or trainer.progress.finished
    with tqdm(
        total=task.steps, initial=trainer.step, unit="step", mininterval=1, disable=hidden
    ) as bar:
        while not trainer.progress.finished:
            for loss in task.round(trainer.step):
                losses.append(trainer.update(loss))
                bar.update()
                if trainer.step == task.steps:
                    break
            if len(losses) >= task.checkpoint_steps or trainer.step == task.steps:
                bar.set_postfix(trainer.validate(float(np.mean(losses))))
                if distributed.is_main:
                    trainer.checkpoint().save(run)
                losses = []
    return trainer.progress


class _Trainer:
    def __init__(self, recipe: Recipe, distributed: Distributed) -> None:
        torch.manual_seed(recipe.seed)
        parent = None if recipe.start is None else Parent.open(recipe.start)
        self.task = kind_of(recipe).task(recipe, parent, distributed)
        self._distributed, self.step = distributed, 0
        self._best: dict[str, Tensor] = {}
        data = self.task.data
        inherited = [item for item in parent.sources if item not in data.sources] if parent else []
        self.progress = Progress(
            recipe=recipe,
            sensor=data.sensor,
            period_s=data.period_s,
            classes=data.classes,
            sources=data.sources + inherited,
        )

    def update(self, loss: Tensor) -> float:
        network = self.task.networks["network"]
        network.zero_grad()
        loss.backward()
        gradients = [item.grad for item in network.parameters() if item.grad is not None]
        loss = self._distributed.mean(loss)
        if not (loss + torch.nn.utils.get_total_norm(gradients)).isfinite():
            raise self._diverged()
        self.step += 1
        self.task.update(self.step)
        return loss.item()

    def validate(self, training_loss: float) -> Figures:
        """Score the held-back frames, and keep the best weights so far."""
        task = self.task
        with torch.no_grad():
            figures = {"loss": training_loss} | self._distributed.broadcast(task.validate())
        loss = figures["validation_loss"]
        if loss is None or not np.isfinite(loss):
            raise self._diverged()
        entry = {"step": self.step, "samples": self.step * task.samples_per_step} | figures
        best, history = self.progress.best, (*self.progress.history, entry)
        if best is None or loss < (best["validation_loss"] or 0):
            best, self._best = entry, copy.deepcopy(task.eval_model.state_dict())
        finished = self.step == task.steps or history[::-1].index(best) == task.patience
        self.progress = self.progress.model_copy(
            update={"step": self.step, "finished": finished, "history": history, "best": best}
        )
        return figures

    def checkpoint(self) -> Checkpoint:
        groups = {name: network.state_dict() for name, network in self.task.networks.items()}
        others = {"best": self._best, "optimizer": self.task.optimizer.tensors()}
        return Checkpoint(self.progress, groups | others)

    def resume(self, checkpoint: Checkpoint, run: Path) -> None:
        saved = checkpoint.progress
        if (saved.recipe, saved.sources) != (self.progress.recipe, self.progress.sources):
            raise InputError(
                f"{run} holds a run of another recipe or other data. "
                "Choose another --out, or pass --force to start it again"
            )
        for name, network in self.task.networks.items():
            try:
                network.load_state_dict(checkpoint.groups[name])
            except (KeyError, RuntimeError):
                raise InputError(
                    f"the checkpoint in {run} does not fit the network. Train again with --force"
                ) from None
        self.task.optimizer.load(checkpoint.groups["optimizer"])
        self._best, self.step, self.progress = checkpoint.groups["best"], saved.step, saved
        if self._distributed.is_main and not saved.finished:
            logger.info("Resuming %s at step %d", run, self.step)

    def _diverged(self) -> MilliflowError:
        return MilliflowError(
            f"the loss is not finite at step {self.step}. Any earlier checkpoint is kept; "
            "lower the learning rate or check the data"
        )
