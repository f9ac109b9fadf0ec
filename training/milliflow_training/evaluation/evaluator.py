"""Running a model over datasets: every clip without its mount, and again with it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm

from milliflow.config import Config
from milliflow.pipeline import Pipeline
from milliflow.streams import to_results
from milliflow_training.datasets.sequence import Sequence, SequenceInfo
from milliflow_training.datasets.store import Dataset
from milliflow_training.evaluation import scoreboard
from milliflow_training.evaluation.scoreboard import ClipScore
from milliflow_training.evaluation.scores import Scores
from milliflow_training.evaluation.scoring import Scored, grouped, score, score_windows
from milliflow_training.evaluation.selection import trained_on
from milliflow_training.evaluation.timeline import Timeline

WITH_MOUNT, WITHOUT_MOUNT = "with_mount", "without_mount"


@dataclass(frozen=True)
class Evaluation:
    """One model's scores on one dataset."""

    dataset: Dataset
    scored: list[Scored]
    """Flow, parts, joints and activity, without the mount."""
    clips: list[ClipScore]
    """With the mount, where a clip has one."""
    scoreboard: dict[str, scoreboard.Measures]
    """`WITH_MOUNT` and `WITHOUT_MOUNT`. Empty where only windows were scored."""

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
        rescored = self._with_mounts(dataset, infos)
        mounted = [rescored.get(clip.info.name, clip) for clip in unmounted]
        seen = len(trained_on(dataset, self.manifest.training["data"], infos))
        measures = {
            key: scoreboard.summarise(clips, self.manifest.classes, seen)
            for key, clips in ((WITH_MOUNT, mounted), (WITHOUT_MOUNT, unmounted))
        }
        return Evaluation(dataset, scored, mounted, measures)

    def evaluate_windows(
        self, dataset: Dataset, infos: list[SequenceInfo], length: int, stride: int
    ) -> Evaluation:
        scored = [
            score_windows(self._vary(dataset.load(info)), self._pipeline, length, stride)
            for info in tqdm(infos, dataset.about.name, unit="sequence", disable=None)
        ]
        return Evaluation(dataset, scored, [], {})

    def _with_mounts(self, dataset: Dataset, infos: list[SequenceInfo]) -> dict[str, ClipScore]:
        """The clips that have a mount, by name."""
        clips = {}
        for mount in dict.fromkeys(info.mount for info in infos if info.mount is not None):
            config = self._config.model_copy(update={"mount": mount})
            with Pipeline.load(self._model, config) as pipeline:
                for info in (info for info in infos if info.mount == mount):
                    sequence, timeline = self._vary(dataset.load(info)), Timeline()
                    for result in to_results(sequence.frames(), pipeline):
                        timeline.add(result)
                    clips[info.name] = ClipScore.of(sequence, timeline, mount)
        return clips
