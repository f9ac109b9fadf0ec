"""The detector and the tracker in simulated rooms, beside TI's own tracker, and their cost.

MILLIFLOW_DATA=FOLDER python -m benchmarks.room_tracking [--mocap DATASET]
"""

import itertools
import os
import struct
import time
from pathlib import Path

import numpy as np
import tyro

from benchmarks import room_scenes
from milliflow.config import Config, Mount
from milliflow.pipeline import Pipeline
from milliflow.sensors.ti import packets
from milliflow.streams import to_results
from milliflow.tracking.detector import Detector, DetectorModel
from milliflow.tracking.tracker import Tracker
from milliflow_deploy.workload import walking_body

_TI_TRACKS, _TI_TRACK_BYTES = 1010, 112


def simulated(model: DetectorModel, mocap: Path | None, trials: int, seed: int) -> None:
    for case, clips in room_scenes.simulated_clips(mocap, trials, seed).items():
        scores = [clip.score(clip.track(clip.detect(model))) for clip in clips]
        print(f"{case} (simulated), {len(clips)} rooms: {np.mean(scores):.2%} right")


def cost(model: DetectorModel) -> None:
    for points in (32, 128, 512, 2048):
        frames = itertools.islice(walking_body(points, 0.1), 1000)
        clip = room_scenes.Clip.of(frames, Config(), lambda _: 0.0)
        tracker, times_s = Tracker(Detector(model.engine, Mount()), Config()), []
        for step in clip.steps:
            began_s = time.thread_time()
            tracker.update(step.cloud, step.elapsed_s)
            times_s.append(time.thread_time() - began_s)
        print(f"Detector and tracker, {points} points: {1e3 * np.median(times_s):.3f} ms a frame")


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
    """The tracker's parameters were chosen on seed 0."""
    model = DetectorModel.load(Config())
    cost(model)
    beside_ti(Path(os.environ["MILLIFLOW_DATA"]) / "ti-uart/tracking")
    simulated(model, mocap, trials, seed)


if __name__ == "__main__":
    tyro.cli(main)
