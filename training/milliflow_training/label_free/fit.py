"""The Python interface: `fit_flow` for two clouds, and `fit_trajectories` for more."""

from collections.abc import Callable, Iterator, Sequence
from typing import get_args

import numpy as np
from numpy.typing import ArrayLike

from milliflow.arrays import Floats
from milliflow.errors import InputError
from milliflow_training.label_free.inputs import checked
from milliflow_training.label_free.settings import FieldSettings, Method

_MAX_UNCENTRED_M = 100.0


def fit_flow(
    source: ArrayLike,
    target: ArrayLike,
    method: Method = "rigid",
    settings: FieldSettings | None = None,
    *,
    progress: bool = False,
) -> Floats:
    """(N, 3) float32: where each of the source's N points goes, with ego motion, in metres.

    A row that is not finite gets NaN. `settings` is for the neural methods.
    """
    start, end = fit_trajectories([source, target], method, settings, progress=progress)
    return np.asarray(end - start, np.float32)


def fit_trajectories(
    clouds: Sequence[ArrayLike],
    method: Method = "rigid",
    settings: FieldSettings | None = None,
    *,
    progress: bool = False,
) -> Floats:
    """(T, N, 3) float64: each of the first cloud's N points in the coordinates of all T clouds.

    `ntp` and `mbnt` fit the paths directly. The others integrate pairs by forward Euler.
    """
    if method not in get_args(Method):
        raise InputError(f"no method {method!r}. Choose from {', '.join(get_args(Method))}")
    settings = settings or FieldSettings()
    arrays = checked(clouds)
    finite = [np.isfinite(array).all(1) for array in arrays]
    # The published methods take raw coordinates. Only map coordinates are centred, for float32.
    centre = np.median(arrays[0][finite[0]], axis=0).round()
    origin = centre if np.abs(centre).max() > _MAX_UNCENTRED_M else 0
    local = [array[rows] - origin for array, rows in zip(arrays, finite, strict=True)]
    if method in ("ntp", "mbnt"):
        from milliflow_training.label_free.trajectory_field import fit_paths

        displacements = fit_paths(local, settings, multi_body=method == "mbnt", progress=progress)
    else:
        displacements = integrate(local[0], _fields(local, method, settings, progress))
    positions = np.full((len(arrays), *arrays[0].shape), np.nan)
    positions[:, finite[0]] = arrays[0][finite[0]] + displacements
    return positions


def integrate(points: Floats, fields: Iterator[Callable[[Floats], Floats]]) -> Floats:
    """Forward Euler: (frames, points, 3), how far each point has moved by each frame."""
    displacements = [np.zeros_like(points)]
    for field in fields:
        displacements.append(displacements[-1] + field(points + displacements[-1]))
    return np.stack(displacements)


def _fields(
    clouds: list[Floats], method: Method, settings: FieldSettings, progress: bool
) -> Iterator[Callable[[Floats], Floats]]:
    if method == "rigid":
        from milliflow_training.label_free.rigid import fit_motions

        return (motion.flow for motion in fit_motions(clouds, progress=progress))
    from milliflow_training.label_free.prior import fit_fields

    return fit_fields(clouds, settings, multi_body=method == "mbnsf", progress=progress)
