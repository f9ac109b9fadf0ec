"""No tracking: every point counts as one person's, as published benchmarks have it."""

import numpy as np

from milliflow.arrays import Floats
from milliflow.config import Config, Room
from milliflow.tracking.tracker import TrackedPerson, Tracker

ONE_PERSON = Config(room=Room(max_people=1))
"""The settings under which training follows the subject of a recording."""

ORIGIN = np.array([0.0, 2.0, 0.0])


class WholeScene:
    def __init__(self) -> None:
        self._id, self._new = 0, True

    def reset(self) -> None:
        self._new = True

    def resume(self, outage_s: float) -> None:
        self.reset()

    def update(self, cloud: Floats, elapsed_s: float) -> list[TrackedPerson]:
        new, self._new = self._new, False
        self._id += new
        return [TrackedPerson(self._id, new, ORIGIN, np.zeros(3), np.ones(len(cloud), np.bool_))]


def tracker_for(config: Config, *, whole_scene: bool) -> Tracker | WholeScene:
    return WholeScene() if whole_scene else Tracker(config)
