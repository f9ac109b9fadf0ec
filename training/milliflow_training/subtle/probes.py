"""Inputs to check an exported S'More graph on."""

import numpy as np

from milliflow.arrays import Floats
from milliflow.subtle.grid import Grid
from milliflow_training.subtle.samples import sample
from milliflow_training.subtle.simulator import simulate

WINDOWS = 12
GOLDEN_WINDOWS = 4


def probe_windows(grid: Grid) -> dict[str, Floats]:
    """Simulated vehicles, so that a bundle holds no recorded data, and one empty grid."""
    rng = np.random.default_rng(0)
    samples = [sample(simulate(number), grid, rng, augment=False) for number in range(WINDOWS)]
    occupancy = np.array([item.occupancy for item in samples], np.float32)
    occupancy[-1] = 0
    return {"occupancy": occupancy, "stretch": np.array([s.stretch for s in samples], np.float32)}
