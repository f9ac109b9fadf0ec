"""Telling a fan from a person."""

import math

import numpy as np

from milliflow.arrays import Floats
from milliflow.jit import kernel
from milliflow.tracking.clusters import Measurement

FRAMES = 80
"""How many of a track's latest frames are judged."""

_BUSY = 0.7
_WANDER_M, _DEPTH_M = 0.06, 0.11
_BLADES_MPS = 0.4
_MEMORY = 0.3


class Whirr:
    """A fan is small in range, fast, and never stops, and one frame of it says nothing of the next.

    Someone who exercises on the spot fails the last test, and someone who fidgets is too slow.
    """

    def __init__(self) -> None:
        self._shares, self._count = np.zeros((FRAMES, len(Measurement._fields))), 0

    def add(self, share: Measurement) -> None:
        self._shares[self._count % FRAMES] = share
        self._count += 1

    @property
    def is_steady(self) -> bool:
        if self._count < FRAMES or self._count % 10:
            return False
        rows = np.roll(self._shares, -self._count, 0)
        seen = Measurement(*rows[Measurement(*rows.T).motion >= 0.5].T)
        return (
            np.size(seen.motion) > _BUSY * FRAMES
            and float(np.std(seen.range_m)) < _WANDER_M
            and float(np.mean(seen.depth_m)) < _DEPTH_M
            and float(np.mean(seen.speed_mps)) > _BLADES_MPS
            and _memory(np.array(seen)) < _MEMORY
        )


@kernel()
def _memory(series: Floats) -> float:
    """The strongest correlation of any row with itself one or two frames later."""
    strongest = 0.0
    for row in series:
        mean, power = row.mean(), row.var() * len(row) + 1e-12
        for lag in (1, 2):
            total = 0.0
            for i in range(lag, len(row)):
                total += (row[i] - mean) * (row[i - lag] - mean)
            strongest = max(strongest, math.fabs(total) / power)
    return strongest
