"""The settings of a simulated point-cloud radar, drawn from the range that real ones cover."""

import math
from typing import Literal, NamedTuple, get_args

import numpy as np

from milliflow.arrays import Floats
from milliflow.config import Mount

Firmware = Literal["range_doppler", "dense", "vayyar"]
"""`range_doppler` is TI's out-of-box demo, `dense` its people-tracking firmware, and `vayyar`
stands for the points of our own preprocessor, which are dense and have no Doppler."""


class Radar(NamedTuple):
    """A radar's mount, chirps and detector. Angles are direction cosines unless marked."""

    rate_hz: float
    height_m: float
    tilt_rad: float
    """Positive looks down."""
    dense: bool
    """Whether CFAR runs over range and azimuth. Otherwise it runs over range and Doppler."""
    has_elevation: bool
    has_doppler: bool
    has_intensity: bool
    intensity_exponent: float
    """Intensity is power to this exponent, or decibels for 0."""
    range_step_m: float
    range_lobe: float
    """The deviation of a reflector's spread in range, in steps."""
    max_range_m: float
    range_exponent: float
    """Amplitude falls as range to this power. It is under 2 where CFAR's floor falls too."""
    doppler_step_mps: float
    doppler_bins: int
    """Faster echoes wrap round."""
    tapered: bool
    """Whether the Doppler transform has a Hann window."""
    removes_static: bool
    """A radar that keeps static echoes is set to report only the peaks in Doppler."""
    static_threshold: float
    """How many times stronger a cell must be at zero Doppler, where clutter raises CFAR's floor."""
    points: float
    """The count in a frame on someone who moves 2.5 m away. It sets the threshold."""
    sensitivity: float
    """How many times that threshold is above the noise floor's."""
    masking: float
    """CFAR's threshold rises with a source's own peak power, to this exponent."""
    azimuth_step: float
    azimuth_lobe: float
    """The deviation of a reflector's spread in azimuth, for dense firmware."""
    azimuth_noise: float
    elevation_noise: float
    """Both are deviations at the threshold, and fall as the echo gets stronger."""
    elevation_repeats: float
    """The mean count of further points at other elevations, for each cell of dense firmware."""
    azimuth_limit: float
    """The field of view, as the sine of its half angle."""
    elevation_beam: float
    wrong_angle: float
    """The share of points that are put, or repeated, at a wrong angle."""
    sidelobe_offset: float
    false_alarms: float
    """The mean count in a frame."""

    @property
    def mount(self) -> Mount:
        return Mount(position_m=(0.0, 0.0, self.height_m), tilt_rad=self.tilt_rad)

    @property
    def is_overhead(self) -> bool:
        return self.tilt_rad > 1

    def sensor_from_room(self, xyz: Floats) -> Floats:
        """Places (..., 3) in the room's axes, in the sensor's."""
        return np.asarray((xyz - self.mount.position_m) @ self.mount.room_from_sensor[:, :3])


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def random_radar(
    rng: np.random.Generator, firmware: Firmware | None = None, *, needs_elevation: bool = False
) -> Radar:
    """Draw a radar. Change single settings afterwards with `_replace`."""
    firmware = firmware or get_args(Firmware)[rng.choice(3, p=(0.47, 0.45, 0.08))]
    dense, vayyar = firmware != "range_doppler", firmware == "vayyar"
    has_elevation = needs_elevation or vayyar or rng.random() > (0.35 if dense else 0.12)
    removes_static = dense or rng.random() < 0.65
    height_m, tilt_rad = _random_mount(rng, has_elevation)
    rate_hz = float(rng.choice((10, 14, 18, 20, 20) if dense else (10, 10, 10, 15, 20, 30)))
    if vayyar or rng.random() < 0.15:
        rate_hz = log_uniform(rng, 4, 30)
    if dense:
        doppler_step_mps = log_uniform(rng, 0.03, 0.16)
        points = log_uniform(rng, 50, 170) if vayyar else log_uniform(rng, 12, 110)
    else:
        doppler_step_mps = log_uniform(rng, 0.06 if removes_static else 0.12, 0.65)
        points = log_uniform(rng, 8, 70) if removes_static else log_uniform(rng, 4, 30)
        points *= min(1.0, 14 / rate_hz)
    max_speed_mps = log_uniform(rng, 2 if dense else 1, 6)
    return Radar(
        rate_hz=rate_hz,
        height_m=height_m,
        tilt_rad=tilt_rad,
        dense=dense,
        has_elevation=bool(has_elevation),
        has_doppler=not vayyar and rng.random() > (0.06 if removes_static else 0.25),
        has_intensity=rng.random() > 0.12,
        intensity_exponent=float(rng.choice((0.0, 0.5, 1.0))),
        range_step_m=log_uniform(rng, 0.045, 0.1) if dense else log_uniform(rng, 0.032, 0.1),
        range_lobe=rng.uniform(0.5, 0.9) if dense else rng.uniform(0.5, 1.2),
        max_range_m=log_uniform(rng, 5.5, 14),
        range_exponent=rng.uniform(0.6, 1.8),
        doppler_step_mps=doppler_step_mps,
        doppler_bins=2 * int(np.clip(round(max_speed_mps / doppler_step_mps), 8, 64)),
        tapered=rng.random() < 0.6,
        removes_static=bool(removes_static),
        static_threshold=1.0 if removes_static else log_uniform(rng, 0.5, 4),
        points=points,
        sensitivity=log_uniform(rng, 2, 60) if dense else log_uniform(rng, 1, 8),
        masking=rng.uniform(0.4, 0.8) if dense else rng.uniform(0.15, 0.65),
        azimuth_step=rng.uniform(0.013, 0.035) if dense else 1 / 32,
        azimuth_lobe=rng.uniform(0.012, 0.04),
        azimuth_noise=log_uniform(rng, 0.008, 0.035 if vayyar else 0.08),
        elevation_noise=log_uniform(rng, 0.01, 0.04) if vayyar else log_uniform(rng, 0.025, 0.2),
        elevation_repeats=rng.uniform(0.5, 2) if vayyar else rng.choice((0, 0.3, 1)) * dense,
        azimuth_limit=math.sin(rng.uniform(0.85, 1.45)),
        elevation_beam=rng.uniform(0.9, 1.5) if tilt_rad > 1 else rng.uniform(0.4, 1.2),
        wrong_angle=log_uniform(rng, 0.001, 0.06) if dense else log_uniform(rng, 0.005, 0.25),
        sidelobe_offset=rng.uniform(0.3, 1.0),
        false_alarms=log_uniform(rng, 0.002, 0.3 if dense else 2.0),
    )


def _random_mount(rng: np.random.Generator, has_elevation: bool) -> tuple[float, float]:
    kind = rng.random()
    if kind < 0.07 and has_elevation:
        return rng.uniform(2.4, 3.0), math.pi / 2 - rng.uniform(0, 0.1)
    if kind < 0.55:
        return rng.uniform(0.7, 1.6), rng.normal(0, 0.05)
    height_m = rng.uniform(1.6, 3.0 if has_elevation else 2.4)
    return height_m, max(0.0, 0.3 * (height_m - 1.1) + rng.normal(0, 0.1))
