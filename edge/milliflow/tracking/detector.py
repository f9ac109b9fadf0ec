"""The learned detector: where the bodies in a cloud are, and which points lie on them."""

from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.bundle import Bundle
from milliflow.config import Config, Mount
from milliflow.engines import open_engine
from milliflow.engines.engine import Engine
from milliflow.errors import EngineError
from milliflow.jit import kernel
from milliflow.roles import DETECTOR
from milliflow.tracking import votes
from milliflow.tracking.cells import CellGrid, CellInputs
from milliflow.tracking.votes import Detection


class Detections(NamedTuple):
    bodies: list[Detection]
    point_votes: Floats
    """(points, 3): x and y of the centre of each point's body, and its chance of being on one.
    A point that the network had no room for has its own place, and a chance of NaN."""


class DetectorModel(NamedTuple):
    """A detector's bundle, and an engine that has loaded it."""

    bundle: Bundle
    engine: Engine

    @classmethod
    def load(cls, config: Config) -> "DetectorModel":
        """It always runs in single precision, which distances across a room need."""
        bundle = Bundle.open(config.detector, DETECTOR)
        return cls(bundle, open_engine(bundle, config.engine, "fp32"))


class Detector:
    """Runs a detector bundle's engine on the recent history of a stream."""

    def __init__(self, engine: Engine, mount: Mount) -> None:
        self._engine, self._grid = engine, CellGrid(mount)
        self._inputs = CellInputs(*(engine.inputs[name][0] for name in CellInputs._fields))
        self._mount, self._sensor = mount, np.array(mount.position_m)

    def level(self, pose: Mount) -> None:
        """Take the radar's true tilt and height, with 0 for an unknown height."""
        self._grid.level(pose if pose.tilt_rad == self._mount.tilt_rad else None)

    def reset(self) -> None:
        self._grid.reset()

    def detect(self, cloud: Floats, elapsed_s: float, *, has_elevation: bool) -> Detections:
        """Take the next cloud, (points, 5), `elapsed_s` after the last."""
        inputs = self._inputs
        point_cells, shown = self._grid.update(
            cloud, elapsed_s, inputs, has_elevation=has_elevation
        )
        if not len(shown):
            return Detections([], np.empty((0, 3)))
        outputs = self._engine.run()["votes"][0, : len(shown)]
        finite, bodies, point_votes = _decode(
            outputs, inputs.features, inputs.geometry, self._sensor, cloud, point_cells, shown
        )
        if not finite:
            raise EngineError(f"{self._engine.name} gave a detector output that is not finite")
        return Detections(list(map(Detection._make, bodies.tolist())), point_votes)


@kernel()
def _decode(
    outputs: Floats,
    features: Floats,
    geometry: Floats,
    sensor: Floats,
    cloud: Floats,
    point_cells: Ints,
    shown: Ints,
) -> tuple[bool, Floats, Floats]:
    cell_votes = votes.votes_of(outputs, features, geometry, sensor)
    point_votes = np.empty((len(cloud), 3))
    for i in range(len(cloud)):
        slot = min(np.searchsorted(shown, point_cells[i]), len(shown) - 1)
        if shown[slot] == point_cells[i]:
            point_votes[i, 0], point_votes[i, 1] = cell_votes[slot, 0], cell_votes[slot, 1]
            point_votes[i, 2] = outputs[slot, votes.ON_BODY]
        else:
            point_votes[i, 0], point_votes[i, 1], point_votes[i, 2] = (
                cloud[i, 0],
                cloud[i, 1],
                np.nan,
            )
    return bool(np.isfinite(outputs.sum())), votes.cluster_votes(cell_votes), point_votes
