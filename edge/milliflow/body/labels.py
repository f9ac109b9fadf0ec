"""A result's per-point labels as numbers, for formats that hold no text."""

import numpy as np
from numpy.typing import NDArray

from milliflow.body.skeleton import PARTS
from milliflow.results import Result

_NUMBER_FROM_PART = {None: -1} | {name: number for number, name in enumerate(PARTS)}


def numbered_labels(result: Result) -> tuple[NDArray[np.int32], NDArray[np.int8]]:
    """`person`, and `part` as an index into `PARTS`. None is -1."""
    person = np.array([-1 if id_ is None else id_ for id_ in result.person.tolist()], np.int32)
    return person, np.array([_NUMBER_FROM_PART[part] for part in result.part.tolist()], np.int8)
