"""No tracking: every point counts as one person's, as published benchmarks have it."""

import math
from collections.abc import Sequence

import numpy as np

from milliflow.config import Mount
from milliflow.tracking.tracker import Scan, TrackedPerson, Tracking

ORIGIN = np.array([0.0, 2.0, 0.0])
"""The position that the person is given."""


class WholeScene:
    """A `Tracker` that is certain of its one person."""

    def __init__(self) -> None:
        self._id = 0

    def update(self, scans: Sequence[Scan]) -> list[Tracking]:
        return [Tracking([self._person(scan)]) for scan in scans]

    def level(self, pose: Mount) -> None:
        """It has no use for the floor."""

    def _person(self, scan: Scan) -> TrackedPerson:
        new = scan.restart or not self._id
        self._id += new
        everything = np.ones(len(scan.cloud), np.bool_)
        return TrackedPerson(self._id, new, ORIGIN, np.zeros(3), everything, math.inf)
