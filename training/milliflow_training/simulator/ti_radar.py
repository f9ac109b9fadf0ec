"""The points that a TI radar's demo firmware reports, under settings of every kind.

Echoes are summed in range-Doppler cells on a virtual array of 8 + 4 antennas. Each strong cell
gives one point, whose angles come from the array's phases. Glint, speckle and the arcs of wrong
elevation that real recordings show all follow from that.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Complexes, Floats, Ints
from milliflow.frames import Frame
from milliflow.jit import kernel

MAX_POINTS = 64

_WAVELENGTH_M = 0.0039
_ROW, _RAISED = 8, 4  # The raised antennas are half a wavelength above the middle of the row.
_ANGLE_BINS = 64
_DOPPLER_REACH = 3


class Echoes(NamedTuple):
    """What reflects in one frame, in the sensor's axes."""

    xyz: Floats
    amplitudes: Complexes
    radial_mps: Floats


def joined(parts: Iterable[Echoes]) -> Echoes:
    xyz, amplitudes, radial_mps = zip(*parts, strict=True)
    return Echoes(np.concatenate(xyz), np.concatenate(amplitudes), np.concatenate(radial_mps))


@dataclass(frozen=True)
class Profile:
    """A chirp configuration, and how it is processed."""

    rate_hz: float
    range_step_m: float
    range_lobe: float
    """The deviation of a reflector's spread in range, in steps."""
    doppler_step_mps: float
    doppler_bins: int
    tapered: bool
    """Whether the Doppler transform has a Hann window."""
    removes_static: bool
    """A radar that keeps static echoes is set to report only the peaks in Doppler."""
    static_threshold: float
    """How many times stronger a cell must be at zero Doppler, where clutter raises CFAR's floor."""
    points: float
    """The mean count in a frame, which sets the threshold."""
    noise: float
    """A cell's noise power, as a share of the threshold."""

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Profile":
        def spread(low: float, high: float) -> float:
            return math.exp(rng.uniform(math.log(low), math.log(high)))

        removes_static = bool(rng.random() < 0.45)
        rate_hz = float(rng.choice((10, 10, 10, 20) if removes_static else (10, 20, 30, 30)))
        step_mps = rng.uniform(0.15, 0.5) if removes_static else spread(0.15, 0.75)
        return cls(
            rate_hz=rate_hz,
            range_step_m=rng.uniform(0.028, 0.05),
            range_lobe=rng.uniform(0.6, 1.5),
            doppler_step_mps=step_mps,
            doppler_bins=16 if step_mps > 0.3 else 32,
            tapered=bool(rng.random() < 0.6),
            removes_static=removes_static,
            static_threshold=1.0 if removes_static else spread(0.5, 4),
            points=(spread(15, 55) if removes_static else spread(9, 30)) * 10 / rate_hz,
            noise=spread(0.01, 0.25),
        )


def detect(
    profile: Profile, body: Iterable[Echoes], clutter: Iterable[Echoes], rng: np.random.Generator
) -> list[Frame]:
    """One frame for each pair of echoes. The threshold suits the body, as a user would tune it."""
    bodies = list(body)
    sample = bodies[:: max(1, len(bodies) // 24)]
    powers = np.concatenate([_strength(profile, _cells(profile, item))[1] for item in sample])
    rank = min(round(profile.points * len(sample)), len(powers) - 1)
    threshold = float(np.sort(powers)[-1 - rank]) if len(powers) else 1.0
    frames = []
    for number, pair in enumerate(zip(bodies, clutter, strict=True)):
        cells = _cells(profile, joined(pair))
        places, strength = _strength(profile, cells)
        strong = np.flatnonzero(strength * rng.lognormal(0, 0.3, len(strength)) > threshold)
        ranges, speeds = places[strong[np.argsort(-strength[strong])[:MAX_POINTS]]].T
        signal = cells[ranges, speeds]
        deviation = math.sqrt(profile.noise * threshold / signal.shape[1] / 2)
        signal = signal + deviation * rng.normal(size=(*signal.shape, 2)) @ (1, 1j)
        xyz = _directions(signal) * (ranges * profile.range_step_m)[:, None]
        doppler = (speeds - profile.doppler_bins // 2) * profile.doppler_step_mps
        intensity = np.sqrt((np.abs(signal) ** 2).sum(1) / threshold)
        frames.append(Frame(number / profile.rate_hz, xyz, intensity, doppler, number))
    return frames


def _cells(profile: Profile, echoes: Echoes) -> Complexes:
    return _accumulate(
        *echoes,
        profile.range_step_m,
        profile.range_lobe,
        profile.doppler_step_mps,
        profile.doppler_bins,
        profile.tapered,
        profile.removes_static,
    )


def _strength(profile: Profile, cells: Complexes) -> tuple[Ints, Floats]:
    """The cells that hold anything, and their power as the detector weighs it."""
    parts = cells.view(np.float32)
    power = np.einsum("ijk,ijk->ij", parts, parts)
    if not profile.removes_static:
        power *= (power >= np.roll(power, 1, 1)) & (power >= np.roll(power, -1, 1))
    power[:, profile.doppler_bins // 2] /= profile.static_threshold
    return np.argwhere(power > 0), power[power > 0]


def _directions(signal: Complexes) -> Floats:
    row = np.fft.fft(signal[:, :_ROW], _ANGLE_BINS)
    raised = np.fft.fft(np.pad(signal[:, _ROW:], ((0, 0), (2, 0))), _ANGLE_BINS)
    peak = (np.arange(len(row)), np.abs(row).argmax(1))
    right = 2 * np.fft.fftfreq(_ANGLE_BINS)[peak[1]]
    up = np.angle(raised[peak] * row[peak].conj()) / np.pi
    return np.column_stack([right, np.sqrt(np.maximum(1 - right**2 - up**2, 0)), up])


@kernel(fastmath=True)
def _accumulate(
    xyz: Floats,
    amplitudes: Complexes,
    radial_mps: Floats,
    range_step_m: float,
    range_lobe: float,
    doppler_step_mps: float,
    bins: int,
    tapered: bool,
    removes_static: bool,
) -> Complexes:
    """(ranges, Doppler bins, antennas)."""
    ranges = np.sqrt((xyz**2).sum(axis=1))
    reach = math.ceil(2.5 * range_lobe)
    count = int(ranges.max() / range_step_m) + reach + 2 if len(xyz) else 1
    cells = np.zeros((count, bins, _ROW + _RAISED), np.complex64)
    steering, leak = np.empty(_ROW + _RAISED, np.complex64), np.empty(bins, np.float32)
    for n in range(len(xyz)):
        speed = radial_mps[n] / doppler_step_mps
        leak[:] = 0
        for k in range(round(speed) - _DOPPLER_REACH, round(speed) + _DOPPLER_REACH + 1):
            leak[(k + bins // 2) % bins] += _lobe(k - speed, tapered)
        if removes_static:  # The mean over the chirps is taken out before the window.
            for k in range(-1, 2):
                leak[k + bins // 2] -= _lobe(speed, False) * _lobe(k, tapered)
        turn = np.exp(1j * np.pi * xyz[n, 0] / ranges[n])
        echo = amplitudes[n] / ranges[n] ** 2 * np.exp(4j * np.pi * ranges[n] / _WAVELENGTH_M)
        for antenna in range(_ROW):
            steering[antenna], echo = echo, echo * turn
        steering[_ROW:] = steering[2 : 2 + _RAISED] * np.exp(1j * np.pi * xyz[n, 2] / ranges[n])
        middle = ranges[n] / range_step_m
        for cell in range(max(round(middle) - reach, 1), round(middle) + reach + 1):
            spread = np.float32(math.exp(-0.5 * ((cell - middle) / range_lobe) ** 2))
            for k in range(bins):
                if abs(leak[k]) > 1e-3:
                    for antenna in range(_ROW + _RAISED):
                        cells[cell, k, antenna] += spread * leak[k] * steering[antenna]
    return cells


@kernel(fastmath=True)
def _lobe(offset: float, tapered: bool) -> float:
    """A window's response, `offset` bins from a tone."""
    if tapered:
        return float(np.sinc(offset) + (np.sinc(offset - 1) + np.sinc(offset + 1)) / 2)
    return float(np.sinc(offset))
