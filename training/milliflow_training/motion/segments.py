"""A stretch of labelled motion, and how activity names map to one model's classes."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from milliflow.arrays import Bools, Floats, Ints
from milliflow.body.skeleton import mirrored
from milliflow.results import UNKNOWN_ACTIVITY
from milliflow_training.motion.geometry import UNLABELLED


@dataclass(frozen=True, eq=False)
class Segment:
    """Motion from one source. Each label is one value, or one per frame."""

    joints: Floats
    """(frames, 14, 3) in metres at 30 Hz, with the floor at z = 0."""
    activity: Ints | int
    """Indices into the classes, or `UNLABELLED`."""
    seated: Bools | bool = False
    falling: Bools | bool = False
    walking: Bools | bool = False
    """Where the path may be bent, because the person is walking or running."""


class ActivityLabels:
    """Class indices for a model's classes. Motion that is none of them is `unknown`."""

    def __init__(self, classes: Sequence[str]) -> None:
        self._index = {name: index for index, name in enumerate(classes)}
        self.unknown = self._index.get(UNKNOWN_ACTIVITY, UNLABELLED)
        self.mirrored = np.array([*(self._index.get(mirrored(c), UNLABELLED) for c in classes), -1])
        """Maps a label, `UNLABELLED` too, to the label of its mirror image."""

    def of(self, name: str) -> int:
        """The label of motion that is `name`."""
        if name == "run" and name not in self._index:
            return self.like("walk")
        return self._index.get(name, self.unknown)

    def like(self, *names: str) -> int:
        """The label of motion that only resembles `names`, on either side of the body."""
        sided = (side + name for name in names for side in ("", "left_", "right_"))
        return UNLABELLED if any(name in self._index for name in sided) else self.unknown
