"""A network's step for one person, in the room's axes."""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats
from milliflow.bundle import Manifest
from milliflow.config import Mount
from milliflow.engines.engine import Engine
from milliflow.errors import EngineError, InputError
from milliflow.inference import features, neighbours
from milliflow.jit import kernel
from milliflow.preprocess.points import COLUMNS, DOPPLER, INTENSITY
from milliflow.tracking.tracker import TrackedPerson

_SCALE_LIMIT = 4
_SCALE_POINTS = 1000
_VECTORS = features.SHIFT.start, features.VELOCITY.stop  # The two are adjacent.


class Estimate(NamedTuple):
    """What a network says of the frame before the one last given to it. `paper` has only flow."""

    flow: Floats | None
    """(slots, 3), or None where the two frames are not a pair."""
    part: Floats | None = None
    """(slots, 6): probabilities."""
    joints: Floats | None = None
    """(14, 3), from the person's position."""
    activity: Floats | None = None
    """(classes,): probabilities."""
    posture: Floats | None = None
    """(5,): probabilities, in the order of `milliflow.results.POSTURES`."""
    heading: Floats | None = None
    """(2,): the expected cosine and sine of the heading, so its length is the certainty."""
    fall: Floats | None = None
    """(1,): the probability that they hit the floor in the last 1.5 s."""


class PersonNetwork:
    """Fills an `edge` engine's inputs and reads its outputs.

    Models learn from radars that look along y, so the network sees level points with the mount's
    yaw taken out, and its outputs are turned back.
    """

    def __init__(self, engine: Engine, mount: Mount) -> None:
        self._use(engine, 0)
        self.slots = len(self._mask)
        self._mount, self._sensor = mount, np.array(mount.position_m)
        self._level(mount)

    def level(self, pose: Mount) -> None:
        """Take the radar's true tilt and height, with 0 for an unknown height."""
        self._level(pose)

    def _level(self, pose: Mount) -> None:
        self._turn = self._mount.room_from_level(pose).astype(np.float32)
        self._turn_back, self._height_m = self._turn.T.copy(), float(pose.position_m[2])

    def bind(self, engine: Engine, row: int) -> None:
        """Use this row of this engine's batch."""
        if engine is not self._engine or row != self._row:
            self._use(engine, row)

    def set_inputs(
        self,
        cloud: Floats,
        now: TrackedPerson | None,
        before: TrackedPerson | None,
        step_s: float,
        *,
        paired: bool,
    ) -> None:
        """Set the inputs. `cloud` is the person's points, at most `slots` of them."""
        self._write_points(cloud, self._sensor if now is None else now.position)
        features.write_context(self._context, now, before, step_s, paired=paired)
        if before is not None:
            _level_context(self._context, before.position, self._sensor, self._turn, self._height_m)

    def run(self) -> Estimate:
        return self.read(self._engine.run())

    def read(self, outputs: Mapping[str, Floats]) -> Estimate:
        flow, part, joints, activity, posture, heading, fall = [
            outputs[name][self._row].copy() if name in outputs else None
            for name in Estimate._fields
        ]
        assert flow is not None
        if not (_finite(flow) and (activity is None or _finite(activity))):
            raise EngineError(f"{self._engine.name} gave an output that is not finite")
        for vectors in (flow, joints, None if heading is None else heading[None]):
            if vectors is not None:
                _turn_rows(vectors, 0, self._turn_back)
        paired = self._context[features.PAIRED]
        return Estimate(flow if paired else None, part, joints, activity, posture, heading, fall)

    def _use(self, engine: Engine, row: int) -> None:
        self._engine, self._row = engine, row
        self._points, self._mask, self._context = (
            engine.inputs[name][row] for name in ("points", "mask", "context")
        )

    def _write_points(self, cloud: Floats, origin: Floats) -> None:
        features.write_points(self._points, self._mask, cloud, origin, self._sensor)
        for columns in (features.POSITION, features.RADIAL_VELOCITY):
            _turn_rows(self._points[: len(cloud)], columns.start, self._turn)


class PaperPersonNetwork(PersonNetwork):
    """The same for `paper`, which takes the points as they are, and tables of their neighbours."""

    def __init__(
        self,
        engine: Engine,
        mount: Mount,
        *,
        doppler: bool = False,
        intensity_mean: float | None = None,
    ) -> None:
        super().__init__(engine, mount)
        self._needs = {"intensity": INTENSITY} | ({"Doppler": DOPPLER} if doppler else {})
        self._intensity_mean, self._intensity_total, self._seen = intensity_mean, 0.0, 0
        self._previous: Floats = np.empty((0, COLUMNS), np.float32)

    def level(self, pose: Mount) -> None:
        """It learnt from points in their radar's own axes."""

    def _write_points(self, cloud: Floats, origin: Floats) -> None:
        for name, column in self._needs.items():
            if len(cloud) and np.isnan(cloud[:, column]).all():
                raise InputError(f"this paper model needs {name}, which the source lacks")
        cloud = np.nan_to_num(cloud)
        self._check_scale(cloud[:, INTENSITY])
        _turn_rows(cloud, 0, self._turn)
        self._points[: len(cloud)] = cloud
        self._mask[:] = np.arange(self.slots) < len(cloud)
        neighbours.write_own(self._engine.inputs["own"][self._row], cloud)
        neighbours.write_ahead(self._engine.inputs["ahead"][self._row], self._previous, cloud)
        self._previous = cloud

    def _check_scale(self, intensity: Floats) -> None:
        self._intensity_total += float(np.abs(intensity).sum())
        self._seen += len(intensity)
        if self._intensity_mean is None or self._seen < _SCALE_POINTS:
            return
        mean = self._intensity_total / self._seen
        if not 1 / _SCALE_LIMIT <= mean / self._intensity_mean <= _SCALE_LIMIT:
            raise InputError(
                f"the source's intensity averages {mean:.3g}, and this paper model learnt from "
                f"{self._intensity_mean:.3g}. Train it on this radar, or use an edge model"
            )


@kernel()
def _turn_rows(rows: Floats, column: int, turn: Floats) -> None:
    """Multiply each row's vector, which starts at `column`, by `turn`. A missing z is 0."""
    size = min(rows.shape[1] - column, 3)
    for i in range(len(rows)):
        x, y = rows[i, column], rows[i, column + 1]
        z = rows[i, column + 2] if size == 3 else np.float32(0)
        for k in range(size):
            rows[i, column + k] = x * turn[0, k] + y * turn[1, k] + z * turn[2, k]


@kernel()
def _level_context(
    context: Floats, position: Floats, sensor: Floats, turn: Floats, height_m: float
) -> None:
    """Turn the context's vectors to level axes, and write the person's place in those."""
    _turn_rows(context[_VECTORS[0] : _VECTORS[1]].reshape(2, 3), 0, turn)
    if len(context) > features.CONTEXT_FEATURES:
        over_floor, origin = np.zeros(3), np.zeros(3)
        over_floor[2] = origin[2] = height_m
        for j in range(3):
            for k in range(3):
                origin[k] += (position[j] - sensor[j]) * turn[j, k]
        features.write_place(context[features.CONTEXT_FEATURES :], origin, over_floor)


@kernel()
def _finite(values: Floats) -> bool:
    return math.isfinite(values.sum())


def open_network(engine: Engine, mount: Mount, manifest: Manifest) -> PersonNetwork:
    kind, doppler = manifest.network.get("kind"), bool(manifest.network.get("doppler"))
    if kind == "edge":
        return PersonNetwork(engine, mount)
    if kind == "paper":
        return PaperPersonNetwork(
            engine, mount, doppler=doppler, intensity_mean=manifest.intensity_mean
        )
    raise InputError(f"{manifest.name} has a network of kind {kind!r}. Upgrade milliflow")
