"""What the label-free benchmarks share. Each finished fit is cached on disk.

Delete runs/flow after changing a method.
"""

import time
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from milliflow.files import atomic_file
from milliflow_training.evaluation.tables import Table

FOLDER = Path("runs/flow")


def cached(name, fit, *arguments):
    """The array that `fit(*arguments)` returns, and its CPU time in seconds."""
    path = FOLDER / f"{name}.npz"
    if not path.exists():
        start = time.process_time()
        result = fit(*arguments)
        cpu_s = time.process_time() - start
        with atomic_file(path) as file:
            np.savez(file, result=result, cpu_s=cpu_s)
    with np.load(path) as run:
        return run["result"], float(run["cpu_s"])


def use_one_thread():
    torch.set_num_threads(1)
    threadpool_limits(1)


def show(means):
    results = {name: item.result() for name, item in means.items()}
    keys = list(dict.fromkeys(key for scores in results.values() for key in scores))
    rows = [
        [name, *(f"{scores[key]:.4f}" if key in scores else "-" for key in keys)]
        for name, scores in results.items()
    ]
    print(Table("", ["", *keys], rows).text(), flush=True)
