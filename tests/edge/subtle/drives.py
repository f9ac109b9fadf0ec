"""A simulated vehicle, written as the datasets lay out their drives."""

import functools

import numpy as np
import pyarrow
from pyarrow import feather
from scipy.spatial.transform import Rotation

from milliflow_training.lidar.drive import pose, transform
from milliflow_training.subtle.simulator import scene


def flat(x, y, yaw=0.0, z=0.0):
    return pose(Rotation.from_euler("z", yaw).as_matrix(), np.array([x, y, z]))


POSES = np.array([flat(100 + 0.8 * frame, -40, 0.02 * frame) for frame in range(5)])
"""The sensor drives east, and turns a little."""
BOX = flat(112, -36, np.pi / 2, -1)
"""The vehicle faces north, which is +y in the first scan."""


@functools.cache
def vehicle(distance_m):
    """A window with many points, of a vehicle that goes straight ahead."""
    rng = np.random.default_rng(7)
    while True:
        window = scene(rng, distance_m)
        if window.counts.min() > 500 and window.path[-1, 0, 3] >= 0.99 * distance_m:
            return window


def scans(window):
    return [transform(np.linalg.inv(POSES[frame]) @ BOX, window.cloud(frame)) for frame in range(5)]


def boxes():
    """They stand still whatever the vehicle does, so only the points can show its motion."""
    return np.linalg.inv(POSES) @ BOX


def write_kitti(folder, window, sequence="0000"):
    (length, width, height), labels, oxts = window.size, "", ""
    (folder / "velodyne" / sequence).mkdir(parents=True)
    for frame, (scan, box, place) in enumerate(zip(scans(window), boxes(), POSES, strict=True)):
        rows = np.column_stack([scan, np.zeros(len(scan))]).astype("<f4")
        rows.tofile(folder / "velodyne" / sequence / f"{frame:06}.bin")
        (x, y, z), turn = box[:3, 3], -np.arctan2(box[1, 0], box[0, 0]) - np.pi / 2
        shape = f"0 0 0 0 0 0 0 {height} {width} {length} {-y} {height / 2 - z} {x} {turn}"
        labels += f"{frame} 7 Car {shape}\n{frame} 8 Pedestrian {shape}\n"
        longitude, latitude = np.degrees(place[:2, 3] / 6378137)
        oxts += f"{latitude} {longitude} 0 0 0 {np.arctan2(place[1, 0], place[0, 0])}\n"
    calibration = (
        "R_rect 1 0 0 0 1 0 0 0 1\nTr_velo_cam 0 -1 0 0 0 0 -1 0 1 0 0 0\n"
        "Tr_imu_velo 1 0 0 0 0 1 0 0 0 0 1 0\n"
    )
    for name, text in (("calib", calibration), ("label_02", labels), ("oxts", oxts)):
        (folder / name).mkdir(exist_ok=True)
        (folder / name / f"{sequence}.txt").write_text(text)
    return folder


def write_argoverse(folder, window):
    def write(name, rows):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        feather.write_feather(pyarrow.Table.from_pylist(rows), folder / name)

    def columns(matrix, frame):
        values = [*Rotation.from_matrix(matrix[:3, :3]).as_quat(), *matrix[:3, 3]]
        names = ("qx", "qy", "qz", "qw", "tx_m", "ty_m", "tz_m")
        return dict(zip(names, values, strict=True)) | {"timestamp_ns": (3000 + frame) * 10**8}

    label = dict(zip(("length_m", "width_m", "height_m"), window.size, strict=True))
    label |= {"track_uuid": "7", "category": "REGULAR_VEHICLE"}
    write("annotations.feather", [columns(box, k) | label for k, box in enumerate(boxes())])
    write("city_SE3_egovehicle.feather", [columns(place, k) for k, place in enumerate(POSES)])
    lidar = columns(flat(1.3, 0, z=1.6), 0) | {"sensor_name": "up_lidar"}
    write("calibration/egovehicle_SE3_sensor.feather", [lidar])
    for frame, scan in enumerate(scans(window)):
        rows = [dict(zip("xyz", point, strict=True)) for point in scan]
        write(f"sensors/lidar/{(3000 + frame) * 10**8}.feather", rows)
    return folder
