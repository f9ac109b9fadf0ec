"""Telling moving points from furniture, with or without Doppler."""

import math

import numpy as np

from milliflow.arrays import Floats
from milliflow.jit import kernel
from milliflow.preprocess.points import DOPPLER

_CELL_M = 0.12
_CELLS = (64, 128, 32)  # The grid wraps round, so its memory is fixed whatever the room.
_MEMORY_S = 3.0
_MOVING_MPS = 0.1
_STATIC_SHARE = 0.6  # A place that gives a point this often holds something that stays put.
_HISTORY_S = 2.0
_SLOW_WEIGHT = 0.3  # A point in a new place says less when its Doppler denies the motion.


class ClutterMap:
    """Remembers how often each place has lately returned a point that had no speed."""

    def __init__(self) -> None:
        self._cells = np.empty((*_CELLS, 2))
        self.reset()

    def reset(self) -> None:
        self._cells.fill(0.0)
        self._frames = 0.0
        self._clock_s = 0.0

    def motion(self, cloud: Floats, elapsed_s: float) -> Floats:
        """Learn from a cloud, and give each point's evidence of motion, from 0 (static) to 1."""
        self._clock_s += elapsed_s
        self._frames *= math.exp(-elapsed_s / _MEMORY_S)
        motion = _weigh(cloud, self._cells, self._clock_s, self._frames)
        _learn(cloud, self._cells, self._clock_s)
        self._frames += 1.0
        return motion


@kernel()
def _hits(cell: Floats, clock_s: float) -> float:
    """A cell holds its count of hits and the time of the last, and decays when it is read."""
    return float(cell[0] * math.exp((cell[1] - clock_s) / _MEMORY_S)) if cell[0] else 0.0


@kernel()
def _weigh(cloud: Floats, cells: Floats, clock_s: float, frames: float) -> Floats:
    motion = np.ones(len(cloud))
    for i in range(len(cloud)):
        if abs(cloud[i, DOPPLER]) > _MOVING_MPS:
            continue
        x = math.floor(cloud[i, 0] / _CELL_M) % _CELLS[0]
        y = math.floor(cloud[i, 1] / _CELL_M) % _CELLS[1]
        z = math.floor(cloud[i, 2] / _CELL_M) % _CELLS[2]
        share = _hits(cells[x, y, z], clock_s) / (frames + 0.5)
        motion[i] = max(0.0, 1 - share / _STATIC_SHARE) ** 2
        if not math.isnan(cloud[i, DOPPLER]):
            # Only a place that is plainly new outweighs a Doppler of zero, or reflectors that
            # flicker would add up to a person. Every place is new until there is some history.
            history = min(clock_s / _HISTORY_S, 1.0) ** 2
            motion[i] = _SLOW_WEIGHT * history * motion[i] ** 4
    return motion


@kernel()
def _learn(cloud: Floats, cells: Floats, clock_s: float) -> None:
    for i in range(len(cloud)):
        if abs(cloud[i, DOPPLER]) > _MOVING_MPS:
            continue
        # Mark the eight nearest cells, so that jitter across a boundary is not taken for motion.
        x0 = math.floor(cloud[i, 0] / _CELL_M - 0.5)
        y0 = math.floor(cloud[i, 1] / _CELL_M - 0.5)
        z0 = math.floor(cloud[i, 2] / _CELL_M - 0.5)
        for x in range(x0, x0 + 2):
            for y in range(y0, y0 + 2):
                for z in range(z0, z0 + 2):
                    cell = cells[x % _CELLS[0], y % _CELLS[1], z % _CELLS[2]]
                    if cell[1] != clock_s:
                        cell[0], cell[1] = _hits(cell, clock_s) + 1, clock_s
