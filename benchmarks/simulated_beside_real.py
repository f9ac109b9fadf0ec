"""Simulated radars beside real sets: points a frame, their spread, and Doppler.

python -m benchmarks.simulated_beside_real OUT.png DATASET... [--mocap DATASET]

Each real set is drawn over simulated radars of its kind of firmware, with as many people. The
detector does not need one radar to match, but the real curve should lie among the simulated ones.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import tyro
from matplotlib.figure import Figure

from milliflow.config import Config
from milliflow.frames import Frame
from milliflow.inference.features import MAX_STEP_S
from milliflow.preprocess.front_end import FrontEnd
from milliflow_training.datasets.mocap import Mocap
from milliflow_training.datasets.store import Dataset
from milliflow_training.evaluation.selection import even_sample
from milliflow_training.motion.library import MotionLibrary
from milliflow_training.simulator.actors import Actors
from milliflow_training.simulator.radars import random_radar
from milliflow_training.simulator.scenes import random_scene

TITLES = (
    "Points in 0.1 s",
    "Metres from the frame's median, on the floor",
    "The same in z",
    "Doppler, m/s",
)
_LIMITS = (300, 4, 2, 2.5)
_FINE_DOPPLER_MPS = 0.1  # Only the dense firmware of these sets has finer steps.


def statistics(clips: Iterable[Iterable[Frame]]) -> list[np.ndarray]:
    clouds = []
    for frames in clips:
        front_end = FrontEnd(Config(), 0.1, MAX_STEP_S)
        merged = (one.cloud for frame in frames for one in front_end.add(frame))
        clouds += filter(len, merged)
    offsets = np.concatenate(
        [c[:, :3] - np.median(c[:, :3], axis=0) for c in clouds] or [np.empty((0, 3))]
    )
    doppler = np.concatenate([cloud[:, 3] for cloud in clouds] or [[]])
    return [
        np.array(list(map(len, clouds))),
        np.hypot(*offsets[:, :2].T),
        np.abs(offsets[:, 2]),
        np.abs(doppler),
    ]


def main(out: Path, datasets: tuple[Path, ...], /, mocap: Path | None = None) -> None:
    rng, shares = np.random.default_rng(0), np.linspace(0, 1, 101)
    actors = Actors(MotionLibrary(mocap and Mocap.open(mocap)), 30, rng)
    figure = Figure((12, 1.7 * len(datasets) + 0.5), layout="constrained")
    grid = figure.subplots(len(datasets), len(TITLES), sharex="col", sharey=True, squeeze=False)
    for folder, row in zip(datasets, grid, strict=True):
        dataset = Dataset.open(folder)
        infos = even_sample(list(dataset.sequences), 8)
        sequences = [dataset.load(info) for info in infos]
        real = statistics(
            item.cut(max(len(item) - 1000, 0), len(item)).frames() for item in sequences
        )
        dense = np.percentile(real[3][real[3] > 0], 1) < _FINE_DOPPLER_MPS
        curves = []
        for info in infos * 3:
            radar = random_radar(rng, "dense" if dense else "range_doppler")
            radar = radar._replace(has_doppler=True, has_elevation=bool(real[2].any()))
            scene = random_scene(actors, radar, 15, rng, people=info.people, distractors=())
            curves.append((statistics([scene.observation.frames()]), "0.7", 0.7))
        for values, colour, width in (*curves, (real, "C3", 2)):
            for axes, value in zip(row, values, strict=True):
                if len(value):
                    axes.plot(np.quantile(value, shares), shares, color=colour, linewidth=width)
        row[0].set_ylabel(f"{folder.name}\ncumulative share")
    for axes, title, limit in zip(grid[-1], TITLES, _LIMITS, strict=True):
        axes.set(xlabel=title, xlim=(0, limit))
    figure.suptitle("Real (red) and simulated radars (grey)")
    figure.savefig(out, dpi=70)


if __name__ == "__main__":
    tyro.cli(main)
