"""Names for the columns of an array of points that has none."""

import numpy as np

from milliflow.arrays import Floats
from milliflow.errors import InputError
from milliflow.sensors.table.rows import is_padding
from milliflow.sensors.table.sanity import FASTEST_MPS

MAX_COLUMNS = 16

_NEAREST_M = 0.4
_HIGHEST_M = 3.0


def assume_names(points: Floats, origin: object, remedy: str) -> list[str]:
    """x, y, z, Doppler and intensity, if a sample of `points`, (points, columns), fits them.

    The last two may be absent or swapped. Any other layout is refused, with `remedy`, so that
    ranges, angles and frame numbers are never taken for coordinates.
    """
    points = points[:, :5].astype(float)
    points = points[np.isfinite(points[:, :3]).all(1) & ~is_padding(points)]
    names = ["x", "y", "z", "doppler", "intensity"][: points.shape[1]]
    if not len(points):
        return names
    x, y, z = points[:, :3].T
    if x.min() > 0 and np.quantile(np.abs(points[:, 1:3]), 0.99) < 1.6 and np.median(x - y) > 0:
        doubt = "they may be range, azimuth and elevation"
    elif (y < 0).mean() > 0.05 or np.median(y) < _NEAREST_M:
        doubt = "the second is not a distance ahead"
    elif np.median(np.abs(z)) > _HIGHEST_M:
        doubt = "the third is too large for a height in metres"
    elif x.any() and (x == x.round()).all():
        doubt = "the first holds whole numbers"
    elif z.min() > 0 and np.median(z) > 2 * np.median(y):
        doubt = "the third seems to be the distance ahead"
    else:
        extras = [column[np.isfinite(column)] for column in points[:, 3:].T]
        speeds = [not len(v) or np.quantile(np.abs(v), 0.9) <= FASTEST_MPS for v in extras]
        signed = [bool((values < 0).any()) for values in extras]
        if speeds in ([False], [False, True]) or (signed == [False, True] and all(speeds)):
            return [*names[:3], "intensity", "doppler"][: len(names)]
        return names
    raise InputError(f"{origin}: its columns do not seem to be x, y and z, as {doubt}. {remedy}")
