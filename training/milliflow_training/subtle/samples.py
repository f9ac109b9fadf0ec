"""A window as a training sample: input voxels, flow labels, and balanced occupancy labels."""

import math
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Bools, Floats, Ints
from milliflow.jit import kernel
from milliflow.subtle.grid import Grid, voxelise
from milliflow.subtle.window import FRAMES, Window

PROBES = 128
"""Voxels that the occupancy loss is evaluated on: this many occupied, and as many empty."""
FLOW_POINTS = 32

_FREE_SPACE_M = 1.0
_TRIES = 8


class Sample(NamedTuple):
    occupancy: Floats
    """(frames, x, y, z), of bytes."""
    stretch: Floats
    """(3,): the factor by which the grid's cells are enlarged."""
    probes: Ints
    """(2 * PROBES, 4): a frame and a voxel. Occupied and empty ones alternate."""
    known: Floats
    """(2 * PROBES,): 0 where no such voxel was found."""
    voxels: Ints
    """(FLOW_POINTS, 3): those of some of the first frame's points."""
    flow: Floats
    """(FLOW_POINTS, 3), in metres."""


def sample(window: Window, grid: Grid, rng: np.random.Generator, *, augment: bool) -> Sample:
    """`augment` randomly mirrors, time-reverses and subsamples it, and jitters its grid."""
    points, offsets, sensors = window.points, window.offsets, window.sensors
    flow, progress = window.flow(slice(None)), window.progress
    corner, cell, stretch = grid.place(window.size)
    if augment:
        if rng.random() < 0.5:
            points, offsets, sensors = points[::-1], offsets[-1] - offsets[::-1], sensors[::-1]
            flow, progress = -flow[::-1], 1 - progress[::-1]
        if rng.random() < 0.25 and window.counts.min() > 100:
            keep = rng.random(len(points)) < rng.uniform(0.3, 1)
            points, flow, offsets = points[keep], flow[keep], np.r_[0, keep.cumsum()][offsets]
        signs = np.where(rng.random(3) < (0.5, 0.5, 0), -1, 1).astype(np.float32)
        points, flow, sensors = points * signs, flow * signs, sensors * signs
        scale = rng.uniform(0.97, 1.06, 3)
        corner = corner * (*scale[:2], 1) + rng.uniform(-1, 1, 3) * (0.12, 0.1, 0.05)
        cell, stretch = cell * scale, stretch * scale
    occupancy = np.zeros((FRAMES, *grid.cells), np.uint8)
    voxels = voxelise(occupancy, points, offsets, corner, cell)  # type: ignore[arg-type]
    # One dtype and memory layout, so that the kernel is compiled once.
    points, flow, progress, sensors = (
        np.array(item, np.float64) for item in (points, flow, progress, sensors)
    )
    probes, known = _draw_probes(
        points, flow, progress, sensors, offsets, corner, cell, grid.cells, rng
    )
    rows = rng.integers(0, offsets[1], FLOW_POINTS)
    return Sample(occupancy, stretch, probes, known, voxels[rows], flow[rows])  # type: ignore[arg-type]


@kernel()
def _draw_probes(
    points: Floats,
    flow: Floats,
    progress: Floats,
    sensors: Floats,
    offsets: Ints,
    corner: Floats,
    cell: Floats,
    cells: tuple[int, int, int],
    rng: np.random.Generator,
) -> tuple[Ints, Floats]:
    """In one frame, a voxel is occupied if the true motion takes any frame's point into it, and
    otherwise empty if one of the frame's rays crosses it. Any other is unknown, and never drawn.
    """
    frame, count = rng.integers(0, FRAMES), 0
    filled, hits = np.zeros(cells, np.bool_), np.empty((len(points) + 1, 3), np.int64)
    place = np.empty(3)
    for source in range(FRAMES):
        for i in range(offsets[source], offsets[source + 1]):
            for k in range(3):
                place[k] = points[i, k] + flow[i, k] * (progress[frame] - progress[source])
            if _is_unfilled(place, corner, cell, filled, hits, count):
                filled[hits[count, 0], hits[count, 1], hits[count, 2]] = True
                count += 1
    probes, known = np.zeros((2 * PROBES, 4), np.int64), np.zeros(2 * PROBES, np.float32)
    probes[:, 0] = frame
    for row in range(0, 2 * PROBES if count else 0, 2):
        for _ in range(_TRIES):
            i = offsets[frame] + int(rng.random() * (offsets[frame + 1] - offsets[frame]))
            squared = 1e-12
            for k in range(3):
                squared += (sensors[frame, k] - points[i, k]) ** 2
            # Most are drawn near the surface, where they are most informative.
            share_of_ray = min(1.0, _FREE_SPACE_M * rng.random() ** 2 / math.sqrt(squared))
            for k in range(3):
                place[k] = points[i, k] + share_of_ray * (sensors[frame, k] - points[i, k])
            if _is_unfilled(place, corner, cell, filled, hits, count):
                hit = int(rng.random() * count)
                for k in range(3):
                    probes[row, k + 1], probes[row + 1, k + 1] = hits[hit, k], hits[count, k]
                known[row] = known[row + 1] = 1
                break
    return probes, known


@kernel()
def _is_unfilled(
    place: Floats, corner: Floats, cell: Floats, filled: Bools, voxels: Ints, row: int
) -> bool:
    """Write `place`'s voxel to `voxels[row]`. True if it is in the grid and not yet filled."""
    inside = True
    for k in range(3):
        voxels[row, k] = math.floor((place[k] - corner[k]) / cell[k])
        inside &= 0 <= voxels[row, k] < filled.shape[k]
    return inside and not filled[voxels[row, 0], voxels[row, 1], voxels[row, 2]]
