"""The network's inputs for one person. Training and the runtime both build them here."""

import math

import numpy as np

from milliflow.arrays import Floats
from milliflow.config.room import MIN_SENSOR_HEIGHT_M
from milliflow.jit import kernel
from milliflow.preprocess.points import DOPPLER, INTENSITY
from milliflow.tracking.tracker import TrackedPerson

MIN_STEP_S = 0.05
MAX_STEP_S = 0.3
MAX_SPEED_MPS = 3.0

POINT_FEATURES = 11
"""Position (3), Doppler along the line of sight (3), Doppler, Doppler less the frame's mean,
whether there is Doppler, the intensity's rank, and whether there is intensity."""
POSITION = slice(0, 3)
RADIAL_VELOCITY = slice(3, 6)

# The columns of the context, which describes the step from the previous frame to this one.
STEP = 0
PAIRED = 1  # 0 where a gap, a new track or the end of the stream parts the two frames.
CONTINUES = 2  # 0 where this frame begins a track: the recurrent state is then cleared.
SHIFT = slice(3, 6)  # The origin's displacement.
VELOCITY = slice(6, 9)  # The tracker's smoothed velocity.
CONTEXT_FEATURES = 9
PLACE = slice(9, 16)  # Only for networks that give posture. See `write_place`.
PLACED_CONTEXT_FEATURES = 16

WALKER_HEIGHT_M = 1.05
"""How high the points of a walker are over the floor, in the middle."""


def write_context(
    context: Floats,
    now: TrackedPerson | None,
    before: TrackedPerson | None,
    step_s: float,
    *,
    paired: bool,
) -> None:
    """Fill the first `CONTEXT_FEATURES` of `context`, and clear the rest."""
    context[:] = 0
    context[STEP] = step_s
    if before is None:
        return
    context[VELOCITY] = before.velocity
    if now is not None and not now.new:
        context[CONTINUES] = 1
        if paired:
            context[PAIRED] = 1
            context[SHIFT] = now.position - before.position
            context[VELOCITY] = now.velocity


@kernel()
def write_place(place: Floats, origin: Floats, sensor: Floats) -> None:
    """Fill `place`, the context's `PLACE`, from the person's and the sensor's room positions.

    It holds the direction from the sensor to the person (3), the logarithm of their distance, the
    person's height over the sensor, their height over the floor, and whether that is known.
    """
    x, y, z = origin[0] - sensor[0], origin[1] - sensor[1], origin[2] - sensor[2]
    distance = max(math.sqrt(x * x + y * y + z * z), 0.3)
    place[0], place[1], place[2] = x / distance, y / distance, z / distance
    place[3], place[4] = math.log(distance / 2.5), min(max(z, -3.0), 3.0)
    known = sensor[2] >= MIN_SENSOR_HEIGHT_M
    place[5], place[6] = 2 * min(max(origin[2] - 1, -1.5), 1.5) * known, known


@kernel()
def write_points(
    features: Floats, mask: Floats, cloud: Floats, origin: Floats, sensor: Floats
) -> None:
    """Fill `features`, (slots, POINT_FEATURES), and `mask`, (slots,), from a cloud that fits."""
    features[:] = 0
    mask[:] = 0
    mask[: len(cloud)] = 1
    total, measured = 0.0, 0
    for i in range(len(cloud)):
        for k in range(3):
            features[i, k] = cloud[i, k] - origin[k]
        if not math.isnan(cloud[i, DOPPLER]):
            speed = min(max(np.float64(cloud[i, DOPPLER]), -MAX_SPEED_MPS), MAX_SPEED_MPS)
            x, y, z = cloud[i, 0] - sensor[0], cloud[i, 1] - sensor[1], cloud[i, 2] - sensor[2]
            scale = speed / (math.sqrt(x * x + y * y + z * z) + 1e-6)
            features[i, 3], features[i, 4], features[i, 5] = x * scale, y * scale, z * scale
            features[i, 6], features[i, 8] = speed, 1
            total += speed
            measured += 1
    for i in range(len(cloud)):
        if features[i, 8]:
            features[i, 7] = features[i, 6] - total / measured
    _write_ranks(features, cloud[:, INTENSITY].copy())


@kernel()
def _write_ranks(features: Floats, intensity: Floats) -> None:
    """Ranks run from -1 to 1 and ties share one, so neither scale nor order matters."""
    measured = np.count_nonzero(~np.isnan(intensity))
    for i in range(len(intensity)):
        if not math.isnan(intensity[i]):
            balance = 0
            for j in range(len(intensity)):
                balance += int(intensity[j] < intensity[i]) - int(intensity[j] > intensity[i])
            features[i, 9], features[i, 10] = balance / measured, 1
