"""The cells of range and direction that a sweep is searched in."""

import math
from dataclasses import dataclass

import numpy as np

from milliflow.arrays import Floats
from milliflow.config.radar import RadarSettings
from milliflow.errors import InputError
from milliflow.frames import SweepLayout
from milliflow.radar.layout import tx_axis, unambiguous_range_m, wavelength_m

RANGE_OVERSAMPLING = 1.5
ANGLE_OVERSAMPLING = 1.75
MAX_CELLS = 4_000_000

# An echo just outside the room must be seen whole, or its sidelobes would look like targets.
_MARGIN_CELLS = 4
_MARGIN_M = 0.24
_ANGLE_KAISER_BETA = 3.8


@dataclass(frozen=True, eq=False)
class Axis:
    """One dimension of the heat map, with the transform that leads to it."""

    cells: Floats
    """(cells,), evenly spaced: metres of range, or a direction cosine."""
    step: float
    window: Floats
    """(samples,), summing to 1."""
    phase: Floats
    """(samples,): the transform turns each sample by this many radians per unit of `cells`."""

    @property
    def curvature(self) -> float:
        """How sharply a lone echo falls: its log power is -curvature * cells_away**2 / 2."""
        centred = self.phase - self.window @ self.phase
        return float(-2 * np.log(abs(self.window @ np.exp(1j * centred * self.step)) ** 2))


@dataclass(frozen=True, eq=False)
class Grid:
    """The heat map's axes: range, then direction along the Tx line, then along the Rx line."""

    range: Axis
    tx: Axis
    rx: Axis
    limits_m: tuple[float, float]
    """The ranges at which a point may lie."""
    along: int
    """The board axis of the Tx line."""
    middles_m: Floats
    """(2, 3): the middle of the Tx line and of the Rx line, in the board's axes."""

    @classmethod
    def fit(cls, layout: SweepLayout, settings: RadarSettings) -> "Grid":
        along, wavelength = tx_axis(layout), wavelength_m(layout)
        limits = _range_limits(layout, settings)
        grid = cls(
            _range_axis(layout, limits),
            _angle_axis(layout.tx_xyz_m[:, along], wavelength),
            _angle_axis(layout.rx_xyz_m[:, 1 - along], wavelength),
            limits,
            along,
            np.array([(at.min(0) + at.max(0)) / 2 for at in (layout.tx_xyz_m, layout.rx_xyz_m)]),
        )
        if math.prod(grid.shape) > MAX_CELLS:
            raise InputError(
                f"this sweep and room need {math.prod(grid.shape):,} cells; the limit is "
                f"{MAX_CELLS:,}. Narrow radar.y_m, or use fewer antennas"
            )
        return grid

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.range.cells), len(self.tx.cells), len(self.rx.cells)

    def positions(self, cells: Floats) -> Floats:
        """Place fractional cell indices, (n, 3), in the sensor's axes; NaN behind the board."""
        axes = (self.range, self.tx, self.rx)
        distance, u, v = (axis.cells[0] + axis.step * cells[:, i] for i, axis in enumerate(axes))
        along, (tx, rx) = self.along, self.middles_m
        # Each line sees its angle from its own middle; range is from halfway between the two.
        centre = (tx + rx) / 2
        a, b = tx[along] + distance * u, rx[1 - along] + distance * v
        x, z = (b, a) if along else (a, b)
        depth = distance**2 - (x - centre[0]) ** 2 - (z - centre[1]) ** 2
        possible = (depth > 0) & (distance >= self.limits_m[0]) & (distance <= self.limits_m[1])
        return np.column_stack([x, centre[2] + np.sqrt(np.where(possible, depth, np.nan)), z])


def check_depth(layout: SweepLayout, depth_m: float, setting: str) -> None:
    """Raise if the depth that `setting` asks for is beyond the sweep's unambiguous range."""
    if depth_m > unambiguous_range_m(layout):
        raise InputError(f"the room is {depth_m:g} m deep, but {_reach(layout)}, or trim {setting}")


def _reach(layout: SweepLayout) -> str:
    return (
        f"this sweep's unambiguous range is {unambiguous_range_m(layout):.2f} m, and farther "
        "echoes wrap round. Sweep more tones or a narrower band"
    )


def _range_limits(layout: SweepLayout, settings: RadarSettings) -> tuple[float, float]:
    box, wrap = np.array(settings.box_m), unambiguous_range_m(layout)
    if settings.y_m is not None:
        check_depth(layout, settings.y_m[1], "radar.y_m")
    near = max(math.hypot(*np.clip(0, box[:, 0], box[:, 1])), settings.leakage_m)
    far = min(math.hypot(*np.abs(box).max(axis=1)), wrap - settings.leakage_m)
    if near >= far:
        raise InputError(f"no part of the room is clear of leakage and in reach: {_reach(layout)}")
    return near, far


def _range_axis(layout: SweepLayout, limits: tuple[float, float]) -> Axis:
    tones, wrap = len(layout.freqs_hz), unambiguous_range_m(layout)
    step = wrap / tones / RANGE_OVERSAMPLING
    first, last = math.floor(limits[0] / step), math.ceil(limits[1] / step)
    margin = max(_MARGIN_CELLS, math.ceil(_MARGIN_M / step))
    cells = np.arange(first - margin, last + margin + 1) * step
    window = np.hanning(tones + 2)[1:-1]
    direction = np.sign(layout.freqs_hz[-1] - layout.freqs_hz[0])
    phase = direction * 2 * np.pi / wrap * (np.arange(tones) - (tones - 1) / 2)
    return Axis(cells, step, window / window.sum(), phase)


def _angle_axis(places_m: Floats, wavelength: float) -> Axis:
    if len(places_m) == 1:
        return Axis(np.zeros(1), 1.0, np.ones(1), np.zeros(1))
    offsets = places_m - (places_m.max() + places_m.min()) / 2
    pitch = float(np.median(np.diff(np.sort(offsets))))
    aperture = float(np.ptp(offsets)) + pitch
    step = wavelength / aperture / ANGLE_OVERSAMPLING
    # A sparse line has grating lobes, so only the directions nearest to boresight are searched.
    half = math.ceil(min(1.0, wavelength / pitch / 2) / step)
    window = np.i0(_ANGLE_KAISER_BETA * np.sqrt(1 - (2 * offsets / aperture) ** 2))
    phase = -2 * np.pi * offsets / wavelength
    return Axis(np.arange(-half, half + 1) * step, step, window / window.sum(), phase)
