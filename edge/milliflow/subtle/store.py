"""A file of windows: one `.npz`, with a JSON header and no pickle."""

import json
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from milliflow.errors import InputError
from milliflow.files import atomic_file
from milliflow.schema import check_format_version
from milliflow.subtle.window import FRAMES, MAX_SIZE_M, Window

FORMAT_VERSION = 1

_SHAPES = {
    "offsets": (FRAMES + 1,),
    "size": (3,),
    "path": (FRAMES, 4, 4),
    "sensors": (FRAMES, 3),
    "scan_from_box": (4, 4),
    "time_s": (),
}


def write_windows(path: Path, about: dict[str, Any], windows: Sequence[Window]) -> None:
    """`about` is their provenance, which the manifest of a model trained on them copies."""
    if not windows:
        raise InputError(f"{path} needs at least 1 window")
    arrays = {name: np.array([getattr(item, name) for item in windows]) for name in _SHAPES}
    header = {"format_version": FORMAT_VERSION, "about": about}
    arrays |= {
        "windows": np.array(json.dumps(header)),
        "track": np.array([item.track for item in windows]),
        "points": np.concatenate([item.points for item in windows]),
    }
    with atomic_file(path) as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def read_windows(path: Path) -> tuple[dict[str, Any], list[Window]]:
    try:
        with path.open("rb") as opened, np.lib.npyio.NpzFile(opened) as file:
            header = json.loads(str(file["windows"]))
            check_format_version(header, FORMAT_VERSION, path)
            return {"sensor": "lidar", **header["about"]}, _unpack(dict(file))
    except InputError:
        raise
    except (zipfile.BadZipFile, AttributeError, KeyError, TypeError, ValueError, EOFError):
        raise InputError(
            f"{path} is not a whole file of windows. `milliflow simulate --vehicles` writes one"
        ) from None


def _unpack(arrays: dict[str, Any]) -> list[Window]:
    points, tracks, offsets = arrays["points"], arrays["track"].tolist(), arrays["offsets"]
    valid = (
        all(arrays[name].shape == (len(tracks), *shape) for name, shape in _SHAPES.items())
        and all(np.isfinite(arrays[name]).all() for name in (*_SHAPES, "points"))
        and (offsets.dtype.kind, arrays["track"].dtype.kind) == ("i", "U")
        and points.shape == (offsets[:, -1].sum(), 3)
        and (np.diff(offsets) >= 0).all()
        and not offsets[:, 0].any()
        and ((arrays["size"] > 0) & (arrays["size"] <= MAX_SIZE_M)).all()
    )
    if not valid:
        raise ValueError
    clouds = np.split(points, np.cumsum(offsets[:-1, -1]))
    return [
        Window(cloud, track=track, **{name: arrays[name][row] for name in _SHAPES})
        for row, (cloud, track) in enumerate(zip(clouds, tracks, strict=True))
    ]
