"""A body's skin as scatterers on capsules, which glint and hide one another.

Positions are in the sensor's axes. A table of scatterers has the columns x, y, z, three of
velocity, and amplitude.
"""

import math

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.skeleton import JOINTS
from milliflow.jit import kernel
from milliflow_training.motion.body import SIDES


def _capsules() -> tuple[Floats, Floats]:
    """Each capsule's ends as blends of joints, (capsules, 2, 14), and its radius."""
    parts = [({"neck": 0.3, "head": 0.7}, {"neck": -0.1, "head": 1.1}, 0.085)]
    for side in SIDES:
        shoulder, elbow, wrist, hip, knee, ankle = (
            f"{side}_{name}" for name in ("shoulder", "elbow", "wrist", "hip", "knee", "ankle")
        )
        parts += [
            ({"neck": 0.5, shoulder: 0.35, hip: 0.15}, {hip: 0.9, "neck": 0.1}, 0.105),
            ({"neck": 1.0}, {shoulder: 1.0}, 0.05),
            ({shoulder: 1.0}, {elbow: 1.0}, 0.045),
            ({elbow: 1.0}, {elbow: -0.35, wrist: 1.35}, 0.037),  # On past the wrist: the hand.
            ({hip: 1.0}, {knee: 1.0}, 0.075),
            ({knee: 1.0}, {ankle: 1.0}, 0.052),
        ]
    blends = [[[end.get(name, 0.0) for name in JOINTS] for end in part[:2]] for part in parts]
    return np.array(blends), np.array([part[2] for part in parts])


CAPSULE_BLENDS, CAPSULE_RADII_M = _capsules()

_PER_CAPSULE = (5, *(15, 3, 6, 7, 8, 6) * 2)
_CAPSULE = np.repeat(np.arange(len(_PER_CAPSULE)), _PER_CAPSULE)
_ORDER = np.concatenate([np.arange(count) / count for count in _PER_CAPSULE])
SCATTERERS = len(_CAPSULE)
_TRUNK_CAPSULES = (1, 7)
LEG_CAPSULES = (5, 6, 11, 12)
LIMB_CAPSULES = (3, 4, 9, 10, *LEG_CAPSULES)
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


@kernel()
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


@kernel()
def cast_shadow(scatterers: Floats, ends: Floats, left: float) -> None:
    """Leave the share `left` of the amplitude of scatterers that another body hides."""
    head, knee = ends[0, 1], ends[5, 1]
    for n in range(len(scatterers)):
        if _is_behind(scatterers[n], head, knee, 0.2):
            scatterers[n, 6] *= left


@kernel()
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
