"""The dataset of the milliFlow paper: one JSON file for each pair of Vayyar frames."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.skeleton import PARTS
from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow_training.datasets.sequence import Sequence, SequenceInfo, Split
from milliflow_training.datasets.store import About
from milliflow_training.labels import NO_PART

ABOUT = About(
    name="milliflow",
    sensor="vayyar",
    simulated=False,
    credit="milliFlow's dataset, by Fangqiang Ding and others (2024), "
    "github.com/Toytiny/milliFlow, CC BY-NC 4.0",
)
PERIOD_S = 1 / 13.2

_SPLITS: tuple[Split, ...] = ("train", "val", "test")
# The order of the authors' plots. It is not documented, and no score depends on it.
_PART_FROM_ID = np.array(
    [
        PARTS.index(name)
        for name in ("right_arm", "left_arm", "right_leg", "left_leg", "torso", "head")
    ]
)


class _Cloud(NamedTuple):
    points: Floats
    """(points, 4): x, y, z and intensity."""
    flow: Floats
    part: Floats


def read_dataset(root: Path) -> Iterator[Sequence]:
    """Read `{train,val,test}/PERSON/CLIP/*.json` under `root`."""
    clips = [
        (split, folder)
        for split in _SPLITS
        for folder in sorted({path.parent for path in root.glob(f"{split}/*/*/*.json")})
    ]
    if not clips:
        raise InputError(f"{root} holds no train/PERSON/CLIP/*.json. Give the dataset's top folder")
    for index, (split, folder) in enumerate(clips):
        name = re.sub(r"[^A-Za-z0-9]+", "_", f"{folder.parent.name} {folder.name}")[:80]
        info = SequenceInfo(
            name=f"{split}-{index}-{name}",
            subject=folder.parent.name,
            activity=folder.name.partition("_")[0],
            period_s=PERIOD_S,
            labels="flow, parts and activity as published by milliFlow's authors",
            split=split,
        )
        yield _read_clip(folder, info)


def _read_clip(folder: Path, info: SequenceInfo) -> Sequence:
    sources, targets = {}, {}
    for path in folder.glob("*.json"):
        digits = re.findall(r"[0-9]+", path.stem)
        if not digits or int(digits[-1]) in sources:
            raise InputError(f"{path} needs a frame number of its own at the end of its name")
        number = int(digits[-1])
        sources[number], targets[number + 1] = _read_pair(path)
    # A target is used only where no pair starts from that frame.
    clouds = dict(sorted((targets | sources).items()))
    frames = [Frame(None, c.points[:, :3], c.points[:, 3], None, n) for n, c in clouds.items()]
    return replace(
        Sequence.labelled(info, frames, None),
        flow=np.concatenate([cloud.flow for cloud in clouds.values()]),
        part=np.concatenate([cloud.part for cloud in clouds.values()]).astype(np.int8),
    )


def _read_pair(path: Path) -> tuple[_Cloud, _Cloud]:
    try:
        pair = json.loads(path.read_bytes())
        source, target, moved = (
            _table(pair[key], columns) for key, columns in (("pc1", 5), ("pc2", 4), ("gt", 3))
        )
        if len(moved) != len(source):
            raise ValueError("gt and pc1 differ in length")
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged ({error!r}). Download it again") from None
    valid = (source[:, 5:6] == 0).all(1)  # Only the training files have a mask, and 0 is valid.
    known = valid & np.isin(source[:, 4], range(len(PARTS)))
    part = np.where(known, _PART_FROM_ID[np.where(known, source[:, 4], 0).astype(int)], NO_PART)
    flow = np.where(valid[:, None], moved[:, :3] - source[:, :3], np.float32("nan"))
    unlabelled = np.full((len(target), 3), np.nan, np.float32), np.full(len(target), NO_PART)
    return _Cloud(source[:, :4], flow, part), _Cloud(target[:, :4], *unlabelled)


def _table(rows: list[list[float]], columns: int) -> Floats:
    table = np.array(rows, np.float32) if rows else np.empty((0, columns), np.float32)
    if table.ndim != 2 or table.shape[1] < columns or not np.isfinite(table).all():
        raise ValueError(f"a row needs at least {columns} finite numbers")
    return table
