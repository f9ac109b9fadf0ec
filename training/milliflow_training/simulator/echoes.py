"""The echoes of a body's scatterers, seen directly or by multipath.

Scatterers are as in `skin`. A table of echoes has the columns named below.
"""

import math

from milliflow.arrays import Floats
from milliflow.jit import kernel
from milliflow_training.simulator.radars import Radar

RANGE, RIGHT, UP, RADIAL, AMPLITUDE = range(5)
"""Metres, two direction cosines, metres a second, and amplitude at the receiver."""
MULTIPATH_STRIDE = 4
"""One in this many scatterers also echoes by each longer path."""


@kernel()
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


@kernel()
def direct(echoes: Floats, radar: Radar, scatterers: Floats) -> Floats:
    """The echoes that go straight out and back. Like the others, it fills and slices `echoes`."""
    for n in range(len(scatterers)):
        x, y, z, vx, vy, vz, amplitude = scatterers[n]
        range_m = math.sqrt(x * x + y * y + z * z + 1e-9)
        radial_mps = (x * vx + y * vy + z * vz) / range_m
        _write_echo(echoes[n], radar, (x, y, z), range_m, radial_mps, amplitude)
    return echoes[: len(scatterers)]


@kernel()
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


@kernel()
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


@kernel()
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
