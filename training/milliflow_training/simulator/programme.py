"""What each simulated person of a dataset does, and whose motion that is."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from milliflow_training.datasets.mocap import Mocap
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.datasets.store import About, Dataset
from milliflow_training.motion.library import Mix, MotionLibrary
from milliflow_training.motion.names import MOTIONS, Motion
from milliflow_training.simulator.observation import POSE_HZ
from milliflow_training.simulator.recording import SimulatedRecording
from milliflow_training.simulator.replay import Repertoire

Named = tuple[str, SimulatedRecording]


@dataclass(frozen=True)
class Programme:
    """Scripted motions, and then clips of a dataset's skeletons or of motion capture."""

    motions: tuple[Motion, ...]
    seconds: float
    replay: Path | None = None
    replay_subjects: tuple[str, ...] | None = None
    mocap: Path | None = None
    held_out: bool = False

    def about(self, sensor: str) -> About:
        credit, replayed = "Simulated by milliflow, Apache-2.0", {}
        if self._dataset is not None:
            source = self._dataset.about
            subjects = {
                item.info.subject for item in self._recorded if item.info.subject is not None
            }
            replayed = source.replayed | {source.name: tuple(sorted(subjects))}
            credit += f", with motion from {source.credit}"
        if self._captured is not None:
            credit += f", with motion from {self._captured.credit}"
        return About(
            name="simulated", sensor=sensor, simulated=True, credit=credit, replayed=replayed
        )

    def recordings(self, person: int, clips: int, rate_hz: float) -> Iterator[Named]:
        timing = (self.seconds, rate_hz)
        for motion in dict.fromkeys(self.motions):
            yield f"person{person}-{motion}", SimulatedRecording.scripted(person, [motion], *timing)
        for clip in range(clips):
            if self.replay is not None:
                made = SimulatedRecording.replayed(person, self._repertoire, clip, *timing)
                yield f"person{person}-clip{clip}", made
            if self.mocap is not None:
                made = SimulatedRecording.from_library(person, self._library, clip, *timing)
                yield f"person{person}-mocap{clip}", made

    def workouts(self, person: int) -> Iterator[Named]:
        """At `POSE_HZ` and facing the radar: each motion, then a labelled clip of each activity
        that only the replayed dataset has."""
        timing = (self.seconds, POSE_HZ)
        for index, motion in enumerate(self.motions):
            made = SimulatedRecording.scripted(
                person, [motion], *timing, workout=True, repeat=index
            )
            yield f"person{person}-{index}-{motion}", made
        for clip, (activity, repertoire) in enumerate(self._repertoire_from_activity.items()):
            made = SimulatedRecording.replayed(person, repertoire, clip, *timing, workout=True)
            yield f"person{person}-clip{clip}", replace(made, activities=(activity,))

    def routine(self, person: int, rate_hz: float) -> SimulatedRecording:
        """One recording: a replayed clip, or else all the motions in turn."""
        if self.replay is None:
            return SimulatedRecording.scripted(person, self.motions, self.seconds, rate_hz)
        return SimulatedRecording.replayed(person, self._repertoire, 0, self.seconds, rate_hz)

    @cached_property
    def _dataset(self) -> Dataset | None:
        return None if self.replay is None else Dataset.open(self.replay)

    @cached_property
    def _recorded(self) -> list[Sequence]:
        """A test split is left out, so that no model learns from it."""
        if self._dataset is None:
            return []
        infos = self._dataset.of(self.replay_subjects)
        return [self._dataset.load(info) for info in infos if info.split != "test"]

    @cached_property
    def _repertoire(self) -> Repertoire:
        return Repertoire(self._recorded, self.seconds)

    @cached_property
    def _repertoire_from_activity(self) -> dict[str | None, Repertoire]:
        return {
            activity: Repertoire(
                (s for s in self._recorded if s.info.activity == activity), self.seconds
            )
            for activity in dict.fromkeys(sequence.info.activity for sequence in self._recorded)
            if activity not in self.motions
        }

    @cached_property
    def _captured(self) -> Mocap | None:
        return None if self.mocap is None else Mocap.open(self.mocap)

    @cached_property
    def _library(self) -> MotionLibrary:
        if not self.held_out:
            return MotionLibrary(self._captured, MOTIONS)
        only_captured = Mix(still=0, sit=0, exercise=0, fall=0, lookalike=0)
        return MotionLibrary(self._captured, split="held_out", mix=only_captured)
