"""How well the taught classes are recognised in held-out clips, and what to do if badly."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.activity import ActivityFilter
from milliflow.bundle import ActivityCalibration
from milliflow.results import UNKNOWN_ACTIVITY
from milliflow_training.evaluation.behaviour import clip_activity
from milliflow_training.evaluation.scores import NOBODY, Confusion
from milliflow_training.evaluation.tables import Table
from milliflow_training.teach.classes import ClassSet
from milliflow_training.teach.classifier import Classifier
from milliflow_training.teach.examples import Example
from milliflow_training.teach.fitting import predict

ENOUGH_MOTION_S = 60.0
ENOUGH_PEOPLE = 3

_CONFUSED_SHARE = 0.5  # Of the true class's mean probability.
_ENOUGH_RIGHT = 0.7
_TOO_OFTEN = 0.05


@dataclass(frozen=True)
class Assessment:
    classes: ClassSet
    subjects: list[str] | None
    """The people who were held out, or None where single clips were."""
    confusion: Confusion
    """Clips of taught classes, by their class and by what they were called."""
    probabilities: dict[str, Floats]
    """For each taught class that was tested, every class's mean probability while it was done."""
    false_share: float | None
    """Of the frames in held-out clips of other activities, those given a taught name."""

    @classmethod
    def of(
        cls,
        classifier: Classifier,
        classes: ClassSet,
        calibration: ActivityCalibration,
        held_out: Sequence[Example],
        *,
        by_people: bool,
    ) -> "Assessment":
        confusion: Confusion = Counter()
        others: Counter[str] = Counter()
        rows: dict[str, list[Floats]] = {}
        for example in held_out:
            true, names = classes.class_of(example), Counter[str]()
            if len(example.active_frames):
                predicted = predict(classifier, example)
                activity_filter = ActivityFilter(classes.names, calibration)
                for row, count in zip(predicted, example.count, strict=True):
                    names[activity_filter.update(row if count else None, example.step_s)[0]] += 1
                rows.setdefault(true, []).append(predicted[example.active_frames])
            if true in classes.taught:
                confusion[true, clip_activity(names) if names else NOBODY] += 1
            else:
                others += names
        false = sum(others[name] for name in classes.taught)
        return cls(
            classes,
            sorted({str(item.info.subject) for item in held_out}) if by_people else None,
            confusion,
            {name: np.concatenate(rows[name]).mean(0) for name in classes.taught if name in rows},
            false / others.total() if others else None,
        )

    def right(self, names: Sequence[str]) -> tuple[int, int]:
        """Of the tested clips of these classes, how many were named right, and of how many."""
        tested = sum(count for (true, _), count in self.confusion.items() if true in names)
        return sum(self.confusion[name, name] for name in names), tested

    def text(self) -> str:
        right, tested = self.right(self.classes.taught)
        if not tested:
            return "Not tested: no class has a clip to spare."
        who = (
            f"people held out from learning ({', '.join(self.subjects)})"
            if self.subjects
            else "clips held out from learning. The same people may be in both, so expect less on "
            "others; name them in index.csv to hold out people"
        )
        lines = [f"{right} of {tested} clips right ({right / tested:.0%}), tested on {who}.", ""]
        lines.append(self._table().text())
        if self.false_share is not None:
            lines += [
                "",
                f"Other activities got a taught name in {self.false_share:.1%} of frames.",
            ]
        return "\n".join(lines)

    def advice(self, examples: Sequence[Example]) -> Iterator[str]:
        """A sentence for each class that has too little data or is not told from another."""
        for name, group in zip(self.classes.taught, self.classes.groups(examples)[1:], strict=True):
            motion_s = sum(len(item.active_frames) * item.step_s for item in group)
            people = len({item.info.subject for item in group if item.info.subject})
            if (
                motion_s < ENOUGH_MOTION_S
                or len(group) < ENOUGH_PEOPLE
                or 0 < people < ENOUGH_PEOPLE
            ):
                yield (
                    f"{name!r} has too little data (motion: {motion_s:.0f} s, clips: {len(group)}, "
                    f"people: {people or 'unnamed'}). Record at least {ENOUGH_MOTION_S:.0f} s, "
                    f"from {ENOUGH_PEOPLE} or more people"
                )
            yield from self._mistakes(name)
        if (self.false_share or 0) > _TOO_OFTEN:
            yield f"Other activities often get a taught name. Add more clips to {UNKNOWN_ACTIVITY}/"

    def as_json(self) -> dict[str, Any]:
        right, tested = self.right(self.classes.taught)
        return {
            "held_out_subjects": self.subjects,
            "clips_tested": tested,
            "clips_right": right,
            "confusion": [[*pair, count] for pair, count in sorted(self.confusion.items())],
            "other_activities_given_a_taught_name": self.false_share,
        }

    def _mistakes(self, name: str) -> Iterator[str]:
        right, tested = self.right([name])
        if not tested:
            yield f"{name!r} was not tested: none of its clips could be held out"
            return
        names = self.classes.names
        mean = dict(zip(names, self.probabilities.get(name, np.zeros(len(names))), strict=True))
        confused = [
            other
            for other in names
            if other not in (name, UNKNOWN_ACTIVITY)
            and (
                mean[other] > _CONFUSED_SHARE * mean[name]
                or self.confusion[name, other] > (1 - _ENOUGH_RIGHT) * tested
            )
        ]
        for other in confused:
            remedy = (
                "Make the movements more different, merge them, or record more people"
                if other in self.classes.taught
                else f"The model keeps its own class: to tell them apart, add clips in {other}/"
            )
            yield f"{name!r} cannot be told from {other!r}. {remedy}"
        if not confused and right < _ENOUGH_RIGHT * tested:
            yield f"{name!r} was recognised in only {right} of {tested} clips. Record more people"

    def _table(self) -> Table:
        rows = [name for name in self.classes.taught if self.right([name])[1]]
        columns = rows + sorted({said for _, said in self.confusion} - {*rows})
        cells = [[true, *(str(self.confusion[true, said]) for said in columns)] for true in rows]
        return Table("", ["Clips of \\ called", *columns], cells)
