"""Simulated nights in a bedroom, through the whole pipeline with a bed zone and a mount.

    python -m benchmarks.nights datasets/mocap [--model M] [--radars N]

The sleeper gives no point at all for longer than `room.hold_s`. No real recording has a bed.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro

from milliflow import Config, Frame, Pipeline
from milliflow.preprocess.polygons import signed_distance
from milliflow.streams import to_results
from milliflow_training.datasets.mocap import RATE_HZ, Mocap
from milliflow_training.motion.geometry import LYING
from milliflow_training.motion.library import MotionLibrary
from milliflow_training.simulator.observation import Body, observe
from milliflow_training.simulator.radars import log_uniform, random_radar
from milliflow_training.simulator.surroundings import Surroundings

SILENT_S = 2000.0


def episode(library, kind, down_s, radar, rng):
    """The frames, the bed's zone if there is one, and the middle of the time spent lying."""
    plan = [("walk", 4.0), (kind, down_s), ("walk", 4.0)]
    motion = library.follow(rng, plan, area=((-0.8, -0.8), (0.8, 0.8)))
    ahead_m = 0.0 if radar.is_overhead else rng.uniform(2.3, 3.5)
    joints = motion.joints + np.float32([rng.uniform(-0.5, 0.5), ahead_m, 0])
    body = Body(joints, motion.girth, tremor_mps=log_uniform(rng, 0.001, 0.03))
    room = Surroundings.random(radar, rng).around(joints[:, 1])
    frames = list(observe([body], len(joints), radar, room, rng).frames())
    lying = np.flatnonzero(motion.posture == LYING)
    zones = {}
    if kind != "lie_on_floor":
        on_bed = lying[lying < np.flatnonzero(motion.falling).min(initial=len(joints))]
        zones["bed"] = {"kind": "bed", "corners_m": _bed(joints[on_bed[len(on_bed) // 2]])}
        landed = joints[lying[-1]].mean(0)[:2].tolist()
        if (
            motion.falling.any()
            and signed_distance(np.array(zones["bed"]["corners_m"]), *landed) > 0
        ):
            return episode(library, kind, down_s, radar, rng)  # They slid along the bed.
    return frames, zones, np.median(lying) / RATE_HZ


def _bed(joints):
    """A single bed, 2 m by 0.9 m, along the body."""
    xy = joints[:, :2].astype(float)
    along, across = np.linalg.svd(xy - xy.mean(0))[2]
    corners = ((-1, -0.45), (1, -0.45), (1, 0.45), (-1, 0.45))
    return [tuple(xy.mean(0) + a * along + b * across) for a, b in corners]


def with_silence(frames, at_s, rate_hz):
    before = [frame for frame in frames if frame.time_s < at_s]
    steps = round(SILENT_S * rate_hz)
    silent = [Frame(0, np.empty((0, 3)), np.empty(0), np.empty(0))] * steps
    for number, frame in enumerate([*before, *silent, *frames[len(before) :]]):
        yield replace(frame, time_s=number / rate_hz, number=number)


def run(frames, model, radar, zones):
    with Pipeline.load(model, Config(mount=radar.mount, room={"zones": zones})) as pipeline:
        results = list(to_results(frames, pipeline))
    return results, [event.type for result in results for event in result.events]


def main(mocap: Path, /, model: str = "ti", radars: int = 40, seed: int = 0) -> None:
    library, right = MotionLibrary(Mocap.open(mocap), split="held_out"), defaultdict(list)
    for number in range(radars):
        rng = np.random.default_rng([seed, number])
        radar = random_radar(rng, ("dense", "range_doppler")[number % 2], needs_elevation=True)

        frames, zones, asleep_s = episode(library, "lie_on_bed", 30.0, radar, rng)
        results, events = run(with_silence(frames, asleep_s, radar.rate_hz), model, radar, zones)
        late = next(result for result in results if result.time_s > asleep_s + SILENT_S - 1)
        right["A sleeper stays present in the bed"].append(
            any("bed" in person.zones for person in late.people)
        )
        right["Getting up is one bed exit"].append(events.count("bed_exit") == 1)
        right["A night has no fall or long lie"].append(not {"fall", "long_lie"} & set(events))

        frames, zones, _ = episode(library, "fall_from_bed", 70.0, radar, rng)
        _, events = run(frames, model, radar, zones)
        right["Falling out of bed is a fall"].append("fall" in events)
        right["It is a fall or a long lie"].append(bool({"fall", "long_lie"} & set(events)))

        frames, zones, _ = episode(library, "lie_on_floor", 70.0, radar, rng)
        _, events = run(frames, model, radar, zones)
        right["Lying down on the floor for 70 s is a long lie"].append("long_lie" in events)
    print("| Simulated | Right |\n|---|---|")
    for name, values in right.items():
        print(f"| {name} | {np.mean(values):.0%} |")


if __name__ == "__main__":
    tyro.cli(main)
