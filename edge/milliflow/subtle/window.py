"""One object in five consecutive scans, with the sensor's own motion taken out.

NaN rows, duplicate points and the order of a scan's points change no verdict.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.errors import InputError

FRAMES = 5
PERIOD_S = 0.1
MARGIN_M = np.array([0.4, 0.25, 0.1])
"""How far outside its box a point may lie and still be the object's."""
CLEARANCE_M = 0.25
"""Points nearer than this to the bottom of the box are taken for ground."""
FAST_M = 0.5
"""A box that moves this far has really moved, however much its tracker jitters."""
MAX_SIZE_M = 30.0


def region(size: Floats) -> tuple[Floats, Floats]:
    """The lowest and highest corner of the space that a box's points are taken from."""
    high = size / 2 + MARGIN_M
    return np.array([-high[0], -high[1], CLEARANCE_M - size[2] / 2]), high


def _transform(matrix: Floats, points: Floats) -> Floats:
    return np.asarray(points @ matrix[:3, :3].T + matrix[:3, 3])


@dataclass(frozen=True, eq=False)
class Window:
    """Everything is in the frame of the first box: from its centre, x ahead, y left and z up."""

    points: Floats
    """(points, 3), in metres, frame after frame."""
    offsets: Ints
    """(6,): frame t owns `points[offsets[t]:offsets[t + 1]]`."""
    size: Floats
    """(3,): the first box's length, width and height."""
    path: Floats
    """(5, 4, 4): each frame's box pose. The network never sees it."""
    sensors: Floats
    """(5, 3): where each frame's rays start."""
    scan_from_box: Floats = field(default_factory=lambda: np.eye(4))
    """(4, 4): the first box's pose in the first scan."""
    track: str = ""
    time_s: float = 0.0
    """The first scan's time."""

    @classmethod
    def cut(
        cls,
        scans: Sequence[Floats],
        poses: Floats,
        boxes: Floats,
        size: Floats,
        *,
        origin: Floats | None = None,
        track: str = "",
        time_s: float = 0.0,
    ) -> "Window":
        """Take an object out of five scans, each (N, 3) in its own frame.

        `poses`, (5, 4, 4), take each scan to any fixed frame. `boxes`, (5, 4, 4), take the centred
        box to each scan. `origin` is where rays start in a scan's frame, if not at zero.
        """
        poses, boxes, size = (np.asarray(item, np.float64) for item in (poses, boxes, size))
        _check(scans, poses, boxes, size)
        box_from_scans = np.linalg.inv(poses[0] @ boxes[0]) @ poses
        path = box_from_scans @ boxes
        # A slow object is cut by one box throughout, so that the cut itself does not move.
        follow = np.linalg.norm(path[-1, :3, 3]) >= FAST_M
        (low, high), clouds = region(size), []
        reach = np.linalg.norm(high) + np.linalg.norm(path[:, :3, 3], axis=1)
        for frame, scan in enumerate(map(np.asarray, scans)):
            near = scan[np.abs(scan[:, 0] - boxes[frame, 0, 3]) <= reach[frame], :3]
            points = _transform(box_from_scans[frame], near[np.isfinite(near).all(1)])
            local = _transform(np.linalg.inv(path[frame]), points) if follow else points
            clouds.append(points[((local >= low) & (local < high)).all(1)])
        start = np.zeros(3) if origin is None else origin
        return cls(
            np.concatenate(clouds).astype(np.float32),
            np.cumsum([0, *map(len, clouds)]),
            size,
            path,
            np.array([_transform(matrix, start) for matrix in box_from_scans]),
            boxes[0],
            track,
            time_s,
        )

    def cloud(self, frame: int) -> Floats:
        """(points, 3): one frame's points."""
        return self.points[self.offsets[frame] : self.offsets[frame + 1]]

    @property
    def counts(self) -> Ints:
        """(5,): the number of points in each frame."""
        return np.diff(self.offsets)

    def flow(self, rows: slice | Ints) -> Floats:
        """(rows, 3): those points' displacement with the box, from the first frame to the last."""
        points = self.points[rows]
        return _transform(self.path[-1], points) - points

    @property
    def first(self) -> slice:
        """The first frame's rows."""
        return slice(int(self.offsets[1]))

    @property
    def motion_m(self) -> float:
        """The paper's f_min: the shortest flow among the first frame's points."""
        return float(np.linalg.norm(self.flow(self.first), axis=1).min())

    @property
    def progress(self) -> Floats:
        """(5,): the share of the whole motion that is done at each frame."""
        places = self.path[:, :3, 3]
        squared = float(places[-1] @ places[-1])
        return np.linspace(0, 1, FRAMES) if squared < 1e-8 else places @ places[-1] / squared


def _check(scans: Sequence[Floats], poses: Floats, boxes: Floats, size: Floats) -> None:
    if len(scans) != FRAMES or any(np.ndim(s) != 2 or np.shape(s)[1] < 3 for s in scans):
        raise InputError(f"a window takes {FRAMES} scans, each with one row of x, y, z per point")
    for name, matrices in (("poses", poses), ("boxes", boxes)):
        if matrices.shape != (FRAMES, 4, 4) or not np.isfinite(matrices).all():
            raise InputError(f"{name} must be {FRAMES} finite matrices of 4 x 4")
        rotations = matrices[:, :3, :3]
        rigid = np.allclose(rotations @ rotations.transpose(0, 2, 1), np.eye(3), atol=1e-2)
        if not (rigid and np.allclose(matrices[:, 3], (0, 0, 0, 1))):
            raise InputError(f"{name} must be rigid motions, with the translation in column 4")
    if size.shape != (3,) or not ((size > 0) & (size <= MAX_SIZE_M)).all():
        raise InputError(
            f"a box's length, width and height must each be above 0 and at most {MAX_SIZE_M:g} m, "
            f"not {size.tolist()}"
        )
