"""Where to hang a radar: simulated falls and presence, over heights and tilts.

    python -m benchmarks.mount_heights datasets/mocap [--model M] [--radars 20] [--real FALLS]

Each random radar, with TI's people-tracking firmware, watches the same episodes from every mount,
and is told that mount. An episode is a walk and then a fall or a sit, near, midway or far. Nothing
in these rooms hides a person, as furniture or another person can in a real one.

`--real datasets/falls` adds real falls by mount, whole and with most of their points removed at
random. That shows how few points on a walker are still enough, which `setup` needs to know.
"""

import itertools
import math
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tyro
from tqdm import tqdm

from milliflow import Pipeline
from milliflow.config import Config
from milliflow.room.floor import describe
from milliflow.streams import to_results
from milliflow_training.datasets.mocap import Mocap
from milliflow_training.datasets.store import Dataset
from milliflow_training.motion.library import MotionLibrary
from milliflow_training.simulator.observation import Body, observe
from milliflow_training.simulator.radars import log_uniform, random_radar
from milliflow_training.simulator.surroundings import Surroundings

MOUNTS = (
    *((1.0, tilt_deg) for tilt_deg in (0, 15)),
    *((1.5, tilt_deg) for tilt_deg in (-15, 0, 15, 30)),
    *((2.0, tilt_deg) for tilt_deg in (0, 15, 30)),
    *((2.5, tilt_deg) for tilt_deg in (0, 15, 30, 45)),
)
DISTANCES_M = (1.5, 3.0, 4.5)
"""To the middle of the 1.6 m square in which the person stays."""
POINTS = (0, 10, 20, 40, math.inf)
KEPT_SHARES = (1.0, 0.12, 0.06, 0.03)
FOUND_BY_S, WALK_S = 1.5, 4.0


class Outcome(NamedTuple):
    mount: tuple[float, float]
    distance_m: float
    kind: str
    fall: bool
    counted: float
    """The share of the results that have exactly one person."""
    points: float
    """On the walker, in the mean result."""


def has_fall(results):
    return any(event.type == "fall" for result in results for event in result.events)


def mean_points(results):
    return np.mean([sum(map(bool, result.person)) for result in results])


def watch(pipeline, motion, distance_m, radar, rng):
    joints = motion.joints + np.array([0, distance_m, 0], np.float32)
    room = Surroundings.random(radar, rng).around(joints[:, 1])
    body = Body(joints, motion.girth, tremor_mps=log_uniform(rng, 0.001, 0.03))
    frames = observe([body], len(joints), radar, room, rng).frames()
    results = [result for result in to_results(frames, pipeline) if result.time_s >= FOUND_BY_S]
    counted = np.mean([len(result.people) == 1 for result in results])
    return has_fall(results), counted, mean_points(one for one in results if one.time_s < WALK_S)


def outcomes(library, model, number):
    rng = np.random.default_rng([0, number])
    drawn = random_radar(rng, "dense", needs_elevation=True)
    episodes = [
        (distance_m, kind, library.follow(rng, plan, area=((-0.8, -0.8), (0.8, 0.8))))
        for distance_m in DISTANCES_M
        for kind in ("fall", "fall", "sit")
        for plan in [[("walk", WALK_S), (kind, 7.0)]]
    ]
    for height_m, tilt_deg in MOUNTS:
        radar = drawn._replace(height_m=height_m, tilt_rad=math.radians(tilt_deg))
        with Pipeline.load(model, Config(mount=radar.mount)) as pipeline:
            for index, (distance_m, kind, motion) in enumerate(episodes):
                rng = np.random.default_rng([1, number, index])
                seen = watch(pipeline, motion, distance_m, radar, rng)
                yield Outcome((height_m, tilt_deg), distance_m, kind, *seen)


def share(found, kind, key="fall"):
    return f"{np.mean([getattr(one, key) for one in found if kind in (None, one.kind)]):.0%}"


def report(found):
    by_mount = defaultdict(list)
    for one in found:
        by_mount[one.mount].append(one)
    distances = " | ".join(f"At {distance_m:g} m" for distance_m in DISTANCES_M)
    print(f"| Height, m | Tilt | Falls found | {distances} | Sits called falls | One person |")
    print("|---" * (5 + len(DISTANCES_M)) + "|")
    for (height_m, tilt_deg), own in by_mount.items():
        cells = [f"{height_m:g}", f"{tilt_deg:g}", share(own, "fall")]
        cells += [share([o for o in own if o.distance_m == at], "fall") for at in DISTANCES_M]
        print("|", " | ".join([*cells, share(own, "sit"), share(own, None, "counted")]), "|")
    print("\n| Points on the walker | Falls | Found |\n|---|---|---|")
    for low, high in itertools.pairwise(POINTS):
        if own := [one for one in found if low <= one.points < high and one.kind == "fall"]:
            print(f"| {low} to {high} | {len(own)} | {share(own, 'fall')} |")


def report_real(dataset, model):
    rng, clips = np.random.default_rng(0), defaultdict(list)
    for info in dataset.sequences:
        clips[info.mount].append(dataset.load(info))
    print("\n| Real mount | Points kept | Points on a walker | Falls found |\n|---|---|---|---|")
    for mount, own in clips.items():
        with Pipeline.load(model, Config(mount=mount)) as pipeline:
            for kept in KEPT_SHARES:
                falls, walking = [], []
                for clip in (one for one in own if one.info.activity in ("fall", "walk")):
                    frames = clip.with_points(rng.random(len(clip.xyz)) < kept).frames()
                    results = list(to_results(frames, pipeline))
                    if clip.info.activity == "fall":
                        falls.append(has_fall(results))
                    else:
                        walking += [result for result in results if result.people]
                found = f"{sum(falls)} of {len(falls)}"
                print(f"| {describe(mount)} | {kept:.0%} | {mean_points(walking):.1f} | {found} |")


def main(mocap: Path, /, model: str = "ti", radars: int = 20, real: Path | None = None) -> None:
    library = MotionLibrary(Mocap.open(mocap), split="held_out")
    numbers = tqdm(range(radars), disable=None)
    report([one for number in numbers for one in outcomes(library, model, number)])
    if real is not None:
        report_real(Dataset.open(real), model)


if __name__ == "__main__":
    tyro.cli(main)
