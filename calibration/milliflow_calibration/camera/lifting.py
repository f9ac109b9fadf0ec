"""From a pose in the image to joints in space."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Bools, Floats
from milliflow.body.skeleton import JOINTS

WINDOW_M = 0.04
"""Depth is read this far to each side of a keypoint."""
BODY_DEPTH_M = 0.9
"""Depths farther than this from the torso's are the background, or something in the way."""

_LAYER_M = 0.08
_MIN_SHARE = 0.15
_TORSO = [index for index, name in enumerate(JOINTS) if name.endswith(("neck", "shoulder", "hip"))]


class Lifted(NamedTuple):
    xyz: Floats
    """(14, 3): the skin over each joint, in the camera's axes. NaN outside or over a hole."""
    outside: Bools
    """(14,)."""


def lift(
    pixels: Floats,
    depth_m: Floats,
    focal_px: float,
    deproject: Callable[[Floats, Floats], Floats],
) -> Lifted:
    """A keypoint on a thin limb has background around it, so the nearest layer of depth counts."""
    at = np.rint(pixels).astype(int)
    outside = np.asarray(((at < 0) | (at >= depth_m.shape[::-1])).any(axis=1))
    torso = [_window(depth_m, at[joint], 3) for joint in _TORSO if not outside[joint]]
    seen = np.concatenate([np.empty(0), *torso])
    xyz = np.full((len(pixels), 3), np.nan)
    if np.isnan(seen).all():
        return Lifted(xyz, outside)
    torso_m = float(np.nanmedian(seen))
    radius = max(2, round(WINDOW_M * focal_px / torso_m))
    depths = np.full(len(pixels), np.nan)
    for joint in np.flatnonzero(~outside):
        window = _window(depth_m, at[joint], radius)
        near = np.sort(window[np.abs(window - torso_m) < BODY_DEPTH_M])
        # Count the depths in the layer that starts at each one. Stray pixels have too few.
        ends = np.searchsorted(near, near + _LAYER_M)
        layers = np.flatnonzero(ends - np.arange(len(near)) >= _MIN_SHARE * len(window))
        if len(layers):
            depths[joint] = np.median(near[layers[0] : ends[layers[0]]])
    known = np.isfinite(depths)
    xyz[known] = deproject(pixels[known], depths[known])
    return Lifted(xyz, outside)


def _window(depth_m: Floats, at: Floats, radius: int) -> Floats:
    columns, rows = (slice(max(middle - radius, 0), middle + radius + 1) for middle in at)
    return depth_m[rows, columns].ravel()
