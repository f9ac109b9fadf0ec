"""`milliflow simulate`."""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeVar

from tyro.conf import Positional, arg

from milliflow.errors import InputError
from milliflow.files import refuse_existing
from milliflow_training.motion.names import MOTIONS, Motion

if TYPE_CHECKING:
    from milliflow_training.datasets.sequence import Sequence
    from milliflow_training.datasets.store import About
    from milliflow_training.motion.library import MotionLibrary
    from milliflow_training.simulator.recording import SimulatedRecording
    from milliflow_training.simulator.replay import Repertoire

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
    """With ti, each person is seen through other radar settings, at 10, 20 or 30 Hz."""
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
    """Whose skeletons. By default, everyone's."""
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
        refuse_existing(self.out, force=self.force)
        write = self._write_sweeps if sweeps else self._write_dataset
        write = self._write_ti_dataset if self.sensor == "ti" else write
        with threadpool_limits(1):  # The matrices are too small for threads to pay.
            write()

    @property
    def _motions(self) -> tuple[Motion, ...]:
        if self.motions is not None:
            return self.motions
        return () if self.replay or self.mocap else MOTIONS

    def _recorded(self) -> "tuple[About | None, list[Sequence]]":
        """What to replay. A test split is left out, so that no model learns from it."""
        from milliflow_training.datasets.store import Dataset

        if self.replay is None:
            return None, []
        dataset = Dataset.open(self.replay)
        infos = [info for info in dataset.of(self.replay_subjects) if info.split != "test"]
        subjects = tuple(sorted({info.subject for info in infos if info.subject is not None}))
        replayed = dataset.about.replayed | {dataset.about.name: subjects}
        about = dataset.about.model_copy(update={"replayed": replayed})
        return about, [dataset.load(info) for info in infos]

    def _repertoire(self) -> "tuple[About | None, Repertoire | None]":
        from milliflow_training.simulator.replay import Repertoire

        source, recorded = self._recorded()
        return source, Repertoire(recorded, self.seconds) if source else None

    def _library(self) -> "tuple[str, MotionLibrary | None]":
        """The motion capture's credit, to follow the dataset's own, and its library."""
        from milliflow_training.datasets.mocap import Mocap
        from milliflow_training.motion.library import Mix, MotionLibrary

        if self.mocap is None:
            return "", None
        mocap, captured = (
            Mocap.open(self.mocap),
            Mix(still=0, sit=0, exercise=0, fall=0, lookalike=0),
        )
        library = (
            MotionLibrary(mocap, split="held_out", mix=captured)
            if self.held_out
            else MotionLibrary(mocap, MOTIONS)
        )
        return f", with motion from {mocap.credit}", library

    def _write_dataset(self) -> None:
        from milliflow.config.radar import RadarSettings
        from milliflow.radar import Preprocessor, vtrig
        from milliflow_training.datasets.store import write_dataset
        from milliflow_training.simulator.recording import SimulatedRecording
        from milliflow_training.simulator.writing import as_sequence, describe

        source, repertoire = self._repertoire()
        people = range(self.seed, self.seed + (self.people or 10))
        motions = dict.fromkeys(self._motions)
        credit, library = self._library()
        clips = range(self.clips or 10)

        def recordings() -> Iterator[tuple[str, SimulatedRecording]]:
            timing = (self.seconds, self.rate)
            for person in people:
                for motion in motions:
                    made = SimulatedRecording.scripted(person, [motion], *timing)
                    yield f"person{person}-{motion}", made
                for clip in clips:
                    if repertoire is not None:
                        made = SimulatedRecording.replayed(person, repertoire, clip, *timing)
                        yield f"person{person}-clip{clip}", made
                    if library is not None:
                        made = SimulatedRecording.from_library(person, library, clip, *timing)
                        yield f"person{person}-mocap{clip}", made

        preprocessor = Preprocessor(vtrig.paper_layout(), RadarSettings())
        total = len(people) * (len(motions) + len(clips) * (bool(repertoire) + bool(library)))
        sequences = (as_sequence(*named, preprocessor) for named in _tracked(recordings(), total))
        about = describe(source, "vayyar")
        about = about.model_copy(update={"credit": about.credit + credit})
        write_dataset(self.out, about, sequences, force=self.force)
        logger.info(
            "Wrote %d sequences of people %d to %d to %s", total, people[0], people[-1], self.out
        )

    def _write_ti_dataset(self) -> None:
        from milliflow_training.datasets.store import write_dataset
        from milliflow_training.simulator.replay import Repertoire
        from milliflow_training.simulator.ti_scenes import sequences_of
        from milliflow_training.simulator.writing import describe

        source, recorded = self._recorded()
        repertoires = {
            activity: Repertoire((s for s in recorded if s.info.activity == activity), self.seconds)
            for activity in dict.fromkeys(sequence.info.activity for sequence in recorded)
            if activity not in self._motions
        }
        people = range(self.seed, self.seed + (self.people or 10))
        sequences = (
            sequence
            for person in _tracked(people, len(people))
            for sequence in sequences_of(person, self._motions, repertoires, self.seconds)
        )
        write_dataset(self.out, describe(source, "ti"), sequences, force=self.force)
        logger.info("Wrote people %d to %d to %s", people[0], people[-1], self.out)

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

    def _write_sweeps(self) -> None:
        from milliflow.radar import vtrig
        from milliflow_training.simulator.writing import write_sweeps

        recording, layout = self._single_recording(), vtrig.paper_layout()
        write_sweeps(
            self.out, recording, layout, _tracked(recording.sweeps(layout), len(recording.joints))
        )
        logger.info("Wrote %d sweeps to %s", len(recording.joints), self.out)

    def _single_recording(self) -> "SimulatedRecording":
        from milliflow_training.simulator.recording import SimulatedRecording

        if (self.people or 1) > 1 or (self.clips or 1) > 1 or (self.replay and self.motions):
            raise InputError(
                "a sweep file holds one person doing either --motions or one --replay clip. "
                "For more, write a dataset: give a folder in place of the .npz"
            )
        _, repertoire = self._repertoire()
        if repertoire is None:
            return SimulatedRecording.scripted(self.seed, self._motions, self.seconds, self.rate)
        return SimulatedRecording.replayed(self.seed, repertoire, 0, self.seconds, self.rate)


def _tracked(items: Iterable[_Item], total: int) -> Iterable[_Item]:
    from rich.console import Console
    from rich.progress import track

    console = Console(stderr=True)
    return track(items, "Simulating", total=total, console=console, disable=not console.is_terminal)
