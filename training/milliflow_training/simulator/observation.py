"""What a simulated radar reports of moving bodies in their surroundings."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.frames import Frame
from milliflow.jit import kernel
from milliflow_training.merging import MergedFrames
from milliflow_training.simulator import echoes, firmware, skin
from milliflow_training.simulator.distortion import distort
from milliflow_training.simulator.firmware import NOBODY, POINT_OWNER, POINT_POWER
from milliflow_training.simulator.radars import Radar, log_uniform
from milliflow_training.simulator.surroundings import Surroundings

POSE_HZ = 30

_MAX_POINTS = 640  # In a frame.
_CALIBRATION_FRAMES = 8
_RIGHT_SIDE = np.array([(0.2, 0, 1.42), (0.25, 0, 1.12), (0.25, -0.1, 0.87)])
_RIGHT_LEG = np.array([(0.1, 0, 0.92), (0.1, -0.03, 0.5), (0.1, 0, 0.08)])
STANDING = np.concatenate(
    [[(0, 0, 1.63), (0, 0, 1.42)]]
    + [limb * (side, 1, 1) for limb in (_RIGHT_SIDE, _RIGHT_LEG) for side in (-1, 1)]
)
"""(14, 3): someone who stands at the origin and faces along -y."""


@dataclass(frozen=True, eq=False)
class Body:
    """A person, or a moving object that is built from the same capsules."""

    joints: Floats
    """(poses, 14, 3): in the room's axes, at `POSE_HZ`."""
    girth: float = 1.0
    reflectivity: float = 1.0
    tremor_mps: Floats | float = 0.003
    """(poses,) or one value: speed that is too fine for the skeleton to show, such as sway."""
    leg_tremor: float = 1.0
    """The share of that speed which the legs have."""
    limb_reflectivity: float = 1.0
    """Of the arms and legs, relative to the trunk."""


def random_body(joints: Floats, girth: float, rng: np.random.Generator) -> Body:
    """A body for a person network. Real legs hardly sway, and some radars hardly see limbs."""
    return Body(
        joints,
        girth,
        reflectivity=rng.lognormal(0, 0.25),
        tremor_mps=log_uniform(rng, 0.001, rng.choice((0.03, 0.03, 0.15))),
        leg_tremor=rng.random() ** 2 / 2 if rng.random() < 0.8 else 1.0,
        limb_reflectivity=log_uniform(rng, 0.1, 1) if rng.random() < 0.35 else 1.0,
    )


@dataclass(frozen=True, eq=False)
class Observation:
    """Frames packed end to end: frame t has the points `offsets[t]:offsets[t + 1]`."""

    rate_hz: float
    offsets: Ints
    cloud: Floats
    """(points, 5): x, y, z in the sensor's axes, Doppler and intensity, NaN where absent."""
    owner: Ints
    """(points,): the body that each lies on, or `NOBODY` for ghosts, clutter and false alarms."""
    joints: Floats
    """(bodies, frames, 14, 3), in the room's axes."""

    @property
    def time_s(self) -> Floats:
        return np.arange(len(self.offsets) - 1) / self.rate_hz

    def merged(self, period_s: float) -> MergedFrames:
        number = np.arange(len(self.offsets) - 1)
        return MergedFrames(number, self.offsets, 1 / self.rate_hz, period_s)

    def frames(self) -> Iterator[Frame]:
        has_doppler, has_intensity = (not np.isnan(column).all() for column in self.cloud.T[3:])
        for number, cloud in enumerate(np.split(self.cloud, self.offsets[1:-1])):
            doppler = cloud[:, 3] if has_doppler else None
            intensity = cloud[:, 4] if has_intensity else None
            yield Frame(number / self.rate_hz, cloud[:, :3], intensity, doppler, number)


def observe(
    bodies: Sequence[Body],
    poses: int,
    radar: Radar,
    room: Surroundings,
    rng: np.random.Generator,
    *,
    distorted: bool = False,
) -> Observation:
    """Simulate the first `poses` poses of each body. A body outside the walls gives no echo."""
    at = np.arange(0, poses - 1 + 1e-6, POSE_HZ / radar.rate_hz)
    shape = (len(bodies), len(at))
    joints, velocities = np.empty((2, *shape, 14, 3), np.float32)
    tremor = np.empty(shape, np.float32)
    for index, body in enumerate(bodies):
        path = body.joints[:poses].astype(np.float32)
        joints[index] = _interpolated(path, at)
        velocities[index] = _interpolated(np.gradient(path, axis=0), at) * POSE_HZ
        tremor[index] = np.broadcast_to(body.tremor_mps, len(body.joints))[at.astype(int)]
    rotation = radar.mount.room_from_sensor[:, :3].astype(np.float32)
    origin = np.array(radar.mount.position_m, np.float32)
    walls, furniture = room.seen_from(radar.mount)
    reflectivity = np.array([body.reflectivity for body in bodies]).reshape(-1, 1)
    gains = reflectivity * np.clip(room.depth_m(joints[:, :, 1, :2]) / 0.3 + 1, 0, 1) ** 2
    skins = np.array([skin.random_skin(body.girth, rng) for body in bodies])
    for rows, body in zip(skins, bodies, strict=True):
        rows[np.isin(rows[:, 4], skin.LIMB_CAPSULES), 3] *= body.limb_reflectivity
    work = firmware.workspace(radar, rng)
    points, offsets = _observe(
        radar,
        skins.reshape(len(bodies), skin.SCATTERERS, 5),
        skin.capsule_ends((joints - origin) @ rotation),
        skin.capsule_ends(velocities @ rotation),
        gains,
        tremor,
        np.array([body.leg_tremor for body in bodies], np.float64),
        (walls, room.reflection, furniture, room.scattering, room.shadow),
        _clutter(radar, furniture, rng),
        _threshold(radar, work, rng),
        work,
        rng,
    )
    if distorted:
        points, frame = distort(points, np.repeat(np.arange(len(at)), np.diff(offsets)), radar, rng)
        offsets = frame.searchsorted(np.arange(len(at) + 1))
    cloud, power = points[:, :5].copy(), points[:, POINT_POWER].clip(min=1e-3)
    cloud[:, 4] = (
        power**radar.intensity_exponent if radar.intensity_exponent else 10 + 10 * np.log10(power)
    )
    cloud[:, 3:][:, [not radar.has_doppler, not radar.has_intensity]] = np.nan
    return Observation(
        radar.rate_hz, offsets, cloud, points[:, POINT_OWNER].astype(np.int64), joints
    )


def _interpolated(values: Floats, at: Floats) -> Floats:
    low = np.minimum(at.astype(int), len(values) - 2)
    share = (at - low).astype(np.float32)[:, None, None]
    return np.asarray(values[low] + share * (values[low + 1] - values[low]))


def _threshold(
    radar: Radar, work: firmware.Workspace, rng: np.random.Generator
) -> firmware.Threshold:
    """The threshold that gives `radar.points` on a moving body, as a user would tune it."""
    ends = skin.capsule_ends((STANDING + np.array((0, 2.5, -1.1))).astype(np.float32))
    scatterers, table = np.empty((skin.SCATTERERS, 7)), np.empty((skin.SCATTERERS, 5))
    found, rows = np.empty((4096, firmware.DETECTION_COLUMNS)), skin.random_skin(1.0, rng)
    powers, floor = [], 1e-6
    for _ in range(_CALIBRATION_FRAMES):
        velocities = skin.capsule_ends(rng.normal(0.3, 0.3, (14, 3)).astype(np.float32))
        skin.place_scatterers(scatterers, rows, ends, velocities, np.ones(len(ends)))
        seen = echoes.direct(table, radar, scatterers)
        count = firmware.detect(
            found, radar, seen, firmware.Threshold(floor, 0.0), work, int(rng.integers(4096))
        )
        powers.append(found[:count, firmware.POWER] * floor)
    ranked = np.sort(np.concatenate(powers))[::-1]
    cells = radar.points / (1 + radar.elevation_repeats * radar.has_elevation)
    power = float(ranked[min(round(cells * _CALIBRATION_FRAMES), len(ranked) - 1)])
    peak = float(np.median([frame.max() for frame in powers]))
    return firmware.Threshold(power / radar.sensitivity, power / peak**radar.masking)


def _clutter(radar: Radar, furniture: Floats, rng: np.random.Generator) -> Floats:
    """Rows of range, two direction cosines, the chance of a point in a frame, power and jitter."""
    counts = rng.integers(1, rng.choice((3, 6, 14)), len(furniture))
    size_m = np.repeat(rng.uniform(0.05, rng.choice((0.3, 1.2)), furniture.shape), counts, axis=0)
    places = rng.normal(np.repeat(furniture, counts, axis=0), size_m)
    range_m = np.linalg.norm(places, axis=1)
    chance = rng.beta(0.6, 0.5, len(places)) * (rng.random(len(places)) < rng.uniform(0.2, 1))
    if radar.removes_static:  # Strong reflectors leak through now and then.
        chance *= log_uniform(rng, 0.002, 0.4) * (rng.random(len(places)) < 0.15)
    power = 1 + rng.lognormal(-1 if radar.removes_static else 1, 1.2, len(places))
    jitter_m = np.full(len(places), rng.choice((0.0, 0.01, 0.03)))
    rows = np.column_stack([range_m, places[:, ::2] / range_m[:, None], chance, power, jitter_m])
    return np.ascontiguousarray(rows[(places[:, 1] > 0) & (range_m < radar.max_range_m)])


@kernel()
def _observe(
    radar: Radar,
    skins: Floats,
    ends: Floats,
    velocities: Floats,
    gains: Floats,
    tremor_mps: Floats,
    leg_tremor: Floats,
    room: tuple[Floats, Floats, Floats, Floats, float],
    clutter: Floats,
    threshold: firmware.Threshold,
    work: firmware.Workspace,
    rng: np.random.Generator,
) -> tuple[Floats, Ints]:
    bodies, frames, capsules = ends.shape[:3]
    points = np.empty((frames * _MAX_POINTS, 6), np.float32)
    offsets = np.zeros(frames + 1, np.int64)
    found = np.empty((2 * _MAX_POINTS, firmware.DETECTION_COLUMNS))
    scatterers, table = np.empty((skin.SCATTERERS, 7)), np.empty((skin.SCATTERERS, 5))
    # Each capsule, and each longer path, fades in and out as its aspect changes.
    paths = 3 * (len(room[0]) + len(room[2])) + 1
    fading = rng.standard_normal((bodies, capsules + paths))
    shadow_left, capsule_gains = rng.uniform(0.15, 0.7), np.empty(capsules)
    for frame in range(frames):
        count = 0
        for body in range(bodies):
            if gains[body, frame] <= 0:
                continue
            pose, draw = ends[body, frame], int(rng.integers(0, 4096))
            speed_mps = np.abs(velocities[body, frame, 1, 0]).sum()
            renewal = min((0.1 + 2 * speed_mps) / radar.rate_hz, 0.7)
            for n in range(fading.shape[1]):
                fresh = math.sqrt(renewal * (2 - renewal)) * work.noise[(draw + n) & 4095]
                fading[body, n] = (1 - renewal) * fading[body, n] + fresh
            for n in range(capsules):
                capsule_gains[n] = gains[body, frame] * math.exp(0.4 * fading[body, n])
            skin.place_scatterers(
                scatterers, skins[body], pose, velocities[body, frame], capsule_gains
            )
            for n in range(len(scatterers)):
                share = leg_tremor[body] if int(skins[body, n, 4]) in skin.LEG_CAPSULES else 1.0
                for k in range(3):
                    shake = work.noise[(draw + 500 + n // 4 * 3 + k) & 4095]
                    scatterers[n, 3 + k] += share * tremor_mps[body, frame] * shake
            for other in range(bodies):
                if other != body and gains[other, frame] > 0.3:
                    skin.cast_shadow(scatterers, ends[other, frame], shadow_left)
            seen = echoes.direct(table, radar, scatterers)
            added = firmware.detect(found[count:], radar, seen, threshold, work, draw)
            found[count : count + added, firmware.OWNER] = body
            count += added
            few = scatterers[:: echoes.MULTIPATH_STRIDE].copy()
            count += _ghosts(
                found[count:],
                radar,
                few,
                table,
                room,
                fading[body, capsules:],
                threshold,
                work,
                draw,
            )
        count += _noise(found[count:], radar, clutter, rng)
        free = points[offsets[frame] : offsets[frame] + _MAX_POINTS]
        offsets[frame + 1] = offsets[frame] + firmware.report(free, radar, found[:count], work, rng)
    return points[: offsets[-1]], offsets


@kernel()
def _ghosts(
    found: Floats,
    radar: Radar,
    scatterers: Floats,
    table: Floats,
    room: tuple[Floats, Floats, Floats, Floats, float],
    fading: Floats,
    threshold: firmware.Threshold,
    work: firmware.Workspace,
    draw: int,
) -> int:
    """Detect a body by every longer path."""
    walls, reflection, furniture, scattering, shadow = room
    count = 0
    for index in range(len(fading)):
        surface, path = index // 3, index % 3
        if index == len(fading) - 1:
            share = shadow
        elif surface < len(walls):
            share = reflection[surface] ** (1.5 if path == 2 else 1.0)
        else:
            share = scattering[surface - len(walls)] * (0.5 if path == 2 else 1.0)
        if not share or fading[index] < -0.3:  # Most paths are blocked for much of the time.
            continue
        share *= min(0.5 + 0.7 * fading[index], 1.7)
        if index == len(fading) - 1:
            seen = echoes.by_shadow(table, radar, scatterers, walls, 2 * share)
        elif surface < len(walls):
            seen = echoes.by_wall(table, radar, scatterers, walls[surface], share, path)
        else:
            piece = furniture[surface - len(walls)]
            seen = echoes.by_furniture(table, radar, scatterers, piece, share, path)
        count += firmware.detect(found[count:], radar, seen, threshold, work, draw + 61 * index)
    found[:count, firmware.OWNER] = NOBODY
    return count


@kernel()
def _noise(found: Floats, radar: Radar, clutter: Floats, rng: np.random.Generator) -> int:
    """Add this frame's static clutter and false alarms."""
    count = 0
    for index in range(len(clutter) + rng.poisson(radar.false_alarms)):
        if count == len(found) or (index < len(clutter) and rng.random() >= clutter[index, 3]):
            continue
        if index < len(clutter):
            range_m, right, up, _, power, jitter_m = clutter[index]
            range_m += jitter_m * rng.normal()
            steps = (1 - 2 * int(rng.integers(0, 2))) * radar.removes_static
        else:
            range_m, power = rng.uniform(0.2, radar.max_range_m), 1.0
            right, up = rng.uniform(-1, 1), rng.normal(0, 0.4)
            steps = round(rng.normal(0, 1.5 if rng.random() < 0.5 else radar.doppler_bins / 5))
        row = found[count]
        row[echoes.RANGE] = round(range_m / radar.range_step_m) * radar.range_step_m
        row[echoes.RIGHT], row[echoes.UP], row[echoes.RADIAL] = (
            right,
            up,
            steps * radar.doppler_step_mps,
        )
        # The first cells hold no echo, so each of these points has one to itself.
        row[firmware.POWER], row[firmware.CELL] = power * rng.uniform(1, 1.4), index % 128
        row[firmware.OWNER] = NOBODY
        count += 1
    return count
