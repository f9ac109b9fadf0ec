"""Streams of points whose people are known: simulated scenes, and overlays of real recordings."""

from collections.abc import Sequence as Items
from dataclasses import dataclass

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.config import Mount
from milliflow.preprocess.points import DOPPLER, INTENSITY
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.motion.geometry import trunk_centre
from milliflow_training.simulator.firmware import NOBODY
from milliflow_training.simulator.scenes import Scene

PERIOD_S = 0.1

_BODY_M = 0.85  # Moving points of a real clip that are this near its person's centre are theirs.
_STATIC_BODY_M = 0.4
_SURFACE_M = 0.1  # The centre is this far behind the points.


@dataclass(frozen=True, eq=False)
class LabelledStream:
    """Points in the sensor's axes, in order of frame."""

    step_s: float
    mount: Mount
    """As the user gives it, which may be not at all."""
    has_elevation: bool
    cloud: Floats
    """(points, 5)."""
    frame: Ints
    """(points,)."""
    owner: Ints
    """(points,): an index into `centres`, or `NOBODY`."""
    centres: Floats
    """(people, frames, 2), in the axes that `mount` gives."""


def from_scene(scene: Scene, period_s: float, *, mounted: bool) -> LabelledStream:
    """Merged towards `period_s`. Without its mount, the stream stays in the sensor's axes."""
    radar, seen = scene.radar, scene.observation
    merged, mount = seen.merged(period_s), radar.mount
    trunks = merged.mean(trunk_centre(seen.joints[: len(scene.centres)]).swapaxes(0, 1))
    x, y, z = trunks.T - np.array((0, 0, radar.height_m))[:, None, None]
    if not (mounted and radar.has_elevation):
        ahead = y * np.cos(radar.tilt_rad) - z * np.sin(radar.tilt_rad)
        # With no elevation, all of the range goes into the plane.
        y, mount = ahead if radar.has_elevation else np.hypot(y, z), Mount()
    return LabelledStream(
        merged.step_s,
        mount,
        radar.has_elevation,
        seen.cloud,
        merged.point_numbers,
        seen.owner,
        np.stack([x, y], -1),
    )


def from_recording(
    sequence: Sequence, frames: int, rng: np.random.Generator
) -> LabelledStream | None:
    """A stretch of a merged clip of one real person, or None unless they stay on one spot.

    The labels come from the points: the person is where most of the motion is.
    """
    start = int(rng.integers(max(len(sequence) - frames, 0) + 1))
    part = sequence.cut(start, min(start + frames, len(sequence)))
    frame = np.repeat(part.number - part.number[0], np.diff(part.offsets))
    cloud, frame = part.cloud[frame < frames], frame[frame < frames]
    moving = (np.abs(cloud[:, DOPPLER]) > 0.01) & (cloud[:, 1] > 0.4)
    if moving.sum() < 30:
        return None
    centre = np.median(cloud[moving, :2], axis=0)
    centre *= 1 + _SURFACE_M / np.linalg.norm(centre)
    distance_m = np.linalg.norm(cloud[:, :2] - centre, axis=1)
    if np.mean(distance_m[moving] < 0.6) < 0.75:
        return None
    # A radar that removes static echoes still gives zero Doppler to some points of a moving limb.
    reach_m = _BODY_M if moving.mean() > 0.5 else np.where(moving, _BODY_M, _STATIC_BODY_M)
    owner = np.where((distance_m < reach_m) & (cloud[:, 1] > 0), 0, NOBODY)
    return LabelledStream(
        sequence.info.period_s,
        Mount(),
        True,
        cloud,
        frame,
        owner,
        np.tile(centre, (1, frames, 1)),
    )


def moved(
    stream: LabelledStream, others: Floats, rng: np.random.Generator
) -> LabelledStream | None:
    """A recording's stream with its person elsewhere, clear of `others`, (people, frames, 2)."""
    bearing, range_m = rng.uniform(-0.9, 0.9), rng.uniform(1.0, 5.5)
    place = range_m * np.array((np.sin(bearing), np.cos(bearing)))
    if np.linalg.norm(others - place, axis=-1).min(initial=np.inf) < 0.65:
        return None
    cloud, centre = stream.cloud.copy(), stream.centres[0, 0]
    cloud[:, :2] -= centre
    cloud[:, 0] *= rng.choice((-1, 1))
    turn = bearing * rng.choice((0, 1, 1))
    cloud[:, :2] = cloud[:, :2] @ [[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]]
    cloud[:, :2] += place
    kept = (cloud[:, 1] > 0) & (rng.random(len(cloud)) < rng.uniform(0.3, 1.5))
    centres = np.broadcast_to(place, stream.centres.shape)
    return LabelledStream(
        stream.step_s,
        stream.mount,
        True,
        cloud[kept],
        stream.frame[kept],
        stream.owner[kept],
        centres,
    )


def overlaid(streams: Items[LabelledStream], rng: np.random.Generator) -> LabelledStream:
    """Streams with the same frames and no mount, added together."""
    clouds, owners, people = [], [], 0
    for stream in streams:
        cloud = stream.cloud.copy()
        # Each has its own unit of intensity, so only the order within each is kept.
        ranks = np.searchsorted(np.sort(cloud[:, INTENSITY]), cloud[:, INTENSITY])
        cloud[:, INTENSITY] = ranks / max(len(cloud), 1) * rng.uniform(0.5, 1)
        clouds.append(cloud)
        owners.append(np.where(stream.owner == NOBODY, NOBODY, stream.owner + people))
        people += len(stream.centres)
    frame = np.concatenate([stream.frame for stream in streams])
    order = np.argsort(frame, kind="stable")
    return LabelledStream(
        PERIOD_S,
        Mount(),
        True,
        np.concatenate(clouds)[order],
        frame[order],
        np.concatenate(owners)[order],
        np.concatenate([stream.centres for stream in streams]),
    )
