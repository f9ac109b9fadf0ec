"""One sequence of the KITTI tracking benchmark. Scans are in the Velodyne's frame.

The layout is the download's: `velodyne/0000/000000.bin`, and `0000.txt` in each of `calib`,
`label_02` and `oxts`. A folder of one sequence may instead keep its scans straight in a folder
named `velodyne*`, and its poses in `poses*.txt`: a frame number, then a 3 x 4 matrix, on each line.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from milliflow.arrays import Floats
from milliflow.errors import InputError
from milliflow_training.lidar.clouds import SUFFIXES
from milliflow_training.lidar.drive import Box, Scan, pose, transform

PERIOD_S = 0.1

_EARTH_RADIUS_M = 6378137.0
_VEHICLES = {"Car", "Van", "Truck"}
# The tracking download's keys, as the object benchmark spells them.
_OBJECT_KEY_FROM_TRACKING_KEY = {
    "R_rect": "R0_rect",
    "Tr_velo_cam": "Tr_velo_to_cam",
    "Tr_imu_velo": "Tr_imu_to_velo",
}


def kitti_sequences(folder: Path) -> list[str]:
    return sorted(path.stem for path in (folder / "calib").glob("[0-9]*.txt"))


def read_kitti(folder: Path, sequence: str | None = None) -> list[Scan]:
    """A sequence's scans in order. Only what the front camera sees has boxes."""
    names = kitti_sequences(folder)
    if not names:
        raise InputError(f"{folder} is not a KITTI tracking folder: it has no calib/0000.txt")
    if sequence is None and len(names) == 1:
        sequence = names[0]
    if sequence not in names:
        raise InputError(f"choose one of the sequences in {folder}: {', '.join(names)}")
    paths = _scan_paths(folder, sequence, only_sequence=len(names) == 1)
    try:
        matrices = _calibration(folder / "calib" / f"{sequence}.txt")
        scan_from_camera = np.linalg.inv(matrices["R0_rect"] @ matrices["Tr_velo_to_cam"])
        boxes = _boxes(folder / "label_02" / f"{sequence}.txt", scan_from_camera)
        poses = _poses(folder, sequence, matrices, only_sequence=len(names) == 1)
    except InputError:
        raise
    except (ValueError, LookupError) as error:
        raise InputError(
            f"sequence {sequence} of {folder} has damaged calibration, labels or poses: {error}"
        ) from error
    if missing := set(paths) - set(poses):
        raise InputError(f"sequence {sequence} of {folder} has no pose for frame {min(missing)}")
    return [
        Scan(path, (frame - min(paths)) * PERIOD_S, poses[frame], np.zeros(3), boxes[frame])
        for frame, path in sorted(paths.items())
    ]


def _scan_paths(folder: Path, sequence: str, *, only_sequence: bool) -> dict[int, Path]:
    # Detection toolkits keep cropped copies beside the scans, as in velodyne_reduced.
    scans = min((path for path in folder.glob("velodyne*") if path.is_dir()), default=None)
    files = (
        [*scans.glob(f"{sequence}/*"), *(scans.iterdir() if only_sequence else ())] if scans else []
    )
    paths = {int(p.stem): p for p in files if p.suffix in SUFFIXES and p.stem.isdigit()}
    if not paths:
        raise InputError(f"{folder} has no scans in velodyne/{sequence}")
    return paths


def _lines(path: Path) -> list[list[str]]:
    return [line.split() for line in path.read_text("utf-8-sig").splitlines() if line.strip()]


def _matrix(numbers: list[str]) -> Floats:
    rows, matrix = np.array(numbers, float).reshape(3, -1), np.eye(4)
    matrix[:3, : rows.shape[1]] = rows
    return matrix


def _calibration(path: Path) -> dict[str, Floats]:
    matrices = {name.rstrip(":"): _matrix(numbers) for name, *numbers in _lines(path)}
    return {
        _OBJECT_KEY_FROM_TRACKING_KEY.get(name, name): matrix for name, matrix in matrices.items()
    }


def _boxes(path: Path, scan_from_camera: Floats) -> defaultdict[int, dict[str, Box]]:
    boxes: defaultdict[int, dict[str, Box]] = defaultdict(dict)
    for frame, track, category, *numbers in _lines(path) if path.is_file() else ():
        if category != "DontCare":
            height, width, length, x, y, z, turn = map(float, numbers[7:14])
            centre = transform(scan_from_camera, np.array([x, y - height / 2, z]))
            rotation = Rotation.from_euler("z", -turn - np.pi / 2).as_matrix()
            size = np.array([length, width, height])
            box = Box(category, category in _VEHICLES, size, pose(rotation, centre))
            boxes[int(frame)][track] = box
    return boxes


def _poses(
    folder: Path, sequence: str, matrices: dict[str, Floats], *, only_sequence: bool
) -> dict[int, Floats]:
    if (oxts := folder / "oxts" / f"{sequence}.txt").is_file():
        return dict(enumerate(_imu_poses(oxts) @ np.linalg.inv(matrices["Tr_imu_to_velo"])))
    if only_sequence and (listed := sorted(folder.glob("poses*.txt"))):
        return {int(frame): _matrix(numbers) for frame, *numbers in _lines(listed[0])}
    raise InputError(f"{folder} has no poses. Add KITTI's GPS/IMU data as oxts/{sequence}.txt")


def _imu_poses(path: Path) -> Floats:
    """East, north and up from the first frame, by the Mercator projection of KITTI's devkit."""
    rows = np.array([line[:6] for line in _lines(path)], float)
    latitude, longitude = np.radians(rows[:, :2].T)
    radius = _EARTH_RADIUS_M * np.cos(latitude[0])
    north = radius * np.log(np.tan(np.pi / 4 + latitude / 2))
    places = np.column_stack([radius * longitude, north, rows[:, 2]])
    rotations = Rotation.from_euler("xyz", rows[:, 3:6]).as_matrix()
    return np.array([pose(*pair) for pair in zip(rotations, places - places[0], strict=True)])
