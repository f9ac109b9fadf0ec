"""Pictures by which to judge a calibration and its labels. They show no image of anyone."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from milliflow.arrays import Floats, Ints
from milliflow.body.skeleton import BONES, PART_OF_BONE, PARTS
from milliflow.files import atomic_file

MOMENTS = 6

_COLOURS = np.array([*(f"C{index}" for index in range(len(PARTS))), "0.7"])
_HALF_WIDTH_M, _HALF_HEIGHT_M = 0.9, 1.3


class Moment(NamedTuple):
    title: str
    xyz: Floats
    part: Ints
    """(points,): an index into `PARTS`, or -1."""
    joints: Floats


def draw_moments(path: Path, title: str, moments: Sequence[Moment]) -> None:
    """Each moment from the front and from the side, with points in the colour of their bone."""
    figure = Figure((2.2 * max(len(moments), 3), 6.6), layout="constrained")
    grid = figure.subplots(2, len(moments), squeeze=False)
    for column, moment in zip(grid.T, moments, strict=True):
        column[0].set_title(moment.title, fontsize=9)
        for across, axes in enumerate(column):
            _draw_body(axes, moment, across)
    for axes in grid[:, 0]:
        axes.set_ylabel("z (m)")
    _save(figure, path, title)


def draw_places(path: Path, title: str, camera: Floats, radar: Floats) -> None:
    """Both sensors' places for a reflector, in the radar's axes, from above and from the side."""
    figure = Figure((9, 4.5), layout="constrained")
    for axes, (across, up) in zip(figure.subplots(1, 2), ((0, 1), (1, 2)), strict=True):
        axes.plot(radar[:, across], radar[:, up], "o", label="radar", fillstyle="none")
        axes.plot(camera[:, across], camera[:, up], "+", label="camera")
        axes.set(xlabel=f"{'xyz'[across]} (m)", ylabel=f"{'xyz'[up]} (m)", aspect="equal")
    figure.axes[0].legend()
    _save(figure, path, title)


def _draw_body(axes: Axes, moment: Moment, across: int) -> None:
    for bone, part in zip(BONES, PART_OF_BONE, strict=True):
        axes.plot(*moment.joints[bone][:, [across, 2]].T, color=_COLOURS[part], linewidth=2)
    colours = _COLOURS[moment.part].tolist()
    axes.scatter(moment.xyz[:, across], moment.xyz[:, 2], s=7, c=colours, linewidths=0)
    middle = (np.nanmin(moment.joints, axis=0) + np.nanmax(moment.joints, axis=0)) / 2
    axes.set(
        xlim=(middle[across] - _HALF_WIDTH_M, middle[across] + _HALF_WIDTH_M),
        ylim=(middle[2] - _HALF_HEIGHT_M, middle[2] + _HALF_HEIGHT_M),
        xlabel=f"{'xy'[across]} (m)",
        aspect="equal",
    )


def _save(figure: Figure, path: Path, title: str) -> None:
    figure.suptitle(title, parse_math=False)
    with atomic_file(path) as file:
        figure.savefig(file, format="png", dpi=90)
