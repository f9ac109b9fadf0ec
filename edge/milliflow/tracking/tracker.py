"""What a tracker gives. It says what the last few seconds show, and `room` decides who is there."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

from milliflow.arrays import Bools, Floats
from milliflow.config import Mount


class Scan(NamedTuple):
    """What a tracker is given of one frame."""

    cloud: Floats
    """(points, 5)."""
    elapsed_s: float
    """Since the frame before."""
    has_elevation: bool
    restart: bool = False
    """Whether every track ends before it. Ids are not used again."""


class TrackedPerson(NamedTuple):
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

    @property
    def speed_mps(self) -> float:
        return math.hypot(*self.velocity.tolist())


class Tracking(NamedTuple):
    """What a tracker makes of one frame."""

    people: list[TrackedPerson]
    crowded: bool = False
    """Whether there is a further body, which the limit on tracks leaves out."""


class Tracker(Protocol):
    def update(self, scans: Sequence[Scan]) -> list[Tracking]:
        """Take the next frames. The outcome does not depend on how many come at once."""

    def level(self, pose: Mount) -> None:
        """Take the radar's true tilt and height, with 0 for an unknown height. The axes stay."""
