"""A model bundle: a folder with a manifest, ONNX graphs, weights and a golden sequence."""

import functools
import itertools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from milliflow.config import Precision
from milliflow.errors import InputError
from milliflow.files import sha256
from milliflow.roles import PERSON_MODEL, Role, role_of
from milliflow.schema import Strict, read_manifest

FORMAT_VERSION = 2
"""Version 2 added `naming` and S'More models. Some manifests with `naming` say 1, and are read."""
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
GOLDEN = "golden.npz"
SHIPPED = Path(__file__).parent / "models"


def _plain(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", name):
        raise ValueError("use up to 100 plain letters and digits, with . _ or - between them")
    return name


PlainName = Annotated[str, AfterValidator(_plain)]


class ActivityCalibration(Strict):
    """How class probabilities become an activity and a confidence. Training fits it."""

    thresholds: dict[str, Annotated[float, Field(gt=0, lt=1)]] = Field(default_factory=dict)
    sharpness: Annotated[float, Field(ge=0.1, le=10)] = 1.0
    """The inverse temperature."""


class Manifest(Strict):
    """What a bundle says about itself."""

    format_version: int = FORMAT_VERSION
    name: PlainName
    sensor: str
    """The kind of sensor that it was trained for."""
    period_s: Annotated[float, Field(gt=0)]
    """The frame period that it was trained around."""
    classes: tuple[str, ...]
    naming: ActivityCalibration = ActivityCalibration()
    whole_scene: bool = False
    """Whether it takes every point, with no tracker, and so always reports one person."""
    intensity_mean: float | None = None
    """That of its training data, for a network to which the scale matters."""
    network: dict[str, Any]
    """The architecture, for rebuilding the network from the weights."""
    training: dict[str, Any]
    """The recipe, and the data with its subjects and credit."""
    metrics: dict[str, Any]
    sha256: dict[PlainName, str]
    """Every other file of the bundle."""

    @property
    def role(self) -> Role:
        return role_of(self.network.get("kind"))


def graph_name(precision: Precision, batch: int) -> str:
    return f"{precision}-batch{batch}.onnx"


def small_graph_name(batch: int, slots: int) -> str:
    return f"fp32-batch{batch}-slots{slots}.onnx"


def shipped_models(role: Role = PERSON_MODEL) -> list[str]:
    """The names of the shipped bundles that have this role."""
    return [name for name, its_role in _roles_in(SHIPPED).items() if its_role == role]


@functools.cache
def _roles_in(folder: Path) -> dict[str, Role]:
    return {
        path.parent.name: read_manifest(Manifest, path, FORMAT_VERSION).role
        for path in sorted(folder.glob(f"*/{MANIFEST}"))
    }


@dataclass(frozen=True)
class Bundle:
    """A bundle whose files match its manifest."""

    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, model: str | Path, role: Role | None = PERSON_MODEL) -> "Bundle":
        """Open a shipped model by name, or a bundle's folder, and verify every file.

        A bundle whose network has another role than `role` is refused. None accepts any.
        """
        folder = SHIPPED / model if model in _roles_in(SHIPPED) else Path(model)
        shipped = shipped_models(role) if role else list(_roles_in(SHIPPED))
        if not (folder / MANIFEST).is_file():
            raise InputError(
                f"{model} is neither a shipped model ({', '.join(shipped)}) nor a folder "
                f"with a {MANIFEST}. `milliflow export` makes one from a training run"
            )
        bundle = cls(folder, read_manifest(Manifest, folder / MANIFEST, FORMAT_VERSION))
        if role is not None and role != bundle.role:
            raise InputError(
                f"{model} is {bundle.role.description}, for {bundle.role.use}, and not "
                f"{role.description}" + f" such as {' or '.join(shipped)}" * bool(shipped)
            )
        bundle._verify_files()
        return bundle

    @property
    def role(self) -> Role:
        return self.manifest.role

    def graph(self, precision: Precision, batch: int) -> Path:
        """The self-contained ONNX file for a precision and a batch size."""
        return self.folder / graph_name(precision, batch)

    def small_graphs(self, batch: int) -> dict[int, Path]:
        """Those that the bundle has for a batch size, by their slots, fewest first."""
        sizes = (slots for its_batch, slots in self.role.small_slots if its_batch == batch)
        names = {slots: small_graph_name(batch, slots) for slots in sizes}
        held = self.manifest.sha256
        return {slots: self.folder / name for slots, name in names.items() if name in held}

    @property
    def golden(self) -> Path:
        """An `.npz` of `in.NAME` and `out.NAME` arrays, with steps in place of the batch axis."""
        return self.folder / GOLDEN

    def _verify_files(self) -> None:
        graphs = itertools.product(self.role.precisions, self.role.batch_sizes)
        required = {*itertools.starmap(graph_name, graphs), WEIGHTS, GOLDEN}
        for name in sorted({*required, *self.manifest.sha256}):
            path = self.folder / name
            if not path.is_file() or sha256(path) != self.manifest.sha256.get(name):
                problem = "does not match its checksum" if path.is_file() else "is missing"
                raise InputError(
                    f"the bundle {self.folder} is damaged: {name} {problem}. "
                    "Copy or export it again"
                )
