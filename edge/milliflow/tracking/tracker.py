"""What a tracker gives. It says what the last few seconds show, and `room` decides who is there."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

from milliflow.arrays import Bools, Floats
from milliflow.config import Mount


@dataclass(frozen=True)
class TrackedPerson:
    """One frame of a track of something that looks like a body."""

    id: int
    new: bool
    """Whether this begins a track, so that nothing known of an earlier one applies."""
    position: Floats
    """(3,), in metres: the middle of the trunk, at the mean height of their points."""
    velocity: Floats
    """(3,), in metres a second."""
    members: Bools
    """(points,): which of the cloud's points are theirs."""
    evidence: float = 0.0
    """What this frame adds to the log odds of a person. A clear body gains 1 to 5 a second."""
    unseen_s: float = 0.0
    """Since its last detection."""


class Tracking(NamedTuple):
    """What a tracker makes of one frame."""

    people: list[TrackedPerson]
    crowded: bool = False
    """Whether there is a further body, which the limit on tracks leaves out."""


class Tracker(Protocol):
    def update(self, cloud: Floats, elapsed_s: float, *, has_elevation: bool) -> Tracking:
        """Take the next cloud, (points, 5), `elapsed_s` after the last."""

    def level(self, pose: Mount) -> None:
        """Take the radar's true tilt and height, with 0 for an unknown height. The axes stay."""

    def reset(self) -> None:
        """End every track. Ids are not used again."""
