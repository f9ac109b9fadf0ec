"""Windows of the vehicles in Argoverse 2 logs and KITTI tracking sequences."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from milliflow.arrays import Floats
from milliflow.errors import InputError
from milliflow.subtle.window import FRAMES, PERIOD_S, Window
from milliflow_training.lidar.argoverse import POSES, read_argoverse
from milliflow_training.lidar.drive import Scan
from milliflow_training.lidar.kitti import kitti_sequences, read_kitti

ARGOVERSE = "Argoverse 2, by Argo AI, CC BY-NC-SA 4.0"
KITTI = "KITTI tracking, by Geiger, Lenz and Urtasun, CC BY-NC-SA 3.0"


def list_sequences(folder: Path) -> tuple[str, list[str]]:
    """The dataset's credit line, and the names of the folder's sequences or logs."""
    if names := kitti_sequences(folder):
        return KITTI, names
    if (folder / POSES).is_file():
        return ARGOVERSE, [folder.resolve().name]
    if names := sorted(path.parent.name for path in folder.glob(f"*/{POSES}")):
        return ARGOVERSE, names
    raise InputError(
        f"{folder} is neither a KITTI tracking folder, with calib/0000.txt, "
        f"nor holds Argoverse 2 logs, each with {POSES}"
    )


def read_drive(folder: Path, name: str | None = None) -> Iterator[Window]:
    """A window for each vehicle that has a box in five scans in a row, in order of time."""
    credit, names = list_sequences(folder)
    if name is None and len(names) == 1:
        name = names[0]
    if name is None or name not in names:
        raise InputError(f"choose a sequence of {folder}: {', '.join(names[:30])}")
    if credit == KITTI:
        scans = read_kitti(folder, name)
    else:
        scans = read_argoverse(folder if (folder / POSES).is_file() else folder / name)
    if not any(_consecutive(scans[at : at + FRAMES]) for at in range(len(scans))):
        raise InputError(
            f"a window takes {FRAMES} scans in a row, {PERIOD_S} s apart, "
            f"and the {len(scans)} of {folder} make none"
        )
    if not any(scan.boxes for scan in scans):
        raise InputError(f"{folder} has no tracked boxes, which say where the vehicles are")
    return _windows(scans)


def _consecutive(scans: list[Scan]) -> bool:
    steps_s = np.diff([scan.time_s for scan in scans])
    return len(scans) == FRAMES and bool((np.abs(steps_s - PERIOD_S) < PERIOD_S / 4).all())


def _windows(drive: list[Scan]) -> Iterator[Window]:
    clouds: deque[Floats] = deque(maxlen=FRAMES)
    for end, latest in enumerate(drive, 1):
        clouds.append(latest.points())
        scans = drive[max(0, end - FRAMES) : end]
        if not _consecutive(scans):
            continue
        first, poses = scans[0], np.array([scan.world_from_scan for scan in scans])
        for track, box in first.boxes.items():
            if box.vehicle and all(track in scan.boxes for scan in scans):
                boxes = np.array([scan.boxes[track].scan_from_box for scan in scans])
                try:
                    yield Window.cut(
                        clouds, poses, boxes, box.size,
                        origin=first.origin, track=track, time_s=first.time_s,
                    )  # fmt: skip
                except InputError as error:
                    raise InputError(f"track {track} at {first.path}: {error}") from None
