"""The metrics of the LiDAR papers: NSFP's for flow, and NTP's for trajectories."""

import numpy as np

from milliflow.arrays import Bools, Floats
from milliflow_training.evaluation.metrics import error_scores


def lidar_flow_scores(predicted: Floats, true: Floats, moving: Bools) -> dict[str, float]:
    """One frame's scores from flows, (points, 3). The angle is pi / 2 where a flow is zero."""
    scores = error_scores(predicted, true, moving, strict_m=0.05, outlier_m=0.3)
    if len(true):
        lengths = np.linalg.norm(predicted, axis=1) * np.linalg.norm(true, axis=1)
        cosine = (predicted * true).sum(1) / np.where(lengths > 0, lengths, 1)
        scores["angle_rad"] = float(np.arccos(cosine.clip(-1, 1)).mean())
    return scores


def trajectory_scores(predicted: Floats, true: Floats, moving: Bools) -> dict[str, float]:
    """Scores from displacements between the first frame and the last, (points, 3).

    A point whose true displacement is NaN is left out.
    """
    known = np.isfinite(true).all(1)
    return error_scores(predicted[known], true[known], moving[known], strict_m=0.5, outlier_m=3.0)
