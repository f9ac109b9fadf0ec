"""The range and angle transforms, as real matrix products on preallocated buffers.

Matrix products beat FFTs here: only the cells inside the room are computed, at any spacing, with
the windows folded in.
"""

import math

import numpy as np

from milliflow.arrays import Bools, Complexes, Floats
from milliflow.jit import kernel
from milliflow.radar.grid import Axis, Grid

# Samples are scaled so that the first sweep is near 1. Beyond this, float32 powers would overflow.
_LARGEST_SAMPLE = 1e12
# Every working antenna receives the leakage, so one with this share of the usual amplitude is dead.
_DEAD_RATIO = 0.1
_PROBED_TONES = 4


class Transform:
    """Turns samples into complex cells: call `load`, `ranges` and `angles` in turn."""

    def __init__(self, grid: Grid, calibration: Complexes, range_offset_m: float) -> None:
        tx, rx, tones = calibration.shape
        ranges, across, down = grid.shape
        offset = np.exp(1j * grid.range.phase * range_offset_m)
        self._factors = (calibration * offset).astype(np.complex64).reshape(tx * rx, tones)
        self._uncalibrated = bool((self._factors == 1).all())
        self._scale = 0.0
        self._windows = np.outer(grid.tx.window, grid.rx.window).ravel(), grid.range.window
        self._usable = np.ones((tx * rx, tones), np.bool_)
        self._never_valid = np.ones_like(self._usable)
        self._antennas = (tx, rx)
        self.admitted = False
        """Whether the last sweep gave any sample its first good value."""
        self.lost = (0.0, 0.0)
        """The shares of the window that the last sweep lacked: whole channels, and the rest."""
        self._samples = np.zeros((tx * rx, tones), np.complex64)
        self._calibrated = np.zeros_like(self._samples)
        self._folded = np.zeros((2, tx * rx, tones), np.float32)
        self._profiles = np.zeros((ranges, 2 * tx, rx), np.float32)
        self._tx_beams = np.zeros((ranges, 2 * across, rx), np.float32)
        self._range_matrix = _folded_matrix(grid.range)
        self._tx_matrix = _real_matrix(grid.tx).swapaxes(0, 1).reshape(2 * across, 2 * tx)
        self._rx_matrix = _real_matrix(grid.rx).swapaxes(1, 2).copy()
        self._rows = (2, ranges * across, down)

    def reset(self) -> None:
        self._scale = 0.0
        self._samples[:] = 0
        self._never_valid[:] = True

    def load(self, iq: Complexes, *, admit: bool = True) -> bool:
        """Take a sweep, unless most of it is NaN, infinite or zero.

        A sample like that keeps its last good value, so a failing channel shows no motion.
        Without `admit`, a sample that has never been good stays out: the background lacks it.
        """
        wide = iq.dtype.itemsize > 8
        iq = np.ascontiguousarray(iq, np.complex128 if wide else np.complex64)
        iq = iq.reshape(self._samples.shape)
        scale = self._scale or _unit_scale(iq)
        _copy_valid(iq.view(iq.real.dtype), scale, self._samples.view(np.float32), self._usable)
        good = np.count_nonzero(self._usable)
        if 2 * good < iq.size:
            return False
        self._scale = scale
        self.admitted = False
        if self._never_valid.any():
            if admit:
                self.admitted = bool((self._never_valid & self._usable).any())
                self._never_valid &= ~self._usable
            self._usable &= ~self._never_valid
            self._samples[self._never_valid] = 0
        samples = self._samples
        if not self._uncalibrated:
            samples = np.multiply(samples, self._factors, out=self._calibrated)
        self.lost = self._lost_shares(samples)
        _fold(samples, self._folded)
        return True

    def ranges(self) -> None:
        folded = self._folded.reshape(-1, self._folded.shape[-1])
        np.matmul(self._range_matrix, folded.T, out=self._profiles.reshape(-1, len(folded)))

    def angles(self, out: Floats) -> None:
        """Write the cells' real and imaginary planes, (2, *grid.shape)."""
        np.matmul(self._tx_matrix, self._profiles, out=self._tx_beams)
        beams = self._tx_beams.reshape(self._rows[1], -1)
        np.matmul(beams, self._rx_matrix, out=out.reshape(self._rows))

    def _lost_shares(self, samples: Complexes) -> tuple[float, float]:
        channels, tones = self._windows
        dead = _dead_channels(samples, *self._antennas)
        if self._usable.all():
            return float(channels[dead].sum()), 0.0
        dead |= ~self._usable.any(axis=1)
        lost = channels * (~self._usable @ tones)
        return float(channels[dead].sum()), float(lost[~dead].sum())


def _unit_scale(iq: Complexes) -> float:
    """The power of two that brings a typical sample near 1, which changes no mantissa."""
    sizes = np.abs(iq[np.isfinite(iq) & (iq != 0)])
    return math.ldexp(1.0, -max(math.frexp(np.median(sizes))[1], -1000)) if sizes.size else 1.0


def _real_matrix(axis: Axis) -> Floats:
    """(2, cells, 2 * samples): from stacked real and imaginary samples to each plane."""
    steering = axis.window * np.exp(1j * np.outer(axis.cells, axis.phase))
    planes = [np.hstack([steering.real, -steering.imag]), np.hstack([steering.imag, steering.real])]
    return np.array(planes, np.float32)


def _folded_matrix(axis: Axis) -> Floats:
    """(cells, tones): cosines for the sums that `_fold` makes, then sines for the differences."""
    steering = axis.window * np.exp(1j * np.outer(axis.cells, axis.phase))
    pairs = len(axis.window) // 2
    columns = [steering.real[:, : len(axis.window) - pairs], steering.imag[:, :pairs]]
    return np.hstack(columns).astype(np.float32)


@kernel()
def _copy_valid(iq: Floats, scale: float, samples: Floats, good: Bools) -> None:
    """Copy the good samples, whose parts are interleaved, and mark them."""
    for channel in range(len(iq)):
        given, kept = iq[channel], samples[channel]
        for tone in range(len(given) // 2):
            real, imag = (
                np.float32(given[2 * tone] * scale),
                np.float32(given[2 * tone + 1] * scale),
            )
            size = abs(real) + abs(imag)
            usable = (size > 0) & (size < np.float32(_LARGEST_SAMPLE))
            kept[2 * tone] = real if usable else kept[2 * tone]
            kept[2 * tone + 1] = imag if usable else kept[2 * tone + 1]
            good[channel, tone] = usable


@kernel()
def _dead_channels(samples: Complexes, tx: int, rx: int) -> Bools:
    """(tx * rx,): the channels of the antennas that give only noise, or that calibration zeroes."""
    tones = samples.shape[1]
    by_tx, by_rx = np.zeros(tx), np.zeros(rx)
    for channel in range(tx * rx):
        for probe in range(_PROBED_TONES):
            sample = samples[channel, (2 * probe + 1) * tones // (2 * _PROBED_TONES)]
            size = abs(sample.real) + abs(sample.imag)
            by_tx[channel // rx] += size
            by_rx[channel % rx] += size
    least = _DEAD_RATIO * by_tx.sum()
    faint = np.empty(tx * rx, np.bool_)
    for channel in range(tx * rx):
        faint[channel] = by_tx[channel // rx] * tx < least or by_rx[channel % rx] * rx < least
    return faint


@kernel(fastmath=True)
def _fold(samples: Complexes, folded: Floats) -> None:
    """Pair the tones about the band's middle, which makes the range matrix real and halves it."""
    tones = samples.shape[1]
    pairs = tones // 2
    for channel in range(len(samples)):
        low, high = samples[channel], samples[channel, ::-1]
        real, imag = folded[0, channel], folded[1, channel]
        odd_real, odd_imag = real[tones - pairs :], imag[tones - pairs :]
        real[pairs], imag[pairs] = low[pairs].real, low[pairs].imag
        for tone in range(pairs):
            real[tone] = low[tone].real + high[tone].real
            imag[tone] = low[tone].imag + high[tone].imag
            odd_real[tone] = high[tone].imag - low[tone].imag
            odd_imag[tone] = low[tone].real - high[tone].real
