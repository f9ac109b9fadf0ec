"""A board's channel gains and range offset, from one reflector at a known place."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.signal import find_peaks

from milliflow.arrays import Complexes, Floats
from milliflow.errors import InputError
from milliflow.frames import Frame, Reading, Sweep, SweepLayout
from milliflow.radar.calibration import MeasuredSweep, RadarCalibration, from_reflector, matched
from milliflow.radar.layout import unambiguous_range_m

logger = logging.getLogger(__name__)

MAX_OFFSET_M = 0.5
MIN_SIGNAL_DB = 20.0
"""In a typical channel. That is 4 degrees of phase."""

_NEAREST_M = 0.8
_LEAKAGE_M = 0.15
_SECOND_PEAK_DB = 10.0
_MIN_COHERENCE = 0.8
_STEP_M = 0.002


@dataclass
class MeanSweep:
    """The mean of some sweeps of a still scene."""

    layout: SweepLayout
    iq: Complexes
    halves: tuple[Complexes, Complexes]
    """The means of the earlier and of the later sweeps."""

    @classmethod
    def of(cls, readings: Iterable[Reading | None], name: str, limit: int = 100) -> "MeanSweep":
        """Of the first `limit` sweeps. Samples that are NaN, infinite or zero are left out."""
        sweeps: list[Sweep] = []
        for reading in readings:
            if isinstance(reading, Frame):
                raise InputError(
                    f"{name} gives points, and this needs raw sweeps. A radar that gives points "
                    "has its own calibration"
                )
            if isinstance(reading, Sweep):
                if sweeps and reading.layout is not sweeps[0].layout:
                    _check_same_layout(sweeps[0].layout, reading.layout, f"the start of {name}")
                sweeps.append(reading)
            if len(sweeps) == limit:
                break
        if not sweeps:
            raise InputError(f"{name} holds no sweeps")
        middle = len(sweeps) // 2
        halves = _mean(sweeps[: max(middle, 1)]), _mean(sweeps[middle:])
        return cls(sweeps[0].layout, _mean(sweeps), halves)

    def minus(self, empty: "MeanSweep") -> "MeanSweep":
        _check_same_layout(empty.layout, self.layout, "the empty room's recording")
        valid = (self.iq != 0) & (empty.iq != 0)
        whole, *halves = (valid * (iq - empty.iq) for iq in (self.iq, *self.halves))
        return MeanSweep(self.layout, whole, (halves[0], halves[1]))


def calibrate_channels(scene: MeanSweep, empty: MeanSweep | None, xyz: Floats) -> RadarCalibration:
    """`xyz` is the reflector's place in the sensor's axes."""
    _check_place(scene.layout, xyz)
    echo = scene if empty is None else scene.minus(empty)
    offset_m, signal_db = _find_echo(echo, xyz, background_removed=empty is not None)
    early, late = (matched(iq, echo.layout, xyz, np.array([offset_m])) for iq in echo.halves)
    if np.vdot(early, late).real < _MIN_COHERENCE * np.linalg.norm(early) * np.linalg.norm(late):
        raise InputError(
            "the echo's phase changed during the recording, so something moved. Put the "
            "reflector on a stand, step well away and record again"
        )
    factors = from_reflector(echo.iq, echo.layout, xyz, offset_m)
    return RadarCalibration(
        range_offset_m=round(offset_m, 4),
        reflector_m=tuple(xyz.tolist()),
        signal_to_noise_db=round(signal_db, 1),
        dead_channels=np.argwhere(factors == 0).tolist(),
        gain=np.abs(factors).round(5).tolist(),
        phase_rad=np.angle(factors).round(5).tolist(),
        sweep=MeasuredSweep.of(echo.layout),
    )


def describe_dead(calibration: RadarCalibration) -> str:
    """Whole antennas first, then single channels. Indices count from 0."""
    dead = np.array(calibration.gain) == 0
    tx, rx = dead.all(axis=1), dead.all(axis=0)
    names = [f"Tx {i}" for i in np.flatnonzero(tx)] + [f"Rx {j}" for j in np.flatnonzero(rx)]
    names += [f"Tx {i} with Rx {j}" for i, j in np.argwhere(dead & ~tx[:, None] & ~rx)]
    return ", ".join(names) or "none"


def _mean(sweeps: list[Sweep]) -> Complexes:
    total, count = np.zeros(sweeps[0].iq.shape, complex), np.zeros(sweeps[0].iq.shape)
    for sweep in sweeps:
        good = np.isfinite(sweep.iq) & (sweep.iq != 0)
        total += np.where(good, sweep.iq, 0)
        count += good
    return np.asarray(total / np.maximum(count, 1))


def _check_same_layout(first: SweepLayout, second: SweepLayout, name: str) -> None:
    if other := MeasuredSweep.of(first).difference(MeasuredSweep.of(second)):
        raise InputError(f"{name} was made for {other}. Record with one set of settings")


def _check_place(layout: SweepLayout, xyz: Floats) -> None:
    distance_m, far_m = float(np.linalg.norm(xyz)), unambiguous_range_m(layout) - _LEAKAGE_M
    if not (_NEAREST_M <= distance_m <= far_m and xyz[1] >= distance_m / 2):
        raise InputError(
            f"the reflector must be {_NEAREST_M} to {far_m:.2f} m away and within 60 degrees of "
            "straight ahead. Give --reflector in metres, as x right, y forward and z up"
        )


def _find_echo(echo: MeanSweep, xyz: Floats, *, background_removed: bool) -> tuple[float, float]:
    """The range offset, and the echo's decibels above the floor of the range profile.

    The channels' powers are summed, since their phases are what is unknown.
    """
    distance_m, wrap_m = float(np.linalg.norm(xyz)), unambiguous_range_m(echo.layout)
    offsets_m = np.arange(-MAX_OFFSET_M, min(MAX_OFFSET_M, wrap_m - distance_m), _STEP_M)
    all_ranges_m = np.linspace(0, wrap_m, len(echo.layout.freqs_hz), endpoint=False)
    power, profile = (
        np.mean(np.abs(matched(echo.iq, echo.layout, xyz, at)) ** 2, axis=(0, 1))
        for at in (offsets_m, all_ranges_m)
    )
    peaks = sorted(find_peaks(power)[0], key=lambda index: -power[index])
    floor = max(float(np.median(profile)), 1e-12 * float(profile.max()))
    signal_db = float(10 * np.log10(power[peaks[0]] / floor)) if peaks else 0.0
    if signal_db < MIN_SIGNAL_DB:
        raise InputError(
            f"no echo within {MAX_OFFSET_M} m of {distance_m:.2f} m is {MIN_SIGNAL_DB:.0f} dB "
            f"above the noise; the best is {signal_db:.0f} dB. Check --reflector, and aim the "
            "reflector's opening at the radar"
        )
    if len(peaks) > 1 and power[peaks[1]] > power[peaks[0]] * 10 ** (-_SECOND_PEAK_DB / 10):
        first, second = sorted(distance_m + offsets_m[peaks[:2]])
        remedy = (
            "Keep people away"
            if background_removed
            else "Record the room without it, and give --empty"
        )
        raise InputError(
            f"there are echoes at {first:.2f} and {second:.2f} m, and either could be the "
            f"reflector. {remedy}"
        )
    if not background_removed:
        logger.info("Without --empty, anything else at the reflector's range is taken for it")
    return float(offsets_m[peaks[0]]), signal_db
