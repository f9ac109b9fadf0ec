"""The windows that a recipe names: small motions only, split by track and sorted by class."""

import hashlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from milliflow.errors import InputError
from milliflow.subtle.model import MIN_POINTS
from milliflow.subtle.store import read_windows
from milliflow.subtle.window import PERIOD_S, Window
from milliflow_training.datasets.store import MANIFEST, Dataset
from milliflow_training.subtle import drives
from milliflow_training.subtle.bodies import body_windows
from milliflow_training.subtle.recipe import SmoreRecipe, WindowData
from milliflow_training.train.corpus import as_seen

Classes = tuple[list[Window], list[Window]]
"""The static windows, and the moving ones."""


@dataclass(frozen=True)
class WindowCorpus:
    training: Classes
    validation: Classes
    sensor: str
    sources: list[dict[str, Any]]
    period_s = PERIOD_S

    @classmethod
    def load(cls, recipe: SmoreRecipe) -> "WindowCorpus":
        training: Classes = ([], [])
        validation: Classes = ([], [])
        sources: list[dict[str, Any]] = []
        for data in recipe.data:
            about, windows = read_windows_of(data)
            tracks = list(dict.fromkeys(window.track for window in windows))
            validation_tracks = set(tracks[1 :: round(1 / data.validation_share)])
            digest, count = hashlib.sha256(), 0
            for window in windows:
                enough_points = window.counts.min() >= MIN_POINTS.get(about["sensor"], 1)
                if enough_points and (motion_m := window.motion_m) < recipe.max_motion_m:
                    split = validation if window.track in validation_tracks else training
                    split[motion_m >= recipe.moving_m].append(window)
                    digest.update(window.cloud(0).tobytes() + window.path.tobytes())
                    count += 1
            sources.append(about | {"windows": count, "sha256": digest.hexdigest()})
        sensors = sorted({source["sensor"] for source in sources})
        if len(sensors) > 1:
            raise InputError(f"a model serves one kind of sensor, not {' and '.join(sensors)}")
        if not all(training) or not any(validation):
            raise InputError(
                f"the data has {len(training[0])} static windows to train on, {len(training[1])} "
                f"that move {recipe.moving_m} to {recipe.max_motion_m} m, and "
                f"{sum(map(len, validation))} of other tracks to validate on. It needs some of each"
            )
        return cls(training, validation, sensors[0], sources)


def read_windows_of(data: WindowData) -> tuple[dict[str, Any], list[Window]]:
    """The data's provenance, for the bundle's manifest, and its windows."""
    path = Path(data.path)
    if not path.is_dir():
        if data.subjects is not None:
            raise InputError(f"{path} is a file of windows, which has no subjects to choose from")
        return read_windows(path)
    if (path / MANIFEST).is_file():
        dataset = Dataset.open(path)
        infos = [info for info in dataset.of(data.subjects) if info.split != "test"]
        sequences = (as_seen(dataset.load(info), PERIOD_S) for info in infos)
        subjects = sorted({info.subject for info in infos if info.subject is not None})
        about = dataset.about.model_dump(mode="json", exclude_defaults=True) | {
            "subjects": subjects
        }
        return about, [window for item in sequences for window in body_windows(item)]
    credit, names = drives.list_sequences(path)
    names = list(data.subjects or names)
    about = {"name": credit.partition(",")[0], "sensor": "lidar", "simulated": False}
    return about | {"credit": credit, "subjects": names}, [
        replace(window, track=f"{name}/{window.track}")
        for name in names
        for window in drives.read_drive(path, name)
    ]
