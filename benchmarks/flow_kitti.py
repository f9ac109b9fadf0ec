"""Label-free flow and trajectories on KITTI tracking scans, against their boxes.

Usage: python -m benchmarks.flow_kitti pairs FOLDER [--first 5]
       python -m benchmarks.flow_kitti trajectories FOLDER [--points 2048] [--methods NAME...]

Only the front camera's view has boxes, so only points in it are scored: those within 35 m that are
not ground. A track that averages under 5 cm a frame is parked, and its boxes' jitter is ignored.
"""

import time
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import numpy as np
import tyro
from tyro.conf import Positional

from benchmarks.flow_argoverse import POINTS, PUBLISHED, RANGE_M, one_thread, show
from milliflow_training.evaluation.baselines import rigid_icp
from milliflow_training.evaluation.metrics import Means, lidar_flow_scores, trajectory_scores
from milliflow_training.label_free.fit import fit_flow, fit_trajectories
from milliflow_training.label_free.ground import find_ground
from milliflow_training.lidar.drive import box_flow, transform
from milliflow_training.lidar.kitti import read_kitti

HALF_VIEW_RAD = np.radians(40)
PARKED_M = 0.05


def pairs(folder: Positional[Path], first: int = 5):
    """The default method on each pair from scan `first` on. The earlier ones chose its settings."""
    means, rng = defaultdict(Means), np.random.default_rng(0)
    for scan, later in pairwise(without_parked(read_kitti(folder))[first:]):
        whole = scan.points(), later.points()
        kept = [near_and_raised(cloud) for cloud in whole]
        drawn = [rng.choice(rows, POINTS, replace=False) for rows in kept]
        source, target = (cloud[rows] for cloud, rows in zip(whole, drawn, strict=True))
        flows = {
            "zero": np.zeros_like(source),
            "icp": rigid_icp(source, target, 0.1),
            "poses alone": transform(scan.motion_to(later), source) - source,
            f"rigid, {POINTS} points": fit_flow(source, target),
            "rigid, whole scans": fit_flow(*whole)[drawn[0]],
        }
        rows, true, moving = truth(source, scan, later)
        for name, flow in flows.items():
            means[name].add(lidar_flow_scores(flow[rows], true, moving))
    show(means)


def trajectories(
    folder: Positional[Path],
    points: int = 2048,
    steps: int = 1000,
    methods: tuple[str, ...] = ("rigid", "nsfp", "mbnsf", "ntp", "mbnt"),
):
    """From the first scan to the last. `points` and `steps` are for the neural methods."""
    scans = without_parked(read_kitti(folder))
    clouds = [cloud[near_and_raised(cloud)] for cloud in (scan.points() for scan in scans)]
    rows, true, moving = truth(clouds[0], scans[0], scans[-1])
    print(f"{len(scans)} scans; {len(rows)} points scored, of which {moving.sum()} move")
    means, settings = defaultdict(Means), replace(PUBLISHED, points=points, steps=steps)
    means["zero"].add(trajectory_scores(np.zeros_like(true), true, moving))
    for method in methods:
        start = time.process_time()
        positions = fit_trajectories(clouds, method, settings)
        scores = trajectory_scores((positions[-1] - positions[0])[rows], true, moving)
        means[method].add(scores | {"cpu_s": time.process_time() - start})
        show(means)


def without_parked(scans):
    sightings = defaultdict(list)
    for scan in scans:
        for track, box in scan.boxes.items():
            sightings[track].append((scan.world_from_scan @ box.scan_from_box)[:3, 3])
    parked = {
        track
        for track, places in sightings.items()
        if np.linalg.norm(places[-1] - places[0]) < PARKED_M * (len(places) - 1)
    }
    return [
        replace(scan, boxes={track: b for track, b in scan.boxes.items() if track not in parked})
        for scan in scans
    ]


def near_and_raised(cloud):
    return np.flatnonzero(~find_ground(cloud).mask & (np.abs(cloud[:, :2]) <= RANGE_M).all(1))


def truth(points, scan, later):
    """The rows to score, their flow, and which of them move."""
    flow = box_flow(points, scan, later)
    seen = np.abs(np.arctan2(points[:, 1], points[:, 0])) < HALF_VIEW_RAD
    rows = np.flatnonzero(seen & np.isfinite(flow[:, 0]))
    own = points + flow - transform(scan.motion_to(later), points)
    return rows, flow[rows], np.linalg.norm(own[rows], axis=1) >= PARKED_M


if __name__ == "__main__":
    one_thread()
    tyro.extras.subcommand_cli_from_dict({"pairs": pairs, "trajectories": trajectories})
