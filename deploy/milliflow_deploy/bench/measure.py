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
from threadpoolctl import threadpool_limits

from milliflow.arrays import Floats
from milliflow.config import Config
from milliflow.errors import MilliflowError
from milliflow.frames import Frame
from milliflow.pipeline import STAGES, Pipeline
from milliflow_deploy.workload import walking_body

PAPER_GFLOP = 12.8
"""The published network's work for one frame of 128 points."""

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
    reference_s = _reference_product_s()
    return {
        "model": name,
        "engine": engine,
        "precision": config.precision,
        "points": points,
        "frames": frames,
        "stages": dict(zip(_COLUMNS, map(_percentiles, seconds.T), strict=True)),
        "step": _percentiles(steps),
        "frames_per_s": frames / float(steps.sum()),
        "reference_product_ms": 1e3 * reference_s,
        "times_faster_than_reference": reference_s / float(np.median(steps)),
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


def _reference_product_s() -> float:
    """The median time, on one core, of one float32 matrix product of `PAPER_GFLOP`.

    It is CPU time, or other work on the machine would stretch it and flatter the ratio.
    """
    size = round((PAPER_GFLOP * 1e9 / 2) ** (1 / 3))
    matrix = np.random.default_rng(0).random((size, size), np.float32)
    product, times = np.ones_like(matrix), []
    with threadpool_limits(1):
        for _ in range(5):
            start = time.thread_time()
            np.matmul(matrix, matrix, out=product)
            times.append(time.thread_time() - start)
    return float(np.median(times))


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
