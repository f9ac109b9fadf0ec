"""Who was reported in each frame of a clip, without the points and skeletons."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats
from milliflow.results import Person, Position, Result


class Observation(NamedTuple):
    """What one frame's result said of one person."""

    id: int
    position: Position
    activity: str | None
    posture: str | None
    facing_rad: float | None
    """Anticlockwise from +x: `heading_rad` or, where that is null, the skeleton's own."""


@dataclass
class Timeline:
    time_s: list[float] = field(default_factory=list)
    people: list[list[Observation]] = field(default_factory=list)
    fall_times_s: list[float] = field(default_factory=list)
    long_lies: int = 0

    def add(self, result: Result) -> None:
        self.time_s.append(result.time_s)
        self.people.append(
            [
                Observation(p.id, p.position, p.activity, p.posture, _facing(p))
                for p in result.people
            ]
        )
        self.fall_times_s += [event.time_s for event in result.events if event.type == "fall"]
        self.long_lies += sum(event.type == "long_lie" for event in result.events)

    @property
    def ids(self) -> list[list[int]]:
        return [[person.id for person in present] for present in self.people]

    def tracks(self) -> dict[int, Floats]:
        """Each id's rows, (frames, 5): time in seconds, x, y, z in metres, and facing or NaN."""
        rows = defaultdict(list)
        for time_s, present in zip(self.time_s, self.people, strict=True):
            for person in present:
                rows[person.id].append((time_s, *person.position, person.facing_rad))
        return {key: np.array(track, float) for key, track in rows.items()}


def _facing(person: Person) -> float | None:
    if person.heading_rad is not None or person.joints is None:
        return person.heading_rad
    joints = person.joints
    left_x, left_y = (
        sum(joints[f"left_{name}"][k] - joints[f"right_{name}"][k] for name in ("shoulder", "hip"))
        for k in (0, 1)
    )
    return math.atan2(left_y, left_x) - math.pi / 2
