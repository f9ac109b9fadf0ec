"""The GPU engine. Plans are not portable, so each device builds its own and keeps them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from milliflow.bundle import Bundle
from milliflow.config import Precision
from milliflow.engines.cuda import Gpu, current, open_gpu
from milliflow.engines.golden import check_golden
from milliflow.engines.tensor_rt import build
from milliflow.engines.tensor_rt.cache import PlanCache
from milliflow.engines.tensor_rt.engine import TensorRTEngine
from milliflow.engines.tensor_rt.library import import_tensorrt
from milliflow.errors import EngineError
from milliflow.files import sha256
from milliflow.jetson import detect_jetson

__all__ = ["is_cached", "open_tensorrt"]

log = logging.getLogger(__name__)


def open_tensorrt(
    bundle: Bundle, precision: Precision, batch: int, *, cuda_graph: bool
) -> TensorRTEngine:
    """An engine that has just passed the golden check, from the cache or else newly built."""
    trt, cache, graph = import_tensorrt(), PlanCache(), bundle.graph(precision, batch)

    def verified(plan: bytes) -> TensorRTEngine:
        engine = TensorRTEngine(trt, plan, cuda_graph=cuda_graph)
        try:
            check_golden(engine, bundle, precision)
        except BaseException:
            engine.close()
            raise
        return engine

    key = _key(trt, graph)
    if plan := cache.read(key):
        try:
            return verified(plan)
        except EngineError as error:
            log.warning("The cached engine is of no use: %s", str(error))
    log.info(
        "Building a TensorRT engine for %s (%s, batch %d). This can take minutes, once",
        bundle.manifest.name,
        precision,
        batch,
    )
    with _temporary_gpu():
        plan = build.build_plan(trt, graph)
    engine = verified(plan)
    cache.write(key, plan)
    return engine


def is_cached(bundle: Bundle, precision: Precision = "fp32", batch: int = 1) -> bool:
    """Whether an intact plan for this device is on disk. Raises if TensorRT or CUDA is broken."""
    return PlanCache().read(_key(import_tensorrt(), bundle.graph(precision, batch))) is not None


def _key(trt: Any, graph: Path) -> str:
    """Everything that a plan depends on."""
    with _temporary_gpu() as gpu:
        device = gpu.description
    return repr((sha256(graph), trt.__version__, device, detect_jetson(), build.OPTIONS))


@contextmanager
def _temporary_gpu() -> Iterator[Gpu]:
    gpu = open_gpu()
    with current(gpu):
        try:
            yield gpu
        finally:
            gpu.release()
