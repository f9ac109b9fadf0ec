"""The MARS dataset: TI radar points with Kinect skeletons (github.com/SizheAn/MARS)."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.skeleton import JOINTS
from milliflow.errors import InputError
from milliflow.sensors.mars import PERIOD_S, read_mars
from milliflow_training.datasets.sequence import Sequence, SequenceInfo
from milliflow_training.datasets.store import About

logger = logging.getLogger(__name__)

ABOUT = About(
    name="mars",
    sensor="ti",
    simulated=False,
    credit="MARS, by Sizhe An and Umit Y. Ogras (2021), github.com/SizheAn/MARS, MIT licence",
)
CLASSES = (
    "left_arm_extension",
    "right_arm_extension",
    "both_arms_extension",
    "left_front_lunge",
    "right_front_lunge",
    "squat",
    "left_side_lunge",
    "right_side_lunge",
    "left_limb_extension",
    "right_limb_extension",
)
# The two sensors have different origins. This is a fit to the points, not a calibration.
RADAR_IN_KINECT_M = (0.17, 0.06, -0.18)

_SPLITS = ("train", "validate", "test")
_LABELS = "activity from the MARS protocol; flow and parts derived from its Kinect skeletons"


def read_dataset(root: Path) -> Iterator[Sequence]:
    """Read every subject at or under `root`."""
    folders = sorted({path.parent for path in root.resolve().rglob("radar_data1.mat")})
    folders = [folder for folder in folders if re.fullmatch(r"subject\d+", folder.name)]
    folders = [folder for folder in folders if "wooutlier" in folder.parts] or folders
    if not folders:
        raise InputError(
            f"{root} holds no subjectN/radar_data1.mat. Give the folder of a clone of "
            "github.com/SizheAn/MARS"
        )
    for folder in folders:
        yield from _read_subject(folder)


def _read_subject(folder: Path) -> Iterator[Sequence]:
    subject = folder.name.removeprefix("subject")
    # Subject 4 skipped the ninth movement, so that subject's ninth file is the tenth class.
    classes = CLASSES[:8] + CLASSES[9:] if subject == "4" else CLASSES
    paths = [folder / f"radar_data{index + 1}.mat" for index in range(len(classes))]
    recordings = [list(read_mars(path)) for path in paths]
    skeletons = _skeletons(folder / "timesplit", [len(frames) for frames in recordings])
    for activity, frames, joints in zip(classes, recordings, skeletons, strict=True):
        info = SequenceInfo(
            name=f"{folder.name}-{activity}",
            subject=subject,
            activity=activity,
            period_s=PERIOD_S,
            labels=_LABELS,
        )
        yield Sequence.labelled(info, frames, joints)


def _shares(frames: int) -> tuple[int, int, int]:
    """How many of a movement's frames went to each of MARS's three files."""
    train, validate = -(-frames * 3 // 5), -(-frames // 5)
    return train, validate, frames - train - validate


def _skeletons(folder: Path, lengths: list[int]) -> list[Floats]:
    """Undo the split: each file holds its share of movement 1, then of movement 2, and so on."""
    pieces = []
    for split, counts in zip(_SPLITS, np.array([_shares(n) for n in lengths]).T, strict=True):
        path = folder / f"kinect_data_{split}.csv"
        if path.exists():
            joints = _read_kinect(path)
        else:
            logger.warning("%s is missing, so its frames have activity labels only", path)
            joints = np.full((counts.sum(), len(JOINTS), 3), np.nan)
        if len(joints) != counts.sum():
            raise InputError(
                f"{path} has {len(joints)} rows where the radar files imply {counts.sum()}, "
                "so skeletons cannot be matched to frames. Download the files again"
            )
        pieces.append(np.split(joints, np.cumsum(counts)[:-1]))
    return [np.concatenate(movement) for movement in zip(*pieces, strict=True)]


def _read_kinect(path: Path) -> Floats:
    wanted = [f"{_kinect_name(joint)}_{axis}" for joint in JOINTS for axis in "XYZ"]
    try:
        with path.open(encoding="utf-8-sig") as file:
            header = file.readline().strip().split(",")
            columns = [header.index(name) for name in wanted]
            table = np.loadtxt(file, delimiter=",", usecols=columns, ndmin=2)
    except ValueError as error:
        raise InputError(f"{path} is not a MARS Kinect table: {error}") from None
    return np.asarray(table.reshape(-1, len(JOINTS), 3) - RADAR_IN_KINECT_M)


def _kinect_name(joint: str) -> str:
    if joint == "neck":
        return "SpineShoulder"
    return "".join(word.title() for word in reversed(joint.split("_")))
