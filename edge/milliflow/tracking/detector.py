"""The learned detector: where the bodies in a cloud are, and which points lie on them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.bundle import Bundle
from milliflow.config import Config, Mount
from milliflow.engines import open_block_engine, open_engine
from milliflow.engines.engine import Engine
from milliflow.errors import EngineError
from milliflow.jit import kernel
from milliflow.roles import DETECTOR
from milliflow.tracking import votes
from milliflow.tracking.cells import CellGrid, CellInputs
from milliflow.tracking.tracker import Scan
from milliflow.tracking.votes import Detection


class Detections(NamedTuple):
    bodies: list[Detection]
    point_votes: Floats
    """(points, 3): x and y of the centre of each point's body, and its chance of being on one.
    A point that the network had no room for has its own place, and a chance of NaN."""


_NOTHING = Detections([], np.empty((0, 3)))


class DetectorModel(NamedTuple):
    """A detector's bundle, and the engines that have loaded it."""

    bundle: Bundle
    engine: Engine
    block_engine: Engine | None = None
    """It runs several frames at once, in about two thirds of the time."""

    @classmethod
    def load(cls, config: Config) -> "DetectorModel":
        """It always runs in single precision, which distances across a room need."""
        bundle = Bundle.open(config.detector, DETECTOR)
        engine = open_engine(bundle, config.engine, "fp32")
        return cls(bundle, engine, open_block_engine(bundle, engine.name))

    def close(self) -> None:
        for engine in filter(None, (self.engine, self.block_engine)):
            engine.close()


class Detector:
    """Runs a detector on the recent history of a stream."""

    def __init__(self, model: DetectorModel, mount: Mount) -> None:
        self._model, self._grid = model, CellGrid(mount)
        self._mount, self._sensor = mount, np.array(mount.position_m)
        self._rows_from_engine: dict[Engine, list[CellInputs]] = {}

    def level(self, pose: Mount) -> None:
        """Take the radar's true tilt and height, with 0 for an unknown height."""
        self._grid.level(pose if pose.tilt_rad == self._mount.tilt_rad else None)

    def detect(self, scans: Sequence[Scan]) -> list[Detections]:
        """A frame with no points has no detection, so the network does not run on it."""
        found, left = [_NOTHING] * len(scans), sum(len(scan.cloud) > 0 for scan in scans)
        waiting: list[tuple[int, Floats, Ints, Ints]] = []
        for index, (cloud, elapsed_s, has_elevation, restart) in enumerate(scans):
            if restart:
                self._grid.reset()
            if not len(cloud):
                self._grid.advance(elapsed_s)
                continue
            if not waiting:
                is_worth_a_block = left >= 0.75 * DETECTOR.block_size
                engine = (is_worth_a_block and self._model.block_engine) or self._model.engine
                rows = self._rows(engine)
            inputs = rows[len(waiting)]
            cells = self._grid.update(cloud, elapsed_s, inputs, has_elevation=has_elevation)
            waiting.append((index, cloud, *cells))
            left -= 1
            if len(waiting) == len(rows) or not left:
                outputs = engine.run()["votes"]
                for row, (at, points, point_cells, shown) in enumerate(waiting):
                    found[at] = self._decoded(outputs[row], rows[row], points, point_cells, shown)
                waiting = []
        return found

    def _rows(self, engine: Engine) -> list[CellInputs]:
        if engine not in self._rows_from_engine:
            buffers = (engine.inputs[name] for name in CellInputs._fields)
            self._rows_from_engine[engine] = list(map(CellInputs, *buffers))
        return self._rows_from_engine[engine]

    def _decoded(
        self, outputs: Floats, inputs: CellInputs, cloud: Floats, point_cells: Ints, shown: Ints
    ) -> Detections:
        features, geometry, _ = inputs
        finite, bodies, point_votes = _decode(
            outputs[: len(shown)], features, geometry, self._sensor, cloud, point_cells, shown
        )
        if not finite:
            raise EngineError(
                f"{self._model.engine.name} gave a detector output that is not finite"
            )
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
