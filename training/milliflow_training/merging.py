"""Merging all of a stream's frames at once, as `milliflow.preprocess.merging` does one by one."""

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.preprocess.merging import merge_size


class MergedFrames:
    """Frames `frame_s` apart, merged a whole number at a time towards `period_s`.

    Frame t has the number `number[t]` and the points `offsets[t]:offsets[t + 1]`, before and after.
    """

    def __init__(self, number: Ints, offsets: Ints, frame_s: float, period_s: float) -> None:
        self.size = merge_size(period_s, frame_s)
        self.step_s = self.size * frame_s
        self.number, self._first, self._counts = np.unique(
            number // self.size, return_index=True, return_counts=True
        )
        self.offsets: Ints = offsets[np.r_[self._first, len(number)]]

    @property
    def point_numbers(self) -> Ints:
        """(points,): the number of each point's merged frame."""
        return np.repeat(self.number, np.diff(self.offsets))

    def mean(self, values: Floats) -> Floats:
        """The mean over each merged frame, of values with a row for each of the source's frames."""
        sums = np.add.reduceat(values, self._first)
        return np.asarray((sums.T / self._counts).T, values.dtype)
