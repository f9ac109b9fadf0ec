"""Choosing the tracker's parameters, with each real set left out in turn.

python -m benchmarks.tracker_parameters DATASET... [--mocap DATASET]

Random candidates are scored on a sample of each set and on simulated rooms. A set's figure is that
of the candidate that does best without it.
"""

from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
import tyro

from benchmarks.room_scenes import Clip, right_count, simulated_clips
from milliflow.config import Config
from milliflow.tracking.detector import DetectorModel
from milliflow.tracking.parameters import TrackerParameters
from milliflow_training.datasets.store import Dataset
from milliflow_training.evaluation.selection import even_sample

_SAMPLE_FRAMES = 6000


def real_clips(folder: Path) -> list[Clip]:
    dataset = Dataset.open(folder)
    frames = len(dataset.load(dataset.sequences[0]))
    infos = even_sample(list(dataset.sequences), max(15, _SAMPLE_FRAMES // frames))
    return [Clip.of(dataset.load(i).frames(), Config(), right_count(i.people)) for i in infos]


def main(
    datasets: tuple[Path, ...],
    /,
    mocap: Path | None = None,
    candidates: int = 40,
    spread: float = 0.4,
) -> None:
    """Each candidate is the defaults, with every parameter scaled by exp(normal(0, spread))."""
    real = {folder.name: real_clips(folder) for folder in datasets}
    sets = real | simulated_clips(mocap, 10, 0)
    model, rng, defaults = (
        DetectorModel.load(Config()),
        np.random.default_rng(0),
        TrackerParameters(),
    )
    detected = [[(clip, clip.detect(model)) for clip in clips] for clips in sets.values()]
    tried = [
        replace(
            defaults,
            **{key: value * rng.lognormal(0, spread) for key, value in asdict(defaults).items()},
        )
        for _ in range(candidates)
    ]
    scores = np.array(
        [
            [
                np.mean([clip.score(clip.track(found, parameters)) for clip, found in pairs])
                for pairs in detected
            ]
            for parameters in (defaults, *tried)
        ]
    )
    # The simulated cases together weigh as much as two real sets.
    weights = np.array([1.0 if name in real else 2 / (len(sets) - len(real)) for name in sets])
    for column, name in enumerate(real):
        best = 1 + (scores[1:] @ (weights * (np.arange(len(sets)) != column))).argmax()
        print(f"{name}: {scores[best, column]:.1%} left out, {scores[0, column]:.1%} by default")
    best = (scores @ weights).argmax()
    print(
        "Best on all:",
        (defaults, *tried)[best],
        dict(zip(sets, scores[best].round(3).tolist(), strict=True)),
    )


if __name__ == "__main__":
    tyro.cli(main)
