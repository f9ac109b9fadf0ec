"""From the network's estimates to a frame's per-point outputs and its people."""

import logging
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from milliflow.arrays import Floats
from milliflow.body.falls import Falls
from milliflow.body.skeleton import PARTS
from milliflow.body.state import PersonState
from milliflow.bundle import Manifest
from milliflow.config import Mount
from milliflow.inference.inputs import TrackedFrame
from milliflow.inference.network import Estimate
from milliflow.results import Person

logger = logging.getLogger(__name__)

_FRAMES_BEFORE_WARNING = 10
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
        self.falls = Falls()
        self._frames_without_posture = 0
        self._warned = False

    def update(
        self, frame: TrackedFrame, estimates: Mapping[int, Estimate], step_s: float
    ) -> BodyOutputs:
        """Apply the estimates, by person id, for the `step_s` seconds that follow `frame`."""
        count = len(frame.points)
        flow = np.full((count, 3), np.nan, np.float32)
        outputs = BodyOutputs(flow, np.empty(count, object), np.empty(count, object), [])
        before, self._state_from_id = self._state_from_id, {}
        for tracked, cloud, rows in frame.people:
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
            body = estimate if frame.has_elevation else None
            outputs.people.append(state.update(tracked, cloud, own_flow, own_part, body, step_s))
            if len(rows) and not self._warned:
                self._warn_if_blind_to_falls(estimate, has_elevation=frame.has_elevation)
        self.falls.update({id_: state.fall_evidence for id_, state in self._state_from_id.items()})
        return outputs

    def _warn_if_blind_to_falls(self, estimate: Estimate, *, has_elevation: bool) -> None:
        """A stream's first few points may not show its elevation, so this waits for more."""
        sees_posture = has_elevation and estimate.posture is not None
        self._frames_without_posture = 0 if sees_posture else self._frames_without_posture + 1
        if self._frames_without_posture < _FRAMES_BEFORE_WARNING:
            return
        self._warned = True
        if has_elevation:
            name = self._manifest.name
            logger.warning("The model %r has no posture output, so it cannot see falls", name)
        else:
            logger.warning("The source has no elevation, so it cannot see falls or posture")
