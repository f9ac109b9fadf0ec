"""The JSON notes that describe readings, on a bridge and in a recording.

A frame's or a sweep's note is followed by its arrays. JSON keeps a time to the last bit, and keeps
an absent time or number absent.
"""

import json
import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from milliflow.bundle import PlainName
from milliflow.errors import InputError
from milliflow.frames import MAX_POINTS, Fault, Frame, Reading, Sweep, SweepLayout
from milliflow.schema import Strict

_MAX_CAUSE = 2000

_Time = Annotated[float, Field(ge=-1e18, le=1e18)]
_Number = Annotated[int, Field(ge=-(2**64), le=2**64)]


class WireError(Exception):
    """A note, or the arrays after it, make no sense."""


class SensorHeader(Strict):
    type: Literal["sensor"]
    kind: PlainName | None
    settings: dict[str, Any]


class FrameHeader(Strict):
    type: Literal["frame"]
    time_s: _Time | None
    number: _Number | None
    points: Annotated[int, Field(ge=0, le=MAX_POINTS)]
    intensity: bool
    doppler: bool


class LayoutHeader(Strict):
    freqs_hz: list[float]
    tx_xyz_m: list[tuple[float, float, float]]
    rx_xyz_m: list[tuple[float, float, float]]


class SweepHeader(Strict):
    type: Literal["sweep"]
    time_s: _Time | None
    number: _Number | None
    bits: Literal[32, 64]
    layout: LayoutHeader | None = None
    """Given only when it changes."""


class FaultHeader(Strict):
    type: Literal["fault"]
    time_s: _Time
    cause: Annotated[str, Field(max_length=_MAX_CAUSE)]

    def fault(self) -> Fault:
        return Fault(self.time_s, printable(self.cause))


class SignalHeader(Strict):
    type: Literal["idle", "end"]


Header = SensorHeader | FrameHeader | SweepHeader | FaultHeader | SignalHeader
_NOTE: TypeAdapter[Header] = TypeAdapter(Annotated[Header, Field(discriminator="type")])


def printable(text: str) -> str:
    """A peer's words, made safe for a log or a terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


def read_note(data: bytes) -> Header:
    try:
        return _NOTE.validate_json(data)
    except ValidationError as error:
        raise WireError(f"a bad note ({error.errors()[0]['type']})") from None


def sample_bits(sweep: Sweep) -> int:
    return 32 if sweep.iq.dtype.itemsize <= 8 else 64


def samples(sweep: Sweep) -> bytes:
    return np.ascontiguousarray(sweep.iq, f"<c{sample_bits(sweep) // 4}").tobytes()


class HeaderWriter:
    """Describes one stream's readings, saying what does not change only once."""

    def __init__(self) -> None:
        self._sensor: tuple[str | None, Mapping[str, Any]] | None = None
        self._layout: SweepLayout | None = None

    def sensor(self, kind: str | None, settings: Mapping[str, Any]) -> bytes | None:
        """None if nothing has changed."""
        if self._sensor == (kind, settings):
            return None
        self._sensor = (kind, settings)
        return _dump(type="sensor", kind=kind, settings=dict(settings))

    def reading(self, reading: Reading) -> bytes:
        if isinstance(reading, Fault):
            return _dump(type="fault", time_s=reading.time_s, cause=reading.cause[:_MAX_CAUSE])
        time_s, number = reading.time_s, reading.number
        stamp = {
            "time_s": float(time_s) if time_s is not None and math.isfinite(time_s) else None,
            "number": None if number is None else int(number),
        }
        if isinstance(reading, Frame):
            has = {name: getattr(reading, name) is not None for name in ("intensity", "doppler")}
            return _dump(type="frame", **stamp, points=len(reading.xyz), **has)
        layout = None
        if reading.layout is not self._layout:
            self._layout = reading.layout
            layout = {name: array.tolist() for name, array in vars(reading.layout).items()}
        return _dump(type="sweep", **stamp, bits=sample_bits(reading), layout=layout)


class SweepReader:
    """Rebuilds one stream's sweeps. A layout that is stated again stays the same object."""

    def __init__(self) -> None:
        self._note: LayoutHeader | None = None
        self._layout: SweepLayout | None = None

    def sweep(self, note: SweepHeader, data: bytes | memoryview) -> Sweep:
        if note.layout is not None and note.layout != self._note:
            self._layout, self._note = _layout(note.layout), note.layout
        if (layout := self._layout) is None:
            raise WireError("a sweep with no layout")
        shape = (len(layout.tx_xyz_m), len(layout.rx_xyz_m), len(layout.freqs_hz))
        if len(data) != math.prod(shape) * note.bits // 4:
            raise WireError(f"{len(data)} bytes for a sweep of shape {shape}")
        iq = np.frombuffer(data, f"<c{note.bits // 4}").reshape(shape).copy()
        return Sweep(note.time_s, iq, layout, note.number)


def _layout(note: LayoutHeader) -> SweepLayout:
    from milliflow.radar.layout import check_layout

    layout = SweepLayout(*map(np.array, (note.freqs_hz, note.tx_xyz_m, note.rx_xyz_m)))
    try:
        with np.errstate(all="ignore"):
            check_layout(layout)
    except InputError as error:
        raise WireError(f"a bad layout: {error}") from None
    return layout


def _dump(**values: Any) -> bytes:
    return json.dumps(values, separators=(",", ":")).encode()
