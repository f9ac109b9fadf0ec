"""Timing one engine from sweep to result, flat out and at the sensor's rate."""

import itertools
import time
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np

from milliflow.bundle import Bundle
from milliflow.config import Config, EngineName, Precision
from milliflow.engines import open_engine
from milliflow.engines.golden import check_golden
from milliflow.errors import EngineError
from milliflow.frames import Sweep
from milliflow.pipeline import Pipeline
from milliflow.preprocess.sweeps import Framer
from milliflow.tracking.detector import DetectorModel
from milliflow_deploy.workload import swaying_body

_WARM_UP_SWEEPS = 30
_FEWEST_SWEEPS = 8


def time_variant(
    model: str,
    name: EngineName,
    precision: Precision,
    cuda_graph: bool,
    rate_hz: float,
    seconds: float,
) -> dict[str, Any]:
    """For `isolation.call`. The workload is fixed, so that any two devices can be compared."""
    bundle = Bundle.open(model)
    engine = open_engine(bundle, name, precision, cuda_graph=cuda_graph)
    with Pipeline(bundle, [engine], DetectorModel.load(Config(engine=name)), Config()) as pipeline:
        if engine.uses_cuda_graph != cuda_graph:
            raise EngineError("the CUDA graph could not be captured")
        golden_error = check_golden(engine, bundle, precision)
        to_frame, sweeps = Framer(Config()), swaying_body(1 / rate_hz)
        for sweep in itertools.islice(sweeps, _WARM_UP_SWEEPS):
            pipeline.step(to_frame(sweep))
        return {
            "golden_error": golden_error,
            "flat_out": _time_phase(to_frame, pipeline, sweeps, seconds, None),
            "paced": _time_phase(to_frame, pipeline, sweeps, seconds, 1 / rate_hz),
        }


def _time_phase(
    to_frame: Framer,
    pipeline: Pipeline,
    sweeps: Iterator[Sweep],
    seconds: float,
    period_s: float | None,
) -> dict[str, Any]:
    marks: dict[str, float] = {}
    pipeline.on_stage = lambda stage: marks.__setitem__(stage, time.monotonic())
    latency_s, radar_s, network_s = array("d"), array("d"), array("d")
    start_s, late = time.monotonic(), 0
    while time.monotonic() - start_s < seconds or len(radar_s) < _FEWEST_SWEEPS:
        sweep = next(sweeps)
        marks.clear()
        began_s = time.monotonic()
        # A sweep that waited behind a slow one is timed from when it was due.
        arrived_s = began_s if period_s is None else start_s + len(radar_s) * period_s
        frame = to_frame(sweep)
        radar_s.append(time.monotonic() - began_s)
        result = pipeline.step(frame)
        elapsed_s = time.monotonic() - arrived_s
        if result is not None:
            latency_s.append(elapsed_s)
        if "network" in marks:
            network_s.append(marks["network"] - marks["features"])
        if period_s is not None:
            late += elapsed_s > period_s
            time.sleep(max(0.0, period_s - elapsed_s))
    end_s = time.monotonic()
    p50, p99, worst = (1e3 * np.percentile(latency_s, [50, 99, 100])).tolist()
    return {
        "span_s": (start_s, end_s),
        "frames": len(radar_s),
        "frames_per_s": len(radar_s) / (end_s - start_s),
        "latency": {"p50_ms": p50, "p99_ms": p99, "max_ms": worst},
        "radar_p50_ms": 1e3 * float(np.median(radar_s)),
        "network_p50_ms": 1e3 * float(np.median(network_s)) if network_s else None,
        "late_frames": None if period_s is None else late,
    }
