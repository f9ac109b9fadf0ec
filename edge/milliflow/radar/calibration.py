"""Per-channel calibration: the complex factors that make a board's channels agree."""

from pathlib import Path
from typing import Annotated, Literal, NamedTuple

import numpy as np
from pydantic import Field

from milliflow.arrays import Complexes, Floats
from milliflow.config.radar import RadarSettings
from milliflow.errors import InputError
from milliflow.frames import SweepLayout
from milliflow.radar.layout import LIGHT_M_S, check_layout, check_samples, swap_axes
from milliflow.schema import Strict, check_format_version, read_toml, validate

FORMAT_VERSION = 1

_SAME_PLACE_M = 1e-4
_SAME_TONE_HZ = 1e5

_Places = list[tuple[float, float, float]]


class MeasuredSweep(Strict):
    """The sweep that a calibration holds for."""

    start_hz: float
    stop_hz: float
    tones: int
    tx_xyz_m: _Places
    rx_xyz_m: _Places

    @classmethod
    def of(cls, layout: SweepLayout) -> "MeasuredSweep":
        return cls(
            start_hz=float(layout.freqs_hz[0]),
            stop_hz=float(layout.freqs_hz[-1]),
            tones=len(layout.freqs_hz),
            tx_xyz_m=layout.tx_xyz_m.tolist(),
            rx_xyz_m=layout.rx_xyz_m.tolist(),
        )

    def difference(self, other: "MeasuredSweep") -> str | None:
        """How this sweep differs from `other`, as words that follow "made for", or None."""
        shift_hz = max(abs(self.start_hz - other.start_hz), abs(self.stop_hz - other.stop_hz))
        if self.tones != other.tones or shift_hz > _SAME_TONE_HZ:
            return f"another sweep: {self._band}, not {other._band}"
        if self._antennas != other._antennas:
            return f"another antenna layout: {self._antennas}, not {other._antennas}"
        moved_m = np.subtract(self.tx_xyz_m + self.rx_xyz_m, other.tx_xyz_m + other.rx_xyz_m)
        if np.abs(moved_m).max() > _SAME_PLACE_M:
            return "another antenna layout: as many antennas, but in other places or another order"
        return None

    @property
    def _band(self) -> str:
        return f"{self.tones} tones from {self.start_hz / 1e9:g} to {self.stop_hz / 1e9:g} GHz"

    @property
    def _antennas(self) -> str:
        return f"{len(self.tx_xyz_m)} Tx and {len(self.rx_xyz_m)} Rx"


class RadarCalibration(Strict):
    """What `milliflow calibrate radar` writes. It is one file, so that a recording can embed it."""

    format_version: int = FORMAT_VERSION
    kind: Literal["radar"] = "radar"
    range_offset_m: Annotated[float, Field(ge=-10, le=10)]
    reflector_m: tuple[float, float, float]
    signal_to_noise_db: float
    dead_channels: list[tuple[int, int]]
    """Each as the indices of its Tx and its Rx."""
    gain: list[list[Annotated[float, Field(ge=0)]]]
    phase_rad: list[list[float]]
    """(tx, rx): the factor by which a channel's samples are multiplied."""
    sweep: MeasuredSweep


class Correction(NamedTuple):
    factors: Complexes
    """(tx, rx, tones)."""
    range_offset_m: float


def matched(iq: Complexes, layout: SweepLayout, xyz: Floats, offsets_m: Floats) -> Complexes:
    """(tx, rx, offsets): the matched filter's output for a reflector at `xyz`, per range offset."""
    check_layout(layout)
    check_samples(iq.shape, iq.dtype, layout)
    window = np.hanning(len(layout.freqs_hz) + 2)[1:-1]
    board = swap_axes(np.asarray(xyz, dtype=np.float64))
    out, back = (np.linalg.norm(at - board, axis=1) for at in (layout.tx_xyz_m, layout.rx_xyz_m))
    wavenumber = 2j * np.pi * layout.freqs_hz / LIGHT_M_S
    compensated = np.where(np.isfinite(iq), iq, 0) * np.exp(
        (out[:, None, None] + back[:, None]) * wavenumber
    )
    return np.asarray(compensated @ (window[:, None] * np.exp(2 * np.outer(wavenumber, offsets_m))))


def from_reflector(
    iq: Complexes, layout: SweepLayout, xyz: Floats, range_offset_m: float = 0.0
) -> Complexes:
    """(tx, rx) factors from the sweep of one reflector, less the sweep of the empty room.

    `xyz` is its place in the sensor's axes. A channel 20 dB below the median gets zero.
    """
    response = matched(iq, layout, xyz, np.array([range_offset_m]))[..., 0]
    typical = np.median(np.abs(response))
    if typical == 0:
        raise InputError("the reflector's sweep is empty. Record it again")
    alive = np.abs(response) > typical / 10
    return np.asarray(np.divide(typical, response, out=np.zeros_like(response), where=alive))


def read_correction(settings: RadarSettings, layout: SweepLayout) -> Correction:
    """What the settings ask to be done to the samples of this layout."""
    shape = (len(layout.tx_xyz_m), len(layout.rx_xyz_m), len(layout.freqs_hz))
    path, offset_m = settings.calibration, settings.range_offset_m
    if path is None:
        return Correction(np.ones(shape, np.complex128), offset_m)
    if _is_npy(path):
        factors = _read_npy(path, shape)
    else:
        if offset_m:
            raise InputError(
                f"{path} has its own range offset, and radar.range_offset_m would correct it "
                "twice. Set that to 0"
            )
        factors, offset_m = _read_toml(path, layout)
    if factors.dtype.kind not in "fc" or not np.isfinite(factors).all() or not factors.any():
        raise InputError(f"{path} must hold finite complex factors, not all zero. Calibrate again")
    relative = np.array(factors, np.complex128) / np.abs(factors).max()
    return Correction(np.broadcast_to(relative.reshape(*shape[:2], -1), shape), offset_m)


def read_versioned(path: Path, kind: str, newest_version: int) -> dict[str, object]:
    """A calibration's TOML, refused unless `milliflow calibrate KIND` wrote it."""
    values = read_toml(path)
    if values.get("kind") != kind:
        raise InputError(
            f"{path} is not a {kind} calibration. Give a file from `milliflow calibrate {kind}`"
        )
    check_format_version(values, newest_version, path)
    return values


def _is_npy(path: Path) -> bool:
    """By content, because a recording unpacks either form under one name."""
    magic = np.lib.format.MAGIC_PREFIX
    try:
        with path.open("rb") as file:
            return file.read(len(magic)) == magic
    except OSError as error:
        raise InputError(f"cannot read radar.calibration, {path}: {error.strerror}") from None


def _read_npy(path: Path, shape: tuple[int, int, int]) -> Complexes:
    try:
        factors = np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read radar.calibration, {path}, as .npy: {error}") from None
    if factors.shape not in (shape, shape[:2]):
        raise InputError(
            f"{path} has shape {factors.shape}, but this sweep needs {shape[:2]} or {shape}. "
            "Calibrate with the same antennas and tones"
        )
    return np.asarray(factors)


def _read_toml(path: Path, layout: SweepLayout) -> tuple[Complexes, float]:
    values = read_versioned(path, "radar", FORMAT_VERSION)
    stored = validate(RadarCalibration, values, f"{path} is damaged")
    if other := stored.sweep.difference(MeasuredSweep.of(layout)):
        raise InputError(f"{path} was made for {other}. Run `milliflow calibrate radar` again")
    tx, rx = len(layout.tx_xyz_m), len(layout.rx_xyz_m)
    if any([len(row) for row in table] != [rx] * tx for table in (stored.gain, stored.phase_rad)):
        raise InputError(f"{path} is damaged: gain and phase_rad must each be {tx} rows of {rx}")
    if any(not (0 <= i < tx and 0 <= j < rx) for i, j in stored.dead_channels):
        raise InputError(f"{path} is damaged: dead_channels must lie below [{tx}, {rx}]")
    factors = np.array(stored.gain) * np.exp(1j * np.array(stored.phase_rad))
    for channel in stored.dead_channels:
        factors[channel] = 0
    return factors, stored.range_offset_m
