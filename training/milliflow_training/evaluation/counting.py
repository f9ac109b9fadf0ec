"""How well people are counted, from nothing but the ids reported in each frame."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from statistics import fmean, median
from typing import Any

SETTLING_S = 2.0
"""The time that the pipeline gets to settle before it is scored."""


@dataclass(frozen=True)
class Counting:
    """One clip's counting scores."""

    people: int
    """How many people the clip shows."""
    right_count: float
    """The share of scored frames with that many."""
    right_count_middle: float
    """The same for the middle 40% of all frames, since people walk in and out at a clip's ends."""
    presence: float
    """The share of scored frames with anybody."""
    first_detection_s: float | None
    """From the start of the clip. None if nobody was ever reported."""
    ids: int


def score_counting(
    time_s: Sequence[float], ids: Sequence[Collection[int]], people: int
) -> Counting:
    """Score a clip from each frame's time and the ids of the people reported in it.

    A clip that shows people scores 0 if nobody is ever reported. An empty room is scored from its
    first frame.
    """
    first = next((index for index, present in enumerate(ids) if present), None)
    scored = ids[first_scored(time_s, ids) if people else 0 :]
    middle = ids[int(0.3 * len(ids)) : int(0.7 * len(ids)) + 1]
    return Counting(
        people=people,
        right_count=fmean(len(present) == people for present in scored),
        right_count_middle=fmean(len(present) == people for present in middle),
        presence=fmean(bool(present) for present in scored),
        first_detection_s=None if first is None else time_s[first] - time_s[0],
        ids=len({one for present in ids for one in present}),
    )


def first_scored(time_s: Sequence[float], people: Sequence[Collection[object]]) -> int:
    """The frame `SETTLING_S` after anybody is first reported, or the last if the clip is over."""
    seen_s = next((t for t, present in zip(time_s, people, strict=True) if present), time_s[0])
    settled = (index for index, t in enumerate(time_s) if t - seen_s >= SETTLING_S - 1e-6)
    return next(settled, len(time_s) - 1)


def summarise_counting(clips: Iterable[Counting]) -> dict[str, Any]:
    """Means over a set's clips. A measure that no clip bears on has no entry."""
    by_people = defaultdict(list)
    for clip in clips:
        by_people[clip.people].append(clip)
    occupied = [clip for people, group in by_people.items() if people for clip in group]
    detected = [clip for clip in occupied if clip.first_detection_s is not None]
    right = {n: fmean(clip.right_count for clip in by_people[n]) for n in sorted(by_people)}
    summary: dict[str, Any] = {}
    if right:
        summary["right_count"] = fmean(c.right_count for group in by_people.values() for c in group)
        summary["right_count_by_people"] = {str(people): share for people, share in right.items()}
    if 1 in right:
        summary["right_count_one_person"] = right[1]
    if groups := [share for people, share in right.items() if people > 1]:
        summary["right_count_groups"] = fmean(groups)
        summary["right_count_middle"] = fmean(clip.right_count_middle for clip in occupied)
    if 0 in right:
        summary["presence_in_empty_room"] = 1 - right[0]
    if occupied:
        summary["presence"] = fmean(clip.presence for clip in occupied)
        summary["clips_never_detected"] = len(occupied) - len(detected)
    if detected:
        summary["first_detection_s"] = median(clip.first_detection_s or 0.0 for clip in detected)
        summary["ids_per_person"] = fmean(clip.ids / clip.people for clip in detected)
    return summary
