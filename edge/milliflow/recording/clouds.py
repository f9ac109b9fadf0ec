"""The table of points inside a PointCloud2."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from milliflow.arrays import Floats
from milliflow.errors import InputError
from milliflow.frames import MAX_POINTS

DATATYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), start=1))

_INTENSITY = ("intensity", "snr", "snr_db", "power", "rcs", "amplitude")
_DOPPLER = (
    *("doppler", "velocity", "v_doppler_mps", "radial_speed", "range_rate", "vr", "v_r"),
    *("radial_velocity", "doppler_velocity", "vel"),
)


class Field(NamedTuple):
    name: str
    offset: int
    datatype: int


def read_columns(
    data: Any,
    fields: Sequence[Field],
    shape: tuple[int, int],
    steps: tuple[int, int],
    *,
    big_endian: bool = False,
) -> tuple[Floats, Floats | None, Floats | None]:
    """xyz, intensity and Doppler. `shape` and `steps` are by row and then by point."""
    count = shape[0] * shape[1]
    if count > MAX_POINTS:
        raise InputError(f"a cloud has {count:,} points; the limit is {MAX_POINTS:,}")
    axes, *extras = _wanted(tuple(fields))
    if not count:
        intensity, doppler = (field and np.empty(0, np.float32) for field in extras)
        return np.empty((0, 3), np.float32), intensity, doppler
    if len(axes) < 3:
        names = ", ".join(field.name for field in fields)
        raise InputError(f"a cloud lacks x, y or z. Its fields are {names}")

    def column(field: Field) -> Floats:
        try:
            dtype = (">" if big_endian else "<") + DATATYPES[field.datatype]
            return np.ndarray(shape, dtype, data, field.offset, steps)
        except (KeyError, TypeError, ValueError):
            raise InputError(f"a cloud is damaged: {field.name} does not fit its data") from None

    xyz = np.empty((*shape, 3), np.float32)
    with np.errstate(all="ignore"):
        xyz[..., 0], xyz[..., 1], xyz[..., 2] = map(column, axes)
        intensity, doppler = (field and column(field).astype("f4").ravel() for field in extras)
    return xyz.reshape(-1, 3), intensity, doppler


@functools.lru_cache(maxsize=4)
def _wanted(fields: tuple[Field, ...]) -> tuple[list[Field], Field | None, Field | None]:
    """Those of x, y and z that there are, and then the fields of intensity and of Doppler."""
    field_from_name = {field.name.lower(): field for field in fields}
    axes, intensity, doppler = (
        [field_from_name[name] for name in names if name in field_from_name]
        for names in ("xyz", _INTENSITY, _DOPPLER)
    )
    return axes, next(iter(intensity), None), next(iter(doppler), None)
