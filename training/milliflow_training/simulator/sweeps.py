"""The raw sweeps that a board records of a body in a room."""

from collections.abc import Iterator

import numpy as np

from milliflow.arrays import Complexes, Floats, Ints
from milliflow.config import Mount
from milliflow.frames import SweepLayout
from milliflow_training.simulator import skin
from milliflow_training.simulator.antennas import Board
from milliflow_training.simulator.surroundings import Surroundings

NOISE = (1.5, 5.0)
"""The range of a sample's noise, where a patch of skin at 1 m has an amplitude of about 1."""

_SKIN_LAYERS = 3  # The array resolves limbs, so it needs more scatterers than point firmware does.
_SKIN_GAIN = 0.75
_MIRRORED = 10  # How many of a body's strongest scatterers also echo by way of each wall.
_SHADOW = 0.05  # The amplitude that is left of furniture's echo behind a body.


def record_sweeps(
    joints: Floats,
    girth: float,
    room: Surroundings,
    mount: Mount,
    layout: SweepLayout,
    rng: np.random.Generator,
) -> Iterator[Complexes]:
    """One for each skeleton, (14, 3) in the sensor's axes or NaN. Nothing moves during a sweep."""
    board = Board(layout, rng.uniform(*NOISE), rng)
    walls, furniture = room.seen_from(mount)
    clutter = np.column_stack(
        [furniture, np.zeros_like(furniture), rng.lognormal(2.0, 0.8, len(furniture))]
    )
    rows = np.concatenate([skin.random_skin(girth, rng) for _ in range(_SKIN_LAYERS)])
    phases = np.exp(2j * np.pi * rng.random(len(clutter) + len(rows)))
    gains = np.full(len(skin.CAPSULE_BLENDS), _SKIN_GAIN)
    for ends in skin.capsule_ends(joints):
        scatterers = clutter
        if not np.isnan(ends).any():
            scatterers = np.concatenate([clutter, np.empty((len(rows), clutter.shape[1]))])
            skin.cast_shadow(scatterers[: len(clutter)], ends, _SHADOW)
            skin.place_scatterers(
                scatterers[len(clutter) :], rows, ends, np.zeros_like(ends), gains
            )
        amplitudes = scatterers[:, 6] * phases[: len(scatterers)]
        strongest = len(clutter) + np.argsort(-scatterers[len(clutter) :, 6])[:_MIRRORED]
        yield board.record(*paths(scatterers[:, :3], amplitudes, strongest, walls, room.reflection))


def paths(
    xyz: Floats, amplitudes: Complexes, mirrored: Ints, walls: Floats, reflection: Floats
) -> tuple[Floats, Floats, Complexes]:
    """Where each path leaves for, where it returns from, and its amplitude after range loss.

    The scatterers with the indices `mirrored` also echo by way of each wall that reflects.
    """
    found, real, strength = [(xyz, xyz, amplitudes)], xyz[mirrored], amplitudes[mirrored]
    for wall, share in zip(walls[reflection > 0], -reflection[reflection > 0], strict=True):
        image = real + 2 * np.outer(wall[3] - real @ wall[:3], wall[:3])
        once, twice = share * strength, share**2 * strength
        found += [(real, image, once), (image, real, once), (image, image, twice)]
    lit, heard, amplitudes = (np.concatenate(column) for column in zip(*found, strict=True))
    return lit, heard, amplitudes * _one_way(lit) * _one_way(heard)


def _one_way(xyz: Floats) -> Floats:
    """Spreading, as 1 / range, times an antenna's pattern, as the cosine from boresight."""
    return np.asarray(np.maximum(xyz[:, 1], 0) / (xyz**2).sum(axis=1))
