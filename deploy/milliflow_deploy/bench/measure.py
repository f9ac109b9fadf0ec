"""The measurements of `milliflow bench`."""

import itertools
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from milliflow.arrays import Floats
from milliflow.config import Config
from milliflow.errors import MilliflowError
from milliflow.frames import Frame
from milliflow.pipeline import STAGES, Pipeline
from milliflow_deploy.bench.floor import measure_floor
from milliflow_deploy.workload import walking_body

_WARM_UP_FRAMES = 200
_COLUMNS = (*STAGES, "result")


def measure(model: str, config: Config, frames: int, points: int) -> dict[str, Any]:
    process = psutil.Process()
    seconds = np.full((frames, len(_COLUMNS)), 0.0, np.float32)  # Filled, so resident already.
    with Pipeline.load(model, config) as pipeline:
        stream = walking_body(points, pipeline.bundle.manifest.period_s)
        for frame in itertools.islice(stream, _WARM_UP_FRAMES):
            pipeline.step(frame)
        before = process.memory_info().rss
        _time_steps(pipeline, stream, seconds)
        after = process.memory_info().rss
        name, engine = pipeline.bundle.manifest.name, pipeline.engine.name
    steps = seconds.sum(1)
    floor = measure_floor()
    return {
        "model": name,
        "engine": engine,
        "precision": config.precision,
        "points": points,
        "frames": frames,
        "stages": dict(zip(_COLUMNS, map(_percentiles, seconds.T), strict=True)),
        "step": _percentiles(steps),
        "frames_per_s": frames / float(steps.sum()),
        "reference_product_ms": 1e3 * floor["seconds"],
        "reference_blas": floor["blas"],
        "times_faster_than_reference": floor["seconds"] / float(np.median(steps)),
        "resident_mb": after / 1e6,
        "resident_growth_mb": (after - before) / 1e6,
        "first_result_s": _first_result_s(model, config),
    }


def _time_steps(pipeline: Pipeline, stream: Iterator[Frame], seconds: Floats) -> None:
    marks: list[tuple[str, float]] = []
    pipeline.on_stage = lambda stage: marks.append((stage, time.perf_counter()))
    for row, frame in zip(seconds, stream, strict=False):
        marks.clear()
        start = time.perf_counter()
        pipeline.step(frame)
        marks.append(("result", time.perf_counter()))
        for stage, end in marks:
            row[_COLUMNS.index(stage)] += end - start
            start = end


def _percentiles(seconds: Floats) -> dict[str, float]:
    p50, p99, worst = (1e3 * np.percentile(seconds, [50, 99, 100])).tolist()
    return {"p50_ms": p50, "p99_ms": p99, "max_ms": worst}


def _first_result_s(model: str, config: Config) -> float:
    """From launching `milliflow run` on a small CSV to its first line, with caches now warm."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "walk.csv")
        frames = itertools.islice(walking_body(32, 0.1), 5)
        rows = [(frame.number, *point) for frame in frames for point in frame.xyz]
        np.savetxt(path, np.array(rows), delimiter=",", header="frame,x,y,z", comments="")
        command = [sys.executable, "-m", "milliflow", "run", str(path), f"--model={model}"]
        command += [f"--engine={config.engine}", f"--precision={config.precision}"]
        start = time.perf_counter()
        with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
            assert child.stdout is not None
            child.stdout.readline()
            elapsed_s = time.perf_counter() - start
            errors = child.communicate()[1]
    if child.returncode:
        raise MilliflowError(f"timing the start-up failed: {errors.decode(errors='replace')}")
    return elapsed_s
