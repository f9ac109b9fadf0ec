"""Synthetic frames and sweeps that keep every stage busy."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from milliflow.frames import Frame, Sweep
from milliflow.radar.layout import LIGHT_M_S, swap_axes
from milliflow.radar.vtrig import paper_layout

_LAP_FRAMES = 200


def walking_body(points: int, period_s: float) -> Iterator[Frame]:
    """An endless walk round a circle. Every point is on the person, so all reach the network."""
    rng = np.random.default_rng(0)
    lap = []
    for index in range(_LAP_FRAMES):
        angle = 2 * math.pi * index / _LAP_FRAMES
        centre = np.array([math.sin(angle), 3 - math.cos(angle), 0.0])
        xyz = centre + rng.uniform(-1, 1, (points, 3)) * (0.3, 0.2, 0.85)
        lap.append((xyz, rng.gamma(2, 10, points), rng.normal(0.3 * math.sin(angle), 0.4, points)))
    for number, (xyz, intensity, doppler) in enumerate(itertools.cycle(lap)):
        yield Frame(number * period_s, xyz, intensity, doppler, number)


def swaying_body(period_s: float, distinct: int = 24) -> Iterator[Sweep]:
    """Endless sweeps, of the paper's size, of scatterers in the shape of a person 2.5 m away."""
    rng, layout = np.random.default_rng(0), paper_layout()
    body = rng.uniform(-1, 1, (40, 3)) * (0.25, 0.15, 0.8)
    turns = -2j * np.pi * layout.freqs_hz[:, None, None] / LIGHT_M_S
    lap = []
    for angle in np.linspace(0, 2 * math.pi, distinct, endpoint=False):
        centre = (0.2 * math.sin(angle), 2.5 + 0.2 * math.cos(angle), 0)
        xyz = swap_axes(body + centre + rng.normal(0, 0.01, body.shape))
        out, back = (
            np.exp(turns * np.linalg.norm(antennas[:, None] - xyz, axis=2))
            for antennas in (layout.tx_xyz_m, layout.rx_xyz_m)
        )
        iq = (out @ back.transpose(0, 2, 1)).transpose(1, 2, 0)
        noise = rng.normal(0, 3, (2, *iq.shape))
        lap.append(np.ascontiguousarray(iq + noise[0] + 1j * noise[1], np.complex64))
    for number, iq in enumerate(itertools.cycle(lap)):
        yield Sweep(number * period_s, iq, layout, number)
