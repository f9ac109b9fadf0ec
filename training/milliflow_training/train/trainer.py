"""The training loop. Batches depend only on the seed and the step, so resuming is exact."""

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
from milliflow_training.train.step import TrainingStep
from milliflow_training.train.task import Figures

logger = logging.getLogger(__name__)

_LENGTH = {"schedule": {"steps", "epochs"}}
"""The keys of a recipe that may change when its run goes on, in pydantic's `exclude` form."""


def train(
    recipe: Recipe, run: Path, distributed: Distributed, *, restart: bool = False
) -> Progress:
    """Train into the folder `run`, going on from its checkpoint unless told to restart."""
    trainer = _Trainer(recipe, distributed)
    found = distributed.is_main and (run / CHECKPOINT).exists() and not restart
    if checkpoint := distributed.broadcast(Checkpoint.load(run) if found else None):
        trainer.resume(checkpoint, run)
    if trainer.progress.finished:
        return trainer.progress
    task, update = trainer.task, TrainingStep(trainer.task, distributed)
    done, start = trainer.progress.step, trainer.progress.schedule_start
    hidden = not distributed.is_main
    with tqdm(total=task.steps, initial=done, unit="step", mininterval=1, disable=hidden) as bar:
        for step, batch in enumerate(task.batches(done), done + 1):
            update(batch, step, task.learning_rate(step, start))
            bar.update()
            if step % task.checkpoint_steps and step < task.steps:
                continue
            bar.set_postfix(trainer.validate(step, update.take_mean_loss()))
            if distributed.is_main:
                trainer.checkpoint().save(run)
            if trainer.progress.finished:
                break
    return trainer.progress


class _Trainer:
    def __init__(self, recipe: Recipe, distributed: Distributed) -> None:
        torch.manual_seed(recipe.seed)
        parent = None if recipe.start is None else Parent.open(recipe.start)
        task = self.task = kind_of(recipe).task(recipe, parent, distributed)
        self._distributed = distributed
        self._networks = {"network": task.network}
        if task.eval_model is not task.network:
            self._networks["average"] = task.eval_model
        self._best: dict[str, Tensor] = {}
        data = task.data
        inherited = [item for item in parent.sources if item not in data.sources] if parent else []
        self.progress = Progress(
            recipe=recipe,
            sensor=data.sensor,
            period_s=data.period_s,
            classes=data.classes,
            sources=data.sources + inherited,
        )

    def validate(self, step: int, training_loss: float) -> Figures:
        """Score the held-back frames, and keep the best weights so far."""
        task = self.task
        if not np.isfinite(training_loss):
            raise _diverged(step)
        with torch.no_grad():
            figures = {"loss": training_loss} | self._distributed.broadcast(task.validate())
        loss = figures["validation_loss"]
        if loss is None or not np.isfinite(loss):
            raise _diverged(step)
        entry = {"step": step, "samples": step * task.samples_per_step} | figures
        best, history = self.progress.best, (*self.progress.history, entry)
        lowest = min(one["validation_loss"] or 0 for one in history)
        if best is None or loss <= lowest + abs(lowest) * task.validation_noise:
            best, self._best = entry, copy.deepcopy(task.eval_model.state_dict())
        stalled = task.patience is not None and history[::-1].index(best) >= task.patience
        finished = step == task.steps or stalled
        self.progress = self.progress.model_copy(
            update={"step": step, "finished": finished, "history": history, "best": best}
        )
        return figures

    def checkpoint(self) -> Checkpoint:
        groups = {name: network.state_dict() for name, network in self._networks.items()}
        others = {"best": self._best, "optimizer": self.task.optimizer.tensors()}
        return Checkpoint(self.progress, groups | others)

    def resume(self, checkpoint: Checkpoint, run: Path) -> None:
        saved, recipe = checkpoint.progress, self.progress.recipe
        old, new = (one.model_dump(exclude=_LENGTH) for one in (saved.recipe, recipe))
        if (old, saved.sources) != (new, self.progress.sources):
            raise InputError(
                f"{run} holds a run of another recipe or other data. "
                "Choose another --out, or pass --force to start it again"
            )
        if saved.recipe != recipe:
            saved = self._with_new_length(saved, run)
        for name, network in self._networks.items():
            try:
                network.load_state_dict(checkpoint.groups[name])
            except (KeyError, RuntimeError):
                raise InputError(
                    f"the checkpoint in {run} does not fit the network. Train again with --force"
                ) from None
        self.task.optimizer.load(checkpoint.groups["optimizer"])
        self._best, self.progress = checkpoint.groups["best"], saved
        if self._distributed.is_main and not saved.finished:
            logger.info("Resuming %s at step %d", run, saved.step)

    def _with_new_length(self, saved: Progress, run: Path) -> Progress:
        """A finished run's learning rate has fallen, so its further steps warm up anew."""
        if self.task.steps <= saved.step:
            raise InputError(
                f"{run} has already taken {saved.step} steps. "
                "Give more --steps to go on, or pass --force to start it again"
            )
        start = saved.step if saved.finished else saved.schedule_start
        changes = {"recipe": self.progress.recipe, "finished": False, "schedule_start": start}
        return saved.model_copy(update=changes)


def _diverged(step: int) -> MilliflowError:
    return MilliflowError(
        f"the loss is not finite by step {step}. Any earlier checkpoint is kept; "
        "lower the learning rate or check the data"
    )
