"""Removing the echoes of things that stand still, cell by cell."""

import math

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.config.radar import RadarSettings
from milliflow.jit import kernel

JITTER = 10 ** (-35 / 10)
"""The share of a fixed echo's power by which it may vary from sweep to sweep."""
PRIOR = 2.0
"""The weight, per sweep, of the prior that a cell holds no clutter. Steady cells outweigh it."""
CHANGE_RATIO = 10.0
"""The room has changed where a cell's squared deviation is this many times its variance."""

_NOISE_SAMPLES = 1000
# Keeps the weights of noiseless sweeps within float32.
_LEAST_NOISE = 1e-24


class ClutterFilter:
    """Write a sweep's cells into `cells`, then call `apply` to get `power` and `noise`."""

    def __init__(self, shape: tuple[int, int, int], settings: RadarSettings) -> None:
        self._settings = settings
        size = math.prod(shape)
        self.cells = np.zeros((2, size), np.float32)
        """(2, cells): the real and imaginary parts, flattened."""
        self.power = np.zeros(shape, np.float32)
        """(range, tx, rx): the power that is left after the background is subtracted."""
        self.noise = _LEAST_NOISE
        self._previous = np.zeros_like(self.cells)
        self._mean = np.zeros_like(self.cells)
        self._weight = np.zeros(size, np.float32)
        self._last_step = np.zeros(size, np.float32)
        self._seen = self._averaged = 0
        sampled = np.random.default_rng(0).choice(size, min(size, _NOISE_SAMPLES), replace=False)
        self.probes = np.sort(sampled)
        """The flat indices of the cells from which the noise is estimated."""

    @property
    def fixed(self) -> bool:
        """Whether the background is an empty room that has been learnt, and changes no more."""
        return self._settings.clutter == "empty_room" and self._seen >= self._settings.empty_sweeps

    def restart_mean(self) -> None:
        """Leave the sweeps so far out of the empty room's mean, without waiting for more."""
        self._averaged = 0

    def reset(self) -> None:
        self._seen = self._averaged = 0
        self._mean[:] = 0
        self._weight[:] = 0
        self._last_step[:] = 0

    def apply(self) -> bool:
        """Update the background. False means that this sweep gives no heat map."""
        self._seen += 1
        mode, power = self._settings.clutter, self.power.reshape(-1)
        if mode in ("adaptive", "difference"):
            has_output = self._seen > 1 and self._compare_with_previous(power)
            self.cells, self._previous = self._previous, self.cells
            return has_output
        if mode == "empty_room" and self._seen <= self._settings.empty_sweeps:
            self._averaged += 1
            self._mean += (self.cells - self._mean) / np.float32(self._averaged)
            return False
        self.noise = max(_noise(self.cells, self._mean, self.probes), _LEAST_NOISE)
        _subtract(self.cells, self._mean, power)
        return True

    def _compare_with_previous(self, power: Floats) -> bool:
        step_noise = _noise(self.cells, self._previous, self.probes)
        if step_noise == 0:  # A repeated sweep would make every cell look steady.
            return False
        if self._settings.clutter == "difference":
            self.noise = max(step_noise, _LEAST_NOISE)
            _subtract(self.cells, self._previous, power)
        else:
            self.noise = max(step_noise / 2, _LEAST_NOISE)
            memory = self._settings.memory_sweeps
            prior = PRIOR * min(self._seen, memory)
            state = (self._previous, self._mean, self._weight, self._last_step)
            _adapt(self.cells, *state, self.noise, 1 - 1 / memory, prior, power)
        return True


@kernel()
def _noise(cells: Floats, other: Floats, probes: Ints) -> float:
    """The mean noise power in the difference, from the median, which echoes hardly move."""
    powers = np.empty(len(probes), np.float32)
    for i, cell in enumerate(probes):
        powers[i] = (cells[0, cell] - other[0, cell]) ** 2 + (cells[1, cell] - other[1, cell]) ** 2
    return float(np.median(powers)) / math.log(2)


@kernel(fastmath=True)
def _subtract(cells: Floats, background: Floats, power: Floats) -> None:
    for i in range(len(power)):
        x, y, fixed_x, fixed_y = cells[0, i], cells[1, i], background[0, i], background[1, i]
        change = (x - fixed_x) ** 2 + (y - fixed_y) ** 2
        change -= np.float32(JITTER) * (fixed_x * fixed_x + fixed_y * fixed_y)
        # A change much larger than what is there now is something that has left.
        power[i] = change if 0 < change < np.float32(4) * (x * x + y * y) else np.float32(0)


@kernel(fastmath=True)
def _adapt(
    cells: Floats,
    previous: Floats,
    mean: Floats,
    weight: Floats,
    last_step: Floats,
    noise: float,
    decay: float,
    prior: float,
    power: Floats,
) -> None:
    """Subtract a running mean that weights each sweep by the inverse of the cell's recent variance.

    A millimetre of motion turns an echo's phase, so a moving target gets almost no weight and
    leaves no trail, while two steady sweeps are enough to learn the background behind it.
    """
    floor, slow, fast = np.float32(noise), np.float32(decay), np.float32(0.5)
    for i in range(len(power)):
        x, y = cells[0, i], cells[1, i]
        cell_power = x * x + y * y
        step = (x - previous[0, i]) ** 2 + (y - previous[1, i]) ** 2
        deviation_x, deviation_y = x - mean[0, i], y - mean[1, i]
        deviation = deviation_x * deviation_x + deviation_y * deviation_y
        # Use two steps, since a moving target's phase can turn a whole cycle in one.
        variance = max(step, last_step[i]) + floor + np.float32(JITTER) * cell_power
        last_step[i] = step
        sample_weight = np.float32(1) / variance
        changed = deviation > np.float32(CHANGE_RATIO) * variance
        total = weight[i] * (fast if changed else slow) + sample_weight
        mean_x, mean_y = (
            mean[0, i] + sample_weight / total * deviation_x,
            mean[1, i] + sample_weight / total * deviation_y,
        )
        weight[i], mean[0, i], mean[1, i] = total, mean_x, mean_y
        # Shrink the background towards zero where the cell has never been steady.
        share = total * cell_power / (total * cell_power + np.float32(prior))
        fixed_x, fixed_y = share * mean_x, share * mean_y
        change = (x - fixed_x) ** 2 + (y - fixed_y) ** 2
        change -= np.float32(JITTER) * (fixed_x * fixed_x + fixed_y * fixed_y)
        power[i] = change if 0 < change < np.float32(4) * cell_power else np.float32(0)
