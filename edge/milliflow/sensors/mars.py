"""The `.mat` radar files of the MARS dataset."""

from collections.abc import Generator, Iterator
from pathlib import Path

import h5py
import numpy as np

from milliflow.arrays import Floats
from milliflow.errors import InputError
from milliflow.frames import MAX_POINTS, Frame

PERIOD_S = 0.1
"""MARS ran at 10 Hz. Its own timestamps jitter, so time comes from the frame number."""

_TABLE = "radar_data_cropped"
_DAMAGE = (OSError, KeyError, RuntimeError, OverflowError)  # What h5py raises for a damaged file.
_BLOCK_POINTS = 16_384


def is_mars(path: Path) -> bool:
    try:
        with h5py.File(path, "r") as file:
            return _TABLE in file
    except _DAMAGE:
        return False


def read_mars(path: Path) -> Generator[Frame, None, None]:
    """Stream the frames of a `radar_dataN.mat`."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    try:
        with h5py.File(path, "r") as file:
            table = file.get(_TABLE)
            if not isinstance(table, h5py.Dataset) or table.ndim != 2 or table.shape[0] != 8:
                raise InputError(f"{path} is not a MARS recording: it has no 8-column {_TABLE}")
            for points in _frame_tables(table, path):
                number = int(points[0, 0])
                yield Frame(number * PERIOD_S, points[2:5].T, points[6], points[5], number)
    except _DAMAGE as error:
        raise InputError(
            f"{path} is damaged, or is not a MATLAB 7.3 file as MARS's are ({error})"
        ) from None


def _frame_tables(table: h5py.Dataset, path: Path) -> Iterator[Floats]:
    """(8, points) for each frame: frame number, count, x, y, z, Doppler, intensity and time."""
    rest = np.empty((8, 0))
    for start in range(0, table.shape[1], _BLOCK_POINTS):
        block = np.hstack([rest, table[:, start : start + _BLOCK_POINTS]])
        if not np.isfinite(block[0]).all():
            raise InputError(f"{path} is damaged: a frame number is not a number")
        *whole, rest = np.split(block, np.flatnonzero(np.diff(block[0])) + 1, axis=1)
        yield from whole
        if rest.shape[1] > MAX_POINTS:
            raise InputError(f"{path} has a frame of more than {MAX_POINTS:,} points")
    if rest.size:
        yield rest
