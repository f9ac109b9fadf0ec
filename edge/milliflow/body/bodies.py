"""From the network's estimates to a frame's per-point outputs and its people."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milliflow.arrays import Floats
from milliflow.body.skeleton import PARTS
from milliflow.body.state import PersonState
from milliflow.bundle import Manifest
from milliflow.config import Mount
from milliflow.inference.inputs import TrackedFrame
from milliflow.inference.network import Estimate
from milliflow.results import Person

_PART_NAMES = np.array(PARTS, dtype=object)


class BodyOutputs(NamedTuple):
    """The arrays are those of `Result`."""

    flow: Floats
    part: NDArray[np.object_]
    person: NDArray[np.object_]
    people: list[Person]


class Bodies:
    """Keeps a `PersonState` for each track, for as long as the track lasts."""

    def __init__(self, manifest: Manifest, mount: Mount) -> None:
        self._manifest = manifest
        self._sensor_up = mount.room_from_sensor[:, 2].astype(np.float32)
        self._state_from_id: dict[int, PersonState] = {}

    def update(
        self, frame: TrackedFrame, estimates: Mapping[int, Estimate], step_s: float
    ) -> BodyOutputs:
        """Apply the estimates, by person id, for the `step_s` seconds that follow `frame`."""
        count = len(frame.points)
        flow = np.full((count, 3), np.nan, np.float32)
        outputs = BodyOutputs(flow, np.empty(count, object), np.empty(count, object), [])
        before, self._state_from_id = self._state_from_id, {}
        for tracked, _, rows in frame.people:
            estimate, own_flow, own_part = estimates[tracked.id], None, None
            if estimate.flow is not None:
                own_flow = estimate.flow[: len(rows)]
                if not frame.has_elevation:  # Motion along the sensor's z cannot be measured.
                    own_flow = own_flow - np.outer(own_flow @ self._sensor_up, self._sensor_up)
                outputs.flow[rows] = own_flow
            if frame.has_elevation and estimate.part is not None:
                own_part = estimate.part[: len(rows)].argmax(1)
                outputs.part[rows] = _PART_NAMES[own_part]
            outputs.person[rows] = tracked.id
            state = before.get(tracked.id) or PersonState(self._manifest, tracked.idle_s)
            self._state_from_id[tracked.id] = state
            points, body = frame.points.take(rows, 0), estimate if frame.has_elevation else None
            outputs.people.append(state.update(tracked, points, own_flow, own_part, body, step_s))
        return outputs
