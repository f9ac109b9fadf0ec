"""A drive: scans, each with its pose and its tracked boxes. Transforms are (4, 4) float64."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from milliflow.arrays import Bools, Floats
from milliflow_training.lidar.clouds import read_cloud


def transform(matrix: Floats, points: Floats) -> Floats:
    """Apply a rigid transform to points, (..., 3)."""
    return np.asarray(points @ matrix[:3, :3].T + matrix[:3, 3])


def pose(rotation: Floats, position: Floats) -> Floats:
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = rotation, position
    return matrix


@dataclass(frozen=True, eq=False)
class Box:
    category: str
    """The dataset's own name for the class."""
    vehicle: bool
    size: Floats
    """(3,): length, width and height, along the box's x, y and z."""
    scan_from_box: Floats
    """The box's origin is its centre."""

    def contains(self, points: Floats, margin_m: float | tuple[float, float, float] = 0) -> Bools:
        """Which of a scan's points are inside, once every face has moved out by the margin."""
        local = transform(np.linalg.inv(self.scan_from_box), points)
        return np.asarray((np.abs(local) <= self.size / 2 + margin_m).all(1))


@dataclass(frozen=True, eq=False)
class Scan:
    """Its frame has x forward, y left and z up."""

    path: Path
    time_s: float
    """Since the drive's first scan."""
    world_from_scan: Floats
    origin: Floats
    """(3,): where the rays start, in the scan's frame."""
    boxes: Mapping[str, Box]
    """By track id."""

    def points(self) -> Floats:
        return read_cloud(self.path)

    def motion_to(self, other: "Scan") -> Floats:
        """Ego motion: takes a static point from this scan's frame to the other's."""
        return np.asarray(np.linalg.inv(other.world_from_scan) @ self.world_from_scan)


def box_flow(points: Floats, scan: Scan, later: Scan) -> Floats:
    """Flow, with ego motion, as Argoverse 2 labels it: boxes carry their points, and the rest is
    static. It is NaN in a box whose track the later scan lacks.
    """
    moved = transform(scan.motion_to(later), points)
    for track, box in scan.boxes.items():
        inside = box.contains(points, (0.1, 0.1, 0.0))
        if track in later.boxes:
            motion = later.boxes[track].scan_from_box @ np.linalg.inv(box.scan_from_box)
            moved[inside] = transform(motion, points[inside])
        else:
            moved[inside] = np.nan
    return np.asarray(moved - points)
