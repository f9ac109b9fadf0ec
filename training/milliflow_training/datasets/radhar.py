"""The RadHAR dataset: TI radar points of five activities (github.com/nesl/RadHAR)."""

import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.sensors.folders import Files
from milliflow.sensors.ros_text import open_echo
from milliflow_training.datasets.sequence import Sequence, SequenceInfo, Split
from milliflow_training.datasets.store import About

ABOUT = About(
    name="radhar",
    sensor="ti",
    simulated=False,
    credit="RadHAR, by Akash Deep Singh, Sandeep Singh Sandha, Luis Garcia and Mani Srivastava "
    "(2019), github.com/nesl/RadHAR, BSD 3-Clause licence",
)
PERIOD_S = 1 / 30
"""Timestamps come in bursts, so frames are counted instead."""

_LARGEST_RECORD = 1000  # Bytes. A recording may end in the middle of a record.
_SPLITS: dict[str, Split] = {"train": "train", "test": "test"}
_ACTIVITIES = {
    "boxing": "boxing",
    "jack": "jumping_jacks",
    "jump": "jump",
    "squats": "squat",
    "walk": "walk",
}


def read_dataset(root: Path) -> Iterator[Sequence]:
    """Read every recording in a Train or Test folder under `root`. They name no subjects."""
    found = [
        (path, _SPLITS[path.parts[-3].lower()], _ACTIVITIES[path.parts[-2].lower()])
        for path in sorted(root.resolve().rglob("*/*.txt"))
        if path.parts[-3].lower() in _SPLITS and path.parts[-2].lower() in _ACTIVITIES
    ]
    if not found:
        raise InputError(
            f"{root} holds no Train/walk/*.txt or the like. Give the folder of a clone of "
            "github.com/nesl/RadHAR"
        )
    for index, (path, split, activity) in enumerate(found):
        source = open_echo(Files.single(path))
        with closing(source.readings):
            frames = [frame for frame in source.readings if isinstance(frame, Frame)]
        if source.losses.skipped_bytes > _LARGEST_RECORD:
            raise InputError(f"{path} is damaged: some of its records are not whole")
        stem = re.sub(r"[^A-Za-z0-9]+", "_", path.stem).strip("_")[:60]
        info = SequenceInfo(
            name=f"{split}-{index}-{stem}",
            subject=None,
            activity=activity,
            period_s=PERIOD_S,
            labels="activity from RadHAR's folders",
            split=split,
        )
        yield Sequence.labelled(info, frames, None)
