"""milliFlow's metrics (appendix B.3). Each is averaged per frame, then over frames."""

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from milliflow.arrays import Bools, Floats, Ints

MOVING_M = 0.01


def flow_scores(predicted: Floats, true: Floats) -> dict[str, float]:
    """One frame's scores from its labelled points, (points, 3). A mean of none has no entry."""
    moving = np.linalg.norm(true, axis=1) > MOVING_M
    return error_scores(predicted, true, moving, strict_m=0.025)


def error_scores(
    predicted: Floats, true: Floats, moving: Bools, strict_m: float, outlier_m: float | None = None
) -> dict[str, float]:
    """End-point errors and accuracies of (points, 3) vectors. Relaxed is twice `strict_m`."""
    error = np.linalg.norm(predicted - true, axis=1)
    length = np.linalg.norm(true, axis=1)
    per_point: dict[str, Floats | Bools] = {
        "epe_m": error,
        "epe_moving_m": error[moving],
        "epe_static_m": error[~moving],
        "accuracy_strict": (error < strict_m) | (error < 0.05 * length),
        "accuracy_relaxed": (error < 2 * strict_m) | (error < 0.1 * length),
    }
    if outlier_m is not None:
        per_point["outliers"] = (error > outlier_m) | (error > 0.1 * length)
    return {
        name: float(values.sum()) / len(values) for name, values in per_point.items() if len(values)
    }


def part_counts(predicted: Ints, true: Ints, parts: int) -> tuple[Ints, Ints]:
    """Each part's intersection and union. A prediction of -1 is wrong for every part."""
    intersection = np.bincount(true[predicted == true], minlength=parts)
    claimed = np.bincount(predicted[predicted >= 0], minlength=parts)
    return intersection, np.bincount(true, minlength=parts) + claimed - intersection


def mean_iou(intersection: Ints, union: Ints) -> float:
    """The mean over the parts that were labelled or predicted."""
    return float((intersection[union > 0] / union[union > 0]).mean())


class Means:
    """Running means by name."""

    def __init__(self) -> None:
        self._totals: defaultdict[str, float] = defaultdict(float)
        self._counts: defaultdict[str, int] = defaultdict(int)

    def add(self, scores: Mapping[str, float]) -> None:
        for name, value in scores.items():
            self._totals[name] += float(value)
            self._counts[name] += 1

    def merge(self, other: "Means") -> None:
        for name, total in other._totals.items():
            self._totals[name] += total
            self._counts[name] += other._counts[name]

    def result(self) -> dict[str, float]:
        return {name: total / self._counts[name] for name, total in self._totals.items()}
