"""The kinds of network, and reading a recipe for any of them.

To add a kind, implement `NetworkKind` and list it in `_KINDS`.
"""

import pkgutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol, TypeVar

from torch import Tensor

from milliflow.bundle import Bundle
from milliflow.errors import InputError
from milliflow.schema import read_toml, validate
from milliflow_training.networks.stepper import Exportable
from milliflow_training.train.distributed import Distributed
from milliflow_training.train.pretrained import Parent
from milliflow_training.train.recipe import Recipe
from milliflow_training.train.task import TrainingData, TrainingTask

# Named and not imported, since each of these modules builds on this package.
_KINDS = {
    "edge": "milliflow_training.train.edge.kind:EdgeKind",
    "paper": "milliflow_training.train.paper.kind:PaperKind",
    "smore": "milliflow_training.subtle.kind:SmoreKind",
    "detector": "milliflow_training.detector.kind:DetectorKind",
}

_Recipe = TypeVar("_Recipe", bound=Recipe)


class NetworkKind(Protocol[_Recipe]):
    """Everything that `train` and `export` do differently for one kind of network."""

    recipe: type[_Recipe]
    usage: str
    """The command that runs a bundle of this kind, with `{}` for the bundle's folder."""

    def task(
        self, recipe: _Recipe, parent: Parent | None, distributed: Distributed
    ) -> TrainingTask[Any]:
        """Load the data, and build the network from the parent's weights or from scratch."""

    def exportable(
        self, recipe: _Recipe, data: TrainingData, weights: dict[str, Tensor]
    ) -> Exportable:
        """Prepare the `weights` of a task's `eval_model` for a bundle."""


def kind_of(recipe: Recipe | Mapping[str, Any]) -> NetworkKind[Any]:
    """The kind that a recipe's `[network]` names, or else `edge`."""
    network = (recipe.model_dump() if isinstance(recipe, Recipe) else recipe).get("network")
    name = network.get("kind", "edge") if isinstance(network, dict) else "edge"
    if not isinstance(name, str) or name not in _KINDS:
        raise InputError(f"network.kind must be one of {', '.join(_KINDS)}, not {name!r}")
    kind: NetworkKind[Any] = pkgutil.resolve_name(_KINDS[name])()
    return kind


def make_recipe(values: Mapping[str, Any], origin: object) -> Recipe:
    """Check a recipe's keys. An error names `origin`."""
    recipe: Recipe = validate(kind_of(values).recipe, values, origin)
    return recipe


def read_recipe(
    path: Path | None,
    *,
    start: str | None = None,
    data: Path | None = None,
    steps: int | None = None,
    seed: int | None = None,
) -> Recipe:
    """Read a recipe, or make one to fine-tune `start`. `data` replaces its first dataset."""
    if path is not None:
        values = read_toml(path)
    elif start is not None and data is not None:
        values = _fine_tuning(Bundle.open(start, role=None), data)
    else:
        raise InputError("give a recipe, or --from MODEL and --data DATASET to fine-tune")
    if start := start or values.get("start"):
        values["start"] = start
        manifest = Bundle.open(str(start), role=None).manifest
        values.setdefault("network", manifest.network)
        for table in kind_of(values).recipe.INHERITED:
            values.setdefault(table, manifest.training["recipe"].get(table))
    values = make_recipe(values, path).model_dump(mode="json")
    if data is not None:
        if not values.get("data"):
            raise InputError(f"{path} lists no dataset, so there is none for --data to replace")
        values["data"][0]["path"] = str(data)
    if steps is not None:
        values["schedule"]["steps"] = steps
    if seed is not None:
        values["seed"] = seed
    return make_recipe(values, "the flags")


def _fine_tuning(bundle: Bundle, data: Path) -> dict[str, Any]:
    """The model's own recipe, on a short schedule that suits a CPU whatever trained the model."""
    manifest = bundle.manifest
    values: dict[str, Any] = manifest.training["recipe"] | {
        "name": f"{manifest.name[:94]}-tuned",
        "data": [{"path": str(data)}],
    }
    values.pop("period_s", None)
    if "absent_classes" in values.get("loss", {}):  # It would favour the old classes over the new.
        values["loss"] = values["loss"] | {"absent_classes": 0}
    values.pop("inherit_classes", None)
    schedule = values["schedule"]
    usual = kind_of(values).recipe.model_fields["schedule"].default
    shorter = {"steps": 1500, "checkpoint_steps": 250, "learning_rate": usual.learning_rate / 2}
    if "clips" in schedule:
        shorter["clips"] = min(schedule["clips"], usual.clips)
    return values | {"schedule": {key: shorter.get(key, old) for key, old in schedule.items()}}
