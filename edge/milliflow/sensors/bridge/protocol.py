"""A bridge's messages: two little-endian uint32 lengths, a JSON header, and raw arrays."""

import struct
from collections.abc import Iterator

import numpy as np

from milliflow.errors import InputError
from milliflow.frames import Frame, Reading, Sweep
from milliflow.recording import headers
from milliflow.sensors.source import Source

DEFAULT_PORT = 7474
HEARTBEAT_S = 0.2
MAX_HEADER_BYTES = 1 << 18
MAX_ARRAY_BYTES = 1 << 23

_LENGTHS = struct.Struct("<2I")


def pack(header: bytes, arrays: bytes = b"") -> bytes:
    return _LENGTHS.pack(len(header), len(arrays)) + header + arrays


IDLE = pack(b'{"type":"idle"}')
END = pack(b'{"type":"end"}')


def check_size(reading: Reading) -> None:
    if isinstance(reading, Sweep) and reading.iq.nbytes > MAX_ARRAY_BYTES:
        raise InputError(
            f"a sweep has {reading.iq.nbytes:,} bytes, and a bridge carries up to "
            f"{MAX_ARRAY_BYTES:,}. Use fewer tones"
        )


class Encoder:
    """One connection's readings, as bytes."""

    def __init__(self, source: Source) -> None:
        self._source, self._headers = source, headers.HeaderWriter()

    def encode(self, reading: Reading) -> bytes:
        sensor = self._headers.sensor(self._source.sensor, self._source.settings)
        arrays = b""
        if isinstance(reading, Sweep):
            arrays = headers.samples(reading)
        elif isinstance(reading, Frame):
            columns = (reading.xyz, reading.intensity, reading.doppler)
            arrays = b"".join(c.astype("<f4").tobytes() for c in columns if c is not None)
        return (pack(sensor) if sensor else b"") + pack(self._headers.reading(reading), arrays)


class Decoder:
    """One connection's bytes, as readings and headers. Discard it after a `MessageError`."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._sweeps = headers.SweepReader()

    def feed(self, data: bytes) -> Iterator[Reading | headers.SensorHeader | headers.SignalHeader]:
        self._buffer += data
        while len(self._buffer) >= _LENGTHS.size:
            header_bytes, array_bytes = _LENGTHS.unpack_from(self._buffer)
            if header_bytes > MAX_HEADER_BYTES or array_bytes > MAX_ARRAY_BYTES:
                raise headers.MessageError("a message longer than the limit")
            middle = _LENGTHS.size + header_bytes
            if len(self._buffer) < middle + array_bytes:
                return
            header = headers.read_header(bytes(self._buffer[_LENGTHS.size : middle]))
            arrays = bytes(self._buffer[middle : middle + array_bytes])
            del self._buffer[: middle + array_bytes]
            if isinstance(header, headers.FrameHeader):
                yield _frame(header, arrays)
            elif isinstance(header, headers.SweepHeader):
                yield self._sweeps.sweep(header, arrays)
            else:
                yield header.fault() if isinstance(header, headers.FaultHeader) else header


def _frame(header: headers.FrameHeader, data: bytes) -> Frame:
    count = header.points
    if len(data) != 4 * count * (3 + header.intensity + header.doppler):
        raise headers.MessageError(f"{len(data)} bytes for {count} points")
    values = np.frombuffer(data, "<f4").copy()
    xyz, first, last = values[: 3 * count], values[3 * count : 4 * count], values[-count:]
    intensity, doppler = first if header.intensity else None, last if header.doppler else None
    return Frame(
        header.time_s, xyz.reshape(-1, 3), intensity, doppler, header.number, header.clock_offset_s
    )
