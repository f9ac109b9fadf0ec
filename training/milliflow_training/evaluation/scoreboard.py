"""The scores that need only a clip's labels, per dataset, with and without the mount."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from milliflow.arrays import Floats
from milliflow.config import Mount
from milliflow.preprocess.elevation import heights_vary
from milliflow_training.datasets.sequence import Sequence, SequenceInfo
from milliflow_training.evaluation.behaviour import (
    FALL,
    Behaviour,
    score_behaviour,
    summarise_behaviour,
)
from milliflow_training.evaluation.counting import Counting, score_counting, summarise_counting
from milliflow_training.evaluation.tables import Table
from milliflow_training.evaluation.timeline import Timeline

Measures = dict[str, Any]
"""Each is a number, or numbers by group size or by mount."""

_SHARE, _WHOLE, _DEGREES = "{:.1%}", "{:.0f}", "{:.0f} deg"
_ROWS = {
    "clips": ("Clips", _WHOLE),
    "clips_trained_on": ("  of people trained on", _WHOLE),
    "right_count": ("Right count", _SHARE),
    "right_count_one_person": ("  one person", _SHARE),
    "right_count_groups": ("  groups", _SHARE),
    "right_count_by_people": ("    {} people", _SHARE),
    "right_count_middle": ("  in the middle 40% of each clip", _SHARE),
    "presence": ("Presence", _SHARE),
    "presence_in_empty_room": ("Somebody in an empty room", "{:.2%}"),
    "first_detection_s": ("First detection, median", "{:.1f} s"),
    "clips_never_detected": ("Clips with nobody detected", _WHOLE),
    "ids_per_person": ("Ids per person", "{:.2f}"),
    "falls_found": ("Falls found", _SHARE),
    "falls_found_by_mount": ("  {}", _SHARE),
    "one_person_after_fall": ("One person counted after a fall", _SHARE),
    "other_clips_with_fall": ("Other clips with a fall", _SHARE),
    "false_falls": ("False falls", _WHOLE),
    "false_long_lies": ("False long lies", _WHOLE),
    "hours_without_falls": ("  in hours", "{:.2f}"),
    "posture_right": ("Posture right", _SHARE),
    "posture_unknown": ("Posture unknown", _SHARE),
    "seated_called_standing": ("Seated, and called standing", _SHARE),
    "final_posture_right": ("Posture right after a change", _SHARE),
    "clips_named_right": ("Clips named right", _SHARE),
    "walkers_called_walk": ("Walkers called walk", _SHARE),
    "facing_error_towards_deg": ("Facing error, towards", _DEGREES),
    "facing_error_away_deg": ("Facing error, away", _DEGREES),
    "exercise_where_none": ("Exercise named where none", "{:.2%}"),
    "exercise_in_worst_clip": ("  in the worst clip", "{:.2%}"),
}
_TOTALS = (
    "clips",
    "clips_trained_on",
    "clips_never_detected",
    "false_falls",
    "false_long_lies",
    "hours_without_falls",
)


@dataclass(frozen=True)
class ClipScore:
    """One run of one clip through the pipeline."""

    info: SequenceInfo
    counting: Counting | None
    """None where the number of people is unknown."""
    behaviour: Behaviour | None
    """None without a label, and for a radar with no elevation, which can report none of it."""
    ranges: dict[int, Floats]
    """Each id's track, (frames, 2): time in seconds and distance from the radar in metres."""
    fall_times_s: list[float]

    @classmethod
    def of(cls, sequence: Sequence, timeline: Timeline, mount: Mount) -> "ClipScore":
        """`mount` is the one that the pipeline was given."""
        info, counting, behaviour = sequence.info, None, None
        if info.people is not None:
            counting = score_counting(timeline.time_s, timeline.ids, info.people)
        if info.activity is not None and heights_vary(sequence.xyz):
            behaviour = score_behaviour(timeline, info.activity, mount)
        ranges = {
            key: np.c_[track[:, 0], np.linalg.norm(track[:, 1:4] - mount.position_m, axis=1)]
            for key, track in timeline.tracks().items()
        }
        return cls(info, counting, behaviour, ranges, timeline.fall_times_s)

    @property
    def error(self) -> float:
        """The share of frames with a wrong count, plus 1 for a missed or false fall."""
        fell = self.behaviour and (self.behaviour.falls > 0) != (self.behaviour.label == FALL)
        return (1 - self.counting.right_count if self.counting else 0) + bool(fell)


def summarise(clips: list[ClipScore], classes: Collection[str], trained_on: int) -> Measures:
    """One dataset's measures. `classes` are the model's, and `trained_on` counts clips."""
    counting = summarise_counting(clip.counting for clip in clips if clip.counting)
    behaviour = [(clip.behaviour, clip.info.mount) for clip in clips if clip.behaviour]
    sizes = {"clips": len(clips), "clips_trained_on": trained_on}
    return sizes | counting | summarise_behaviour(behaviour, classes)


def overall(sets: Collection[Measures]) -> Measures:
    """Totals of the counts and hours, and means over the datasets of every other number."""
    combined = {}
    for key in _ROWS:
        values = [measures[key] for measures in sets if key in measures]
        if values and not isinstance(values[0], dict):
            combined[key] = sum(values) if key in _TOTALS else fmean(values)
    return combined


def table(title: str, sets: Mapping[str, Measures]) -> Table:
    """A row for each measure and a column for each dataset."""
    return Table(title, ["", *sets], list(_rows(list(sets.values()))))


def _rows(sets: list[Measures]) -> Iterator[list[str]]:
    has_groups = any("right_count_groups" in measures for measures in sets)
    for key, (label, form) in _ROWS.items():
        values = [measures.get(key) for measures in sets]
        if key.startswith("right_count_") and not has_groups:
            continue
        if "{}" not in label:
            rows = {label: values} if any(value is not None for value in values) else {}
        else:
            parts = dict.fromkeys(part for value in values for part in value or ())
            rows = {
                label.format(part): [(value or {}).get(part) for value in values]
                for part in parts
                if part not in ("0", "1")  # These have rows of their own.
            }
        for name, cells in rows.items():
            yield [name, *("-" if cell is None else form.format(cell) for cell in cells)]
