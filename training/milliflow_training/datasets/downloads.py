"""Finding a public set's files, and those of them that the shipped models learnt from.

The imported data differs a little from what the shipped models learnt from:

- CMU has the same 1,644 takes, at their full rate. We had 1,480 of them from a 24 Hz conversion,
  fitted to one body.
- mTransSee lacks 9 of our 360 recordings, which are copies of other people's.
- mHomeGes has a gap wherever the frame counter restarts.
- MARS adds the skeletons of the first 60% of subject 1's frames.
- RadHAR has all 200 recordings, where our models and scores had 176.
"""

import logging
import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from milliflow.errors import InputError

logger = logging.getLogger(__name__)

T = TypeVar("T")


def files_under(root: Path, suffix: str) -> list[Path]:
    """At any depth and through links, less hidden files and what macOS adds to archives."""
    if not root.is_dir():
        raise InputError(f"{root} is not a folder. Give the folder that holds the download")
    found, visited = [], {root.resolve()}
    for folder, folders, files in os.walk(root, followlinks=True):
        entered = []
        for name in sorted(folders):
            target = Path(folder, name).resolve()
            if not name.startswith((".", "__MACOSX")) and target not in visited:
                visited.add(target)
                entered.append(name)
        folders[:] = entered
        found += [Path(folder, name) for name in files if not name.startswith(".")]
    return sorted(path for path in found if path.suffix.lower() == suffix)


def shipped_only(root: Path, files: list[T], is_shipped: Callable[[T], bool]) -> list[T]:
    """Keep what the shipped models learnt from, and say how to get the rest."""
    kept = [file for file in files if is_shipped(file)]
    if not kept:
        raise InputError(
            f"{root} holds none of the files that the shipped models learnt from. "
            f"Add --all to import its {len(files)} others"
        )
    if len(kept) < len(files):
        logger.info(
            "Taking the %d of %d files that the shipped models learnt from. --all takes the rest",
            *(len(kept), len(files)),
        )
    return kept
