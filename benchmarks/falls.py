"""Simulated falls and their look-alikes, through the whole pipeline with default settings.

    python -m benchmarks.falls datasets/mocap [MODEL] [RADARS] [SEED]

Each random radar sees six falls and one of each look-alike, entered from the walks of held-out
motion capture. Every other radar has its mount set, as do those that look steeply down.
"""

import sys
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from milliflow import Frame, Pipeline
from milliflow.bundle import Bundle
from milliflow.config import Config
from milliflow_training.datasets.mocap import RATE_HZ, Mocap
from milliflow_training.motion.geometry import LYING
from milliflow_training.motion.library import MotionLibrary
from milliflow_training.motion.transitions import LOOKALIKES
from milliflow_training.simulator.observation import Body, observe
from milliflow_training.simulator.radars import Radar, log_uniform, random_radar
from milliflow_training.simulator.surroundings import Surroundings

DEADLINE_S = 8.0
KINDS = ("fall",) * 6 + LOOKALIKES


class Outcome(NamedTuple):
    kind: str
    mount_known: bool
    delay_s: float | None
    """From the impact, or else from the start, to the first result with a `fall`."""
    got_up: bool


def episode(
    library: MotionLibrary, kind: str, radar: Radar, rng: np.random.Generator
) -> tuple[str, float, Iterator[Frame]]:
    """A more exact kind, the time of any impact, and the frames."""
    lead_in = [("walk", 3.0), ("still", 1.0)][: rng.integers(1, 3)]
    plan = [*lead_in, (kind, 7.0), ("walk", 4.0)]
    motion = library.follow(rng, plan, area=((-0.8, -0.8), (0.8, 0.8)))
    ahead_m = 0.0 if radar.is_overhead else rng.uniform(2.3, 3.8)
    joints = motion.joints + np.array([rng.uniform(-0.5, 0.5), ahead_m, 0], np.float32)
    room = Surroundings.random(radar, rng).around(joints[:, 1])
    body = Body(joints, motion.girth, tremor_mps=log_uniform(rng, 0.001, 0.03))
    seen = observe([body], len(joints), radar, room, rng)
    impact = int(np.flatnonzero(motion.falling).max(initial=0))
    if kind == "fall" and motion.posture[impact + 30] != LYING:
        kind = "fall, left sitting"
    return kind, impact / RATE_HZ, seen.frames()


def outcomes(library: MotionLibrary, model: str, radars: int, seed: int) -> Iterator[Outcome]:
    firmware = "vayyar" if Bundle.open(model).manifest.sensor == "vayyar" else None
    for number in range(radars):
        rng = np.random.default_rng([seed, number])
        radar = random_radar(
            rng, firmware or ("dense", "range_doppler")[number // 2 % 2], needs_elevation=True
        )
        known = bool(number % 2) or radar.tilt_rad > 0.55
        with Pipeline.load(model, Config(mount=radar.mount) if known else Config()) as pipeline:
            for planned in KINDS:
                kind, impact_s, frames = episode(library, planned, radar, rng)
                results = [*map(pipeline.step, frames), pipeline.flush()]
                events = [(r, e) for r in results if r for e in r.events if not e.cause]
                delays = [r.time_s + r.dt_s - impact_s for r, e in events if e.type == "fall"]
                got_up = any(event.type == "got_up" for _, event in events)
                yield Outcome(kind, known, next(iter(delays), None), got_up)


def report(found: list[Outcome]) -> None:
    groups = defaultdict(list)
    for one in found:
        mount = f", mount {'set' if one.mount_known else 'not set'}" * (one.kind == "fall")
        groups[one.kind + mount].append(one)
    print("| Motion | Episodes | Fall reported |\n|---|---|---|")
    for name, group in sorted(groups.items()):
        limit_s = DEADLINE_S if name.startswith("fall") else np.inf
        share = np.mean([one.delay_s is not None and one.delay_s <= limit_s for one in group])
        print(f"| {name} | {len(group)} | {share:.0%} |")
    falls = [one for one in found if one.kind.startswith("fall") and one.delay_s is not None]
    if falls:
        median_s, late_s = np.percentile([one.delay_s for one in falls], [50, 95])
        print(f"After the impact: median {median_s:.1f} s, 95th percentile {late_s:.1f} s")
        print(f"Ended by got_up after 4 s of walking: {np.mean([one.got_up for one in falls]):.0%}")


def main(mocap: str, model: str = "ti", radars: str = "40", seed: str = "0") -> None:
    library = MotionLibrary(Mocap.open(Path(mocap)), split="held_out")
    report(list(outcomes(library, model, int(radars), int(seed))))


if __name__ == "__main__":
    main(*sys.argv[1:])
