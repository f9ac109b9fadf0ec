"""Label-free flow on the Argoverse 2 pair that av2-api's tests hold, which has true flow.

Usage: python -m benchmarks.flow_argoverse LOG [--seeds 0 1 2] [--methods NAME...]

Each seed draws 8192 points from each sweep, without ground and within 35 m in x and y. Every fit
starts cold. Times are CPU time on one thread. --whole runs the command itself on the two files.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro
from pyarrow import feather

from benchmarks.flow_runs import cached, show, use_one_thread
from milliflow_training.evaluation.baselines import rigid_icp, zero_flow
from milliflow_training.evaluation.lidar_metrics import lidar_flow_scores
from milliflow_training.evaluation.metrics import Means
from milliflow_training.label_free.fit import fit_flow
from milliflow_training.label_free.isometry import find_clusters
from milliflow_training.label_free.settings import FieldSettings
from milliflow_training.lidar.argoverse import mapped_ground, read_argoverse

POINTS, RANGE_M = 8192, 35
PUBLISHED = FieldSettings(keep_ground=True, device="cpu")
OVER_CLUSTERED = replace(PUBLISHED, cluster_radius_m=0.3, cluster_points=4)
# The published 30 points suit a whole sweep, which is nine times as dense.
SCALED = replace(PUBLISHED, cluster_points=4)
METHODS = {
    "zero": zero_flow,
    "icp": rigid_icp,
    "rigid": ("rigid", PUBLISHED),
    "mbnsf": ("mbnsf", PUBLISHED),
    "scaled": ("mbnsf", SCALED),
    "over-clustered": ("mbnsf", OVER_CLUSTERED),
    "nsfp": ("nsfp", PUBLISHED),
}


def main(
    log: tyro.conf.Positional[Path],
    seeds: tuple[int, ...] = (0, 1, 2),
    methods: tuple[str, ...] = tuple(METHODS),
    whole: bool = False,
):
    scans, labels = read_argoverse(log)[:2], feather.read_table(log / "flow_labels.feather")
    true = np.column_stack([labels[f"flow_t{axis}_m"].to_numpy() for axis in "xyz"])
    moving, clouds = labels["dynamic"].to_numpy(), [scan.points() for scan in scans]
    kept = [
        np.flatnonzero(~mapped_ground(log, scan, cloud) & (np.abs(cloud[:, :2]) <= RANGE_M).all(1))
        for scan, cloud in zip(scans, clouds, strict=True)
    ]
    if whole:
        return whole_sweeps(scans, true, moving, kept[0])
    use_one_thread()
    means = defaultdict(Means)
    for name in methods:
        for seed in seeds:
            rng = np.random.default_rng(seed)
            rows, others = (rng.choice(among, POINTS, replace=False) for among in kept)
            run = f"{log.name}/{name}-{seed}"
            flow, extras = measure(run, METHODS[name], clouds[0][rows], clouds[1][others], seed)
            scores = lidar_flow_scores(flow, true[rows], moving[rows]) | extras
            print(name, seed, {k: round(v, 4) for k, v in scores.items()}, file=sys.stderr)
            means[name].add(scores)
    return show(means)


def measure(run, method, source, target, seed):
    if callable(method):
        return cached(run, method, source, target, 0.1)[0], {}
    name, settings = method
    fit_flow(source[:500], source[:500], name, replace(settings, steps=1))  # Imports and compiles.
    flow, cpu_s = cached(run, fit_flow, source, target, name, replace(settings, seed=seed))
    extras = {"cpu_s": cpu_s}
    if name == "mbnsf":
        labels = find_clusters(source, settings.cluster_radius_m, settings.cluster_points)
        extras["clusters"] = float(labels.max() + 1)
    return flow, extras


def whole_sweeps(scans, true, moving, kept):
    with tempfile.TemporaryDirectory() as folder:
        out, start = Path(folder, "flow.npy"), time.perf_counter()
        paths = [scan.path for scan in scans]
        subprocess.run(
            [sys.executable, "-m", "milliflow", "fit-flow", *paths, "--out", out], check=True
        )
        wall_s, flow = time.perf_counter() - start, np.load(out)
    usage, means = resource.getrusage(resource.RUSAGE_CHILDREN), defaultdict(Means)
    for where, rows in (("all points", slice(None)), ("no ground, 35 m", kept)):
        for name, estimate in (("rigid", flow), ("zero", np.zeros_like(flow))):
            means[f"{name}, {where}"].add(
                lidar_flow_scores(estimate[rows], true[rows], moving[rows])
            )
    show(means)
    print(
        f"{len(flow)} points in {wall_s:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU "
        f"and {usage.ru_maxrss / 1024:.0f} MiB"
    )


if __name__ == "__main__":
    tyro.cli(main)
