"""The point lists in the TLVs of TI's demo firmware. A malformed one raises `ValueError`."""

import functools
import struct
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats

_LARGEST = 1000.0
"""No distance, speed or unit comes near it."""

_FIXED_POINT = np.dtype([("range", "<u2"), ("doppler", "<i2"), ("peak", "<u2"), ("xyz", "<i2", 3)])
_SPHERICAL = np.dtype([("angles", "u1", 2), ("doppler", "<i2"), ("range", "<u2"), ("snr", "<u2")])
_SPHERICAL_UNITS = struct.Struct("<5f")
_CARTESIAN = np.dtype([("xyz", "<i2", 3), ("doppler", "<i2"), ("snr", "u1"), ("noise", "u1")])
_CARTESIAN_UNITS = struct.Struct("<4f4x")
"""Position, Doppler, SNR and noise. The counts of major and minor motion points follow."""


class Points(NamedTuple):
    xyz: Floats
    """(points, 3), in metres."""
    intensity: Floats | None
    """(points,)."""
    doppler: Floats | None
    """(points,), in metres per second."""
    invalid: int = 0
    """Points of the list that were left out for being NaN, infinite or absurd."""


def empty(*, doppler: bool = True) -> Points:
    return Points(np.empty((0, 3)), np.empty(0), np.empty(0) if doppler else None)


def joined(*lists: Points) -> Points:
    """Several lists as one. A value that some list lacks is NaN for that list's points."""

    def values(column: Floats | None, points: Points) -> Floats:
        return np.full(len(points.xyz), np.nan) if column is None else column

    return Points(
        np.concatenate([points.xyz for points in lists]),
        np.concatenate([values(points.intensity, points) for points in lists]),
        np.concatenate([values(points.doppler, points) for points in lists]),
        sum(points.invalid for points in lists),
    )


def cartesian_floats(body: bytes, side_info: bytes | None) -> Points:
    """x, y, z and Doppler."""
    rows, snr_db, invalid = _valid_rows(body, 4, side_info)
    return Points(rows[:, :3], snr_db, rows[:, 3], invalid)


def spherical_floats(body: bytes, side_info: bytes | None) -> Points:
    """Range, azimuth, elevation and Doppler."""
    rows, snr_db, invalid = _valid_rows(body, 4, side_info)
    return Points(_from_spherical(rows), snr_db, rows[:, 3], invalid)


def spherical_floats_with_snr(body: bytes) -> Points:
    """Range, azimuth, elevation, Doppler and SNR.

    Other demos put other lists under the same header and type, so the angles are checked.
    """
    rows, _, invalid = _valid_rows(body, 5, None)
    if (np.abs(rows[:, 1:3]) > 1.6).any() or (rows[:, [0, 4]] < 0).any():
        raise ValueError("not a range, two angles and an SNR")
    return Points(_from_spherical(rows), rows[:, 4], rows[:, 3], invalid)


def fixed_point(body: bytes, doppler_bin_mps: float | None) -> Points:
    """SDK 1 and 2: a count and the number of fraction bits, then the points."""
    _, fraction_bits = struct.unpack_from("<2H", body)
    if fraction_bits > 15:
        raise ValueError("too many fraction bits")
    rows = np.frombuffer(body, _FIXED_POINT, offset=4)
    doppler = None if doppler_bin_mps is None else rows["doppler"] * doppler_bin_mps
    return Points(rows["xyz"] / 2**fraction_bits, 10 * np.log10(rows["peak"] + 1.0), doppler)


def compressed_cartesian(body: bytes) -> Points:
    """MMWAVE-L-SDK: the units, then each point's x, y, z, Doppler, SNR and noise in them."""
    metres, speed, decibels, _ = units = _CARTESIAN_UNITS.unpack_from(body)
    _check_units(units, metres)
    rows = np.frombuffer(body, _CARTESIAN, offset=_CARTESIAN_UNITS.size)
    return Points(rows["xyz"] * metres, rows["snr"] * decibels, rows["doppler"] * speed)


def compressed_spherical(body: bytes) -> Points:
    """Five units, then each point's elevation, azimuth, Doppler, range and SNR in them."""
    rows = np.frombuffer(body, _SPHERICAL, offset=_SPHERICAL_UNITS.size)
    (vertical, horizontal), (speed, metres, snr) = _lookup(body[: _SPHERICAL_UNITS.size])
    xyz = vertical.take(rows["angles"][:, 0], 0) * horizontal.take(rows["angles"][:, 1], 0)
    xyz *= (rows["range"] * metres)[:, None]
    return Points(xyz, rows["snr"] * snr, rows["doppler"] * speed)


def _valid_rows(
    body: bytes, columns: int, side_info: bytes | None
) -> tuple[Floats, Floats | None, int]:
    """The valid rows of floats, their SNR in decibels, and how many rows were not valid."""
    rows = np.frombuffer(body, "<f4").reshape(-1, columns)
    snr_db = None if side_info is None else np.frombuffer(side_info, "<i2")[::2] / 10
    if snr_db is not None and len(snr_db) != len(rows):
        raise ValueError("side information for another number of points")
    with np.errstate(invalid="ignore"):
        if np.abs(rows).max(initial=0) < _LARGEST:
            return rows.copy(), snr_db, 0
        finite = np.isfinite(rows).all(axis=1)
        valid = finite & (np.abs(rows[:, :4]) < _LARGEST).all(axis=1)
    invalid = len(rows) - int(valid.sum())
    # Firmware does send NaN, and a flipped bit spoils one point. More is a misaligned list.
    if invalid and (finite & ~valid).sum() > max(1, len(rows) // 10):
        raise ValueError("absurd coordinates")
    return rows[valid], None if snr_db is None else snr_db[valid], invalid


def _check_units(units: tuple[float, ...], metres: float) -> None:
    if not all(abs(unit) < _LARGEST for unit in units) or abs(metres) * 2**16 > _LARGEST:
        raise ValueError("absurd units")


@functools.lru_cache(maxsize=4)
def _lookup(packed_units: bytes) -> tuple[tuple[Floats, Floats], tuple[float, ...]]:
    """The direction factors of all 256 elevations and azimuths, and the other three units."""
    units = _SPHERICAL_UNITS.unpack(packed_units)
    _check_units(units, units[3])
    steps = np.arange(256, dtype=np.uint8).view(np.int8)
    return _direction_factors(steps * units[0], steps * units[1]), units[2:]


def _from_spherical(rows: Floats) -> Floats:
    """(points, 3), from rows that start with range, azimuth and elevation."""
    vertical, horizontal = _direction_factors(rows[:, 2], rows[:, 1])
    return rows[:, :1] * vertical * horizontal


def _direction_factors(elevation: Floats, azimuth: Floats) -> tuple[Floats, Floats]:
    """Two (angles, 3) arrays, whose product is a unit vector."""
    flat = np.cos(elevation)
    return (
        np.column_stack([flat, flat, np.sin(elevation)]),
        np.column_stack([np.sin(azimuth), np.cos(azimuth), np.ones(len(azimuth))]),
    )
