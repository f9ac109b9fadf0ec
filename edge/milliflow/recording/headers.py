"""The JSON headers that describe readings, on a bridge and in a recording.

A frame's or a sweep's header is followed by its arrays. JSON keeps a time to the last bit, and
keeps an absent time or number absent.
"""

import json
import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field, TypeAdapter, ValidationError

from milliflow.bundle import PlainName
from milliflow.errors import InputError, printable
from milliflow.frames import MAX_POINTS, Fault, Frame, Reading, Sweep, SweepLayout
from milliflow.schema import Strict

_MAX_CAUSE = 2000

_Time = Annotated[float, Field(ge=-1e18, le=1e18)]
_Number = Annotated[int, Field(ge=-(2**64), le=2**64)]


class MessageError(Exception):
    """A header, or the arrays after it, cannot be decoded."""


class SensorHeader(Strict):
    type: Literal["sensor"]
    kind: PlainName | None
    settings: dict[str, Any]


class FrameHeader(Strict):
    type: Literal["frame"]
    time_s: _Time | None
    number: _Number | None
    clock_offset_s: _Time = 0.0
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
    clock_offset_s: _Time = 0.0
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
_HEADER: TypeAdapter[Header] = TypeAdapter(Annotated[Header, Field(discriminator="type")])


def read_header(data: bytes) -> Header:
    try:
        return _HEADER.validate_json(data)
    except ValidationError as error:
        raise MessageError(f"a bad header ({error.errors()[0]['type']})") from None


def sample_bits(sweep: Sweep) -> int:
    return 32 if sweep.iq.dtype.itemsize <= 8 else 64


def samples(sweep: Sweep) -> bytes:
    return np.ascontiguousarray(sweep.iq, f"<c{sample_bits(sweep) // 4}").tobytes()


class HeaderWriter:
    """Makes one stream's headers. The sensor and the layout are stated only when they change."""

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
        if reading.clock_offset_s:
            stamp["clock_offset_s"] = reading.clock_offset_s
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
        self._header: LayoutHeader | None = None
        self._layout: SweepLayout | None = None

    def sweep(self, header: SweepHeader, data: bytes | memoryview) -> Sweep:
        if header.layout is not None and header.layout != self._header:
            self._layout, self._header = _layout(header.layout), header.layout
        if (layout := self._layout) is None:
            raise MessageError("a sweep with no layout")
        shape = (len(layout.tx_xyz_m), len(layout.rx_xyz_m), len(layout.freqs_hz))
        if len(data) != math.prod(shape) * header.bits // 4:
            raise MessageError(f"{len(data)} bytes for a sweep of shape {shape}")
        iq = np.frombuffer(data, f"<c{header.bits // 4}").reshape(shape).copy()
        return Sweep(header.time_s, iq, layout, header.number, header.clock_offset_s)


def _layout(header: LayoutHeader) -> SweepLayout:
    from milliflow.radar.layout import check_layout

    layout = SweepLayout(*map(np.array, (header.freqs_hz, header.tx_xyz_m, header.rx_xyz_m)))
    try:
        with np.errstate(all="ignore"):
            check_layout(layout)
    except InputError as error:
        raise MessageError(f"a bad layout: {error}") from None
    return layout


def _dump(**values: Any) -> bytes:
    return json.dumps(values, separators=(",", ":")).encode()
