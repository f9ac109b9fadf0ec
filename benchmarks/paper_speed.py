"""The full-size `paper` network at 128 points: the plain oracle, and our two fast forms.

Usage: python -m benchmarks.paper_speed

Times are CPU time on one thread, and include the search for neighbours. The weights are random.
"""

import tempfile
import time
from pathlib import Path

import numpy as np
import torch

from milliflow.config import Mount
from milliflow.engines.onnx_runtime import OnnxRuntimeEngine
from milliflow.inference.network import PaperPersonNetwork
from milliflow.tracking.tracker import TrackedPerson
from milliflow_training.export import graphs
from milliflow_training.networks.paper.clips import Clips
from milliflow_training.networks.paper.config import PaperConfig
from milliflow_training.networks.paper.layers import folded
from milliflow_training.networks.paper.stepper import PaperStepper
from tests.training.networks import bodies, oracle

PAIRS, REPEATS = 5, 4


def main():
    torch.set_num_threads(1)
    network, clouds = bodies.settled(PaperConfig()), bodies.clouds([128] * (PAIRS + 1))
    fast = folded(network)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "paper.onnx")
        path.write_bytes(graphs.finish(graphs.trace(PaperStepper(network), 1), "fp32"))
        runtime = PaperPersonNetwork(OnnxRuntimeEngine(path), Mount())
    person = TrackedPerson(1, False, np.zeros(3), np.zeros(3), np.ones(128, bool))

    def step(cloud, before):
        runtime.set_inputs(cloud, person, before, 0.1, paired=True)
        return np.copy(runtime.run().flow)

    methods = {
        "oracle, PyTorch": lambda: torch.cat(oracle.flows(network, clouds)).numpy(),
        "fast, PyTorch": lambda: fast(Clips([clouds], bodies.CPU))[0].numpy(),
        "exported, ONNX Runtime": lambda: np.concatenate([step(c, person) for c in clouds[1:]]),
    }
    times, flows = {name: [] for name in methods}, {}
    for _ in range(REPEATS):
        step(clouds[0], None)
        for name, method in methods.items():
            start = time.process_time()
            flows[name] = method()
            times[name].append((time.process_time() - start) / PAIRS)
    plain = next(iter(methods))
    for name in methods:
        best, error = min(times[name]), np.abs(flows[name] - flows[plain]).max()
        print(f"{name:24}{best * 1e3:7.1f} ms {min(times[plain]) / best:5.1f}x  {error:.1e} m off")


if __name__ == "__main__":
    main()
