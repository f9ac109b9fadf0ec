"""The sensor's own motion: the one rigid motion that explains most of a pair."""

import numpy as np
from scipy.spatial.transform import Rotation

from milliflow.arrays import Bools, Floats
from milliflow_training.label_free.registration import align, evenly_spaced, translation
from milliflow_training.label_free.surface import Surface
from milliflow_training.lidar.drive import pose, transform

_COARSE_M = np.geomspace(2.0, 0.1, 12)
_MEDIUM_M = np.geomspace(0.5, 0.05, 12)
_FINE_M = (0.1, 0.05, *[0.0] * 8)
_START_OFFSETS_M, _START_YAW_RAD = (3.0, -3.0, 6.0, -6.0), 0.3


def ego_motion(source: Surface, target: Surface, non_ground: Bools, vertical: int) -> Floats:
    """(4, 4), by coarse-to-fine ICP from twelve starts. `vertical` is the index of the up axis.

    Only the source's `non_ground` points choose among the starts. A spinning LiDAR draws the same
    rings on the ground wherever it is, so ground points would favour no motion.
    """
    up, horizontal = np.eye(3)[vertical], np.delete(np.eye(3), vertical, 0)
    turns = Rotation.from_rotvec([_START_YAW_RAD * up, -_START_YAW_RAD * up]).as_matrix()
    starts = [
        np.eye(4),
        translation(target.points.mean(0) - source.points.mean(0)),
        *(translation(offset_m * axis) for axis in horizontal for offset_m in _START_OFFSETS_M),
        *(pose(turn, np.zeros(3)) for turn in turns),
    ]
    all_rows = np.arange(len(source))
    non_ground_rows = all_rows[non_ground] if non_ground.any() else all_rows
    sampled = np.union1d(evenly_spaced(non_ground_rows, 300), evenly_spaced(all_rows, 100))
    test_points = source.points[evenly_spaced(non_ground_rows, 1500)]

    def mean_distance(motion: Floats) -> float:
        return float(np.minimum(target.tree.query(transform(motion, test_points))[0], 0.5).mean())

    best = min(
        (align(start, source, target, sampled, _COARSE_M) for start in starts), key=mean_distance
    )
    best = align(best, source, target, evenly_spaced(non_ground_rows, 1500), _MEDIUM_M)
    return align(best, source, target, evenly_spaced(all_rows, 12_000), _FINE_M)
