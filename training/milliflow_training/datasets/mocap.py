"""Motion capture on the 14 joints, with no radar points: what drives simulated people.

The source is a folder of BVH files, or one with `index.csv` and a `SOURCE/SUBJECT.npz` per subject.
An array file holds each clip as (frames, 14, 3) in metres at 30 Hz, with z up from the floor.

A clip is split wherever a joint jumps, and pieces shorter than a second are dropped.
"""

import csv
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import Field

from milliflow.arrays import Floats
from milliflow.body.skeleton import JOINTS
from milliflow.errors import InputError
from milliflow.files import atomic_folder, sha256
from milliflow.schema import Strict, read_manifest
from milliflow_training.datasets.downloads import files_under

FORMAT_VERSION = 1
MANIFEST = "mocap.json"
RATE_HZ = 30.0
GLITCH_M = 0.3
"""A joint's second difference above this (27 g at 30 Hz) is a marker or conversion error."""
MIN_FRAMES = 30

CREDITS = {
    "cmu": "CMU Graphics Lab Motion Capture Database, modified. The data used in this project was "
    "obtained from mocap.cs.cmu.edu. The database was created with funding from NSF EIA-0196217",
    "accad": "Open Motion Project by ACCAD/The Ohio State University, modified, "
    "accad.osu.edu/research/motion-lab/mocap-system-and-data, CC BY 3.0",
}

_JOINTS_FILE = "joints.npy"
_COLUMNS = ("source", "subject", "clip", "description")


class MocapClip(Strict):
    """An unbroken run of frames. A source clip with glitches gives several."""

    name: str
    subject: str
    """The source and its subject id, as in `cmu/13`."""
    description: str
    """The source's own words."""
    start: int = Field(ge=0)
    stop: int = Field(ge=0)


class _Manifest(Strict):
    format_version: int = FORMAT_VERSION
    credit: str
    clips: tuple[MocapClip, ...]
    sha256: str


@dataclass(frozen=True, eq=False)
class Mocap:
    """An imported motion capture dataset."""

    credit: str
    """Who made the data, and its licences. Model cards repeat this."""
    clips: tuple[MocapClip, ...]
    joints: Floats
    """(frames, 14, 3) float32 in metres at `RATE_HZ`: all clips end to end, memory-mapped."""

    @classmethod
    def open(cls, folder: Path) -> "Mocap":
        if not (folder / MANIFEST).is_file():
            raise InputError(
                f"{folder} is not a motion capture dataset: it has no {MANIFEST}. "
                "Make one with `milliflow import mocap`"
            )
        manifest = read_manifest(_Manifest, folder / MANIFEST, FORMAT_VERSION)
        path = folder / _JOINTS_FILE
        if not path.is_file() or sha256(path) != manifest.sha256:
            raise InputError(f"{path} is missing or damaged. Import the motion capture again")
        joints = np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))
        return cls(manifest.credit, manifest.clips, joints)

    @property
    def subjects(self) -> list[str]:
        return sorted({clip.subject for clip in self.clips})

    def joints_of(self, clip: MocapClip) -> Floats:
        """(frames, 14, 3), read-only."""
        return self.joints[clip.start : clip.stop]


class _SourceClip(NamedTuple):
    name: str
    source: str
    subject: str
    description: str
    joints: Floats


def import_mocap(
    source: Path,
    out: Path,
    *,
    force: bool = False,
    everything: bool = False,
    credit: str | None = None,
) -> Mocap:
    """Cut glitches out of the clips under `source`, smooth them and write them to `out`.

    Args:
        everything: Also take CMU's BVH files that the shipped models did not learn from.
        credit: For the clips that are neither CMU's nor ACCAD's.
    """
    with atomic_folder(out, force=force, marker=MANIFEST) as draft:
        clips: list[MocapClip] = []
        pieces, frames, credits = [], 0, []
        for clip in _read_source(source, everything):
            for index, piece in enumerate(_clean_runs(clip.joints)):
                clips.append(
                    MocapClip(
                        name=clip.name + (f"+{index}" if index else ""),
                        subject=f"{clip.source}/{clip.subject}",
                        description=" ".join(clip.description.split()),
                        start=frames,
                        stop=frames + len(piece),
                    )
                )
                pieces.append(_smoothed(piece))
                frames += len(piece)
            credits.append(CREDITS.get(clip.source, credit or f"motion capture from {clip.source}"))
        if not clips:
            raise InputError(f"{source} has no clip with {MIN_FRAMES} unbroken frames")
        np.save(draft / _JOINTS_FILE, np.concatenate(pieces))
        manifest = _Manifest(
            credit="; ".join(dict.fromkeys(credits)),
            clips=tuple(clips),
            sha256=sha256(draft / _JOINTS_FILE),
        )
        (draft / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    return Mocap.open(out)


def _read_source(source: Path, everything: bool) -> Iterator[_SourceClip]:
    index, paths = source / "index.csv", files_under(source, ".bvh")
    if index.is_file() and (not paths or any(source.glob("*/*.npz"))):
        for row in _read_index(index):
            joints = _read_clip(source, row)
            yield _SourceClip(
                row["clip"], row["source"], row["subject"], row["description"], joints
            )
    elif paths:
        # The demo imports this module, and runs without the libraries that BVH needs.
        from milliflow_training.datasets.bvh_folder import read_clips

        for clip, joints in read_clips(source, paths, RATE_HZ, everything=everything):
            yield _SourceClip(clip.path.stem, clip.source, clip.subject, clip.description, joints)
    else:
        raise InputError(
            f"{source} holds no .bvh file and no index.csv. Unpack the download there, or give "
            "its folder"
        )


def _read_index(path: Path) -> list[dict[str, str]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            table = csv.DictReader(file, restval="")
            if missing := [name for name in _COLUMNS if name not in (table.fieldnames or ())]:
                raise InputError(f"{path} has no column {', '.join(missing)}")
            return list(table)
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(
            f"cannot read {path}: {error}. Give a folder with a UTF-8 index.csv of the columns "
            f"{', '.join(_COLUMNS)}"
        ) from None


def _read_clip(source: Path, row: dict[str, str]) -> Floats:
    path = source / row["source"] / f"{row['subject']}.npz"
    try:
        with np.load(path, allow_pickle=False) as clips:
            joints = np.ascontiguousarray(clips[row["clip"]], dtype=np.float32)
    except (OSError, KeyError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read clip {row['clip']} from {path}: {error}") from None
    if joints.shape[1:] != (len(JOINTS), 3):
        raise InputError(
            f"clip {row['clip']} in {path} has shape {joints.shape}, not (frames, 14, 3)"
        )
    return joints


def _clean_runs(joints: Floats) -> Iterator[Floats]:
    """Split a clip at glitches. Many are steps, not spikes, so interpolation would not do."""
    second_difference = np.linalg.norm(np.diff(joints, n=2, axis=0), axis=2).max(axis=1)
    glitches = np.flatnonzero(~(second_difference <= GLITCH_M)) + 1  # NaN is a glitch too.
    for start, stop in zip([0, *(glitches + 2)], [*(glitches - 1), len(joints)], strict=True):
        if stop - start >= MIN_FRAMES:
            yield joints[start:stop]


def _smoothed(joints: Floats) -> Floats:
    """A three-frame low-pass: float16 rounding alone adds up to 0.06 m/s to a joint's speed."""
    smooth = joints.copy()
    smooth[1:-1] = (joints[:-2] + 2 * joints[1:-1] + joints[2:]) / 4
    return smooth
