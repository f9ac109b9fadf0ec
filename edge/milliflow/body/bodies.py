"""From the network's estimates to what is known of each track's body."""

from collections.abc import Callable, Mapping

import numpy as np

from milliflow.body.state import Body, BodyState
from milliflow.bundle import Manifest
from milliflow.config import Mount
from milliflow.inference.inputs import TrackedFrame
from milliflow.inference.network import Estimate


class Bodies:
    """Keeps a `BodyState` for each track, for as long as the track lasts."""

    def __init__(self, manifest: Manifest, mount: Mount) -> None:
        self._manifest = manifest
        self._sensor_up = mount.room_from_sensor[:, 2].astype(np.float32)
        self._state_from_id: dict[int, BodyState] = {}

    def update(
        self,
        frame: TrackedFrame,
        estimates: Mapping[int, Estimate],
        step_s: float,
        walker_height: Callable[[float, float], float | None],
    ) -> list[Body]:
        """Apply the estimates, by track id, for the `step_s` seconds that follow `frame`.

        `walker_height` gives the z of a walker's points at a place, if the floor is known.
        """
        before, self._state_from_id, bodies = self._state_from_id, {}, []
        for tracked, cloud, rows in frame.people:
            estimate = estimates[tracked.id]
            if not frame.has_elevation:  # Only motion in the sensor's plane can be measured.
                flow, up = estimate.flow, self._sensor_up
                estimate = Estimate(None if flow is None else flow - np.outer(flow @ up, up))
            state = before.get(tracked.id) or BodyState(self._manifest)
            self._state_from_id[tracked.id] = state
            upright_m = walker_height(tracked.position.item(0), tracked.position.item(1))
            bodies.append(
                state.update(
                    tracked,
                    cloud,
                    rows,
                    estimate,
                    step_s,
                    upright_m,
                    has_elevation=frame.has_elevation,
                )
            )
        return bodies
