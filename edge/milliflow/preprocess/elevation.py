"""Whether a source measures elevation. One that does not gives every point the same z."""

import math

import numpy as np

from milliflow.arrays import Floats

_FLAT_FRAMES = 20


def heights_vary(xyz: Floats) -> bool:
    """Whether the points, (points, 3) in the sensor's axes, have more than one finite z."""
    z = xyz[:, 2]
    if len(z) and 0 < abs(z.item(0) - z.item(-1)) < math.inf:  # Settles nearly every frame.
        return True
    z = z[np.isfinite(z)]
    return bool((z != z[:1]).any())


class ElevationCheck:
    """`heights_vary` for a stream, whose frames may each hold a single point.

    A source has elevation from the first time that z varies, within a frame or between two, until
    20 frames in a row have had a z of 0. Someone still can give any other z for as long.
    """

    def __init__(self) -> None:
        self._last_z_m = math.nan
        self._flat_frames = _FLAT_FRAMES
        self._frames = 0

    @property
    def is_flat(self) -> bool:
        """Whether the source is known to have none. Until it gives points, that is not known."""
        return min(self._flat_frames, self._frames) >= _FLAT_FRAMES

    def update(self, xyz: Floats) -> bool:
        """Take a frame's points, (points, 3), and say whether the source has elevation."""
        self._frames += len(xyz) > 0
        if heights_vary(xyz):
            self._last_z_m, self._flat_frames = xyz.item(0, 2), 0
        elif len(finite := xyz[np.isfinite(xyz[:, 2]), 2]):
            changed = abs(finite.item(0) - self._last_z_m) > 0
            self._last_z_m = finite.item(0)
            self._flat_frames = 0 if changed else self._flat_frames + (not finite.item(0))
        return self._flat_frames < _FLAT_FRAMES
