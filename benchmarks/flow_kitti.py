"""Label-free flow and trajectories on KITTI tracking scans, against their boxes.

Usage: python -m benchmarks.flow_kitti pairs FOLDER [--first 5]
       python -m benchmarks.flow_kitti trajectories FOLDER [--points 2048] [--methods NAME...]

Only the front camera's view has boxes, so only points in it are scored: those within 35 m that are
not ground. A track that averages under 5 cm a frame is parked, and its boxes' jitter is ignored.
"""

import sys
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import tyro
from tyro.conf import Positional

from benchmarks.flow_argoverse import POINTS, PUBLISHED, RANGE_M
from benchmarks.flow_runs import cached, show, use_one_thread
from milliflow_training.evaluation.lidar_metrics import lidar_flow_scores, trajectory_scores
from milliflow_training.evaluation.metrics import Means
from milliflow_training.label_free.fit import fit_flow, fit_trajectories
from milliflow_training.label_free.ground import find_ground
from milliflow_training.lidar.drive import box_flow, transform
from milliflow_training.lidar.kitti import read_kitti

HALF_VIEW_RAD = np.radians(40)
PARKED_M = 0.05


def pairs(folder: Positional[Path], first: int = 5):
    """The default method on each pair from scan `first` on. The earlier ones chose its settings."""
    means = defaultdict(Means)
    for scan, later in pairwise(without_parked(read_kitti(folder))[first:]):
        whole, run = (scan.points(), later.points()), f"{folder.resolve().name}/{scan.path.stem}"
        rng = np.random.default_rng(int(scan.path.stem))
        kept = [scored_rows(cloud) for cloud in whole]
        drawn = [rng.choice(rows, POINTS, replace=False) for rows in kept]
        source, target = (cloud[rows] for cloud, rows in zip(whole, drawn, strict=True))
        flows = {
            "zero": np.zeros_like(source),
            "poses alone": transform(scan.motion_to(later), source) - source,
            f"rigid, {POINTS} points": cached(f"{run}-drawn", fit_flow, source, target)[0],
            "rigid, whole scans": cached(f"{run}-whole", fit_flow, *whole)[0][drawn[0]],
        }
        rows, true, moving = truth(source, scan, later)
        for name, flow in flows.items():
            means[name].add(lidar_flow_scores(flow[rows], true, moving))
    show(means)


def trajectories(
    folder: Positional[Path],
    points: int = 2048,
    steps: int | None = None,
    seeds: tuple[int, ...] = (0,),
    methods: tuple[str, ...] = ("rigid", "nsfp", "mbnsf", "ntp", "mbnt"),
):
    """From the first scan to the last. `points` and `steps` are for the neural methods."""
    scans = without_parked(read_kitti(folder))
    clouds = [cloud[scored_rows(cloud)] for cloud in (scan.points() for scan in scans)]
    rows, true, moving = truth(clouds[0], scans[0], scans[-1])
    print(f"{len(scans)} scans; {len(rows)} points scored, of which {moving.sum()} move")
    means, settings = defaultdict(Means), replace(PUBLISHED, points=points, steps=steps)
    start = clouds[0][rows]
    static = transform(scans[0].motion_to(scans[-1]), start) - start
    for name, moves in (("zero", np.zeros_like(true)), ("poses alone", static)):
        means[name].add(trajectory_scores(moves, true, moving))
    for seed, method in product(seeds, methods):
        run = "rigid" if method == "rigid" else f"{method}-{points}-{steps}-{seed}"
        arguments = clouds, method, replace(settings, seed=seed)
        moves, cpu_s = cached(f"{folder.resolve().name}/{run}", first_to_last, *arguments)
        scores = trajectory_scores(moves[rows], true, moving) | {"cpu_s": cpu_s}
        print(method, seed, {k: round(v, 4) for k, v in scores.items()}, file=sys.stderr)
        means[method].add(scores)
    show(means)


def first_to_last(clouds, method, settings):
    positions = fit_trajectories(clouds, method, settings)
    return positions[-1] - positions[0]


def without_parked(scans):
    centres = defaultdict(list)
    for scan in scans:
        for track, box in scan.boxes.items():
            centres[track].append((scan.world_from_scan @ box.scan_from_box)[:3, 3])
    parked = {
        track
        for track, places in centres.items()
        if np.linalg.norm(places[-1] - places[0]) < PARKED_M * (len(places) - 1)
    }
    return [
        replace(scan, boxes={track: b for track, b in scan.boxes.items() if track not in parked})
        for scan in scans
    ]


def scored_rows(cloud):
    return np.flatnonzero(~find_ground(cloud).mask & (np.abs(cloud[:, :2]) <= RANGE_M).all(1))


def truth(points, scan, later):
    """The rows to score, their flow, and which of them move."""
    flow = box_flow(points, scan, later)
    seen = np.abs(np.arctan2(points[:, 1], points[:, 0])) < HALF_VIEW_RAD
    rows = np.flatnonzero(seen & np.isfinite(flow[:, 0]))
    own = points + flow - transform(scan.motion_to(later), points)
    return rows, flow[rows], np.linalg.norm(own[rows], axis=1) >= PARKED_M


if __name__ == "__main__":
    use_one_thread()
    tyro.extras.subcommand_cli_from_dict({"pairs": pairs, "trajectories": trajectories})
