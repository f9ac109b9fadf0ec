"""How sure a model must be to name each activity, and what its sureness is worth."""

from collections.abc import Iterable

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.body.activity import LOWEST_THRESHOLD, Belief, calibrated
from milliflow_training.evaluation.counting import SETTLING_S

_HIGHEST_THRESHOLD = 0.85  # Held-back frames show the training people, of whom a model is surer.
_LOST_SHARE = 0.02
_FEWEST_FRAMES = 30
_SHARPNESS = np.geomspace(0.5, 2.0, 25)  # Sharper would suit only the training people.


def fit_activity_calibration(
    episodes: Iterable[tuple[Floats, Ints, float]], start: Floats
) -> Floats:
    """Each class's threshold and then the sharpness. What the episodes do not show keeps `start`.

    An episode is the network's probabilities, the true classes or -1, and the step. Motion of no
    known class leaves a model less sure, so a threshold is as high as its class can afford.
    """
    beliefs, labels, classes = [], [], len(start) - 1
    for probabilities, true, step_s in episodes:
        belief = Belief(classes)
        for index, (row, label) in enumerate(zip(probabilities, true, strict=True)):
            belief.update(row, step_s)
            if label >= 0 and index * step_s >= SETTLING_S - 1e-6:
                beliefs.append(belief.mean)
                labels.append(label)
    fitted = start.copy()
    if len(labels) < _FEWEST_FRAMES:
        return fitted
    table, truth = np.array(beliefs), np.array(labels)
    for label in range(classes):
        sure = table[(truth == label) & (table.argmax(1) == label), label]
        if len(sure) >= _FEWEST_FRAMES:
            fitted[label] = np.quantile(sure, _LOST_SHARE).clip(
                LOWEST_THRESHOLD, _HIGHEST_THRESHOLD
            )
    pairs = list(zip(table, truth, strict=True))
    fitted[-1] = max(_SHARPNESS, key=lambda k: np.log([calibrated(*p, k) for p in pairs]).sum())
    return fitted
