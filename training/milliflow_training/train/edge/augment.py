"""Augmentation of recorded clips: other bodies, places and radars than the few recorded.

Skeletons change with their points and labels are derived afterwards, so they stay true.
"""

import numpy as np
from numpy.random import Generator

from milliflow.arrays import Bools
from milliflow.config import Mount
from milliflow.preprocess.points import DOPPLER, INTENSITY
from milliflow_training.labels import NO_PART
from milliflow_training.train.edge.clip import FLOW, PART, UNLABELLED_AFTER_CUT_S, Clip
from milliflow_training.train.edge.recipe import Augment


def augment(clip: Clip, settings: Augment, rng: Generator) -> None:
    """Vary the body, then its place, then what the radar makes of it."""

    def happens(chance: float) -> bool:
        return bool(rng.random() < chance)

    _reshape(clip, settings, rng)
    if happens(settings.turn_around):
        # Half a turn reverses every line of sight, so the Doppler speeds stay true.
        clip.transform(np.diag([-1, -1, 1]), clip.mean_centre)
        clip.cloud[:, DOPPLER] *= -1
    if happens(settings.drop_static):
        clip.keep_points(clip.cloud[:, DOPPLER] != 0)
    if happens(settings.add_static) and len(clip.cloud):
        _add_static(clip, rng)
    if happens(settings.add_points):
        _densify(clip, rng)
    elif happens(settings.drop_points):
        clip.keep_points(rng.random(len(clip.cloud)) > 0.7 * rng.random() ** 1.5)
    if happens(settings.ghosts) and len(clip.cloud):
        _add_ghosts(clip, rng)
    if settings.neighbour and happens(settings.neighbour):
        _add_neighbour(clip, rng)
    if happens(settings.move):
        shift = rng.uniform((-1.5, -0.6, -1.0), (1.5, 2.5, 0.6))
        clip.move(np.tile(shift, (len(clip), 1)))
    if happens(settings.travel):
        _travel(clip, settings.travel_mps, rng)
    _perturb(clip, settings, rng)
    if happens(settings.coarse_doppler):
        unit, gain = rng.uniform((0.05, 0.75), (0.7, 1.25))
        clip.cloud[:, DOPPLER] = (clip.cloud[:, DOPPLER] * gain / unit).round() * unit
    if settings.wrong_doppler and happens(settings.wrong_doppler):
        wrong = rng.random(len(clip.cloud)) < 0.1 * rng.random() ** 2
        clip.cloud[wrong, DOPPLER] += rng.uniform(-1, 1, wrong.sum()) * rng.uniform(2, 5)
    if happens(settings.drop_frames):
        clip.keep_frames(np.r_[True, rng.random(len(clip) - 1) > rng.uniform(0, 0.15)])
    if happens(settings.hide_doppler):
        clip.cloud[:, DOPPLER] = np.nan
    if happens(settings.hide_intensity):
        clip.cloud[:, INTENSITY] = np.nan
    clip.has_elevation = not happens(settings.hide_elevation)


def freeze(clip: Clip, resting: Bools, rng: Generator) -> None:
    """From a random frame on, repeat a few frames' points as if the person had stopped there.

    `resting`, (classes,), has the activities that the frames then show.
    """
    start = int(rng.integers(len(clip))) * (rng.random() < 0.6)
    window = rng.integers(1, 5)
    held = clip.cloud[(clip.frame >= start) & (clip.frame < start + window)]
    if rng.random() < 0.5:  # Or else limbs that were moving are seen at rest too.
        held = held[~(np.abs(held[:, DOPPLER]) > 0)]
    counts = rng.poisson(len(held) / window * rng.uniform(0.2, 1.2), len(clip) - start)
    cloud = held[rng.integers(max(len(held), 1), size=counts.sum())]
    cloud[:, :3] += rng.normal(0, rng.uniform(0, (0.05, 0.03, 0.08)), (len(cloud), 3))
    # Firmware that removes static echoes reports breathing in the bins beside zero.
    slowest_mps = rng.uniform(0.03, 0.15) * (rng.random() < 0.4)
    signs = rng.choice((-1, 1), len(cloud)) * (rng.random(len(cloud)) < rng.uniform(0, 1.5))
    cloud[:, DOPPLER] = cloud[:, DOPPLER] * 0 + slowest_mps * signs
    cloud[:, FLOW], cloud[:, PART] = np.nan, NO_PART
    clip.keep_points(clip.frame < start)
    clip.add_points(cloud, np.repeat(np.arange(start, len(clip)), counts))
    clip.centre[start:], clip.joints[start:], clip.posture[start:] = (
        clip.centre[start],
        np.nan,
        False,
    )
    clip.activity[start:] = resting
    if start:
        clip.activity[start : start + round(UNLABELLED_AFTER_CUT_S / clip.step_s)] = False


def _reshape(clip: Clip, settings: Augment, rng: Generator) -> None:
    size = 1 + settings.size * rng.uniform(-1, 1)
    stretch = np.diag(size * (1 + settings.size / 2 * rng.uniform(-1, 1, 3)))
    # Heavy tails: most people face the radar, and some are well turned.
    yaw, tilt, roll = np.clip(rng.standard_t(4, 3), -6, 6) * settings.turn_rad * (1, 1 / 3, 1 / 3)
    turn = Mount.model_construct(yaw_rad=yaw, tilt_rad=tilt, roll_rad=roll).room_from_sensor
    clip.transform(turn[:, :3] @ stretch, clip.mean_centre)
    clip.cloud[:, DOPPLER] *= size


def _densify(clip: Clip, rng: Generator) -> None:
    copies = np.repeat(np.arange(len(clip.cloud)), rng.integers(1, 4))
    cloud = clip.cloud[copies]
    cloud[:, :3] += rng.normal(0, 0.04, (len(cloud), 3))
    clip.add_points(cloud, clip.frame[copies])


def _add_static(clip: Clip, rng: Generator) -> None:
    """Echoes from about the trunk, which a radar without clutter removal keeps."""
    weights = np.exp(-np.square(clip.cloud[:, 0] - clip.mean_centre[0]) / 0.1)
    copies = np.flatnonzero(rng.random(len(weights)) < rng.uniform(0.1, 0.8) * weights)
    cloud = clip.cloud[copies]
    cloud[:, :3] += rng.normal(0, (0.04, 0.02, 0.1), (len(cloud), 3))
    cloud[:, DOPPLER] *= 0
    clip.add_points(cloud, clip.frame[copies])


def _add_ghosts(clip: Clip, rng: Generator) -> None:
    """Weak, displaced echoes of real points, and sometimes a static reflector close by."""
    echoed = np.flatnonzero(rng.random(len(clip.cloud)) < rng.uniform(0, 0.12))
    cloud = clip.cloud[echoed]
    cloud[:, :3] += rng.normal((0, 0.4, 0), (0.4, 0.4, 0.3), (len(cloud), 3))
    cloud[:, INTENSITY] = np.quantile(clip.cloud[:, INTENSITY], rng.uniform(0, 0.4, len(cloud)))
    cloud[:, FLOW], cloud[:, PART] = np.nan, NO_PART
    clip.add_points(cloud, clip.frame[echoed])
    if rng.random() < 0.3:
        frame = np.repeat(np.arange(len(clip)), rng.poisson(rng.uniform(0.5, 4), len(clip)))
        cloud = clip.cloud[rng.integers(len(clip.cloud), size=len(frame))]
        place = clip.mean_centre + rng.uniform(-1, 1, 3)
        cloud[:, :3] = rng.normal(place, 0.02, (len(frame), 3))
        cloud[:, DOPPLER] *= 0
        cloud[:, FLOW], cloud[:, PART] = np.nan, NO_PART
        clip.add_points(cloud, frame)


def _add_neighbour(clip: Clip, rng: Generator) -> None:
    """A mirror image that is out of step. Each point goes to whoever is on its side."""
    side, gap_m, centre = rng.choice((-1, 1)), rng.uniform(0.4, 0.8), clip.mean_centre[0]
    beyond = side * (clip.cloud[:, 0] - centre) > gap_m
    reaching = rng.choice((-1, 1)) * (clip.cloud[:, 0] - centre)
    cloud, frame = clip.cloud[reaching > gap_m], clip.frame[reaching > gap_m]
    cloud[:, 0] = centre + side * (2 * gap_m - reaching[reaching > gap_m])
    cloud[:, FLOW], cloud[:, PART] = np.nan, NO_PART
    clip.keep_points(~beyond)
    clip.add_points(cloud, (frame + rng.integers(len(clip))) % len(clip))


def _travel(clip: Clip, top_mps: float, rng: Generator) -> None:
    """Carry the person about the room, along straight legs joined by quick turns and stops."""
    velocity = np.zeros((int(clip.tick[-1]) + 1, 3))
    path = np.zeros_like(velocity)
    place, current = clip.mean_centre.astype(np.float64), None
    agility, leg_s = min(1.0, clip.step_s / rng.uniform(0.1, 0.6)), 0.0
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
        velocity[tick], leg_s = current, leg_s - clip.step_s
        path[tick + 1 :] = path[tick] + current * clip.step_s
    clip.move(path[clip.tick])
    # Some radars wrap or suppress bulk Doppler, so the network must not lean on it alone.
    if rng.random() < 0.7:
        xyz = clip.cloud[:, :3]
        radial = (velocity[clip.tick][clip.frame] * xyz).sum(1)
        clip.cloud[:, DOPPLER] += radial / (np.linalg.norm(xyz, axis=1) + 1e-6)


def _perturb(clip: Clip, settings: Augment, rng: Generator) -> None:
    points = len(clip.cloud)
    clip.cloud[:, :3] += rng.normal(0, settings.jitter_m * rng.random(), (points, 3))
    clip.cloud[:, DOPPLER] += rng.normal(0, 0.1 * rng.random() ** 2, points)
    spread = np.abs(clip.cloud[:, INTENSITY]) * 0.3 * rng.random()
    clip.cloud[:, INTENSITY] += rng.normal(0, 1, points) * spread
