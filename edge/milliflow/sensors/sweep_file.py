"""Raw sweeps in an `.npz` file.

It holds `iq` (frames, tx, rx, tones), `freqs_hz`, `tx_xyz_m`, `rx_xyz_m` and, optionally, `time_s`.
"""

import math
import zipfile
from collections.abc import Generator, Iterator
from pathlib import Path

import numpy as np

from milliflow.arrays import Complexes, Floats
from milliflow.errors import InputError
from milliflow.frames import Sweep, SweepLayout
from milliflow.radar.layout import check_layout, check_samples
from milliflow.sensors import npy

_REQUIRED = ("iq", "freqs_hz", "tx_xyz_m", "rx_xyz_m")
_MAX_VALUES = 20_000_000


def holds_sweeps(path: Path) -> bool:
    """Whether an `.npz` has any array of a sweep file, or is too damaged to tell."""
    try:
        with zipfile.ZipFile(path) as archive:
            return any(f"{name}.npy" in archive.namelist() for name in _REQUIRED)
    except npy.DAMAGE:
        return True


def read_sweeps(path: Path) -> Generator[Sweep, None, None]:
    """Read one sweep at a time, numbered from 0."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield from _read_archive(archive, path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except npy.DAMAGE as error:
        raise InputError(
            f"{path} is damaged or is not an .npz file ({error}). Save it again with numpy.savez"
        ) from None


def _read_archive(archive: zipfile.ZipFile, path: Path) -> Iterator[Sweep]:
    names = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
    if missing := [name for name in _REQUIRED if name not in names]:
        raise InputError(
            f"it has no {', '.join(missing)}. A sweep file holds {', '.join(_REQUIRED)}; "
            f"this one holds {', '.join(names[:12]) or 'nothing'}"
        )
    freqs, tx, rx = (_read_values(archive, name) for name in _REQUIRED[1:])
    layout = SweepLayout(_vector(freqs), tx, rx)
    check_layout(layout)
    with archive.open("iq.npy") as file:
        header = npy.read_header(file)
    if len(header.shape) != 4:
        raise InputError(f"iq must have shape (frames, tx, rx, tones), not {header.shape}")
    check_samples(header.shape[1:], header.dtype, layout)
    if header.shape[0] == 0:
        raise InputError("iq holds no sweeps")
    times = _read_times(archive, header.shape[0]) if "time_s" in names else None
    for number, iq in enumerate(_checked(npy.read_member(archive, "iq", path))):
        yield Sweep(None if times is None else float(times[number]), iq, layout, number)


def _checked(sweeps: Iterator[Complexes]) -> Iterator[Complexes]:
    """Pass the sweeps on, and raise if the first with any signal has no phase, or none has any."""
    for iq in sweeps:
        signal = iq[np.isfinite(iq) & (iq != 0)]
        if signal.size and not signal.imag.any():
            raise InputError("iq is real-valued: every imaginary part is zero. Give I + 1j * Q")
        yield iq
        if signal.size:
            yield from sweeps
            return
    raise InputError("every sample in iq is NaN, infinite or zero. Record it again")


def _read_values(archive: zipfile.ZipFile, name: str) -> Floats:
    with archive.open(f"{name}.npy") as file:
        shape, _, dtype = npy.read_header(file)
        if dtype.kind not in "fiu" or math.prod(shape) > _MAX_VALUES:
            raise InputError(
                f"{name} must hold up to {_MAX_VALUES:,} real numbers, not {dtype} of shape {shape}"
            )
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False).astype(np.float64)


def _vector(values: Floats) -> Floats:
    """Flatten a single row or column, which is how MATLAB keeps a vector."""
    return values.ravel() if values.ndim == 2 and 1 in values.shape else values


def _read_times(archive: zipfile.ZipFile, frames: int) -> Floats:
    times = _vector(_read_values(archive, "time_s"))
    if times.shape != (frames,) or not np.isfinite(times).all():
        raise InputError(
            f"time_s must hold one finite time for each of the {frames} sweeps; "
            f"it has shape {times.shape}. Correct it or leave it out"
        )
    return times
