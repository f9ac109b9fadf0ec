"""No tracking: every point counts as one person's, as published benchmarks have it."""

import math

import numpy as np

from milliflow.arrays import Floats
from milliflow.config import Mount
from milliflow.tracking.tracker import TrackedPerson, Tracking

ORIGIN = np.array([0.0, 2.0, 0.0])
"""The position that the person is given."""


class WholeScene:
    """A `Tracker` that is certain of its one person."""

    def __init__(self) -> None:
        self._id, self._new = 0, True

    def update(self, cloud: Floats, elapsed_s: float, *, has_elevation: bool) -> Tracking:
        new, self._new = self._new, False
        self._id += new
        everything = np.ones(len(cloud), np.bool_)
        return Tracking([TrackedPerson(self._id, new, ORIGIN, np.zeros(3), everything, math.inf)])

    def level(self, pose: Mount) -> None:
        """It has no use for the floor."""

    def reset(self) -> None:
        self._new = True
