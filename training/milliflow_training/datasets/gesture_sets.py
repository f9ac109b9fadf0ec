"""What mTransSee and mHomeGes share: one group published both, in one CSV format.

The people that the shipped models learnt from are `p1`, `p2` and so on, as in the models'
manifests. The others are `v` and the authors' number, such as `v80`.
"""

import hashlib
import itertools
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from milliflow.arrays import Floats
from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.preprocess.clock import LONG_GAP_S
from milliflow_training.datasets.downloads import files_under
from milliflow_training.datasets.sequence import Sequence, SequenceInfo

logger = logging.getLogger(__name__)

PERIOD_S = 0.1
MAX_FRAMES = 500_000

_HEADER = "Frame #,# Obj,X,Y,Z,Doppler,Intensity"
_RESTART_FRAMES = round(2 * LONG_GAP_S / PERIOD_S)
"""A restart of the counter takes an unknown time, so it becomes a gap that resets tracks."""


@dataclass(frozen=True)
class Recording:
    """What a file's name says of it."""

    path: Path
    volunteer: int
    activity: str
    distance_m: float | None
    note: str | None = None


def named_files(root: Path, pattern: str, remedy: str) -> list[tuple[Path, re.Match[str]]]:
    """The CSV files under `root` whose lower-case stem matches `pattern`."""
    stems = {path: re.fullmatch(pattern, path.stem.lower()) for path in files_under(root, ".csv")}
    found = [(path, match) for path, match in stems.items() if match]
    if not found:
        raise InputError(f"{root} holds no recording with the authors' kind of name. {remedy}")
    if others := [path for path, match in stems.items() if not match]:
        logger.warning(
            "Leaving out %d files, such as %s, whose names give no volunteer or gesture",
            *(len(others), others[0]),
        )
    return found


def read_recordings(
    root: Path, recordings: list[Recording], volunteers: tuple[int, ...], frames: int | None = None
) -> Iterator[Sequence]:
    """Each recording's first `frames` frames, less copies, in the order of their activities.

    `volunteers` are called p1, p2 and so on, as the shipped models' manifests call them. Anyone
    else is `v` and the authors' number.
    """
    rank = {volunteer: index for index, volunteer in enumerate(volunteers)}

    def order(item: Recording) -> tuple[str, int, int, float, Path]:
        place = rank.get(item.volunteer, len(rank))
        return item.activity, place, item.volunteer, item.distance_m or 0, item.path

    seen: set[bytes] = set()
    copies = []
    for index, item in enumerate(sorted(recordings, key=order)):
        table = _read_table(item.path)
        # mTransSee holds some recordings under several volunteers, who may be in different splits.
        if (digest := hashlib.sha256(table.tobytes()).digest()) in seen:
            copies.append(item.path)
            continue
        seen.add(digest)
        place = rank.get(item.volunteer)
        info = SequenceInfo(
            name=f"{index}-{re.sub(r'[^A-Za-z0-9]+', '_', item.path.stem)[:80]}",
            subject=f"v{item.volunteer}" if place is None else f"p{place + 1}",
            activity=item.activity,
            period_s=PERIOD_S,
            labels="one activity for the whole recording, from its authors' file name",
            distance_m=item.distance_m,
            file=item.path.relative_to(root).as_posix(),
            note=item.note,
        )
        yield Sequence.labelled(info, itertools.islice(_frames(table), frames), None)
    if copies:
        logger.info("Left out %d copies of other recordings, such as %s", len(copies), copies[0])


def _read_table(path: Path) -> Floats:
    """(rows, 7), in the order of `_HEADER`."""
    lines = path.read_text(encoding="utf-8-sig", errors="replace").splitlines()
    header, *lines = [
        line.replace(" ", "").lower() for line in (_HEADER, *lines) if line.strip(", ")
    ]
    remedy = "Download it again, or read an edited file with `milliflow import clips`"
    if lines[:1] != [header]:
        raise InputError(f"{path} does not start with the header {_HEADER!r}. {remedy}")
    if not (rows := [line for line in lines if line != header]):
        raise InputError(f"{path} has no rows. {remedy}")
    try:
        table = np.loadtxt(rows, delimiter=",", comments=None, ndmin=2)
    except ValueError as error:
        raise InputError(f"{path} is damaged ({error}). {remedy}") from None
    if table.shape[1] != _HEADER.count(",") + 1:
        raise InputError(f"{path} has {table.shape[1]} cells under 7 names. {remedy}")
    numbers = table[:, 0]
    if not np.isfinite(numbers).all() or (numbers != numbers.round()).any():
        raise InputError(f"{path} has a frame number that is not a whole number. {remedy}")
    if np.diff(numbers).clip(min=0).sum() >= MAX_FRAMES:
        raise InputError(f"{path} spans over {MAX_FRAMES:,} frames, which is the limit. {remedy}")
    return table


def _frames(table: Floats) -> Iterator[Frame]:
    """The logger writes a frame without points either as a row of zeros or not at all."""

    def frame(rows: Floats, number: int) -> Frame:
        points = rows[rows[:, 2:5].any(axis=1), 2:].astype(np.float32)
        return Frame(None, points[:, :3], points[:, 4], points[:, 3], number)

    number, counter = -1, table[0, 0] - 1
    for rows in np.split(table, np.flatnonzero(np.diff(table[:, 0])) + 1):
        step, counter = int(rows[0, 0] - counter), rows[0, 0]
        for skipped in range(1, step):
            yield frame(rows[:0], number + skipped)
        number += step if step > 0 else _RESTART_FRAMES
        yield frame(rows, number)
