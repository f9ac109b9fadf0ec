"""Counting and following people: real single people, TI's own tracker, and simulated rooms.

MILLIFLOW_DATA=FOLDER python -m benchmarks.room_tracking [--datasets FOLDER ...]
"""

import os
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import tyro

from benchmarks import room_scenes
from milliflow.config import Config, Mount
from milliflow.frames import Frame
from milliflow.pipeline import Pipeline
from milliflow.results import Result
from milliflow.sensors.ti import packets
from milliflow.streams import to_results
from milliflow.tracking.assignment import assign
from milliflow_training.datasets.store import Dataset

HOUR = 36_000
_TI_TRACKS, _TI_TRACK_BYTES = 1010, 112


def results_of(frames: Iterable[Frame], config: Config | None = None) -> Iterator[Result]:
    with Pipeline.load("ti", config) as pipeline:
        yield from to_results(frames, pipeline)


def counts_of(frames: Iterable[Frame], config: Config | None = None) -> np.ndarray:
    return np.array([len(result.people) for result in results_of(frames, config)])


def singles(folder: Path) -> None:
    dataset = Dataset.open(folder)
    counts = np.concatenate([counts_of(dataset.load(i).frames()) for i in dataset.sequences])
    print(
        f"{dataset.about.name} (real), {len(counts)} frames: two or more people in "
        f"{np.mean(counts > 1):.2%}, nobody in {np.mean(counts == 0):.2%}"
    )


def keeps_ids(seed: int) -> bool | None:
    """Whether both people end with the ids that they had. None unless both were found first."""
    frames, places = room_scenes.crossing(seed)
    gaps = np.linalg.norm(places[:, 0] - places[:, 1], axis=1)
    before = after = None
    for result in results_of(frames):
        if gaps[result.frame] < 1.2 or not result.people:
            continue
        found = np.array([person.position[:2] for person in result.people])
        distances = np.linalg.norm(places[result.frame][:, None] - found, axis=2)
        ids = [result.people[i].id if i >= 0 else None for i in assign(0.7 - distances)]
        if None not in ids:
            before, after = (ids, None) if result.frame < gaps.argmin() else (before, ids)
    return None if before is None else before == after


def crossings(trials: int, first_seed: int) -> None:
    kept = [keeps_ids(seed) for seed in range(first_seed, first_seed + trials)]
    print(
        f"Crossings (simulated): ids kept in {kept.count(True)}, switched or lost in "
        f"{kept.count(False)}; in {kept.count(None)} the two were not both found before they met"
    )


def empty_rooms(rooms: int, first_seed: int) -> None:
    shares: dict[str, list[float]] = {}
    for seed in range(first_seed, first_seed + rooms):
        frames, (x, y, _) = room_scenes.fan(seed, HOUR)
        zone = {"x_m": (x - 0.5, x + 0.5), "y_m": (y - 0.5, y + 0.5)}
        cases = {
            "Clutter": (room_scenes.cluttered(seed, HOUR), None),
            "Clutter, no Doppler": (room_scenes.cluttered(seed, HOUR, doppler=False), None),
            "A fan, excluded": (frames, Config(room={"exclusions": {"fan": zone}})),
            "A fan, in no zone": (room_scenes.fan(seed, HOUR)[0], None),
        }
        for name, case in cases.items():
            shares.setdefault(name, []).append(np.mean(counts_of(*case) > 0))
    for name, values in shares.items():
        print(
            f"{name} (simulated), an hour in each room: a person in", *map("{:.2%}".format, values)
        )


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
    for result in results_of(frames, config):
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


def main(datasets: tuple[Path, ...] = (), trials: int = 100, rooms: int = 5, seed: int = 1000):
    """The tracker's constants were chosen on seeds below 1000."""
    for folder in datasets:
        singles(folder)
    beside_ti(Path(os.environ["MILLIFLOW_DATA"]) / "ti-uart/tracking")
    crossings(trials, seed)
    empty_rooms(rooms, seed)


if __name__ == "__main__":
    tyro.cli(main)
