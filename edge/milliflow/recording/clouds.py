"""The table of points inside a PointCloud2."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from milliflow.arrays import Floats
from milliflow.errors import InputError
from milliflow.frames import MAX_POINTS

DATATYPES = dict(enumerate(("i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8"), start=1))

_INTENSITY = ("intensity", "snr", "snr_db", "power", "rcs", "amplitude")
_DOPPLER = ("doppler", "velocity", "v_doppler_mps", "radial_speed", "range_rate", "vr", "v_r")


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
    field_from_name = {field.name.lower(): field for field in fields}

    def column(*names: str) -> Floats | None:
        field = next((field_from_name[name] for name in names if name in field_from_name), None)
        if field is None:
            return None
        if not count:
            return np.empty(0, np.float32)
        try:
            dtype = (">" if big_endian else "<") + DATATYPES[field.datatype]
            with np.errstate(all="ignore"):
                return np.ndarray(shape, dtype, data, field.offset, steps).astype("f4").ravel()
        except (KeyError, TypeError, ValueError):
            raise InputError(f"a cloud is damaged: {field.name} does not fit its data") from None

    axes = [values for values in map(column, "xyz") if values is not None]
    if len(axes) < 3 and count:
        raise InputError(f"a cloud lacks x, y or z. Its fields are {', '.join(field_from_name)}")
    xyz = np.column_stack(axes) if count else np.empty((0, 3), np.float32)
    return xyz, column(*_INTENSITY), column(*_DOPPLER)
