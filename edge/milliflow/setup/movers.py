"""Things that move by themselves: places that keep moving while the walker is somewhere else."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from milliflow.arrays import Floats
from milliflow.config.room import Exclusion
from milliflow.preprocess.points import DOPPLER, PointFilter
from milliflow.setup.survey import Step, Survey
from milliflow.setup.walk import Walk
from milliflow.tracking.cells import MOVING_MPS
from milliflow.tracking.members import REACH_M

_CELL_M = 0.4
_LEAST_POINTS = 4
"""In a cell in one second, for it to count as moving."""
_LEAST_SECONDS = 8
_MOVING_SHARE = 0.7
"""Of the seconds in which the walker was elsewhere. A ghost follows the walker, and so has less."""
_MARGIN_M = 0.15

Cell = tuple[int, int]


def can_find_movers(walk: Walk) -> bool:
    """Without Doppler, furniture looks the same. A Vayyar's points have had it removed."""
    return walk.sensor == "vayyar" or any(frame.doppler is not None for frame in walk.frames)


def find_movers(walk: Walk, survey: Survey) -> list[Exclusion]:
    """A box around each, from left to right."""
    if not (survey.rate_hz and can_find_movers(walk)):
        return []
    paths, clouds_from_cell = [], defaultdict(list)
    for path, cloud in _seconds_of_walking(walk, survey, max(round(survey.rate_hz), 1)):
        paths.append(path)
        cells = np.floor(cloud[:, :2] / _CELL_M).astype(int)
        found, counts = np.unique(cells, axis=0, return_counts=True)
        for i, j in found[counts >= _LEAST_POINTS].tolist():
            if _is_clear_of(path, (i, j)):
                clouds_from_cell[i, j].append(cloud[(cells == (i, j)).all(1)])
    moving = {
        cell
        for cell, clouds in clouds_from_cell.items()
        if len(clouds) >= _LEAST_SECONDS
        and len(clouds) >= _MOVING_SHARE * sum(_is_clear_of(path, cell) for path in paths)
    }
    return [
        _box(np.concatenate([cloud for cell in group for cloud in clouds_from_cell[cell]]))
        for group in _touching(moving)
    ]


def _seconds_of_walking(walk: Walk, survey: Survey, frames: int) -> Iterator[tuple[Floats, Floats]]:
    """For each: the walkers' places, (steps, 2), and the moving points, (points, 3)."""
    level, all_frames = PointFilter(survey.config.mount, survey.config.region), walk.frames

    def second_of(step: Step) -> int:
        return step.frame // frames

    for second, steps in itertools.groupby(survey.steps, second_of):
        its_frames = all_frames[second * frames : (second + 1) * frames]
        cloud = np.concatenate([level(frame)[0] for frame in its_frames])
        is_static = np.abs(cloud[:, DOPPLER]) <= MOVING_MPS
        yield np.array([step.place for step in steps]), cloud[~is_static, :3]


def _is_clear_of(path: Floats, cell: Cell) -> bool:
    return bool(np.linalg.norm(path - (np.array(cell) + 0.5) * _CELL_M, axis=1).min() > REACH_M)


def _touching(cells: set[Cell]) -> Iterator[list[Cell]]:
    left = set(cells)
    while left:
        group = [min(left)]
        left.remove(group[0])
        for i, j in group:  # It grows as it is read.
            near = left.intersection(itertools.product(range(i - 1, i + 2), range(j - 1, j + 2)))
            group += sorted(near)
            left -= near
        yield group


def _box(xyz: Floats) -> Exclusion:
    """It has a top and a bottom, so that somebody under a ceiling fan is still seen."""
    low, high = np.percentile(xyz, (2, 98), axis=0)
    x_m, y_m, z_m = np.column_stack([low - _MARGIN_M, high + _MARGIN_M]).round(2).tolist()
    return Exclusion(x_m=x_m, y_m=y_m, z_m=z_m)
