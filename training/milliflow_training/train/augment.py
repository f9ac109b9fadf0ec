"""Making a few people on one spot look like anyone, anywhere, through any radar.

Skeletons change with their points and labels are derived afterwards, so they stay true.
"""

import numpy as np
from numpy.random import Generator

from milliflow.body.skeleton import JOINTS, PARTS, mirrored
from milliflow.config import Mount
from milliflow.preprocess.points import DOPPLER, INTENSITY
from milliflow_training.labels import NO_PART
from milliflow_training.train.clip import FLOW, PART, Clip
from milliflow_training.train.recipe import Augment

_MIRRORED_JOINTS = [JOINTS.index(mirrored(name)) for name in JOINTS]
_MIRRORED_PARTS = np.array([*(PARTS.index(mirrored(name)) for name in PARTS), NO_PART])


def mirror(take: Clip, classes: tuple[str, ...]) -> None:
    """Mirror about the person, swapping left and right in the joints and the activity."""
    twice_x = 2 * take.centre[0]
    take.cloud[:, 0] = twice_x - take.cloud[:, 0]
    take.cloud[:, FLOW.start] *= -1
    take.cloud[:, PART] = _MIRRORED_PARTS[take.cloud[:, PART].astype(int)]
    take.joints = take.joints[:, _MIRRORED_JOINTS]
    take.joints[..., 0] = twice_x - take.joints[..., 0]
    swapped = [classes.index(name) if name in classes else -1 for name in map(mirrored, classes)]
    take.activity = np.array([*swapped, -1])[take.activity]


def augment(take: Clip, settings: Augment, rng: Generator) -> None:
    """Vary the body, then its place, then what the radar makes of it."""

    def happens(chance: float) -> bool:
        return bool(rng.random() < chance)

    _reshape(take, settings, rng)
    if happens(settings.drop_static):
        take.keep_points(take.cloud[:, DOPPLER] != 0)
    if happens(settings.add_static) and len(take.cloud):
        _add_static(take, rng)
    if happens(settings.add_points):
        _densify(take, rng)
    elif happens(settings.drop_points):
        take.keep_points(rng.random(len(take.cloud)) > 0.7 * rng.random() ** 1.5)
    if happens(settings.ghosts) and len(take.cloud):
        _add_ghosts(take, rng)
    if settings.neighbour and happens(settings.neighbour):
        _add_neighbour(take, rng)
    if happens(settings.move):
        shift = rng.uniform((-1.5, -0.6, -1.0), (1.5, 2.5, 0.6))
        take.move(np.tile(shift, (len(take), 1)))
    if happens(settings.travel):
        _travel(take, settings.travel_mps, rng)
    _perturb(take, settings, rng)
    if happens(settings.coarse_doppler):
        unit, gain = rng.uniform((0.05, 0.75), (0.7, 1.25))
        take.cloud[:, DOPPLER] = (take.cloud[:, DOPPLER] * gain / unit).round() * unit
    if happens(settings.drop_frames):
        take.keep_frames(np.r_[True, rng.random(len(take) - 1) > rng.uniform(0, 0.15)])
    if happens(settings.hide_doppler):
        take.cloud[:, DOPPLER] = np.nan
    if happens(settings.hide_intensity):
        take.cloud[:, INTENSITY] = np.nan
    take.flat = happens(settings.hide_elevation)


def _reshape(take: Clip, settings: Augment, rng: Generator) -> None:
    size = 1 + settings.size * rng.uniform(-1, 1)
    stretch = np.diag(size * (1 + settings.size / 2 * rng.uniform(-1, 1, 3)))
    # Heavy tails: most people face the radar, and some are well turned.
    yaw, tilt, roll = np.clip(rng.standard_t(4, 3), -6, 6) * settings.turn_rad * (1, 1 / 3, 1 / 3)
    turn = Mount.model_construct(yaw_rad=yaw, tilt_rad=tilt, roll_rad=roll).room_from_sensor
    matrix, centre = (turn[:, :3] @ stretch).T.astype(np.float32), take.centre
    take.cloud[:, :3] = (take.cloud[:, :3] - centre) @ matrix + centre
    take.cloud[:, FLOW] = take.cloud[:, FLOW] @ matrix
    take.joints = (take.joints - centre) @ matrix + centre
    take.cloud[:, DOPPLER] *= size


def _densify(take: Clip, rng: Generator) -> None:
    copies = np.repeat(np.arange(len(take.cloud)), rng.integers(1, 4))
    cloud = take.cloud[copies]
    cloud[:, :3] += rng.normal(0, 0.04, (len(cloud), 3))
    take.add_points(cloud, take.frame[copies])


def _add_static(take: Clip, rng: Generator) -> None:
    """Echoes from about the trunk, which a radar without clutter removal keeps."""
    weights = np.exp(-np.square(take.cloud[:, 0] - take.centre[0]) / 0.1)
    copies = np.flatnonzero(rng.random(len(weights)) < rng.uniform(0.1, 0.8) * weights)
    cloud = take.cloud[copies]
    cloud[:, :3] += rng.normal(0, (0.04, 0.02, 0.1), (len(cloud), 3))
    cloud[:, DOPPLER] *= 0
    take.add_points(cloud, take.frame[copies])


def _add_ghosts(take: Clip, rng: Generator) -> None:
    """Weak, displaced echoes of real points, and sometimes a static reflector close by."""
    echoed = np.flatnonzero(rng.random(len(take.cloud)) < rng.uniform(0, 0.12))
    cloud = take.cloud[echoed]
    cloud[:, :3] += rng.normal((0, 0.4, 0), (0.4, 0.4, 0.3), (len(cloud), 3))
    cloud[:, INTENSITY] = np.quantile(take.cloud[:, INTENSITY], rng.uniform(0, 0.4, len(cloud)))
    cloud[:, FLOW], cloud[:, PART] = np.nan, NO_PART
    take.add_points(cloud, take.frame[echoed])
    if rng.random() < 0.3:
        frame = np.repeat(np.arange(len(take)), rng.poisson(rng.uniform(0.5, 4), len(take)))
        cloud = take.cloud[rng.integers(len(take.cloud), size=len(frame))]
        place = take.centre + rng.uniform(-1, 1, 3)
        cloud[:, :3] = rng.normal(place, 0.02, (len(frame), 3))
        cloud[:, DOPPLER] *= 0
        cloud[:, FLOW], cloud[:, PART] = np.nan, NO_PART
        take.add_points(cloud, frame)


def _add_neighbour(take: Clip, rng: Generator) -> None:
    """A mirror image that is out of step. Each point goes to whoever is on its side."""
    side, gap_m, centre = rng.choice((-1, 1)), rng.uniform(0.4, 0.8), take.centre[0]
    beyond = side * (take.cloud[:, 0] - centre) > gap_m
    reaching = rng.choice((-1, 1)) * (take.cloud[:, 0] - centre)
    cloud, frame = take.cloud[reaching > gap_m], take.frame[reaching > gap_m]
    cloud[:, 0] = centre + side * (2 * gap_m - reaching[reaching > gap_m])
    cloud[:, FLOW], cloud[:, PART] = np.nan, NO_PART
    take.keep_points(~beyond)
    take.add_points(cloud, (frame + rng.integers(len(take))) % len(take))


def _travel(take: Clip, top_mps: float, rng: Generator) -> None:
    """Carry the person about the room, along straight legs joined by quick turns and stops."""
    velocity = np.zeros((int(take.tick[-1]) + 1, 3))
    path = np.zeros_like(velocity)
    place, current = take.centre.astype(np.float64), None
    agility, leg_s = min(1.0, take.step_s / rng.uniform(0.1, 0.6)), 0.0
    for tick in range(len(velocity)):
        if leg_s <= 0:
            goal = rng.uniform((-4.0, 1.0, place[2]), (4.0, 8.0, place[2])) - place - path[tick]
            distance = float(np.linalg.norm(goal)) + 1e-6
            speed = rng.uniform(0.1, 1) * top_mps * (rng.random() > 0.15)
            wanted, leg_s = (
                goal / distance * speed,
                min(distance / (speed + 0.1), rng.uniform(1, 9)),
            )
        current = wanted if current is None else current + agility * (wanted - current)
        velocity[tick], leg_s = current, leg_s - take.step_s
        path[tick + 1 :] = path[tick] + current * take.step_s
    take.move(path[take.tick])
    # Some radars wrap or suppress bulk Doppler, so the network must not lean on it alone.
    if rng.random() < 0.7:
        xyz = take.cloud[:, :3]
        radial = (velocity[take.tick][take.frame] * xyz).sum(1)
        take.cloud[:, DOPPLER] += radial / (np.linalg.norm(xyz, axis=1) + 1e-6)


def _perturb(take: Clip, settings: Augment, rng: Generator) -> None:
    points = len(take.cloud)
    take.cloud[:, :3] += rng.normal(0, settings.jitter_m * rng.random(), (points, 3))
    take.cloud[:, DOPPLER] += rng.normal(0, 0.1 * rng.random() ** 2, points)
    spread = np.abs(take.cloud[:, INTENSITY]) * 0.3 * rng.random()
    take.cloud[:, INTENSITY] += rng.normal(0, 1, points) * spread
