"""What a sensor gives: sweeps, frames of points, and faults.

Metres, seconds and radians. x is right, y forward and z up. Positive Doppler recedes.
"""

from dataclasses import dataclass

import numpy as np

from milliflow.arrays import Complexes, Floats
from milliflow.errors import InputError

MAX_POINTS = 100_000


@dataclass(frozen=True, eq=False)
class Frame:
    """One radar frame's points, in the sensor's axes. Arrays are stored as float32."""

    time_s: float | None
    """None where the source has no usable time."""
    xyz: Floats
    """(points, 3)."""
    intensity: Floats | None = None
    """(points,), on any scale."""
    doppler: Floats | None = None
    """(points,), in metres per second."""
    number: int | None = None
    """The source's own frame number."""
    clock_offset_s: float = 0.0
    """The sum of the wall clock's steps so far. `time_s - clock_offset_s` has no steps."""

    def __post_init__(self) -> None:
        xyz = np.ascontiguousarray(self.xyz, dtype=np.float32)
        if xyz.size == 0:
            xyz = xyz.reshape(0, 3)
        if xyz.ndim != 2 or xyz.shape[1] != 3:
            raise InputError(f"xyz must have shape (points, 3), not {xyz.shape}")
        if len(xyz) > MAX_POINTS:
            raise InputError(f"a frame has {len(xyz):,} points; the limit is {MAX_POINTS:,}")
        object.__setattr__(self, "xyz", xyz)
        object.__setattr__(self, "time_s", None if self.time_s is None else float(self.time_s))
        object.__setattr__(self, "number", None if self.number is None else int(self.number))
        for name in ("intensity", "doppler"):
            if getattr(self, name) is None:
                continue
            values = np.ascontiguousarray(getattr(self, name), dtype=np.float32)
            if values.shape != (len(xyz),):
                raise InputError(f"{name} must have shape ({len(xyz)},), not {values.shape}")
            object.__setattr__(self, name, values)


@dataclass(frozen=True, eq=False)
class SweepLayout:
    """A stepped-frequency radar's tones and antennas. Positions are in the board's axes."""

    freqs_hz: Floats
    """(tones,)."""
    tx_xyz_m: Floats
    """(tx, 3)."""
    rx_xyz_m: Floats
    """(rx, 3)."""


@dataclass(frozen=True, eq=False)
class Sweep:
    """One raw measurement. The sweeps of a stream share one layout object."""

    time_s: float | None
    iq: Complexes
    """(tx, rx, tones)."""
    layout: SweepLayout
    number: int | None = None
    clock_offset_s: float = 0.0
    """As for a `Frame`."""


@dataclass(frozen=True)
class Fault:
    """A live sensor has stopped giving usable data."""

    time_s: float
    cause: str


Reading = Frame | Sweep | Fault
