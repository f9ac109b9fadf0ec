"""One UART packet of TI's demo firmware: its header, its TLVs and the points in them.

Most packets have no checksum, so every length and count is checked against the others.
"""

import functools
import struct
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats
from milliflow.frames import Frame

MAGIC = bytes([2, 1, 4, 3, 6, 5, 8, 7])
PREFIX = struct.Struct("<8x4I")
"""Version, total length, platform and frame number, with which every header starts."""
MAX_PACKET_BYTES = 1 << 18

_PLATFORMS = (0xA1443, 0xA1642, 0xA1843, 0xA6443, 0xA6843)
_LOW_POWER = {0xA1432: "xWRL1432", 0xA6432: "xWRL6432", 0xA6844: "xWRL6844"}
_MAX_TLVS = 64
_MAX_PADDING = 32
_LARGEST = 1000.0  # No distance, speed or unit comes near it.

_CARTESIAN, _SIDE_INFO, _OLD_COMPRESSED, _SPHERICAL, _COMPRESSED = 1, 7, 6, 1000, 1020
_FIXED_POINT = np.dtype([("range", "<u2"), ("doppler", "<i2"), ("peak", "<u2"), ("xyz", "<i2", 3)])
_PACKED = np.dtype([("angles", "u1", 2), ("doppler", "<i2"), ("range", "<u2"), ("snr", "<u2")])
_UNITS = struct.Struct("<5f")


class DamageError(Exception):
    """The bytes are not a whole packet."""


class FirmwareError(DamageError):
    """The packet seems to come from firmware that we cannot decode, which the message names."""


class Packet(NamedTuple):
    frame: Frame
    subframe: int


class _Points(NamedTuple):
    xyz: Floats
    intensity: Floats | None
    doppler: Floats | None


def packet_length(prefix: bytes | bytearray) -> int:
    """The length that a header states, if it is one of ours and the length is within the limit."""
    _, length, platform, _ = PREFIX.unpack_from(prefix)
    if platform in _LOW_POWER:
        raise FirmwareError(f"{_LOW_POWER[platform]} (MMWAVE-L-SDK) firmware")
    if length in _PLATFORMS:
        raise FirmwareError("2D people-counting firmware, with a 52-byte header")
    if not 36 <= length <= MAX_PACKET_BYTES:
        raise DamageError
    if platform not in _PLATFORMS:
        raise FirmwareError(f"firmware for platform {platform:#x}")
    return int(length)


def parse(data: bytes, doppler_bin_mps: float | None) -> Packet:
    """Decode a packet of its stated length."""
    version, _, platform, number = PREFIX.unpack_from(data)
    try:
        if tlvs := _checksummed_tlvs(data):
            subframe, body = tlvs[0], tlvs[1].get(_OLD_COMPRESSED)
            points = _compressed(body) if body is not None else _no_points(doppler=True)
        else:
            header = 36 if platform == 0xA1443 else 40
            subframe = struct.unpack_from("<I", data, 36)[0] if header == 40 else 0
            count, tlv_count = struct.unpack_from("<2I", data, 28)
            found = walk(data, header, tlv_count, inclusive=False)
            points = _points(found, count, version >> 24, doppler_bin_mps)
        if subframe > 3:
            raise DamageError
        return Packet(Frame(None, *points, number), subframe)
    except (struct.error, ValueError):
        raise DamageError from None


def _checksummed_tlvs(data: bytes) -> tuple[int, dict[int, bytes]] | None:
    """The sub-frame and TLVs under the older people-tracking header, which sums to 0xFFFF."""
    if len(data) < 48 or sum(struct.unpack_from("<24H", data)) % 0xFFFF:
        return None
    subframe, count = struct.unpack_from("<I16xH", data, 24)
    if subframe > 3:  # The other header's cycle count, which has met the sum by chance.
        return None
    try:
        return subframe, walk(data, 48, count, inclusive=True)
    except (DamageError, struct.error):
        return None


def walk(data: bytes, offset: int, count: int, *, inclusive: bool) -> dict[int, bytes]:
    if count > _MAX_TLVS:
        raise DamageError
    tlvs = {}
    for _ in range(count):
        kind, length = struct.unpack_from("<2I", data, offset)
        end = offset + length + (0 if inclusive else 8)
        if not offset + 8 <= end <= len(data) or kind > 0xFFFF:
            raise DamageError
        tlvs[kind], offset = data[offset + 8 : end], end
    if len(data) - offset > _MAX_PADDING:
        raise DamageError
    return tlvs


def _points(tlvs: dict[int, bytes], count: int, sdk: int, bin_mps: float | None) -> _Points:
    if _COMPRESSED in tlvs:
        points = _compressed(tlvs[_COMPRESSED])
    elif _SPHERICAL in tlvs:
        distance, azimuth, elevation, doppler = _floats(tlvs[_SPHERICAL]).T
        vertical, horizontal = _direction_factors(elevation, azimuth)
        points = _Points(distance[:, None] * vertical * horizontal, _snr_db(tlvs), doppler)
    elif _CARTESIAN in tlvs and sdk < 3:
        points = _fixed_point(tlvs[_CARTESIAN], bin_mps)
    elif _CARTESIAN in tlvs:
        rows = _floats(tlvs[_CARTESIAN])
        points = _Points(rows[:, :3], _snr_db(tlvs), rows[:, 3])
    elif count:
        kinds = ", ".join(map(str, tlvs)) or "none"
        raise FirmwareError(
            f"firmware that counts points but sends no list that we know (TLV types: {kinds}; "
            "guiMonitor may have switched it off)"
        )
    else:
        points = _no_points(doppler=sdk >= 3 or bin_mps is not None)
    if len(points.xyz) != count:
        raise DamageError
    return points


def _no_points(*, doppler: bool) -> _Points:
    return _Points(np.empty((0, 3)), np.empty(0), np.empty(0) if doppler else None)


def _floats(body: bytes) -> Floats:
    """(points, 4)."""
    rows = np.frombuffer(body, "<f4").reshape(-1, 4).copy()
    with np.errstate(invalid="ignore"):
        if not (np.abs(rows) < _LARGEST).all():
            raise DamageError
    return rows


def _snr_db(tlvs: dict[int, bytes]) -> Floats | None:
    return np.frombuffer(tlvs[_SIDE_INFO], "<i2")[::2] / 10 if _SIDE_INFO in tlvs else None


def _fixed_point(body: bytes, bin_mps: float | None) -> _Points:
    _, fraction_bits = struct.unpack_from("<2H", body)
    if fraction_bits > 15:
        raise DamageError
    rows = np.frombuffer(body, _FIXED_POINT, offset=4)
    doppler = None if bin_mps is None else rows["doppler"] * bin_mps
    return _Points(rows["xyz"] / 2**fraction_bits, 10 * np.log10(rows["peak"] + 1.0), doppler)


def _compressed(body: bytes) -> _Points:
    """Five units, then each point's elevation, azimuth, Doppler, range and SNR in them."""
    rows = np.frombuffer(body, _PACKED, offset=_UNITS.size)
    lookup, (doppler, distance, snr) = _scales(body[: _UNITS.size])
    angles = rows["angles"]
    xyz = lookup[0].take(angles[:, 0], 0) * lookup[1].take(angles[:, 1], 0)
    xyz *= (rows["range"] * distance)[:, None]
    return _Points(xyz, rows["snr"] * snr, rows["doppler"] * doppler)


@functools.lru_cache(maxsize=4)
def _scales(packed: bytes) -> tuple[tuple[Floats, Floats], tuple[float, ...]]:
    """The direction factors of all 256 elevations and azimuths, and the other three units."""
    units = _UNITS.unpack(packed)
    if not all(abs(unit) < _LARGEST for unit in units) or abs(units[3]) * 2**16 > _LARGEST:
        raise DamageError
    steps = np.arange(256, dtype=np.uint8).view(np.int8)
    return _direction_factors(steps * units[0], steps * units[1]), units[2:]


def _direction_factors(elevation: Floats, azimuth: Floats) -> tuple[Floats, Floats]:
    """Two (angles, 3) arrays, whose product is a unit vector."""
    flat = np.cos(elevation)
    return (
        np.column_stack([flat, flat, np.sin(elevation)]),
        np.column_stack([np.sin(azimuth), np.cos(azimuth), np.ones(len(azimuth))]),
    )
