"""`milliflow import`."""

import importlib
import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import tyro
from tyro.conf import Positional

from milliflow.commands.options import ConfigOptions

if TYPE_CHECKING:
    from milliflow_training.datasets.sequence import Sequence
    from milliflow_training.datasets.store import About

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Import(ConfigOptions):
    """Make a dataset from your own recordings or from a public set."""

    format: Positional[
        Literal["clips", "mars", "radhar", "mtranssee", "mhomeges", "milliflow", "mocap"]
    ]
    """clips is a folder of ACTIVITY/FILE with an optional index.csv. mtranssee makes the dataset
    gestures, and mhomeges makes daily. milliflow is the paper's dataset. mocap is motion capture
    for the simulator, such as BVH files."""
    source: Positional[Path]
    """The folder that holds the recordings or the download."""
    out: Annotated[Path | None, tyro.conf.arg(metavar="FOLDER")] = None
    """The folder to write. By default, datasets/NAME."""
    name: str | None = None
    """For clips: what reports and model cards call the dataset. By default, its folder's name."""
    credit: str | None = None
    """For your own clips or mocap: who made them, and their licence. A model repeats this."""
    all: bool = False
    """For mtranssee, mhomeges and CMU's mocap: also take what the shipped models did not use."""
    force: bool = False
    """Replace an existing dataset."""

    def run(self) -> None:
        from milliflow_training.datasets.mocap import import_mocap
        from milliflow_training.datasets.store import write_dataset

        if self.format == "mocap":
            out = self.out or Path("datasets", "mocap")
            mocap = import_mocap(
                self.source, out, force=self.force, everything=self.all, credit=self.credit
            )
            logger.info(
                "Wrote %d clips of %d subjects to %s", len(mocap.clips), len(mocap.subjects), out
            )
            return
        about, sequences = self._read()
        out = self.out or Path("datasets", about.name)
        dataset = write_dataset(out, about, sequences, force=self.force)
        people = f" of subjects {', '.join(dataset.subjects)}" * bool(dataset.subjects)
        logger.info("Wrote %d sequences%s to %s", len(dataset.sequences), people, out)

    def _read(self) -> tuple["About", Iterable["Sequence"]]:
        if self.format != "clips":
            reader = importlib.import_module(f"milliflow_training.datasets.{self.format}")
            options = {"everything": self.all} if self.format in ("mtranssee", "mhomeges") else {}
            return reader.ABOUT, reader.read_dataset(self.source, **options)
        from milliflow_training.datasets.clips import ClipFolder
        from milliflow_training.datasets.store import About

        clips = ClipFolder(self.source, self.settings())
        name = self.name or self.source.resolve().name
        credit = self.credit or "No credit or licence was given"
        about = About(name=name, sensor=clips.sensor(), simulated=False, credit=credit)
        return about, clips.sequences()
