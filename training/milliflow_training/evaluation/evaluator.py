"""Running a model over datasets: every clip without its mount, with it, and with a learnt floor."""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

from milliflow.config import Config
from milliflow.pipeline import Pipeline
from milliflow.room.state import FloorState, RoomState
from milliflow.streams import to_results
from milliflow_training.datasets.sequence import Sequence, SequenceInfo
from milliflow_training.datasets.store import Dataset
from milliflow_training.evaluation import scoreboard
from milliflow_training.evaluation.behaviour import WALK
from milliflow_training.evaluation.scoreboard import ClipScore
from milliflow_training.evaluation.scores import Scores
from milliflow_training.evaluation.scoring import Scored, grouped, score, score_windows
from milliflow_training.evaluation.selection import trained_on
from milliflow_training.evaluation.timeline import Timeline

WITH_MOUNT, WITHOUT_MOUNT = "with_mount", "without_mount"
LEARNT_FLOOR = "learnt_floor"

_WALKING_S = 60.0  # The floor is learnt from this much, or else from all of a mount's clips.


@dataclass(frozen=True)
class Evaluation:
    """One model's scores on one dataset."""

    dataset: Dataset
    scored: list[Scored]
    """Flow, parts, joints and activity, without the mount."""
    clips: list[ClipScore]
    """With the mount, where a clip has one."""
    scoreboard: dict[str, scoreboard.Measures]
    """`WITH_MOUNT`, `WITHOUT_MOUNT` and `LEARNT_FLOOR`. Empty where only windows were scored."""

    @property
    def total(self) -> Scores:
        return Scores.total(item.scores for item in self.scored)

    @property
    def subjects(self) -> list[str]:
        return sorted({item.info.subject for item in self.scored if item.info.subject is not None})

    def as_json(self, unit: str) -> dict[str, Any]:
        about, total = self.dataset.about, self.total
        return {
            "dataset": about.name,
            "simulated": about.simulated,
            "subjects": self.subjects,
            unit: total.frames,
            **total.summary(),
            "by_activity": grouped(self.scored, "activity"),
            "by_subject": grouped(self.scored, "subject"),
            "scoreboard": self.scoreboard,
        }


class Evaluator:
    """Scores one model. `vary` changes each sequence first, to make the test harder."""

    def __init__(self, model: str, config: Config, vary: Callable[[Sequence], Sequence]) -> None:
        self._model, self._config, self._vary = model, config, vary
        self._pipeline = Pipeline.load(model, config)
        self.manifest = self._pipeline.bundle.manifest

    def close(self) -> None:
        self._pipeline.close()

    def evaluate(self, dataset: Dataset, infos: list[SequenceInfo]) -> Evaluation:
        scored, unmounted = [], []
        for info in tqdm(infos, dataset.about.name, unit="sequence", disable=None):
            sequence, timeline = self._vary(dataset.load(info)), Timeline()
            scored.append(score(sequence, self._pipeline, on_result=timeline.add))
            unmounted.append(ClipScore.of(sequence, timeline, self._config.mount))
        runs = {WITH_MOUNT: dict[str, ClipScore](), WITHOUT_MOUNT: {}, LEARNT_FLOOR: {}}
        for mount in dict.fromkeys(info.mount for info in infos if info.mount is not None):
            own = [info for info in infos if info.mount == mount]
            config = self._config.model_copy(update={"mount": mount})
            with Pipeline.load(self._model, config) as pipeline:
                runs[WITH_MOUNT] |= self._rescore(dataset, own, pipeline, FloorState())
            runs[LEARNT_FLOOR] |= self._rescore(
                dataset, own, self._pipeline, self._learn_floor(dataset, own)
            )
        clips = {key: [run.get(c.info.name, c) for c in unmounted] for key, run in runs.items()}
        seen = len(trained_on(dataset, self.manifest.training["data"], infos))
        measures = {
            key: scoreboard.summarise(own, self.manifest.classes, seen)
            for key, own in clips.items()
        }
        return Evaluation(dataset, scored, clips[WITH_MOUNT], measures)

    def evaluate_windows(
        self, dataset: Dataset, infos: list[SequenceInfo], length: int, stride: int
    ) -> Evaluation:
        scored = [
            score_windows(self._vary(dataset.load(info)), self._pipeline, length, stride)
            for info in tqdm(infos, dataset.about.name, unit="sequence", disable=None)
        ]
        return Evaluation(dataset, scored, [], {})

    def _learn_floor(self, dataset: Dataset, infos: list[SequenceInfo]) -> FloorState:
        """From the clips of one mount, joined, with the walks first."""
        floor = FloorState()
        for info in sorted(infos, key=lambda info: (info.activity or "").casefold() != WALK):
            self._run(dataset, info, self._pipeline, floor)
            if sum(seconds for seconds, _, _ in floor.learnt.values()) >= _WALKING_S:
                break
        return floor

    def _rescore(
        self, dataset: Dataset, infos: list[SequenceInfo], pipeline: Pipeline, floor: FloorState
    ) -> dict[str, ClipScore]:
        return {i.name: self._run(dataset, i, pipeline, copy.deepcopy(floor)) for i in infos}

    def _run(
        self, dataset: Dataset, info: SequenceInfo, pipeline: Pipeline, floor: FloorState
    ) -> ClipScore:
        """In a room with nobody in it and with this floor, which goes on learning."""
        sequence, timeline = self._vary(dataset.load(info)), Timeline()
        pipeline.restore(RoomState(floor=floor))
        for result in to_results(sequence.frames(), pipeline):
            timeline.add(result)
        clip = ClipScore.of(sequence, timeline, pipeline.room.floor.given)
        pipeline.restore(RoomState())  # Or the next clip would clear `floor`.
        return clip
