"""A made-up street. Each scan samples it afresh, so no point is in two of them."""

import numpy as np
from scipy.spatial.transform import Rotation

from milliflow_training.lidar.drive import pose, transform

GROUND, CAR = -1, 0
_BOXES = [
    ((3, 2, 1.0), (4, 1.8, 1.4), 250),
    ((-6, -3, 1.0), (4, 1.8, 1.4), 250),
    ((-5, 9, 2.0), (8, 3, 4), 500),
    ((7, 8.5, 1.5), (5, 3, 3), 300),
    ((2, -9, 2.0), (12, 2, 4), 600),
    ((12, -3, 1.5), (0.3, 0.3, 3), 50),
]


def motion(x=0.0, y=0.0, yaw=0.0):
    return pose(Rotation.from_euler("z", yaw).as_matrix(), np.array([x, y, 0]))


def box(rng, centre, size, count, faces=5):
    """The sixth face is the bottom."""
    unit, face = rng.uniform(-0.5, 0.5, (count, 3)), rng.integers(faces, size=count)
    unit[np.arange(count), face // 2] = 0.5 - face % 2
    return centre + unit * size


def sample(seed, *, ground=False):
    """Points on the sides and tops of boxes, and each one's box."""
    rng, clouds, owners = np.random.default_rng(seed), [], []
    for owner, (centre, size, count) in enumerate(_BOXES):
        clouds.append(box(rng, centre, size, count))
        owners.append(np.full(count, owner))
    if ground:
        clouds.append(rng.uniform(-1, 1, (3000, 3)) * (14, 11, 0.01))
        owners.append(np.full(3000, GROUND))
    return np.concatenate(clouds), np.concatenate(owners)


def drive(frames=2, ego=(0.4, 0.05, 0.01), car=(0.8, 0.0, 0.0), *, ground=False):
    """The scans, the true path of each point of the first, and each such point's box."""

    def at(frame, points, owners):
        driven = transform(np.linalg.matrix_power(motion(*car), frame), points)
        world = np.where(owners[:, None] == CAR, driven, points)
        return transform(np.linalg.matrix_power(motion(*ego), -frame), world)

    samples = [sample(frame, ground=ground) for frame in range(frames)]
    scans = [at(frame, *drawn) for frame, drawn in enumerate(samples)]
    return scans, np.array([at(frame, *samples[0]) for frame in range(frames)]), samples[0][1]


def error(predicted, true):
    return np.linalg.norm(predicted - true, axis=-1).mean()
