"""A bridge's messages: two little-endian uint32 lengths, a JSON note, and raw arrays."""

import struct
from collections.abc import Iterator

import numpy as np

from milliflow.errors import InputError
from milliflow.frames import Frame, Reading, Sweep
from milliflow.sensors import wire
from milliflow.sensors.source import Source

DEFAULT_PORT = 7474
HEARTBEAT_S = 0.2
MAX_NOTE_BYTES = 1 << 18
MAX_ARRAY_BYTES = 1 << 23

_LENGTHS = struct.Struct("<2I")


def pack(note: bytes, arrays: bytes = b"") -> bytes:
    return _LENGTHS.pack(len(note), len(arrays)) + note + arrays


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
        self._source, self._notes = source, wire.HeaderWriter()

    def encode(self, reading: Reading) -> bytes:
        sensor = self._notes.sensor(self._source.sensor, self._source.settings)
        arrays = b""
        if isinstance(reading, Sweep):
            arrays = wire.samples(reading)
        elif isinstance(reading, Frame):
            columns = (reading.xyz, reading.intensity, reading.doppler)
            arrays = b"".join(c.astype("<f4").tobytes() for c in columns if c is not None)
        return (pack(sensor) if sensor else b"") + pack(self._notes.reading(reading), arrays)


class Decoder:
    """One connection's bytes, as readings and notes. After a `WireError` it is of no more use."""

    def __init__(self) -> None:
        self._buffer = bytearray()
        self._sweeps = wire.SweepReader()

    def feed(self, data: bytes) -> Iterator[Reading | wire.SensorHeader | wire.SignalHeader]:
        self._buffer += data
        while len(self._buffer) >= _LENGTHS.size:
            note_bytes, array_bytes = _LENGTHS.unpack_from(self._buffer)
            if note_bytes > MAX_NOTE_BYTES or array_bytes > MAX_ARRAY_BYTES:
                raise wire.WireError("a message longer than the limit")
            middle = _LENGTHS.size + note_bytes
            if len(self._buffer) < middle + array_bytes:
                return
            note = wire.read_note(bytes(self._buffer[_LENGTHS.size : middle]))
            arrays = bytes(self._buffer[middle : middle + array_bytes])
            del self._buffer[: middle + array_bytes]
            if isinstance(note, wire.FrameHeader):
                yield _frame(note, arrays)
            elif isinstance(note, wire.SweepHeader):
                yield self._sweeps.sweep(note, arrays)
            else:
                yield note.fault() if isinstance(note, wire.FaultHeader) else note


def _frame(note: wire.FrameHeader, data: bytes) -> Frame:
    count = note.points
    if len(data) != 4 * count * (3 + note.intensity + note.doppler):
        raise wire.WireError(f"{len(data)} bytes for {count} points")
    values = np.frombuffer(data, "<f4").copy()
    xyz, first, last = values[: 3 * count], values[3 * count : 4 * count], values[-count:]
    intensity, doppler = first if note.intensity else None, last if note.doppler else None
    return Frame(note.time_s, xyz.reshape(-1, 3), intensity, doppler, note.number)
