"""A model bundle: a folder with a manifest, ONNX graphs, weights and a golden sequence."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from milliflow.config import Precision
from milliflow.errors import InputError
from milliflow.files import sha256
from milliflow.schema import Strict, read_manifest

FORMAT_VERSION = 2
"""Version 1 has no `naming` and no S'More models."""
MANIFEST = "manifest.json"
WEIGHTS = "weights.safetensors"
GOLDEN = "golden.npz"
BATCH_SIZES = (1, 4)
PRECISIONS: tuple[Precision, ...] = ("fp32", "fp16")
SHIPPED = Path(__file__).parent / "models"
SUBTLE = "subtle"
"""The shipped S'More model, which `milliflow subtle` runs and the radar pipeline cannot."""


def _plain(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}", name):
        raise ValueError("use up to 100 plain letters and digits, with . _ or - between them")
    return name


PlainName = Annotated[str, AfterValidator(_plain)]


class ActivityCalibration(Strict):
    """How class probabilities become an activity and a confidence. Training fits it."""

    thresholds: dict[str, Annotated[float, Field(gt=0, lt=1)]] = Field(default_factory=dict)
    sharpness: Annotated[float, Field(ge=0.1, le=10)] = 1.0
    """The reciprocal of a temperature."""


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


def graph_name(precision: Precision, batch: int) -> str:
    return f"{precision}-batch{batch}.onnx"


def shipped_models() -> list[str]:
    """Those for radars."""
    return sorted({path.parent.name for path in SHIPPED.glob(f"*/{MANIFEST}")} - {SUBTLE})


@dataclass(frozen=True)
class Bundle:
    """A bundle whose files match its manifest."""

    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, model: str | Path, *, subtle: bool | None = False) -> "Bundle":
        """Open a shipped model by name, or a bundle's folder, and verify every file.

        `subtle` says whether it must be an S'More model or must not be. None takes either.
        """
        folder = SHIPPED / model if model in (*shipped_models(), SUBTLE) else Path(model)
        if not (folder / MANIFEST).is_file():
            names = [SUBTLE] if subtle else shipped_models()
            raise InputError(
                f"{model} is neither a shipped model ({', '.join(names)}) nor a folder "
                f"with a {MANIFEST}. `milliflow export` makes one from a training run"
            )
        manifest = read_manifest(Manifest, folder / MANIFEST, FORMAT_VERSION)
        if subtle is not None and subtle != (manifest.network.get("kind") == "smore"):
            raise InputError(
                f"{model} is a radar model, for `milliflow run`, and not an S'More model"
                if subtle
                else f"{model} is an S'More model, for `milliflow subtle`, and not a radar model "
                f"such as {' or '.join(shipped_models())}"
            )
        graphs = [graph_name(precision, batch) for precision in PRECISIONS for batch in BATCH_SIZES]
        for name in sorted({*graphs, WEIGHTS, GOLDEN, *manifest.sha256}):
            path = folder / name
            if not path.is_file() or sha256(path) != manifest.sha256.get(name):
                problem = "does not match its checksum" if path.is_file() else "is missing"
                raise InputError(
                    f"the bundle {folder} is damaged: {name} {problem}. Copy or export it again"
                )
        return cls(folder, manifest)

    def graph(self, precision: Precision, batch: int) -> Path:
        """The self-contained ONNX file for a precision and a batch size."""
        return self.folder / graph_name(precision, batch)

    @property
    def golden(self) -> Path:
        """An `.npz` of `in.NAME` and `out.NAME` arrays, with steps in place of the batch axis."""
        return self.folder / GOLDEN
