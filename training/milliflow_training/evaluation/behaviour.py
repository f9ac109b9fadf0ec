"""How well falls, posture, walking and facing are reported, from one label for a whole clip."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

from milliflow.arrays import Floats
from milliflow.config import Mount
from milliflow.results import POSTURES, UNKNOWN_ACTIVITY
from milliflow_training.evaluation.counting import first_scored
from milliflow_training.evaluation.timeline import Timeline

FALL, WALK = "fall", "walk"
EVERYDAY_ACTIVITIES = (UNKNOWN_ACTIVITY, WALK, "run", "stand_still")
"""Every other class of a model counts as an exercise."""

_FINAL_POSTURES = {"sit_down": "sitting", "stand_up": "standing"}
_TRAVEL_S = 1.0  # The direction of travel is the track's displacement over this long.
_WALKING_MPS = 0.4
_RADIAL_RAD = math.pi / 4  # Travel within this of the line of sight is towards or away.


@dataclass(frozen=True)
class Behaviour:
    """What was reported in one clip, to set against its label."""

    label: str
    duration_s: float
    falls: int
    activities: Counter[str]
    """Scored frames by activity, counted once for each person reported in them."""
    long_lies: int
    postures: dict[str, float]
    """The share of scored frames that each was reported in. A frame with nobody has none."""
    final_postures: list[str | None]
    """Of the people in the last frame."""
    facing_errors_rad: dict[str, Floats]
    """In a walk: each frame's error, for travel `towards` the radar and `away` from it."""


def score_behaviour(timeline: Timeline, activity: str, mount: Mount) -> Behaviour:
    """`mount` is the one that the pipeline was given."""
    label = activity.casefold()
    scored = timeline.people[first_scored(timeline.time_s, timeline.people) :]
    postures: dict[str, float] = defaultdict(float)
    for present in scored:
        for person in present:
            postures[person.posture or UNKNOWN_ACTIVITY] += 1 / len(present) / len(scored)
    return Behaviour(
        label=label,
        duration_s=timeline.time_s[-1] - timeline.time_s[0],
        falls=len(timeline.fall_times_s),
        activities=Counter(
            (p.activity or UNKNOWN_ACTIVITY).casefold() for present in scored for p in present
        ),
        long_lies=timeline.long_lies,
        postures=postures,
        final_postures=[person.posture for person in timeline.people[-1]],
        facing_errors_rad=facing_errors(timeline, mount) if label == WALK else {},
    )


def clip_activity(frames_by_name: Counter[str]) -> str:
    """What a whole clip is called: its most frequent activity, with pauses as `unknown` aside."""
    names = (name for name, _ in frames_by_name.most_common() if name != UNKNOWN_ACTIVITY)
    return next(names, UNKNOWN_ACTIVITY)


def facing_errors(timeline: Timeline, mount: Mount) -> dict[str, Floats]:
    """The angle between where a walker faces and where their track goes, in radians.

    A frame with no facing at all counts as a right angle, the mean error of a guess.
    """
    errors: dict[str, list[Floats]] = {"towards": [np.empty(0)], "away": [np.empty(0)]}
    for track in timeline.tracks().values():
        time_s, place, facing = track[:, 0], track[:, 1] + 1j * track[:, 2], track[:, 4]
        before, after = time_s - _TRAVEL_S / 2, time_s + _TRAVEL_S / 2
        travel = np.interp(after, time_s, place) - np.interp(before, time_s, place)
        inside = (before >= time_s[0]) & (after <= time_s[-1])
        walking = inside & (np.abs(travel) >= _WALKING_MPS * _TRAVEL_S)
        error = np.nan_to_num(np.abs(np.angle(travel * np.exp(-1j * facing))), nan=math.pi / 2)
        outward = np.abs(np.angle(travel * np.conj(place - complex(*mount.position_m[:2]))))
        errors["away"].append(error[walking & (outward <= _RADIAL_RAD)])
        errors["towards"].append(error[walking & (outward >= math.pi - _RADIAL_RAD)])
    return {direction: np.concatenate(parts) for direction, parts in errors.items()}


def summarise_behaviour(
    clips: Iterable[tuple[Behaviour, Mount | None]], classes: Collection[str]
) -> dict[str, Any]:
    """A set's scores from each clip and its true mount. `classes` are the model's."""
    found_by_mount, others, every = defaultdict(list), [], []
    for clip, mount in clips:
        every.append(clip)
        if clip.label == FALL:
            found_by_mount[describe_mount(mount)].append(clip.falls > 0)
        else:
            others.append(clip)
    summary: dict[str, Any] = {}
    if found_by_mount:
        summary["falls_found"] = fmean(one for found in found_by_mount.values() for one in found)
        summary["falls_found_by_mount"] = {k: fmean(v) for k, v in sorted(found_by_mount.items())}
        summary["one_person_after_fall"] = fmean(
            len(c.final_postures) == 1 for c in every if c.label == FALL
        )
    if others:
        summary["other_clips_with_fall"] = fmean(clip.falls > 0 for clip in others)
        summary["false_falls"] = sum(clip.falls for clip in others)
        summary["false_long_lies"] = sum(clip.long_lies for clip in others if clip.label != "lying")
        summary["hours_without_falls"] = sum(clip.duration_s for clip in others) / 3600
    known = {name.casefold() for name in classes}
    if right := [clip_activity(c.activities) == c.label for c in every if c.label in known]:
        summary["clips_named_right"] = fmean(right)
    walks = [clip for clip in others if clip.label == WALK]
    return summary | _postures(others) | _walking(walks) | _false_exercises(every, classes)


def _postures(clips: list[Behaviour]) -> dict[str, float]:
    summary = {}
    if held := [clip for clip in clips if clip.label in POSTURES[:-1]]:
        summary["posture_right"] = fmean(clip.postures[clip.label] for clip in held)
        summary["posture_unknown"] = fmean(clip.postures[UNKNOWN_ACTIVITY] for clip in held)
    if seated := [clip.postures["standing"] for clip in held if clip.label == "sitting"]:
        summary["seated_called_standing"] = fmean(seated)
    if changes := [clip for clip in clips if clip.label in _FINAL_POSTURES]:
        summary["final_posture_right"] = fmean(
            clip.final_postures.count(_FINAL_POSTURES[clip.label])
            / max(len(clip.final_postures), 1)
            for clip in changes
        )
    return summary


def _walking(walks: list[Behaviour]) -> dict[str, float]:
    summary = {}
    if named := sum((clip.activities for clip in walks), Counter[str]()):
        summary["walkers_called_walk"] = named[WALK] / named.total()
    for direction in ("towards", "away"):
        errors = np.concatenate([np.empty(0), *(c.facing_errors_rad[direction] for c in walks)])
        if len(errors):
            summary[f"facing_error_{direction}_deg"] = math.degrees(np.median(errors))
    return summary


def _false_exercises(clips: list[Behaviour], classes: Collection[str]) -> dict[str, float]:
    exercises = {name.casefold() for name in classes} - {*EVERYDAY_ACTIVITIES}
    named = [c.activities for c in clips if c.label not in exercises and c.activities]
    if not named:
        return {}
    wrong = np.array([(sum(one[name] for name in exercises), one.total()) for one in named])
    return {
        "exercise_where_none": float(wrong[:, 0].sum() / wrong[:, 1].sum()),
        "exercise_in_worst_clip": float((wrong[:, 0] / wrong[:, 1]).max()),
    }


def describe_mount(mount: Mount | None) -> str:
    if mount is None:
        return "no mount given"
    return f"{mount.position_m[2]:g} m up, {math.degrees(mount.tilt_rad):.0f} degrees down"
