"""ROS has x forward and y left, but some drivers publish the radar's own axes, which are ours."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from milliflow.arrays import Floats
from milliflow.frames import Frame
from milliflow.sensors.table.rows import take

logger = logging.getLogger(__name__)

_SURVEY_POINTS = 12_000
_SURVEY_FRAMES = 1_000
_BEHIND_M = -0.01


def to_our_axes(frames: Iterator[Frame], origin: object) -> Iterator[Frame]:
    """Turn a ROS source's frames, unless its first points show that y is forward already."""
    head = take(itertools.islice(frames, _SURVEY_FRAMES), lambda f: len(f.xyz), _SURVEY_POINTS)
    frames = itertools.chain(head, frames)
    if head and _y_is_forward(np.concatenate([frame.xyz for frame in head])):
        logger.info("%s has y forward, not x as is usual in ROS, so it is not turned", origin)
        yield from frames
        return
    for frame in frames:
        x, y, z = frame.xyz.T
        yield replace(frame, xyz=np.column_stack([0.0 - y, x, z]))


def _y_is_forward(xyz: Floats) -> bool:
    """A radar sees nothing behind it, so the forward axis is the one that is never negative."""
    xy = xyz[np.isfinite(xyz).all(1) & xyz.any(1), :2].astype(float)
    if not len(xy):
        return False
    (x_behind, y_behind), (x, y) = (xy < _BEHIND_M).mean(0), np.median(xy, 0)
    # Where neither is ever negative, ROS's axes stand unless they put the scene out of view.
    return bool(y_behind < 0.002 and y > 0 and (x_behind > 0.005 or y > 3 * x))
