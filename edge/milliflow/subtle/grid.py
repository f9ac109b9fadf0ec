"""A window as binary voxels. Training and the runtime both build them here."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field, PositiveFloat, field_validator

from milliflow.arrays import Floats, Ints
from milliflow.jit import kernel
from milliflow.schema import Strict
from milliflow.subtle.window import region

MAX_CELLS = 100**3

_Cells = Annotated[int, Field(ge=1, le=500)]


class Grid(Strict):
    """One crop for all five frames, aligned with the first box and its ground."""

    cells: tuple[_Cells, _Cells, _Cells] = (96, 24, 12)
    extent_m: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (5.6, 2.4, 1.5)
    """The cells stretch for an object that needs more."""

    @field_validator("cells")
    @classmethod
    def _fit_in_memory(cls, cells: tuple[int, int, int]) -> tuple[int, int, int]:
        if math.prod(cells) > MAX_CELLS:
            raise ValueError(f"a grid has at most {MAX_CELLS:,} cells, as in 100 x 100 x 100")
        return cells

    def place(self, size: Floats) -> tuple[Floats, Floats, Floats]:
        """For a box's size: the grid's lowest corner, its cell size and its stretch, each (3,)."""
        low, high = region(size)
        extent = np.maximum(self.extent_m, high - low)
        corner = np.array([-extent[0] / 2, -extent[1] / 2, low[2]])
        return corner, extent / self.cells, extent / self.extent_m


@kernel()
def voxelise(
    occupancy: Floats, points: Floats, offsets: Ints, corner: Floats, cell: Floats
) -> Ints:
    """Mark the points in `occupancy`, (frames, x, y, z), and give each one's nearest voxel."""
    voxels = np.empty((len(points), 3), np.int64)
    for frame in range(len(offsets) - 1):
        for i in range(offsets[frame], offsets[frame + 1]):
            inside = True
            for k in range(3):
                place = math.floor((points[i, k] - corner[k]) / cell[k])
                voxels[i, k] = min(max(place, 0), occupancy.shape[k + 1] - 1)
                inside &= voxels[i, k] == place
            if inside:
                occupancy[frame, voxels[i, 0], voxels[i, 1], voxels[i, 2]] = 1
    return voxels
