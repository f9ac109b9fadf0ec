"""Running an exported S'More model."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from milliflow.arrays import Floats
from milliflow.bundle import Bundle
from milliflow.config import EngineName, Precision
from milliflow.engines import Engine, open_engine
from milliflow.errors import InputError
from milliflow.roles import SUBTLE_MODEL
from milliflow.schema import validate
from milliflow.subtle.grid import Grid, voxelise
from milliflow.subtle.window import FAST_M, FRAMES, Window

MIN_POINTS = {"lidar": 20}
"""The fewest points on an object in each frame, by kind of sensor. Other kinds need 1."""

_MAX_PASSES = 3
_SATURATION_SHARE = 0.5


@dataclass(frozen=True, eq=False)
class Verdict:
    state: Literal["static", "moving", "unknown"]
    """`unknown` where a frame has too few points."""
    basis: Literal["network", "boxes"] | None
    probability: float | None
    """Of moving. None if the network was not run."""
    flow: Floats | None
    """(first frame's points, 3): metres from the first frame to the last, in the box's axes."""
    motion: Floats | None
    """(3,): the object's mean flow in metres, in the first scan's axes."""

    def as_json(self, window: Window) -> dict[str, Any]:
        return {
            "schema": 1,
            "time_s": round(float(window.time_s), 6),
            "track": window.track,
            "position": window.scan_from_box[:3, 3].round(3).tolist(),
            "points": int(window.counts[0]),
            "state": self.state,
            "basis": self.basis,
            "probability": None if self.probability is None else round(self.probability, 3),
            "motion": None if self.motion is None else self.motion.round(3).tolist(),
        }


class SubtleModel:
    """An S'More bundle on an engine. It is not thread-safe."""

    def __init__(self, bundle: Bundle, engine: Engine) -> None:
        self.bundle, self.engine = bundle, engine
        manifest, damaged = bundle.manifest, f"the bundle {bundle.folder} is damaged"
        self.grid = validate(Grid, manifest.network.get("grid", {}), damaged)
        if engine.inputs["occupancy"].shape[1:] != (FRAMES, *self.grid.cells):
            raise InputError(f"{damaged}: its grid does not fit it")
        self._max_motion_m: float = manifest.training["recipe"]["max_motion_m"]
        self._min_points = MIN_POINTS.get(manifest.sensor, 1)

    @classmethod
    def load(
        cls,
        model: str | Path = "subtle",
        engine: EngineName = "auto",
        precision: Precision = "fp32",
    ) -> "SubtleModel":
        bundle = Bundle.open(model, SUBTLE_MODEL)
        return cls(bundle, open_engine(bundle, engine, precision))

    def judge(self, window: Window) -> Verdict:
        """Static or moving. An object too fast for the network gets its boxes' motion."""
        rotation, shift = window.scan_from_box[:3, :3], window.path[-1, :3, 3]
        if np.linalg.norm(shift) >= FAST_M:
            return Verdict("moving", "boxes", None, window.flow(window.first), rotation @ shift)
        if window.counts.min() < self._min_points:
            return Verdict("unknown", None, None, None, None)
        probability, flow = self.infer(window)
        if probability <= 0.5:
            return Verdict("static", "network", probability, np.zeros_like(flow), np.zeros(3))
        flow = self._refined(window, flow)
        return Verdict("moving", "network", probability, flow, rotation @ flow.mean(0))

    def infer(self, window: Window) -> tuple[float, Floats]:
        """One pass: the probability of moving, and flow, (first frame's points, 3), in metres."""
        corner, cell, stretch = self.grid.place(window.size)
        occupancy = self.engine.inputs["occupancy"][0]
        occupancy.fill(0)
        voxels = voxelise(occupancy, window.points, window.offsets, corner, cell)
        self.engine.inputs["stretch"][0] = stretch
        outputs = self.engine.run()
        return float(outputs["moving"][0, 0]), outputs["flow"][0][tuple(voxels[window.first].T)]

    def close(self) -> None:
        self.engine.close()

    def __enter__(self) -> "SubtleModel":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _refined(self, window: Window, flow: Floats) -> Floats:
        """Flow saturates near the training range's end, so compensate it and add the residual."""
        shares = np.repeat(np.linspace(0, 1, FRAMES), window.counts)[:, None]
        latest = flow
        for _ in range(_MAX_PASSES - 1):
            if np.linalg.norm(latest.mean(0)) < _SATURATION_SHARE * self._max_motion_m:
                break
            compensated = (window.points - shares * flow.mean(0)).astype(np.float32)
            probability, latest = self.infer(replace(window, points=compensated))
            if probability <= 0.5:
                break
            flow = flow + latest.mean(0)
        return flow
