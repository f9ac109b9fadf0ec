"""A tracked frame, cut down to the points that the network and the result have room for."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.preprocess.merging import Merged
from milliflow.preprocess.points import subsample
from milliflow.tracking.tracker import TrackedPerson

MAX_OTHER_POINTS = 256
"""The most points kept in a result that belong to nobody."""


class PersonInput(NamedTuple):
    """One person's part of a frame."""

    tracked: TrackedPerson
    cloud: Floats
    """(their points, 5), as in `milliflow.preprocess.points`."""
    rows: Ints
    """(their points,): where each is in the frame's `cloud`."""


class TrackedFrame(NamedTuple):
    merged: Merged
    cloud: Floats
    """(points, 5): the points that are kept."""
    source_index: Ints
    people: Sequence[PersonInput]
    has_elevation: bool
    blind: str | None
    """As `FrontEnd.blind`."""
    crowded: bool
    radar_may_be_moving: bool
    radar_is_moving: bool


def select_points(
    merged: Merged, people: Sequence[TrackedPerson], slots: int
) -> tuple[Floats, Ints, list[PersonInput]]:
    """Subsample each person's points to `slots`, and the rest to `MAX_OTHER_POINTS`."""
    cloud = merged.cloud
    if len(cloud) <= MAX_OTHER_POINTS:
        rows = [person.members.nonzero()[0] for person in people]
        if all(len(own) <= slots for own in rows):
            inputs = [
                PersonInput(person, cloud.take(own, 0), own)
                for person, own in zip(people, rows, strict=True)
            ]
            return cloud, merged.source_index, inputs
    unassigned, chosen = np.ones(len(cloud), np.bool_), []
    for person in people:
        unassigned ^= person.members
        chosen.append(subsample(cloud, person.members.nonzero()[0], slots))
    kept = np.concatenate([*chosen, subsample(cloud, unassigned.nonzero()[0], MAX_OTHER_POINTS)])
    kept.sort()
    inputs = [
        PersonInput(person, cloud.take(indices, 0), kept.searchsorted(indices))
        for person, indices in zip(people, chosen, strict=True)
    ]
    return cloud.take(kept, 0), merged.source_index.take(kept), inputs
