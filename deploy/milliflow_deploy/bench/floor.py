"""The least time that the published network could take here: its work as one matrix product."""

import time
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info, threadpool_limits

from milliflow_deploy import isolation

PAPER_GFLOP = 12.8
"""The published network's work for one frame of 128 points."""

_BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")


def measure_floor() -> dict[str, Any]:
    """`time_product` in a new process, in which BLAS chooses its own kernel for this CPU.

    A kernel that the environment forces can be slower, which would flatter our ratio to it.
    """
    return dict(isolation.call(time_product, unset=_BLAS_OVERRIDES))


def time_product() -> dict[str, Any]:
    """The median `seconds` of a float32 product of `PAPER_GFLOP` on one core, and its `blas`.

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
    return {"seconds": float(np.median(times)), "blas": _describe_blas()}


def _describe_blas() -> str | None:
    """Such as `openblas 0.3.29 SkylakeX`. None for a library that does not identify itself."""
    for library in threadpool_info():
        if library["user_api"] == "blas":
            keys = ("internal_api", "version", "architecture")
            return " ".join(library[key] for key in keys if library.get(key))
    return None
