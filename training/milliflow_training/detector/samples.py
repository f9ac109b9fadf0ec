"""A labelled stream as the detector's inputs and targets, through the runtime's own front end."""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import uniform_filter1d

from milliflow.arrays import Floats, Ints
from milliflow.config import Region
from milliflow.frames import MAX_POINTS, Frame
from milliflow.jit import kernel
from milliflow.preprocess.points import INTENSITY, PointFilter
from milliflow.tracking import cells, votes
from milliflow_training.detector.streams import LabelledStream

OWNER = votes.DEVIATION
"""Targets have the columns of the network's output, but with the owner's index in this one."""
MAX_OWNERS = 12

_REACH_M = 1.0  # A cell that its person has left this far behind is no longer labelled as theirs.


class Samples(NamedTuple):
    """Each has frames as its first axis, and cells as its second."""

    features: Floats
    geometry: Floats
    mask: Floats
    targets: Floats


def samples_of(stream: LabelledStream, slots: int, region: Region) -> Samples:
    """The frames of a stream that show any cell."""
    cloud, kept = _filtered(stream, region)
    frames, owner = stream.centres.shape[1], stream.owner[kept]
    offsets = np.searchsorted(stream.frame[kept], np.arange(frames + 1))
    centres = np.ascontiguousarray(stream.centres.transpose(1, 0, 2), np.float64)
    velocities = uniform_filter1d(np.gradient(centres, axis=0), 3, axis=0) / stream.step_s
    samples = Samples(
        np.empty((frames, slots, cells.FEATURES), np.float32),
        np.empty((frames, slots, cells.GEOMETRY_COLUMNS), np.float32),
        np.empty((frames, slots), np.float32),
        np.zeros((frames, slots, votes.OUTPUT_COLUMNS), np.float32),
    )
    grid, counts = cells.CellGrid(stream.mount), np.zeros((cells.CELLS, MAX_OWNERS + 2))
    for index in range(frames):
        points = slice(offsets[index], offsets[index + 1])
        inputs = cells.CellInputs(
            samples.features[index], samples.geometry[index], samples.mask[index]
        )
        point_cells, shown = grid.update(
            cloud[points], stream.step_s, inputs, has_elevation=stream.has_elevation
        )
        _count(counts, point_cells, owner[points], shown, index * stream.step_s)
        _label(
            samples.targets[index],
            inputs.geometry,
            counts,
            shown,
            centres[index],
            velocities[index],
        )
    used = samples.mask[:, 0] > 0
    return Samples(*(array[used] for array in samples))


def _filtered(stream: LabelledStream, region: Region) -> tuple[Floats, Ints]:
    """The cloud in the room's axes, and the index that each of its points had."""
    point_filter, clouds, kept = PointFilter(stream.mount, region), [], []
    for start in range(0, len(stream.cloud) + 1, MAX_POINTS):
        part = stream.cloud[start : start + MAX_POINTS]
        # The index passes through the filter in the intensity column.
        cloud, _ = point_filter(
            Frame(None, part[:, :3], np.arange(len(part), dtype=np.float32), part[:, 3])
        )
        kept.append(start + cloud[:, INTENSITY].astype(np.int64))
        cloud[:, INTENSITY] = stream.cloud[kept[-1], INTENSITY]
        clouds.append(cloud)
    return np.concatenate(clouds), np.concatenate(kept)


@kernel()
def _count(counts: Floats, point_cells: Ints, owner: Ints, shown: Ints, time_s: float) -> None:
    """A cell's row holds the time of its last decay, then its recent points of nobody and of each
    person. They decay as the sums that give the cell its position."""
    for group in (point_cells, shown):
        for cell in group:
            if counts[cell, 0] < time_s:
                left = np.exp((counts[cell, 0] - time_s) / cells.TIME_CONSTANTS_S[1])
                for column in range(1, counts.shape[1]):
                    counts[cell, column] *= left
                counts[cell, 0] = time_s
    for cell, person in zip(point_cells, owner):  # noqa: B905 (Numba has no `strict`.)
        counts[cell, 2 + person] += 1


@kernel()
def _label(
    targets: Floats,
    geometry: Floats,
    counts: Floats,
    shown: Ints,
    centres: Floats,
    velocities: Floats,
) -> None:
    totals = np.full(MAX_OWNERS, 1e-30)
    for slot, cell in enumerate(shown):
        owned, row = counts[cell, 2:], targets[slot]
        person = owned.argmax()
        row[votes.ON_BODY], row[OWNER] = owned.sum() / (owned.sum() + counts[cell, 1]), person
        if row[votes.ON_BODY] < 0.05:
            continue
        dx, dy = (
            centres[person, 0] - geometry[slot, cells.X],
            centres[person, 1] - geometry[slot, cells.Y],
        )
        ux, uy = geometry[slot, cells.BEARING_X], geometry[slot, cells.BEARING_Y]
        vx, vy = velocities[person]
        row[votes.OFFSET], row[votes.OFFSET + 1] = dx * ux + dy * uy, dy * ux - dx * uy
        row[votes.VELOCITY], row[votes.VELOCITY + 1] = vx * ux + vy * uy, vy * ux - vx * uy
        if dx * dx + dy * dy < _REACH_M**2:
            row[votes.SHARE] = owned[person] ** 0.7
            totals[person] += row[votes.SHARE] * row[votes.ON_BODY]
    for slot in range(len(shown)):
        share = targets[slot, votes.SHARE] / totals[int(targets[slot, OWNER])]
        targets[slot, votes.SHARE] = min(share, 1.0)
