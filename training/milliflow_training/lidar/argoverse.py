"""One log of the Argoverse 2 Sensor dataset. Scans are in the ego vehicle's frame."""

import json
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial.transform import Rotation

from milliflow.arrays import Bools, Floats
from milliflow.errors import InputError
from milliflow_training.lidar.drive import Box, Scan, pose, transform

POSES = "city_SE3_egovehicle.feather"

_GROUND_M = 0.3
_POSE_COLUMNS = ("qx", "qy", "qz", "qw", "tx_m", "ty_m", "tz_m")
_BOX_COLUMNS = ("timestamp_ns", "track_uuid", "category", "length_m", "width_m", "height_m")
_VEHICLES = {
    *("REGULAR_VEHICLE", "LARGE_VEHICLE", "BOX_TRUCK", "TRUCK", "TRUCK_CAB"),
    *("VEHICULAR_TRAILER", "BUS", "SCHOOL_BUS", "ARTICULATED_BUS"),
}


def read_argoverse(folder: Path) -> list[Scan]:
    """The log's scans in order of time. A log of the test split has no boxes."""
    paths = [p for p in (folder / "sensors/lidar").glob("*.feather") if p.stem.isdigit()]
    if not paths or not (folder / POSES).is_file():
        raise InputError(f"{folder} is not an Argoverse 2 log, with {POSES} and sensors/lidar")
    paths.sort(key=lambda path: int(path.stem))
    stamps = [int(path.stem) for path in paths]
    pose_from_stamp = {row["timestamp_ns"]: row for row in _rows(folder / POSES, "timestamp_ns")}
    if missing := set(stamps) - set(pose_from_stamp):
        raise InputError(f"{folder / POSES} has no pose for the scan at {min(missing)}")
    boxes: dict[int, dict[str, Box]] = {stamp: {} for stamp in stamps}
    for row in _rows(folder / "annotations.feather", *_BOX_COLUMNS):
        if row["timestamp_ns"] in boxes:
            size = np.array([row["length_m"], row["width_m"], row["height_m"]])
            box = Box(row["category"], row["category"] in _VEHICLES, size, _pose(row))
            boxes[row["timestamp_ns"]][row["track_uuid"]] = box
    sensors = _rows(folder / "calibration/egovehicle_SE3_sensor.feather", "sensor_name")
    lidars = [_pose(row)[:3, 3] for row in sensors if row["sensor_name"].endswith("lidar")]
    if not lidars:
        raise InputError(f"{folder} has no LiDAR in calibration/egovehicle_SE3_sensor.feather")
    origin = np.mean(lidars, axis=0)  # Two LiDARs, one on top of the other.
    return [
        Scan(path, (stamp - stamps[0]) / 1e9, _pose(pose_from_stamp[stamp]), origin, boxes[stamp])
        for path, stamp in zip(paths, stamps, strict=True)
    ]


def mapped_ground(folder: Path, scan: Scan, points: Floats) -> Bools:
    """Which of a scan's points the log's map of ground height calls ground."""
    heights = sorted((folder / "map").glob("*ground_height*.npy"))
    placements = sorted((folder / "map").glob("*Sim2*.json"))
    if not heights or not placements:
        raise InputError(f"{folder / 'map'} has no ground height raster with its Sim2 file")
    raster = np.load(heights[0], allow_pickle=False)
    sim2 = json.loads(placements[0].read_text(encoding="utf-8"))
    city = transform(scan.world_from_scan, points)
    pixels = (city[:, :2] @ np.reshape(sim2["R"], (2, 2)).T + sim2["t"]) * sim2["s"]
    mapped = ((pixels >= 0) & (pixels < raster.shape[::-1])).all(1)
    columns, rows = pixels[mapped].astype(int).T
    ground = np.zeros(len(points), bool)
    ground[mapped] = city[mapped, 2] - raster[rows, columns] <= _GROUND_M
    return ground


def _rows(path: Path, *columns: str) -> list[dict[str, Any]]:
    """A table of poses, with some more of its columns."""
    from pyarrow import feather

    try:
        wanted = [*_POSE_COLUMNS, *columns]
        return list(feather.read_table(path, wanted).to_pylist()) if path.is_file() else []
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from error


def _pose(row: dict[str, Any]) -> Floats:
    rotation = Rotation.from_quat([row["qx"], row["qy"], row["qz"], row["qw"]])
    return pose(rotation.as_matrix(), np.array([row["tx_m"], row["ty_m"], row["tz_m"]]))
