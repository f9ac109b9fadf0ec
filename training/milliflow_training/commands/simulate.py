"""`milliflow simulate`."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from tyro.conf import Positional, arg

from milliflow.errors import InputError
from milliflow.files import refuse_existing
from milliflow_training.motion.names import MOTIONS, Motion

if TYPE_CHECKING:
    from milliflow_training.simulator.programme import Programme

logger = logging.getLogger(__name__)

_Item = TypeVar("_Item")


def check_range(flag: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise InputError(f"{flag} must be from {low:,} to {high:,}, not {value}")


@dataclass(frozen=True)
class Simulate:
    """Make a labelled dataset, or raw sweeps, of simulated people; or LiDAR windows."""

    out: Positional[Path]
    """A dataset's folder, or an .npz for one person's raw sweeps (5 MB a second)."""
    sensor: Literal["vayyar", "ti"] = "vayyar"
    """With ti, each person is seen through other radar settings, at 10, 15 or 30 Hz."""
    people: int | None = None
    """How many people. By default, 10 for a dataset."""
    seed: int = 0
    """The first person's number. Sets whose numbers do not overlap share nobody."""
    motions: Annotated[tuple[Motion, ...] | None, arg(metavar="[NAME ...]")] = None
    """From arm_swing, leg_swing, arm_leg_swing, bow, wave, sit, squat, head_bob, walk,
    stand_still and empty, which are the default without --replay; and jump, jumping_jacks, boxing
    and unknown, which is improvised."""
    seconds: float = 8.0
    """How long each motion or clip lasts."""
    rate: Annotated[float, arg(metavar="HZ")] = 13.2
    """Sweeps a second, from 4 to 30."""
    replay: Annotated[Path | None, arg(metavar="DATASET")] = None
    """Also act out clips of this dataset's skeletons."""
    replay_subjects: tuple[str, ...] | None = None
    """Whose skeletons. By default, those of everyone outside the dataset's test split."""
    mocap: Annotated[Path | None, arg(metavar="FOLDER")] = None
    """Also act out clips from `milliflow import mocap`, with generated falls and exercises."""
    held_out: bool = False
    """Act out only the captured motion of the subjects that no training uses."""
    clips: int | None = None
    """Replayed or motion capture clips for each person. By default, 10 for a dataset."""
    vehicles: int | None = None
    """In place of people: an .npz with this many LiDAR windows, for `subtle` and its training."""
    fast: bool = False
    """Make the vehicles go 0.2 to 10 m in a window, where they would stand or creep."""
    force: bool = False
    """Replace an existing dataset or file."""

    def run(self) -> None:
        from threadpoolctl import threadpool_limits

        from milliflow_training.simulator.programme import Programme

        check_range("--seconds", self.seconds, 1, 600)
        check_range("--rate", self.rate, 4, 30)
        check_range("--seed", self.seed, 0, 10**9)
        if self.vehicles is not None or self.fast:
            self._write_vehicles()
            return
        for flag, count in (("--people", self.people), ("--clips", self.clips)):
            if count is not None:
                check_range(flag, count, 1, 10_000)
        acted = self.replay or self.mocap
        if (self.replay_subjects and not self.replay) or (self.clips and not acted):
            raise InputError("--replay-subjects and --clips need --replay DATASET")
        if self.held_out and not self.mocap:
            raise InputError("--held-out needs --mocap FOLDER")
        if not acted and not self._motions:
            raise InputError("there is nothing to simulate. Name some --motions, or give --replay")
        if self.out.suffix.lower() in (".csv", ".jsonl", ".mcap", ".npy", ".mat"):
            raise InputError(
                f"simulate writes a dataset's folder or an .npz, not {self.out}. "
                "For a file of points, write an .npz and give it to `milliflow convert`"
            )
        sweeps = self.out.suffix.lower() == ".npz"
        if self.sensor == "ti" and (sweeps or self.clips or self.rate != Simulate.rate):
            raise InputError("--sensor ti writes a dataset, and takes no --clips or --rate")
        if self.mocap and (sweeps or self.sensor == "ti"):
            raise InputError("--mocap writes a dataset of Vayyar points. Give a folder")
        if sweeps and (
            (self.people or 1) > 1 or (self.clips or 1) > 1 or (self.replay and self.motions)
        ):
            raise InputError(
                "a sweep file holds one person doing either --motions or one --replay clip. "
                "For more, write a dataset: give a folder in place of the .npz"
            )
        refuse_existing(self.out, force=self.force)
        sources = (self.replay, self.replay_subjects, self.mocap, self.held_out)
        write = self._write_sweeps if sweeps else self._write_dataset
        with threadpool_limits(1):  # The matrices are too small for threads to pay.
            write(Programme(self._motions, self.seconds, *sources))

    @property
    def _motions(self) -> tuple[Motion, ...]:
        if self.motions is not None:
            return self.motions
        return () if self.replay or self.mocap else MOTIONS

    def _write_dataset(self, programme: "Programme") -> None:
        from milliflow_training.datasets.store import write_dataset
        from milliflow_training.simulator.writing import ti_sequences, vayyar_sequences

        people = range(self.seed, self.seed + (self.people or 10))
        tracked = _tracked(people, len(people))
        if self.sensor == "ti":
            sequences = ti_sequences(programme, tracked)
        else:
            sequences = vayyar_sequences(programme, tracked, self.clips or 10, self.rate)
        dataset = write_dataset(self.out, programme.about(self.sensor), sequences, force=self.force)
        count = len(dataset.sequences)
        logger.info(
            "Wrote %d sequences of people %d to %d to %s", count, people[0], people[-1], self.out
        )

    def _write_vehicles(self) -> None:
        from milliflow_training.subtle.simulator import write_vehicles

        plain = Simulate(
            self.out, seed=self.seed, vehicles=self.vehicles, fast=self.fast, force=self.force
        )
        if self.vehicles is None or self != plain or self.out.suffix.lower() != ".npz":
            raise InputError("for vehicles, give OUT.npz --vehicles N, with only --seed or --fast")
        check_range("--vehicles", self.vehicles, 1, 50_000)
        refuse_existing(self.out, force=self.force)
        numbers = range(self.seed, self.seed + self.vehicles)
        write_vehicles(self.out, _tracked(numbers, len(numbers)), fast=self.fast)
        logger.info("Wrote vehicles %d to %d to %s", numbers[0], numbers[-1], self.out)

    def _write_sweeps(self, programme: "Programme") -> None:
        from milliflow.radar import vtrig
        from milliflow_training.simulator.writing import write_sweeps

        recording, layout = programme.routine(self.seed, self.rate), vtrig.paper_layout()
        write_sweeps(
            self.out, recording, layout, _tracked(recording.sweeps(layout), len(recording.joints))
        )
        logger.info("Wrote %d sweeps to %s", len(recording.joints), self.out)


def _tracked(items: Iterable[_Item], total: int) -> Iterable[_Item]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(items, "Simulating", total=total, console=console, disable=not console.is_terminal)
