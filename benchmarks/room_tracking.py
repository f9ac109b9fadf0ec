"""Presence in simulated rooms, and the count beside TI's own tracker on a real capture.

MILLIFLOW_DATA=FOLDER python -m benchmarks.room_tracking [--mocap DATASET]

Each simulated room has a radar of its own, and motion capture that training did not have.
"""

import os
import struct
from pathlib import Path

import numpy as np
import tyro

from milliflow.config import Config, Mount
from milliflow.pipeline import Pipeline
from milliflow.sensors.ti import packets
from milliflow.streams import to_results
from milliflow_training.datasets.mocap import Mocap
from milliflow_training.evaluation.counting import score_counting
from milliflow_training.motion.library import MotionLibrary
from milliflow_training.simulator.actors import Actors
from milliflow_training.simulator.distractors import DISTRACTORS
from milliflow_training.simulator.radars import random_radar
from milliflow_training.simulator.scenes import random_scene

SECONDS = 30.0
EXIT_S = 5.0
_TI_TRACKS, _TI_TRACK_BYTES = 1010, 112


def simulated(mocap: Path | None, trials: int, seed: int) -> None:
    rng = np.random.default_rng([seed, 14])
    actors = Actors(MotionLibrary(mocap and Mocap.open(mocap), split="held_out"), 30, rng)
    cases = [("An empty room", _staying, {"people": 0})]
    cases += [
        (f"An empty room with a {kind}", _staying, {"people": 0, "distractors": [kind]})
        for kind in DISTRACTORS
    ]
    cases += [("An exit reported within 5 s", _exit, {"people": 1, "layout": "leaving"})]
    cases += [(f"{people} who stay in view", _staying, {"people": people}) for people in (1, 3)]
    for name, scorer, settings in cases:
        scores = []
        while len(scores) < trials:
            radar = random_radar(rng)
            scene = random_scene(actors, radar, SECONDS, rng, **{"distractors": ()} | settings)
            if score := scorer(scene):
                mounted = radar.is_overhead or (radar.has_elevation and rng.random() < 0.5)
                with Pipeline.load("ti", Config(mount=radar.mount) if mounted else None) as loaded:
                    results = list(to_results(scene.observation.frames(), loaded))
                ids = [[person.id for person in result.people] for result in results]
                scores.append(score(np.array([result.time_s for result in results]), ids))
        print(f"{name} (simulated), {trials} rooms: {np.mean(scores):.1%} right")


def _staying(scene):
    """The share of frames with the right count. None unless everyone stays in view."""
    if len(scene.centres) and not scene.room.in_view(scene.radar, scene.centres).all():
        return None
    return lambda time_s, ids: score_counting(time_s, ids, len(scene.centres)).right_count


def _exit(scene):
    """Right if the person was reported, and nobody is from 5 s after they were last in view."""
    in_view = scene.room.in_view(scene.radar, scene.centres[0])
    left_s = np.flatnonzero(in_view)[-1] / scene.radar.rate_hz
    if not 3 < left_s < SECONDS - 2 * EXIT_S:
        return None

    def score(time_s, ids):
        present = np.array([bool(some) for some in ids])
        return present.any() and not present[time_s > left_s + EXIT_S].any()

    return score


def beside_ti(folder: Path) -> None:
    """The mount and the bounds are those of the capture's .cfg, as TI's tracker had them."""
    data = b"".join(path.read_bytes() for path in sorted(folder.glob("*.bin")))
    frames, theirs = [], {}
    for rest in data.split(packets.MAGIC)[1:]:
        packet = packets.MAGIC + rest
        frame = packets.parse(packet, None).frame
        tlvs = packets.walk(packet, 40, struct.unpack_from("<I", packet, 32)[0], inclusive=False)
        rows = np.frombuffer(tlvs.get(_TI_TRACKS, b""), "<f4").reshape(-1, _TI_TRACK_BYTES // 4)
        frames.append(frame)
        theirs[frame.number] = rows[:, 1:4]
    mount = Mount(position_m=(0, 0, 2), tilt_rad=np.radians(15))
    config = Config(rate_hz=1 / 0.055, mount=mount, region={"x_m": (-1.5, 1.5), "y_m": (0, 3)})
    counts, distances = [], []
    for result in to_results(frames, Pipeline.load("ti", config)):
        tracks = np.c_[theirs[result.frame], np.ones(len(theirs[result.frame]))]
        places = (tracks @ mount.room_from_sensor.T)[:, :2]
        counts.append((len(result.people), len(places)))
        if len(places) and result.people:
            ours = np.array([person.position[:2] for person in result.people])
            distances += np.linalg.norm(places[:, None] - ours, axis=2).min(1).tolist()
    ours, ti = np.array(counts).T
    print(
        f"Beside TI's tracker (real), {len(counts)} frames: the same count in "
        f"{np.mean(ours == ti):.1%}, more in {np.mean(ours > ti):.1%}; "
        f"a median of {np.median(distances):.2f} m apart"
    )


def main(mocap: Path | None = None, trials: int = 60, seed: int = 1000) -> None:
    beside_ti(Path(os.environ["MILLIFLOW_DATA"]) / "ti-uart/tracking")
    simulated(mocap, trials, seed)


if __name__ == "__main__":
    tyro.cli(main)
