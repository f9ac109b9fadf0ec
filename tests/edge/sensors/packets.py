"""Bytes as the vendors' firmware and engine send them, built without the code under test."""

import struct

import numpy as np

MAGIC = bytes([2, 1, 4, 3, 6, 5, 8, 7])
EVK_TYPES = ("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8")


def packet(number, count, tlvs, *, version=0x03050004, platform=0xA6843, subframe=0, pad=32):
    body = b"".join(struct.pack("<2I", kind, len(data)) + data for kind, data in tlvs)
    tail = b"" if platform == 0xA1443 else struct.pack("<I", subframe)
    length = -(-(36 + len(tail) + len(body)) // pad) * pad
    head = struct.pack("<7I", version, length, platform, number, 123456, count, len(tlvs))
    return (MAGIC + head + tail + body).ljust(length, b"\xbe")


def out_of_box(number, rows, **header):
    """An SDK 3 packet. `rows` are x, y, z, Doppler and SNR in decibels."""
    rows = np.reshape(rows, (-1, 5))
    side = np.column_stack([np.round(rows[:, 4] * 10), np.full(len(rows), 500)]).astype("<i2")
    tlvs = [(1, rows[:, :4].astype("<f4").tobytes()), (7, side.tobytes())] if len(rows) else []
    return packet(number, len(rows), tlvs, **header)


def checksummed(number, tlvs):
    """A packet of the older people-tracking firmware."""
    body = b"".join(struct.pack("<2I", kind, len(data) + 8) + data for kind, data in tlvs)
    fields = (0x03050004, 48 + len(body), 0xA6843, number, 0, 1, 2, 3, 4, len(tlvs))
    head = MAGIC + struct.pack("<9IH", *fields)
    return head + struct.pack("<H", -sum(struct.unpack("<23H", head)) % 0xFFFF) + body


def compressed(rows):
    """`rows` are elevation, azimuth, Doppler, range and SNR, in steps of the usual units."""
    units = struct.pack("<5f", 0.01, 0.01, 0.00028, 0.00025, 0.04)
    return units + b"".join(struct.pack("<bbhHH", *row) for row in rows)


def low_power(number, rows):
    """An xWRL6432 packet. `rows` are x, y, z, Doppler, SNR and noise, in steps of the units."""
    body = struct.pack("<4f2H", 0.001, 0.01, 0.25, 1, len(rows), 0)
    body += b"".join(struct.pack("<4h2B", *row) for row in rows)
    tlvs = [(301, body)] * bool(len(rows)) + [(306, bytes(24))]
    header = {"version": 0x05030002, "platform": 0xA6432, "subframe": 0xFFFFFFFF}
    return packet(number, len(rows), tlvs, **header)


def major_and_minor(number, major, minor):
    """xWRL6844 people tracking. It reckons its length and padding for a header of 40 bytes."""
    tlvs = [(3001, compressed(minor))] * bool(minor)
    tlvs += [(1, np.asarray(major, "<f4").tobytes())] * bool(major)
    header = {"version": 0x06010005, "platform": 0xA6844, "subframe": 0xFFFFFFFF}
    usual = packet(number, len(major), tlvs, **header)
    return usual[:32] + struct.pack("<I", len(minor)) + usual[32 : None if tlvs else 40]


def legacy(number, rows):
    """A packet with the first people-counting demos' 52-byte header, whose points are floats."""
    body = np.asarray(rows, "<f4").tobytes()
    tlvs = struct.pack("<2I", 6, len(body) + 8) + body if body else b""
    fields = (0x03010001, 0xA6843, 99, 52 + len(tlvs), number, 0, 1, 2, 3, 4, bool(body), 0)
    return MAGIC + struct.pack("<10I2H", *fields) + tlvs


def person(number, points=30):
    """(points, 5): someone swaying 2 m away, different in every frame."""
    rng = np.random.default_rng(number)
    xyz = rng.normal((0.2 * np.sin(number / 5), 2, 0), (0.15, 0.1, 0.4), (points, 3))
    return np.column_stack([xyz, rng.normal(0, 0.4, points), rng.integers(100, 300, points) / 10])


def evk_reply(**fields):
    names = ("BINARY_DATA\x1e" + "\x1f".join(fields)).encode()
    data = struct.pack("<i", len(names)) + names
    for value in map(np.asarray, fields.values()):
        kind = EVK_TYPES.index(value.dtype.str[1:])
        data += struct.pack(f"<{3 + value.ndim}i", 0, kind, value.ndim, *value.shape)
        data += value.tobytes()
    return struct.pack("<i", len(data)) + data


def facts(frames):
    """Frames as values that compare exactly."""
    return [
        (frame.time_s, frame.number, *(None if a is None else a.tobytes() for a in arrays))
        for frame in frames
        for arrays in [(frame.xyz, frame.intensity, frame.doppler)]
    ]


def echo(layout, right, forward, up):
    """(tx, rx, tones): the sweep of one reflector."""
    out, back = (
        np.linalg.norm(xyz - (right, up, forward), axis=1)
        for xyz in (layout.tx_xyz_m, layout.rx_xyz_m)
    )
    return np.exp(-2j * np.pi * np.add.outer(out, back)[..., None] * layout.freqs_hz / 299_792_458)
