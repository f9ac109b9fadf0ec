"""What a ROS viewer draws of a result: each person's skeleton, and their flow as arrows."""

import colorsys

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.skeleton import BONES, JOINTS
from milliflow.recording.cdr import Lines
from milliflow.results import Result

ARROW_S = 0.3
"""An arrow shows how far its point would go in this time."""
MAX_ARROWS = 32
"""Of one person. With more, markers would be most of a recording."""

_SHORTEST_M = 0.03
_GRID_M = 1 / 256  # Multiples of a power of two compress well, although ROS takes 64 bits.
_GOLDEN_TURN = 0.382  # Hues of consecutive ids are far apart.


def drawn(result: Result) -> list[Lines]:
    markers = []
    for person in result.people:
        colour = colorsys.hsv_to_rgb(person.id * _GOLDEN_TURN % 1, 0.6, 1.0)
        if person.joints is not None:
            joints = np.array([person.joints[name] for name in JOINTS])
            markers.append(Lines("skeleton", person.id, _snapped(joints[BONES]), 0.03, colour))
        vectors = result.flow * (ARROW_S / (result.dt_s or ARROW_S))
        shown = (result.person == person.id) & (np.linalg.norm(vectors, axis=1) > _SHORTEST_M)
        if len(rows := shown.nonzero()[0]):
            rows = rows[:: -(-len(rows) // MAX_ARROWS)]
            arrows = _arrows(result.points[rows], vectors[rows])
            markers.append(Lines("flow", person.id, _snapped(arrows), 0.008, colour))
    return markers


def _arrows(tails: Floats, vectors: Floats) -> Floats:
    """(3 * arrows, 2, 3): each shaft, and the two lines of its head."""
    tips, length_m = tails + vectors, np.linalg.norm(vectors, axis=1, keepdims=True)
    across = np.eye(3)[np.abs(vectors).argmin(1)] * length_m / 10
    starts = np.stack([tails, tips - vectors / 4 + across, tips - vectors / 4 - across], 1)
    return np.stack([starts.reshape(-1, 3), tips.repeat(3, 0)], 1)


def _snapped(ends: Floats) -> Floats:
    return np.asarray(np.rint(ends / _GRID_M) * _GRID_M)
