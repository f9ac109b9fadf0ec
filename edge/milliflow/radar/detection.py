"""Finding the cells that hold an echo, and placing each one between cells."""

import itertools
import math

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.config.radar import RadarSettings
from milliflow.jit import kernel
from milliflow.radar.grid import RANGE_OVERSAMPLING, Grid

TRAINING_CELLS = np.array(
    [
        offset
        for offset in itertools.product((-2, 0, 2), range(-12, 13, 4), range(-12, 13, 4))
        if offset[1:] != (0, 0)
    ]
)
"""(n, 3): offsets of the training cells. They reach past a body in angle, and are close in range
so that leakage raises the threshold."""
OFF_PEAK_SHIFT = 0.6
"""How much of the way to its echo a cell moves when it is not the peak."""


class Detector:
    """Ordered-statistic CFAR in three dimensions, with sidelobe rejection."""

    def __init__(self, grid: Grid, settings: RadarSettings) -> None:
        self._threshold = 10 ** (settings.threshold_db / 10)
        self._skirt = 10 ** (-settings.skirt_db / 10)
        index = np.arange(grid.shape[0])
        bins = np.abs(index[:, None] - index) / RANGE_OVERSAMPLING
        # Beyond its first sidelobes, the Hann window falls 18 dB an octave.
        self._falloff = (3 / np.maximum(bins, 3)) ** 6
        self._sidelobe = 10 ** (-settings.sidelobe_db / 20)
        axes = (grid.range, grid.tx, grid.rx)
        self._curvature = np.array([max(axis.curvature, 1e-6) for axis in axes])
        self._found = np.zeros((math.prod(grid.shape), 4), np.float32)

    def detect(self, power: Floats, noise: float, lost: tuple[float, float]) -> Floats:
        """(n, 4): fractional cell indices and power. The next call overwrites the array.

        `lost` is `Transform.lost`. A dead channel adds sidelobes in angle, as large as its share of
        the window, and any other missing sample adds them at every range.
        """
        strongest = power.reshape(len(power), -1).max(axis=1)
        nearby = (self._sidelobe + 2 * lost[0]) ** 2 * (self._falloff * strongest).max(axis=1)
        floor = np.maximum(nearby, self._threshold * noise + (3 * lost[1]) ** 2 * strongest.max())
        ranges = np.flatnonzero(strongest > floor)
        count = _detect(
            power, ranges, floor, noise, self._threshold, self._skirt, self._curvature, self._found
        )
        return self._found[:count]


@kernel()
def _detect(
    power: Floats,
    ranges: Ints,
    floor: Floats,
    noise: float,
    threshold: float,
    skirt: float,
    curvature: Floats,
    found: Floats,
) -> int:
    count = 0
    depth, width, height = power.shape
    for k in ranges:
        min_power = floor[k]
        for i in range(width):
            for j in range(height):
                cell = power[k, i, j]
                if cell <= min_power:
                    continue
                peak_power = _neighbourhood_peak(power, k, i, j)
                if cell < skirt * peak_power or not _clears_cfar(power, k, i, j, threshold):
                    continue
                here, peak = cell + noise, cell >= peak_power
                found[count, 0], found[count, 1], found[count, 2], found[count, 3] = k, i, j, cell
                if 0 < k < depth - 1:
                    low, high = power[k - 1, i, j] + noise, power[k + 1, i, j] + noise
                    found[count, 0] += _offset(low, here, high, curvature[0], peak)
                if 0 < i < width - 1:
                    low, high = power[k, i - 1, j] + noise, power[k, i + 1, j] + noise
                    found[count, 1] += _offset(low, here, high, curvature[1], peak)
                if 0 < j < height - 1:
                    low, high = power[k, i, j - 1] + noise, power[k, i, j + 1] + noise
                    found[count, 2] += _offset(low, here, high, curvature[2], peak)
                count += 1
    return count


@kernel(fastmath=True)
def _neighbourhood_peak(power: Floats, k: int, i: int, j: int) -> float:
    peak_power = power[k, i, j]
    for a in range(max(k - 1, 0), min(k + 2, power.shape[0])):
        for b in range(max(i - 1, 0), min(i + 2, power.shape[1])):
            for c in range(max(j - 1, 0), min(j + 2, power.shape[2])):
                peak_power = max(peak_power, power[a, b, c])
    return float(peak_power)


@kernel()
def _clears_cfar(power: Floats, k: int, i: int, j: int, threshold: float) -> bool:
    """Compare with the training cells' median, by counting instead of sorting."""
    limit = power[k, i, j] * math.log(2) / threshold
    votes = 0
    for n in range(len(TRAINING_CELLS)):
        a, b, c = k + TRAINING_CELLS[n, 0], i + TRAINING_CELLS[n, 1], j + TRAINING_CELLS[n, 2]
        if 0 <= a < power.shape[0] and 0 <= b < power.shape[1] and 0 <= c < power.shape[2]:
            votes += 1 if power[a, b, c] < limit else -1
    return votes >= 0


@kernel()
def _offset(low: float, here: float, high: float, curvature: float, peak: bool) -> float:
    """How far along one axis the echo lies, in cells.

    A peak goes to the top of the Gaussian through its neighbours. Any other cell moves up the
    slope, which draws the cells of one beam towards their common echo.
    """
    slope = math.log(high / low) / 2
    if peak:
        return slope / max(math.log(here / low * here / high), 1e-6)
    return OFF_PEAK_SHIFT * min(max(slope / curvature, -2.0), 2.0)
