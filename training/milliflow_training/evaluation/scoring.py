"""Running a labelled sequence through `Pipeline.step` and scoring what comes out.

A labelled point that the pipeline leaves without flow counts as zero flow, and one without a part
as a wrong part. `unknown`, or no person at all, is a wrong activity. Only points that the pipeline
filters out or drops in subsampling are not scored, and their share is reported. An activity that
the model has no class for is scored only by how often it is called `unknown`.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from milliflow.arrays import Floats, Ints
from milliflow.body.skeleton import PARTS
from milliflow.pipeline import Pipeline
from milliflow.results import UNKNOWN_ACTIVITY, Result
from milliflow.streams import to_results
from milliflow_training.datasets.sequence import Sequence, SequenceInfo
from milliflow_training.evaluation.baselines import BASELINES
from milliflow_training.evaluation.counting import SETTLING_S
from milliflow_training.evaluation.metrics import flow_scores, mean_iou, part_counts
from milliflow_training.evaluation.part_tracking import tracking_errors
from milliflow_training.evaluation.scores import NOBODY, Scores, Summary

END_S = 10.0
"""Joint error is also given for this long at each end of a recording's skeletons."""

_PART_INDEX = {None: -1} | {name: index for index, name in enumerate(PARTS)}
_PART_NAMES = np.array([*PARTS, NOBODY], object)


class Example(NamedTuple):
    """One frame's labelled points, to draw."""

    points: Floats
    true: Floats
    predicted: Floats
    joints: Floats


@dataclass(frozen=True)
class Scored:
    info: SequenceInfo
    scores: Scores
    example: Example | None = None
    """The frame at the 90th percentile of true motion. The model's error plays no part in it."""


def grouped(scored: list[Scored], key: Literal["activity", "subject"]) -> dict[str, Summary]:
    groups = defaultdict(list)
    for item in scored:
        if (name := getattr(item.info, key)) is not None:
            groups[name].append(item.scores)
    return {name: Scores.total(members).summary() for name, members in groups.items()}


def score(
    sequence: Sequence,
    pipeline: Pipeline,
    *,
    baselines: bool = True,
    on_result: Callable[[Result], None] = lambda _: None,
) -> Scored:
    """Without `baselines`, only zero flow is scored beside the model."""
    scorer = _Scorer(sequence, pipeline, list(BASELINES) if baselines else ["zero_flow"])
    for result in to_results(sequence.frames(), pipeline):
        scorer.add(result)
        on_result(result)
    for tracked, still in tracking_errors(sequence, scorer.flows):
        scorer.model.add(tracked)
        scorer.scores.methods["held_still"].add(still)
    examples = sorted(scorer.examples, key=lambda item: np.linalg.norm(item.true, axis=1).sum())
    return Scored(
        sequence.info, scorer.scores, examples[len(examples) * 9 // 10] if examples else None
    )


def score_windows(sequence: Sequence, pipeline: Pipeline, length: int, stride: int) -> Scored:
    """Classify each window of frames from a cold start, by its last result."""
    scores, frames = Scores(), list(sequence.frames())
    for start in range(0, len(frames) - length + 1, stride):
        *_, last = to_results(frames[start : start + length], pipeline)
        scores.frames += 1
        _add_activity(scores, sequence.info, last, pipeline)
    return Scored(sequence.info, scores)


class _Scorer:
    def __init__(self, sequence: Sequence, pipeline: Pipeline, baselines: list[str]) -> None:
        self.scores, self._baselines = Scores(), baselines
        self.model = self.scores.methods["model"]
        self.flows: dict[int, tuple[Floats, Floats]] = {}
        self.examples: list[Example] = []
        self._sequence, self._cloud = sequence, sequence.cloud
        self._pipeline = pipeline
        self._has_point_labels = bool(sequence.valid.any() or (sequence.part >= 0).any())
        self._has_heads = pipeline.bundle.manifest.network["kind"] == "edge"
        self._time_s = sequence.number * sequence.info.period_s
        self._skeleton_times_s = self._time_s[np.isfinite(sequence.joints[..., 0]).any(1)]

    def add(self, result: Result) -> None:
        assert result.frame is not None
        sequence, index = self._sequence, int(self._sequence.number.searchsorted(result.frame))
        self.scores.frames += 1
        # A merged frame's flow spans several of the labels' periods, and its first is scored.
        periods = max(1, round((result.dt_s or 0) / sequence.info.period_s))
        points = sequence.points_of(index)
        kept, rows = match_points(result.points, sequence.xyz[points])
        if points.stop > points.start and self._has_point_labels:
            share = min(1.0, len(rows) / (points.stop - points.start))
            self.model.add({"points_scored": share / periods})
        self._add_flow(index, result.flow[kept] / periods, points.start + rows, periods)
        if self._has_heads:
            self._add_parts(result.part[kept], sequence.part[points][rows])
            self._add_joints(index, result)
            if self._time_s[index] - self._time_s[0] >= SETTLING_S - 1e-6:
                _add_activity(self.scores, sequence.info, result, self._pipeline)

    def _add_flow(self, index: int, flow: Floats, rows: Ints, periods: int) -> None:
        sequence, period_s = self._sequence, self._sequence.info.period_s
        valid = np.isfinite(sequence.flow[rows, 0])
        if not valid.any():
            return
        given, cloud, true = np.isfinite(flow[:, 0]), self._cloud[rows], sequence.flow[rows][valid]
        for later in range(periods):
            self.flows[index + later] = cloud[given, :3] + later * flow[given], flow[given]
        predicted = np.nan_to_num(flow[valid])
        self.model.add({"points_with_flow": given[valid].mean()} | flow_scores(predicted, true))
        self.examples.append(Example(cloud[valid, :3], true, predicted, sequence.joints[index]))
        following = sequence.xyz[sequence.points_of(min(index + 1, len(sequence) - 1))]
        for name in self._baselines:
            if (baseline := BASELINES[name](cloud, following, period_s)) is not None:
                self.scores.methods[name].add(flow_scores(baseline[valid], true))

    def _add_parts(self, names: NDArray[np.object_], true: Ints) -> None:
        if not (known := true >= 0).any():
            return
        part, true = np.array([_PART_INDEX[name] for name in names[known]]), true[known]
        self.scores.parts.update(zip(_PART_NAMES[true], _PART_NAMES[part], strict=True))
        iou = mean_iou(*part_counts(part, true, len(PARTS)))
        self.model.add({"part_accuracy": (part == true).mean(), "part_miou_per_frame": iou})

    def _add_joints(self, index: int, result: Result) -> None:
        true = self._sequence.joints[index]
        known = np.isfinite(true[:, 0])
        if not (result.people and result.people[0].joints and known.any()):
            return
        offsets = (np.array(list(result.people[0].joints.values())) - true)[known]
        error = np.linalg.norm(offsets, axis=1).mean()
        centred = np.linalg.norm(offsets - offsets.mean(0), axis=1).mean()
        self.model.add({"joint_error_m": error, "joint_error_centred_m": centred})
        if self._time_s[index] < self._skeleton_times_s[0] + END_S:
            self.model.add({"joint_error_first_m": error})
        if self._time_s[index] > self._skeleton_times_s[-1] - END_S:
            self.model.add({"joint_error_last_m": error})


def _add_activity(scores: Scores, info: SequenceInfo, result: Result, pipeline: Pipeline) -> None:
    if info.activity is None:
        return
    person = result.people[0] if result.people else None
    reported, model = str(person.activity) if person else NOBODY, scores.methods["model"]
    scores.activities[info.activity, reported] += 1
    if info.activity in (*pipeline.bundle.manifest.classes, UNKNOWN_ACTIVITY):
        model.add({"activity_accuracy": reported == info.activity})
    known = info.activity in pipeline.bundle.manifest.classes and info.activity != UNKNOWN_ACTIVITY
    model.add({"known_as_unknown" if known else "new_as_unknown": reported == UNKNOWN_ACTIVITY})
    if person and person.confidence is not None and reported != UNKNOWN_ACTIVITY:
        scores.add_confidence(person.confidence, right=reported == info.activity)


def match_points(result: Floats, recorded: Floats) -> tuple[Ints, Ints]:
    """The rows of `result` that are in `recorded`, and their rows there. Both are (points, 3).

    Points are matched by their exact bytes, so no mount may have moved them.
    """
    row_of = {point.tobytes(): row for row, point in enumerate(recorded + np.float32(0))}
    rows = np.array([row_of.get(point.tobytes(), -1) for point in result + np.float32(0)], int)
    return np.flatnonzero(rows >= 0), rows[rows >= 0]
