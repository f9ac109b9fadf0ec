"""From a walk to the mount, the exclusions and all that the verdict needs."""

import itertools
from collections.abc import Callable, Collection

import numpy as np

from milliflow.config import Config, Mount
from milliflow.config.room import MAX_ZONES, Exclusion
from milliflow.preprocess.polygons import Exclusions
from milliflow.setup.mount import Measured, UnusableWalk, learn_mount
from milliflow.setup.movers import find_movers
from milliflow.setup.survey import Survey
from milliflow.setup.verdict import Installation
from milliflow.setup.walk import Walk


def inspect(
    walk: Walk, measured: Measured, in_force: Callable[[Mount], Config], taken: Collection[str] = ()
) -> Installation:
    """`in_force` gives a run's settings under a mount. `taken` are names of other exclusions."""
    learnt = refusal = mount = None
    try:
        learnt = learn_mount(walk, measured.person_height_m)
        mount = measured.over(learnt)
    except UnusableWalk as error:
        refusal = str(error)
        if measured.height_m is not None and measured.tilt_rad is not None:
            mount = measured.over(walk.config.mount)
    config = walk.config if mount is None else in_force(mount)
    survey = Survey.of(walk, config.mount)
    known = config.room.exclusions
    boxes = [box for box in find_movers(walk, survey) if not _is_covered(box, Exclusions(known))]
    names = (f"Moving thing {number}" for number in itertools.count(1))
    free = (name for name in names if name not in known and name not in taken)
    movers = dict(zip(free, boxes[: max(MAX_ZONES - len({*known, *taken}), 0)], strict=False))
    return Installation(walk, measured, learnt, refusal, mount, survey, config, movers)


def _is_covered(box: Exclusion, exclusions: Exclusions) -> bool:
    centre = (*box.outline.mean(0), np.mean(box.z_m or 0.0))
    return bool(exclusions.contains(np.array([centre], np.float32))[0])
