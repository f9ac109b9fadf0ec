"""`milliflow teach`."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro
from tyro.conf import Positional

from milliflow.commands.options import ConfigOptions
from milliflow.errors import InputError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Teach(ConfigOptions):
    """Add activities to a model, from a folder of labelled recordings."""

    clips: Positional[Path]
    """A folder of ACTIVITY/FILE with an optional index.csv, as for `milliflow import clips`."""
    out: Annotated[Path, tyro.conf.arg(metavar="MODEL")]
    """The bundle's folder to write."""
    start: Annotated[str | None, tyro.conf.arg(name="from", metavar="NAME|FOLDER")] = None
    """The model to add to. By default, the one shipped for the kind of sensor."""
    steps: Annotated[int, tyro.conf.arg(metavar="N")] = 1500
    """Training steps. More help when there are many classes."""
    seed: int = 0
    credit: str = "No credit or licence was given"
    """Who made the clips, and their licence, for the model's manifest."""
    force: bool = False
    """Replace an existing bundle."""

    def run(self) -> None:
        from milliflow.bundle import Bundle
        from milliflow_training.datasets.clips import ClipFolder
        from milliflow_training.datasets.store import About
        from milliflow_training.teach.classes import ClassSet
        from milliflow_training.teach.export import bundle_folder
        from milliflow_training.teach.reading import read_examples
        from milliflow_training.teach.trainer import Trainer

        if self.steps < 1 or self.seed < 0:
            raise InputError("--steps must be 1 or more, and --seed 0 or more")
        config = self.settings()
        clips = ClipFolder(self.clips, config)
        base = Bundle.open(self.start or config.model or clips.sensor())
        manifest = base.manifest
        if manifest.network.get("kind") != "edge":
            raise InputError(
                f"{manifest.name} names no activities. Teach an edge model, such as ti"
            )
        activities = (row.activity for row in clips.rows.values() if row.activity is not None)
        classes = ClassSet.of(manifest.classes, activities)
        logger.info("Adding %s to %s", ", ".join(classes.taught), manifest.name)

        about = About(
            name=self.clips.resolve().name,
            sensor=manifest.sensor,
            simulated=False,
            credit=self.credit,
        )
        name = "-".join(re.findall(r"[A-Za-z0-9]+", self.out.resolve().name))[:100] or "taught"
        trainer = Trainer(base, classes, self.steps, self.seed)
        with bundle_folder(self.out, force=self.force) as folder:
            examples = read_examples(clips, base.folder, config)
            assessment = trainer.run(examples, about, name, folder)
        print(assessment.text())
        for sentence in assessment.advice(examples):
            print(f"{sentence}.")
        logger.info("Wrote %s. Use it with: milliflow run SOURCE --model %s", self.out, self.out)
