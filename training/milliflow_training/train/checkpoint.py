"""A training run's state as one safetensors file, so that it is replaced in one step."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from pydantic import SerializeAsAny
from torch import Tensor

from milliflow.errors import InputError
from milliflow.files import atomic_file
from milliflow.schema import Strict, check_format_version, validate
from milliflow_training.train.kinds import make_recipe
from milliflow_training.train.recipe import Recipe
from milliflow_training.train.task import Figures, TrainingData

FORMAT_VERSION = 1
CHECKPOINT = "checkpoint.safetensors"


class Progress(Strict):
    format_version: int = FORMAT_VERSION
    recipe: SerializeAsAny[Recipe]
    sensor: str
    period_s: float
    classes: tuple[str, ...]
    sources: list[dict[str, Any]]
    step: int = 0
    finished: bool = False
    schedule_start: int = 0
    """The step at which the run last finished, if it has been given more steps since."""
    history: tuple[Figures, ...] = ()
    """The training loss and validation figures at each checkpoint."""
    best: Figures | None = None
    """The entry of `history` with the lowest validation loss."""

    @property
    def data(self) -> TrainingData:
        return TrainingData(self.sensor, self.period_s, self.sources, self.classes)


@dataclass(frozen=True)
class Checkpoint:
    progress: Progress
    groups: dict[str, dict[str, Tensor]]
    """The `best` weights so far, and whatever the training task needs to go on."""

    def save(self, run: Path) -> None:
        tensors = {
            f"{group}/{name}": tensor.detach().cpu().clone()
            for group, members in self.groups.items()
            for name, tensor in members.items()
        }
        metadata = {"progress": self.progress.model_dump_json()}
        with atomic_file(run / CHECKPOINT) as file:
            file.write(safetensors.torch.save(tensors, metadata))

    @classmethod
    def load(cls, run: Path) -> "Checkpoint":
        path = run / CHECKPOINT
        if not path.is_file():
            raise InputError(f"{run} has no {CHECKPOINT}. Give a folder from `milliflow train`")
        groups: dict[str, dict[str, Tensor]] = {}
        try:
            with safetensors.safe_open(path, "pt") as file:
                values = json.loads(file.metadata()["progress"])
                for key in file.keys():  # noqa: SIM118 - it is not iterable
                    group, _, name = key.partition("/")
                    groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise InputError(f"{path} is damaged ({error}). Train again with --force") from None
        check_format_version(values, FORMAT_VERSION, path)
        values["recipe"] = make_recipe(values.get("recipe", {}), f"{path} is damaged")
        return cls(validate(Progress, values, f"{path} is damaged"), groups)
