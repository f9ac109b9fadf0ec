"""A body's skin as scatterers on capsules, which glint and hide one another."""

import math

import numpy as np

from milliflow.arrays import Complexes, Floats
from milliflow.body.skeleton import JOINTS
from milliflow.jit import kernel
from milliflow_training.motion.body import SIDES, Build

SCATTERERS_PER_M2 = 220
GLINT = 3.0
"""How much stronger a patch is, in amplitude, when it faces the radar squarely."""
GLINT_RAD = 0.3
SHADOW = 0.05
"""The amplitude that is left of an echo behind a limb."""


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


class Surface:
    """Scatterers that ride on one body. Give it the skeletons in order."""

    def __init__(self, build: Build, joints: Floats, rng: np.random.Generator) -> None:
        self._radii = CAPSULE_RADII_M * build.girth
        self._ends = CAPSULE_BLENDS @ joints
        lengths = np.linalg.norm(self._ends[:, 1] - self._ends[:, 0], axis=1)
        areas = 2 * np.pi * self._radii * (lengths + 2 * self._radii)
        counts = np.ceil(SCATTERERS_PER_M2 * areas).astype(int)
        self._owner = np.repeat(np.arange(len(counts)), counts)
        # A golden-angle spiral covers each capsule evenly, rounded ends included.
        share = np.concatenate([(np.arange(count) + rng.random(count)) / count for count in counts])
        radius, length = self._radii[self._owner], lengths[self._owner]
        height = share * (length + 2 * radius) - radius
        self._along = np.clip(height / length, 0, 1)
        axial = (height - self._along * length) / radius
        turn = 2.39996 * np.arange(len(share)) + rng.normal(0, 0.3, len(share))
        ring = np.sqrt(np.maximum(1 - axial**2, 0))
        self._normals = np.column_stack([axial, ring * np.cos(turn), ring * np.sin(turn)])
        self._roughness = rng.lognormal(0, 0.4, len(turn)) * np.exp(
            2j * np.pi * rng.random(len(turn))
        )
        self._sideways: Floats = rng.normal(size=(len(counts), 3))
        self._seen = np.empty(0, np.intp)

    def move(self, joints: Floats) -> tuple[Floats, Complexes]:
        """The positions and amplitudes of the scatterers that face a radar at the origin."""
        self._ends = CAPSULE_BLENDS @ joints
        span = self._ends[:, 1] - self._ends[:, 0]
        axis = _unit(span)
        # Carrying this vector from frame to frame turns each limb by the smallest rotation.
        self._sideways = _unit(
            self._sideways - axis * (self._sideways * axis).sum(1, keepdims=True)
        )
        bases = np.stack([axis, self._sideways, np.cross(axis, self._sideways)], axis=1)
        owner = self._owner
        normals = np.einsum("ni,nij->nj", self._normals, bases[owner])
        xyz = self._ends[owner, 0] + self._along[:, None] * span[owner]
        xyz += self._radii[owner, None] * normals
        facing = -np.einsum("ni,ni->n", normals, _unit(xyz))
        seen = self._seen = np.flatnonzero(facing > 0.1)
        xyz, facing = xyz[seen], np.minimum(facing[seen], 1)
        shine = facing + GLINT * np.exp(-((np.arccos(facing) / GLINT_RAD) ** 2))
        return xyz, self._roughness[seen] * shine * self.light(xyz)

    def velocities(self, joint_velocities: Floats) -> Floats:
        """Those of the scatterers that `move` last gave."""
        ends, along = (
            (CAPSULE_BLENDS @ joint_velocities)[self._owner[self._seen]],
            self._along[self._seen],
        )
        return np.asarray(ends[:, 0] + along[:, None] * (ends[:, 1] - ends[:, 0]))

    def light(self, xyz: Floats) -> Floats:
        """1 for each place that the radar sees, and `SHADOW` where the body is in the way."""
        return _light(xyz, self._ends, self._radii)


def _unit(vectors: Floats) -> Floats:
    return np.asarray(vectors / np.sqrt((vectors**2).sum(axis=1, keepdims=True) + 1e-18))


@kernel(fastmath=True)
def _light(xyz: Floats, ends: Floats, radii: Floats) -> Floats:
    light = np.ones(len(xyz))
    for n in range(len(xyz)):
        x, y, z = xyz[n, 0], xyz[n, 1], xyz[n, 2]
        for capsule in range(len(radii)):
            ax, ay, az = ends[capsule, 0, 0], ends[capsule, 0, 1], ends[capsule, 0, 2]
            dx, dy, dz = (
                ends[capsule, 1, 0] - ax,
                ends[capsule, 1, 1] - ay,
                ends[capsule, 1, 2] - az,
            )
            # The closest approach of the ray, s * xyz, and the capsule's axis, a + t * d.
            pp, dd = x * x + y * y + z * z, dx * dx + dy * dy + dz * dz + 1e-12
            pd, pa = x * dx + y * dy + z * dz, x * ax + y * ay + z * az
            ad = ax * dx + ay * dy + az * dz
            t = min(max((pd * pa - pp * ad) / (pp * dd - pd * pd + 1e-12), 0.0), 1.0)
            s = min(max((pa + t * pd) / pp, 0.0), 1.0)
            t = min(max((s * pd - ad) / dd, 0.0), 1.0)
            gap_x, gap_y, gap_z = ax + t * dx - s * x, ay + t * dy - s * y, az + t * dz - s * z
            # The margin keeps a capsule from hiding its own near side.
            if math.sqrt(gap_x**2 + gap_y**2 + gap_z**2) < 0.95 * radii[capsule]:
                light[n] = SHADOW
    return light
