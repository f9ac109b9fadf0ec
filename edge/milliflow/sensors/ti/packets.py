"""One UART packet of TI's demo firmware: its header and its TLVs (type, length, value).

Most packets have no checksum, so every length and count is checked against the others. That check,
and not the platform's name, decides whether a packet is read.
"""

import struct
from typing import NamedTuple

from milliflow.frames import Frame
from milliflow.sensors.ti import points
from milliflow.sensors.ti.points import Points

MAGIC = bytes([2, 1, 4, 3, 6, 5, 8, 7])
PREFIX = struct.Struct("<8x4I")
"""Version, total length, platform and frame number, with which most headers start."""
MAX_PACKET_BYTES = 1 << 18

_XWR1443 = 0xA1443
"""The one platform whose header has no sub-frame number."""
_XWRL6844 = 0xA6844
_LEGACY_PLATFORMS = (0xA1642, 0xA6843)
"""Their first people-counting demos have a 52-byte header, with the platform before the length."""
_NO_SUBFRAMES = 0xFFFFFFFF
_MAX_SUBFRAME = 3
_MAX_TLVS = 64
_MAX_PADDING = 32

_CARTESIAN, _LEGACY_POINTS, _SIDE_INFO = 1, 6, 7
_COMPRESSED_CARTESIAN, _SPHERICAL, _COMPRESSED_SPHERICAL = 301, 1000, 1020
_MINOR_MOTION = 3001


class DamageError(Exception):
    """The bytes are not a whole packet."""


class FirmwareError(DamageError):
    """The packet seems to come from firmware that we cannot decode, which the message names."""


class Packet(NamedTuple):
    frame: Frame
    subframe: int
    invalid_points: int
    """Points left out of the frame for being NaN, infinite or absurd."""


def packet_length(prefix: bytes | bytearray) -> int:
    """The packet's length, if it is within the limit. Ask again as more bytes arrive."""
    _, second, platform, fourth = PREFIX.unpack_from(prefix)
    length = fourth if second in _LEGACY_PLATFORMS else second
    if platform == _XWRL6844 and len(prefix) < 44:
        return 44
    if _has_44_byte_header(prefix):
        # This firmware states the length as if its header had 40 bytes, and pads no bare header.
        length = length + 4 if any(prefix[36:40]) else 44
    if not 36 <= length <= MAX_PACKET_BYTES:
        raise DamageError
    return int(length)


def parse(data: bytes, doppler_bin_mps: float | None) -> Packet:
    """Decode a packet of its stated length."""
    _, second, _, number = PREFIX.unpack_from(data)
    try:
        if second in _LEGACY_PLATFORMS:
            number, subframe, found = _parse_52_byte_header(data)
        elif _has_44_byte_header(data):
            subframe, found = 0, _parse_44_byte_header(data)
        else:
            subframe, found = _parse_48_byte_header(data) or _parse_usual(data, doppler_bin_mps)
    except (struct.error, ValueError):
        raise DamageError from None
    if subframe > _MAX_SUBFRAME:
        raise DamageError
    frame = Frame(None, found.xyz, found.intensity, found.doppler, number)
    return Packet(frame, subframe, found.invalid)


def walk(data: bytes, offset: int, count: int, *, inclusive: bool) -> dict[int, bytes]:
    """The values of `count` TLVs, by type. With `inclusive`, a length counts the TLV's header."""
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


def _parse_usual(data: bytes, doppler_bin_mps: float | None) -> tuple[int, Points]:
    """The sub-frame and points under the 40-byte header, or the xWR1443's 36 bytes."""
    version, _, platform, _ = PREFIX.unpack_from(data)
    count, tlv_count = struct.unpack_from("<2I", data, 28)
    header_bytes = 36 if platform == _XWR1443 else 40
    subframe = 0 if platform == _XWR1443 else struct.unpack_from("<I", data, 36)[0]
    tlvs = walk(data, header_bytes, tlv_count, inclusive=False)
    sdk = version >> 24
    if _COMPRESSED_SPHERICAL in tlvs:
        found = points.compressed_spherical(tlvs[_COMPRESSED_SPHERICAL])
    elif _COMPRESSED_CARTESIAN in tlvs:
        found = points.compressed_cartesian(tlvs[_COMPRESSED_CARTESIAN])
    elif _SPHERICAL in tlvs:
        found = points.spherical_floats(tlvs[_SPHERICAL], tlvs.get(_SIDE_INFO))
    elif _CARTESIAN in tlvs and sdk < 3:
        found = points.fixed_point(tlvs[_CARTESIAN], doppler_bin_mps)
    elif _CARTESIAN in tlvs:
        found = points.cartesian_floats(tlvs[_CARTESIAN], tlvs.get(_SIDE_INFO))
    elif count:
        raise _no_list(platform, tlvs)
    else:
        found = points.empty(doppler=sdk >= 3 or doppler_bin_mps is not None)
    if len(found.xyz) + found.invalid != count:
        raise DamageError
    return 0 if subframe == _NO_SUBFRAMES else subframe, found


def _has_44_byte_header(data: bytes | bytearray) -> bool:
    """An xWRL6844's header ends with a sub-frame number of -1, in whichever of its two layouts."""
    if len(data) < 44:
        return False
    platform, word_at_36, word_at_40 = struct.unpack_from("<I16x2I", data, 16)
    return bool(platform == _XWRL6844 and word_at_36 <= _MAX_TLVS and word_at_40 == _NO_SUBFRAMES)


def _parse_44_byte_header(data: bytes) -> Points:
    """xWRL6844 people tracking counts and lists its major and minor motion points apart."""
    *counts, tlv_count = struct.unpack_from("<3I", data, 28)
    tlvs = walk(data, 44, tlv_count, inclusive=False)
    if any(counts) and not tlvs.keys() & {_CARTESIAN, _MINOR_MOTION}:
        raise _no_list(_XWRL6844, tlvs)
    major = points.cartesian_floats(tlvs.get(_CARTESIAN, b""), None)
    body = tlvs.get(_MINOR_MOTION)
    minor = points.compressed_spherical(body) if body else points.empty()
    if [len(major.xyz) + major.invalid, len(minor.xyz)] != counts:
        raise DamageError
    return points.joined(major, minor)


def _no_list(platform: int, tlvs: dict[int, bytes]) -> FirmwareError:
    kinds = ", ".join(map(str, tlvs)) or "none"
    return FirmwareError(
        f"firmware for platform {platform:#x} that counts points but sends no list that we "
        f"know (TLV types: {kinds}; guiMonitor may have switched it off)"
    )


def _parse_48_byte_header(data: bytes) -> tuple[int, Points] | None:
    """The sub-frame and points under the older people-tracking header, which sums to 0xFFFF."""
    if len(data) < 48 or sum(struct.unpack_from("<24H", data)) % 0xFFFF:
        return None
    subframe, tlv_count = struct.unpack_from("<I16xH", data, 24)
    if subframe > _MAX_SUBFRAME:  # The usual header's cycle count, which met the sum by chance.
        return None
    try:
        body = walk(data, 48, tlv_count, inclusive=True).get(_LEGACY_POINTS)
    except (DamageError, struct.error):
        return None
    return subframe, points.empty() if body is None else points.compressed_spherical(body)


def _parse_52_byte_header(data: bytes) -> tuple[int, int, Points]:
    """The frame number, sub-frame and points of the first overhead people-counting demo."""
    number, subframe, tlv_count = struct.unpack_from("<2I16xH", data, 24)
    try:
        body = walk(data, 52, tlv_count, inclusive=True).get(_LEGACY_POINTS, b"")
        return number, subframe, points.spherical_floats_with_snr(body)
    except (DamageError, struct.error, ValueError):
        raise FirmwareError(
            "2D people-counting or long-range firmware, with a 52-byte header"
        ) from None
