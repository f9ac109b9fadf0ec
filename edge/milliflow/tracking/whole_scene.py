"""No tracking: every point counts as one person's, as published benchmarks have it."""

from collections.abc import Collection

import numpy as np

from milliflow.arrays import Floats
from milliflow.tracking.tracker import TrackedPerson, Tracking

ORIGIN = np.array([0.0, 2.0, 0.0])
"""The position that the person is given."""


class WholeScene:
    """Has the methods of `Tracker`."""

    def __init__(self) -> None:
        self._id, self._new = 0, True

    def reset(self) -> None:
        self._new = True

    def keep(self, ids: Collection[int]) -> None:
        """The one person is always kept."""

    def resume(self, outage_s: float) -> None:
        self.reset()

    def update(self, cloud: Floats, elapsed_s: float, *, has_elevation: bool = True) -> Tracking:
        new, self._new = self._new, False
        self._id += new
        everything = np.ones(len(cloud), np.bool_)
        return Tracking([TrackedPerson(self._id, new, ORIGIN, np.zeros(3), everything)])
