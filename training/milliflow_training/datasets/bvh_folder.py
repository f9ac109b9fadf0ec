"""A folder of BVH files: whose each one is, what it shows, and which to take."""

import filecmp
import functools
import logging
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from milliflow.arrays import Floats
from milliflow.errors import InputError
from milliflow_training.datasets import cmu
from milliflow_training.datasets.bvh import read_bvh, uprightness
from milliflow_training.datasets.downloads import shipped_only

logger = logging.getLogger(__name__)

OWN = "bvh"
"""The source of a file that is neither CMU's nor ACCAD's."""

_ACCAD_NAME = r"((?:Male|Female)[12])_[A-Z]\d+_(.+)"


class BvhClip(NamedTuple):
    path: Path
    source: str
    subject: str
    description: str
    captured_hz: float | None = None
    """Where the file's own rate is wrong."""


def read_clips(
    root: Path, paths: list[Path], rate_hz: float, *, everything: bool
) -> Iterator[tuple[BvhClip, Floats]]:
    """The clips among `paths`, each with its (frames, 14, 3) joints."""
    descriptions = functools.cache(cmu.read_descriptions)
    clips = _distinct([_identify(root, path, descriptions) for path in paths])
    from_cmu = {clip.path.stem for clip in clips if clip.source == "cmu"}
    if from_cmu and (absent := sorted(cmu.SHIPPED - from_cmu)):
        logger.warning(
            "%s lacks %d of the %d CMU clips that the shipped models learnt from, such as %s",
            *(root, len(absent), len(cmu.SHIPPED), absent[0]),
        )
    if not everything:
        clips = shipped_only(root, clips, lambda c: c.source != "cmu" or c.path.stem in cmu.SHIPPED)
    if copies := {c for c in clips if c.source == "cmu" and int(c.subject) in cmu.COPIES}:
        logger.info("Leaving out %d CMU clips that repeat another subject's", len(copies))
        clips = [clip for clip in clips if clip not in copies]
    up = np.zeros(3)
    for clip in tqdm(clips, "mocap", unit="clip", disable=None):
        joints = read_bvh(clip.path, rate_hz, captured_hz=clip.captured_hz)
        if clip.source == OWN:
            up += uprightness(joints)
        yield clip, joints
    if up[2] < np.hypot(*up[:2]):
        raise InputError(
            f"the people in {root} are mostly not upright, so their files may have z up. "
            "Export them with y up, as BVH usually has it, and include clips of standing"
        )


def _identify(root: Path, path: Path, descriptions: Callable[[Path], dict[str, str]]) -> BvhClip:
    if name := re.fullmatch(_ACCAD_NAME, path.stem):
        return BvhClip(path, "accad", name[1], name[2])
    if name := re.fullmatch(cmu.CLIP_NAME, path.stem):
        folders = (*path.absolute().parents, *path.resolve().parents)
        index = next((f / cmu.INDEX for f in folders if (f / cmu.INDEX).is_file()), None)
        if index is None:
            raise InputError(
                f"{path} is named like a CMU clip, but no folder above it holds {cmu.INDEX}, which "
                "describes them. Copy that from the download or, if the clip is yours, rename it"
            )
        description = descriptions(index).get(path.stem, "Unknown")
        captured_hz = 60 if int(name[1]) in cmu.CAPTURED_AT_60_HZ else None
        return BvhClip(path, "cmu", name[1], description, captured_hz)
    subject = root.resolve().name if path.parent == root else path.parent.relative_to(root)
    return BvhClip(path, OWN, Path(subject).as_posix(), path.stem.replace("_", " "))


def _distinct(clips: list[BvhClip]) -> list[BvhClip]:
    """Take a clip once, although a download was unpacked twice."""
    first: dict[tuple[str, str, str], BvhClip] = {}
    for clip in clips:
        other = first.setdefault((clip.source, clip.subject, clip.path.stem), clip)
        if other is not clip and not filecmp.cmp(other.path, clip.path, shallow=False):
            raise InputError(f"{other.path} and {clip.path} differ under one name. Remove one")
    return list(first.values())
