"""Finding a reflector in depth: it is the top of whatever the empty scene lacked."""

from collections.abc import Callable

import numpy as np
from scipy import ndimage

from milliflow.arrays import Floats

REFLECTOR_M = 0.1
"""How much of the new thing's top is taken to be the reflector."""

_NEARER_M = 0.15
_MIN_PIXELS = 30
_MAX_WIDTH_M = 0.3
_MAX_IMAGES = 15


class StillDepth:
    """The depth of a scene in which nothing moves."""

    def __init__(self) -> None:
        self._images: list[Floats] = []

    def add(self, depth_m: Floats) -> None:
        self._images = [*self._images[1 - _MAX_IMAGES :], depth_m]

    def median(self) -> Floats:
        """Infinite where most images have a hole."""
        images = np.nan_to_num(self._images, nan=np.inf)
        return np.asarray(np.sort(images, axis=0)[len(images) // 2])


def find_reflector(
    empty_m: Floats, scene_m: Floats, deproject: Callable[[Floats, Floats], Floats]
) -> Floats | None:
    """Its place in the camera's axes. None if nothing is new, or what is new is too wide."""
    new = ndimage.binary_opening(scene_m < empty_m - _NEARER_M, np.ones((5, 5), bool))
    patches, count = ndimage.label(new)
    sizes = np.bincount(patches.ravel(), minlength=count + 1)
    rows, columns = np.nonzero(new & (sizes[patches] >= _MIN_PIXELS))
    if not len(rows):
        return None
    some = slice(None, None, len(rows) // 5000 + 1)
    pixels = np.column_stack([columns, rows]).astype(float)
    xyz = deproject(pixels[some], scene_m[rows, columns][some])
    below_m = xyz[:, 2].max() - xyz[:, 2]
    if np.ptp(xyz[below_m < 4 * REFLECTOR_M, 0]) > _MAX_WIDTH_M:  # Someone is still in view.
        return None
    return np.asarray(np.median(xyz[below_m < REFLECTOR_M], axis=0))
