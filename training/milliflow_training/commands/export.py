"""`milliflow export`."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro
from tyro.conf import Positional

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Export:
    """Turn a training run into a model bundle, checked against PyTorch."""

    folder: Annotated[Positional[Path], tyro.conf.arg(metavar="RUN")]
    """A folder from `milliflow train`."""
    out: Path
    """The bundle's folder."""
    name: str | None = None
    """By default, the recipe's."""
    force: bool = False
    """Replace an existing bundle."""

    def run(self) -> None:
        from milliflow_training.export.bundling import export
        from milliflow_training.train.checkpoint import Checkpoint
        from milliflow_training.train.kinds import kind_of

        checkpoint = Checkpoint.load(self.folder)
        if not checkpoint.progress.finished:
            logger.warning("%s is unfinished, at step %d", self.folder, checkpoint.progress.step)
        bundle = export(checkpoint, self.out, name=self.name, force=self.force)
        for name, error in bundle.manifest.metrics["largest_onnx_error"].items():
            logger.info("%s is within %.1e of PyTorch", name, error)
        command = kind_of(checkpoint.progress.recipe).usage.format(self.out)
        logger.info("Wrote %s. Use it with: %s", self.out, command)
