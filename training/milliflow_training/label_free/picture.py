"""A fit seen from above."""

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from milliflow.arrays import Bools, Floats, Ints
from milliflow.body.rigid import fit_rigid
from milliflow_training.label_free.ground import find_ground
from milliflow_training.label_free.registration import evenly_spaced
from milliflow_training.lidar.drive import transform

_DOTS, _PATHS = 40_000, 300
_MOVING_M = 0.1


def draw(positions: Floats, last: Floats) -> Figure:
    """From (frames, points, 3) and the last cloud: what moves, and how well the fit lands."""
    positions = positions[:, np.isfinite(positions[0, :, 0])]
    last = last[np.isfinite(last).all(1)]
    ground = find_ground(positions[0])
    positions = positions[:, _shown(~ground.mask)]
    last = last[_shown(~find_ground(last).mask)]
    residual = np.array(
        [positions[0] + _residual_motion(positions[0], later) for later in positions]
    )
    length = np.linalg.norm(residual[-1] - residual[0], axis=1)
    plan = [axis for axis in range(3) if axis != ground.axis]

    figure = Figure((13, 6.5), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    order, top = np.argsort(length), max(float(np.percentile(length, 99.5)), 2 * _MOVING_M)
    dots = left.scatter(
        *residual[0, order][:, plan].T, c=length[order], s=1.5, lw=0, cmap="turbo", vmin=0, vmax=top
    )
    paths = residual[:, evenly_spaced(np.flatnonzero(length > _MOVING_M), _PATHS)][..., plan]
    left.add_collection(LineCollection(list(paths.swapaxes(0, 1)), colors="0.2", linewidths=0.3))
    left.set_title("Motion, less the scene's as a whole")
    figure.colorbar(dots, ax=left, label="m", shrink=0.7)
    layers = ((positions[0], "0.75", "first"), (last, "#d55e00", "last"))
    for points, colour, label in (*layers, (positions[-1], "#0072b2", "first, moved")):
        right.scatter(*points[:, plan].T, s=1, lw=0, color=colour, label=label)
    right.set_title("Clouds, without ground")
    right.legend(markerscale=6, loc="upper right")
    low, high = np.percentile(positions[0][:, plan], [3, 97], axis=0)
    reach = max(0.6 * float((high - low).max()), 0.1)
    across, along = ((middle - reach, middle + reach) for middle in (low + high) / 2)
    names = [f"{'xyz'[axis]}, m" for axis in plan]
    for axes in (left, right):
        axes.set(xlim=across, ylim=along, xlabel=names[0], ylabel=names[1], aspect="equal")
    return figure


def _shown(non_ground: Bools) -> Ints:
    return evenly_spaced(np.flatnonzero(non_ground if non_ground.any() else ~non_ground), _DOTS)


def _residual_motion(start: Floats, end: Floats) -> Floats:
    """(points, 3): motion less the rigid motion that a trimmed least-squares fit finds."""
    rows = np.ones(len(start), bool)
    for _ in range(5):
        rest = end - transform(fit_rigid(start[rows], (end - start)[rows], 0.0), start)
        length = np.linalg.norm(rest, axis=1)
        rows = length <= np.median(length)
    return np.asarray(rest)
