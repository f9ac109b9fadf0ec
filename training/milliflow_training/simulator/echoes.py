"""The echoes of a body: scatterers on its capsules, seen directly or by multipath.

Positions are in the sensor's axes. A table of scatterers has the columns x, y, z, three of
velocity, and amplitude. A table of echoes has those named below.
"""

import math

import numpy as np

from milliflow.arrays import Floats
from milliflow.jit import kernel
from milliflow_training.simulator.radars import Radar
from milliflow_training.simulator.surface import CAPSULE_BLENDS, CAPSULE_RADII_M

RANGE, RIGHT, UP, RADIAL, AMPLITUDE = range(5)
"""Metres, two direction cosines, metres a second, and amplitude at the receiver."""
MULTIPATH_STRIDE = 4
"""One in this many scatterers also echoes by each longer path."""

_PER_CAPSULE = (5, *(15, 3, 6, 7, 8, 6) * 2)
_CAPSULE = np.repeat(np.arange(len(_PER_CAPSULE)), _PER_CAPSULE)
_ORDER = np.concatenate([np.arange(count) / count for count in _PER_CAPSULE])
SCATTERERS = len(_CAPSULE)
_TRUNK_CAPSULES = (1, 7)
_GLINT, _GLINT_COSINE = 2.0, 0.3
_SELF_SHADOW = 0.1


def random_skin(girth: float, rng: np.random.Generator) -> Floats:
    """(scatterers, 5): the share along its capsule, its offset towards the radar and across
    the line of sight in metres, its amplitude, and its capsule."""
    along = _ORDER + rng.random(SCATTERERS) / np.take(_PER_CAPSULE, _CAPSULE)
    turn, radius = rng.uniform(-1.2, 1.2, SCATTERERS), CAPSULE_RADII_M[_CAPSULE] * girth
    size = np.sqrt(CAPSULE_RADII_M[_CAPSULE] / 0.1)
    amplitude = size * np.cos(turn) * rng.lognormal(0, 0.4, SCATTERERS)
    return np.column_stack(
        [along, radius * np.cos(turn), radius * np.sin(turn), amplitude, _CAPSULE]
    )


def capsule_ends(joints: Floats) -> Floats:
    """(..., capsules, 2, 3), from the positions or the velocities of joints, (..., 14, 3)."""
    ends = CAPSULE_BLENDS.reshape(-1, joints.shape[-2]).astype(joints.dtype) @ joints
    return ends.reshape(*joints.shape[:-2], len(CAPSULE_BLENDS), 2, 3)


@kernel(fastmath=True)
def place_scatterers(
    scatterers: Floats, skin: Floats, ends: Floats, velocities: Floats, gains: Floats
) -> None:
    """Fill `scatterers` for one pose. `gains` has each capsule's share of its usual amplitude."""
    for n in range(len(skin)):
        capsule, along = int(skin[n, 4]), skin[n, 0]
        start, end = ends[capsule, 0], ends[capsule, 1]
        ax, ay, az = end[0] - start[0], end[1] - start[1], end[2] - start[2]
        x, y, z = start[0] + along * ax, start[1] + along * ay, start[2] + along * az
        scale = 1 / math.sqrt(ax * ax + ay * ay + az * az + 1e-9)
        ax, ay, az = ax * scale, ay * scale, az * scale
        scale = 1 / math.sqrt(x * x + y * y + z * z + 1e-9)
        cosine = (ax * x + ay * y + az * z) * scale
        # The normal that faces the radar most squarely, and the one across it.
        nx, ny, nz = cosine * ax - x * scale, cosine * ay - y * scale, cosine * az - z * scale
        scale = 1 / math.sqrt(1.0001 - min(cosine * cosine, 1.0))
        towards, across = skin[n, 1] * scale, skin[n, 2] * scale
        row = scatterers[n]
        row[0] = x + towards * nx + across * (ay * nz - az * ny)
        row[1] = y + towards * ny + across * (az * nx - ax * nz)
        row[2] = z + towards * nz + across * (ax * ny - ay * nx)
        for k in range(3):
            first, last = velocities[capsule, 0, k], velocities[capsule, 1, k]
            row[3 + k] = first + along * (last - first)
        glint = 1 + _GLINT / (1 + (cosine / _GLINT_COSINE) ** 2) ** 2
        row[6] = skin[n, 3] * glint * gains[capsule]
        if capsule not in _TRUNK_CAPSULES:
            for trunk in _TRUNK_CAPSULES:
                if _is_behind(row, ends[trunk, 0], ends[trunk, 1], 0.1):
                    row[6] *= _SELF_SHADOW


@kernel(fastmath=True)
def cast_shadow(scatterers: Floats, ends: Floats, left: float) -> None:
    """Leave the share `left` of the amplitude of scatterers that another body hides."""
    head, knee = ends[0, 1], ends[5, 1]
    for n in range(len(scatterers)):
        if _is_behind(scatterers[n], head, knee, 0.2):
            scatterers[n, 6] *= left


@kernel(fastmath=True)
def _is_behind(point: Floats, start: Floats, end: Floats, radius_m: float) -> bool:
    """Whether the ray to a point passes through a capsule that is wholly nearer than it."""
    x, y, z = point[0], point[1], point[2]
    dx, dy, dz = end[0] - start[0], end[1] - start[1], end[2] - start[2]
    pp, dd = x * x + y * y + z * z + 1e-9, dx * dx + dy * dy + dz * dz + 1e-9
    pd, pa = x * dx + y * dy + z * dz, x * start[0] + y * start[1] + z * start[2]
    ad = start[0] * dx + start[1] * dy + start[2] * dz
    # The closest approach of the ray, s * point, and the axis, start + t * d.
    t = min(max((pd * pa - pp * ad) / (pp * dd - pd * pd + 1e-9), 0.0), 1.0)
    s = (pa + t * pd) / pp
    gx, gy, gz = start[0] + t * dx - s * x, start[1] + t * dy - s * y, start[2] + t * dz - s * z
    return bool(0 < s < 1 and gx * gx + gy * gy + gz * gz < radius_m**2 < (1 - s) ** 2 * pp)


@kernel(fastmath=True)
def _write_echo(
    echo: Floats,
    radar: Radar,
    direction: tuple[float, float, float],
    range_m: float,
    radial_mps: float,
    amplitude: float,
) -> None:
    x, y, z = direction
    scale = 1 / math.sqrt(x * x + y * y + z * z + 1e-9)
    echo[RANGE], echo[RIGHT], echo[UP], echo[RADIAL] = range_m, x * scale, z * scale, radial_mps
    if y <= 0 or abs(x * scale) > radar.azimuth_limit or not 0.15 < range_m < radar.max_range_m:
        echo[AMPLITUDE] = 0
        return
    loss = radar.range_exponent * math.log(max(range_m, 0.8) / 2.5)
    echo[AMPLITUDE] = (
        amplitude * y * scale * math.exp(-loss - (z * scale / radar.elevation_beam) ** 2)
    )


@kernel(fastmath=True)
def direct(echoes: Floats, radar: Radar, scatterers: Floats) -> Floats:
    """The echoes that go straight out and back. Like the others, it fills and slices `echoes`."""
    for n in range(len(scatterers)):
        x, y, z, vx, vy, vz, amplitude = scatterers[n]
        range_m = math.sqrt(x * x + y * y + z * z + 1e-9)
        radial_mps = (x * vx + y * vy + z * vz) / range_m
        _write_echo(echoes[n], radar, (x, y, z), range_m, radial_mps, amplitude)
    return echoes[: len(scatterers)]


@kernel(fastmath=True)
def by_wall(
    echoes: Floats, radar: Radar, scatterers: Floats, wall: Floats, share: float, path: int
) -> Floats:
    """Path 0 returns by the wall, 1 goes out by it, and 2 does both."""
    for n in range(len(scatterers)):
        x, y, z, vx, vy, vz, amplitude = scatterers[n]
        gap = 2 * (wall[3] - wall[0] * x - wall[1] * y - wall[2] * z)
        closing = 2 * (wall[0] * vx + wall[1] * vy + wall[2] * vz)
        ix, iy, iz = x + gap * wall[0], y + gap * wall[1], z + gap * wall[2]
        near, far = math.sqrt(x * x + y * y + z * z + 1e-9), math.sqrt(ix**2 + iy**2 + iz**2 + 1e-9)
        along_wall = ix * wall[0] + iy * wall[1] + iz * wall[2]
        far_mps = (ix * vx + iy * vy + iz * vz - closing * along_wall) / far
        range_m, radial_mps = far, far_mps
        if path < 2:
            range_m, radial_mps = (
                (near + far) / 2,
                ((x * vx + y * vy + z * vz) / near + far_mps) / 2,
            )
        direction = (x, y, z) if path == 1 else (ix, iy, iz)
        _write_echo(echoes[n], radar, direction, range_m, radial_mps, amplitude * share)
    return echoes[: len(scatterers)]


@kernel(fastmath=True)
def by_furniture(
    echoes: Floats, radar: Radar, scatterers: Floats, piece: Floats, share: float, path: int
) -> Floats:
    """Path 0 returns by the piece, 1 goes out by it, and 2 goes to it and back between two
    bounces off the body."""
    px, py, pz = piece[0], piece[1], piece[2]
    piece_m = math.sqrt(px * px + py * py + pz * pz)
    for n in range(len(scatterers)):
        x, y, z, vx, vy, vz, amplitude = scatterers[n]
        dx, dy, dz = x - px, y - py, z - pz
        near, hop = math.sqrt(x * x + y * y + z * z + 1e-9), math.sqrt(dx**2 + dy**2 + dz**2 + 1e-9)
        radial_mps = (x * vx + y * vy + z * vz) / near + (dx * vx + dy * vy + dz * vz) / hop
        range_m = near + hop
        if path < 2:
            range_m, radial_mps = (range_m + piece_m) / 2, radial_mps / 2
        direction = (px, py, pz) if path == 0 else (x, y, z)
        _write_echo(
            echoes[n], radar, direction, range_m, radial_mps, amplitude * share / (0.7 + 0.3 * hop)
        )
    return echoes[: len(scatterers)]


@kernel(fastmath=True)
def by_shadow(
    echoes: Floats, radar: Radar, scatterers: Floats, walls: Floats, share: float
) -> Floats:
    """The wall behind a moving body flickers, which passes static removal as slow motion."""
    for n in range(len(scatterers)):
        x, y, z, vx, vy, vz, amplitude = scatterers[n]
        reach = 1e6
        for wall in walls:
            towards = wall[0] * x + wall[1] * y + wall[2] * z
            if towards > 1e-6:
                reach = min(reach, wall[3] / towards)
        speed_mps = min(math.sqrt(vx * vx + vy * vy + vz * vz), radar.doppler_step_mps)
        radial_mps = speed_mps * (1 - n % 2 * 2)
        range_m = reach * math.sqrt(x * x + y * y + z * z)
        _write_echo(echoes[n], radar, (x, y, z), range_m, radial_mps, amplitude * share)
    return echoes[: len(scatterers)]
