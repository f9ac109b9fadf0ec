"""The sensor's own motion: the one rigid motion that explains most of a pair."""

import numpy as np
from scipy.spatial.transform import Rotation

from milliflow.arrays import Bools, Floats
from milliflow_training.label_free.registration import align, shift, spread_out
from milliflow_training.label_free.surface import Surface
from milliflow_training.lidar.drive import pose, transform

_COARSE_M = np.geomspace(2.0, 0.1, 12)
_MEDIUM_M = np.geomspace(0.5, 0.05, 12)
_FINE_M = (0.1, 0.05, *[0.0] * 8)
_STRIDES_M, _TURN_RAD = (3.0, -3.0, 6.0, -6.0), 0.3


def ego_motion(source: Surface, target: Surface, raised: Bools, vertical: int) -> Floats:
    """`raised` marks the source's points that are not ground.

    Only those choose among the starts: a spinning sensor draws the same rings on the ground
    wherever it is, so the ground votes for standing still.
    """
    up, level = np.eye(3)[vertical], np.delete(np.eye(3), vertical, 0)
    turns = Rotation.from_rotvec([_TURN_RAD * up, -_TURN_RAD * up]).as_matrix()
    starts = [
        np.eye(4),
        shift(target.points.mean(0) - source.points.mean(0)),
        *(shift(stride * axis) for axis in level for stride in _STRIDES_M),
        *(pose(turn, np.zeros(3)) for turn in turns),
    ]
    everything = np.arange(len(source))
    standing = everything[raised] if raised.any() else everything
    few = np.union1d(spread_out(standing, 300), spread_out(everything, 100))
    judges = source.points[spread_out(standing, 1500)]

    def misfit(motion: Floats) -> float:
        return float(np.minimum(target.tree.query(transform(motion, judges))[0], 0.5).mean())

    best = min((align(start, source, target, few, _COARSE_M) for start in starts), key=misfit)
    best = align(best, source, target, spread_out(standing, 1500), _MEDIUM_M)
    return align(best, source, target, spread_out(everything, 12_000), _FINE_M)
