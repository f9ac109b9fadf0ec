"""From echoes to the detections that a radar's firmware reports.

Range-Doppler firmware sums echoes coherently in each cell, and takes the cell's angles from the
phase across the array. To first order that is the real part of the amplitude-weighted mean
direction, which gives the speckle and the heavy-tailed glint of real recordings. Dense firmware
sums power over range and azimuth, and gives each cell the Doppler and elevation of its strongest
echo. Each source is detected apart, as the array resolves two bodies but not two limbs.
"""

import math
from typing import NamedTuple

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.jit import kernel
from milliflow_training.simulator.echoes import AMPLITUDE, RADIAL, RANGE, RIGHT, UP
from milliflow_training.simulator.radars import Radar

POWER, CELL, OWNER = 4, 5, 6
"""A detection has an echo's first four columns, then these: power over the floor, the index
of its cell, and the source that it lies on or `NOBODY`."""
DETECTION_COLUMNS = 7
POINT_POWER, POINT_OWNER = 4, 5
"""A reported point has x, y, z and Doppler, and then these."""
NOBODY = -1

_WAVELENGTH_M = 0.0039
_COLUMNS = 160  # Doppler bins or azimuth steps.
_LOBE_REACH, _LOBE_SAMPLES = 4, 64


class Threshold(NamedTuple):
    """A cell is detected above both `floor` and `scale * peak ** radar.masking`."""

    floor: float
    scale: float


class Workspace(NamedTuple):
    """Buffers that are reused from source to source."""

    cells: Floats
    """(ranges * columns, 6), all zero between uses."""
    touched: Ints
    power: Floats
    """(cells,), all zero between uses."""
    window: Floats
    """(2, samples): the Doppler response without and with the radar's window."""
    noise: Floats
    """Standard normal values, to be read from a random start."""


def workspace(radar: Radar, rng: np.random.Generator) -> Workspace:
    count = (int(radar.max_range_m / radar.range_step_m) + 8) * _COLUMNS
    offsets = np.arange((_LOBE_REACH + 1) * _LOBE_SAMPLES) / _LOBE_SAMPLES
    plain = np.sinc(offsets)
    window = plain + radar.tapered * (np.sinc(offsets - 1) + np.sinc(offsets + 1)) / 2
    return Workspace(
        np.zeros((count, 6), np.float32),
        np.empty(count, np.int64),
        np.zeros(count, np.float32),
        np.stack([plain, window]),
        rng.normal(size=4096),
    )


@kernel()
def detect(
    found: Floats, radar: Radar, echoes: Floats, threshold: Threshold, work: Workspace, draw: int
) -> int:
    """Write one source's detections into `found`, and give their count.

    `draw` is a random integer, which chooses the noise.
    """
    total = 0.0
    for n in range(len(echoes)):
        total += echoes[n, AMPLITUDE] ** 2 * _passed(radar, echoes[n, RADIAL], work.window)
    if total <= threshold.floor / 2:
        return 0
    cells, power, noise = work.cells, work.power, work.noise
    if radar.dense:
        touched = work.touched[: _sum_range_azimuth(radar, echoes, work, draw)]
    else:
        touched = work.touched[: _sum_range_doppler(radar, echoes, work)]
    peak, count, zero = 0.0, 0, radar.doppler_bins // 2
    for cell in touched:
        power[cell] = cells[cell, 0] if radar.dense else cells[cell, 0] ** 2 + cells[cell, 1] ** 2
        peak = max(peak, power[cell])
    floor = max(threshold.floor, threshold.scale * peak**radar.masking)
    for cell in touched:
        ring, column = cell // _COLUMNS, cell % _COLUMNS
        strength = power[cell] * max(1 + 0.3 * noise[(draw + cell) & 4095], 0.1)
        if not radar.removes_static:
            if power[cell] < max(power[cell - 1], power[cell + 1]):
                continue
            strength /= radar.static_threshold if column == zero else 1.0
        if strength <= floor or count == len(found):
            continue
        row = found[count]
        row[RANGE], row[POWER], row[CELL] = (
            ring * radar.range_step_m,
            power[cell] / threshold.floor,
            cell,
        )
        if radar.dense:
            row[RIGHT] = (column - _COLUMNS // 2) * radar.azimuth_step
            row[RADIAL], row[UP] = cells[cell, 2], cells[cell, 3]
        else:
            real, imaginary = cells[cell, 0] / power[cell], cells[cell, 1] / power[cell]
            row[RIGHT] = cells[cell, 2] * real + cells[cell, 3] * imaginary
            row[UP] = cells[cell, 4] * real + cells[cell, 5] * imaginary
            row[RADIAL] = (column - zero) * radar.doppler_step_mps
        count += 1
    for cell in touched:
        cells[cell, :], power[cell] = 0, 0
    return count


@kernel()
def _response(window: Floats, tapered: int, offset: float) -> float:
    """A window's response, `offset` bins from a tone."""
    place = min(abs(offset), float(_LOBE_REACH)) * _LOBE_SAMPLES
    low = int(place)
    return float(
        window[tapered, low] + (place - low) * (window[tapered, low + 1] - window[tapered, low])
    )


@kernel()
def _passed(radar: Radar, radial_mps: float, window: Floats) -> float:
    """The share of power that is left once the mean over the chirps is taken out."""
    if not radar.removes_static:
        return 1.0
    speed = radial_mps / radar.doppler_step_mps
    return 3.29 * speed**2 if abs(speed) < 0.1 else 1 - _response(window, 0, speed) ** 2


@kernel()
def _sum_range_doppler(radar: Radar, echoes: Floats, work: Workspace) -> int:
    """A cell holds the complex sums of amplitude, and of amplitude times each direction cosine."""
    cells, window, bins, count = work.cells, work.window, radar.doppler_bins, 0
    reach = math.ceil(1.6 * radar.range_lobe)
    spread = np.empty(2 * reach + 1)
    for n in range(len(echoes)):
        if echoes[n, AMPLITUDE] <= 0:
            continue
        phase = 2 * math.pi * (2 * echoes[n, RANGE] / _WAVELENGTH_M % 1)
        real, imaginary = (
            echoes[n, AMPLITUDE] * math.cos(phase),
            echoes[n, AMPLITUDE] * math.sin(phase),
        )
        speed, middle = (
            echoes[n, RADIAL] / radar.doppler_step_mps,
            echoes[n, RANGE] / radar.range_step_m,
        )
        right, up, nearest = echoes[n, RIGHT], echoes[n, UP], round(speed)
        if abs(speed) > bins // 2:
            # Transmitters take turns, so a wrapped speed leaves a phase error across the array.
            right, up = right + math.copysign(0.12, speed), up + math.copysign(0.3, speed)
        first = max(round(middle) - reach, 1)
        for step in range(len(spread)):
            spread[step] = math.exp(-0.5 * ((first + step - middle) / radar.range_lobe) ** 2)
        mean = _response(window, 0, speed) * radar.removes_static
        for k in range(nearest - 2, nearest + 3):
            leak = _response(window, 1, k - speed) - mean * _response(window, 1, k)
            if abs(leak) < 0.03 and abs(k - nearest) == 2:
                continue
            for step in range(len(spread)):
                cell = (first + step) * _COLUMNS + (k + bins // 2) % bins
                if not work.power[cell]:
                    work.power[cell], work.touched[count] = 1, cell
                    count += 1
                a, b = real * leak * spread[step], imaginary * leak * spread[step]
                cells[cell, 0] += a
                cells[cell, 1] += b
                cells[cell, 2] += a * right
                cells[cell, 3] += b * right
                cells[cell, 4] += a * up
                cells[cell, 5] += b * up
    return count


@kernel()
def _sum_range_azimuth(radar: Radar, echoes: Floats, work: Workspace, draw: int) -> int:
    """A cell holds its power, then the power, Doppler and elevation of its strongest echo."""
    cells, noise, count, bins = work.cells, work.noise, 0, radar.doppler_bins
    lobe = radar.azimuth_lobe / radar.azimuth_step
    reach = min(math.ceil(1.5 * lobe), 3)
    spread = np.empty(2 * reach + 1)
    for n in range(len(echoes)):
        fading = (noise[(draw + 2 * n) & 4095] ** 2 + noise[(draw + 2 * n + 1) & 4095] ** 2) / 2
        power = echoes[n, AMPLITUDE] ** 2 * fading * _passed(radar, echoes[n, RADIAL], work.window)
        if power <= 0:
            continue
        speed = echoes[n, RADIAL] / radar.doppler_step_mps
        # With the mean taken out, the peak of a slow echo is in a bin beside zero.
        steps = round(speed) if abs(speed) > 0.5 else (1 if speed > 0 else -1)
        radial_mps = ((steps + bins // 2) % bins - bins // 2) * radar.doppler_step_mps
        middle = echoes[n, RANGE] / radar.range_step_m
        # The angle spectrum is estimated for each range apart, so its error is shared there.
        error = radar.azimuth_noise * 0.7 * noise[(draw + 1000 + round(middle)) & 4095]
        across = (echoes[n, RIGHT] + error) / radar.azimuth_step + _COLUMNS // 2
        first = min(max(round(across) - reach, 0), _COLUMNS - len(spread))
        for step in range(len(spread)):
            spread[step] = math.exp(-0.5 * ((first + step - across) / lobe) ** 2)
        for ring in range(max(round(middle) - 1, 1), round(middle) + 2):
            in_ring = power * math.exp(-(((ring - middle) / radar.range_lobe) ** 2))
            for step in range(len(spread)):
                cell, share = ring * _COLUMNS + first + step, in_ring * spread[step]
                if not work.power[cell]:
                    work.power[cell], work.touched[count] = 1, cell
                    count += 1
                cells[cell, 0] += share
                if share > cells[cell, 1]:
                    cells[cell, 1], cells[cell, 2], cells[cell, 3] = (
                        share,
                        radial_mps,
                        echoes[n, UP],
                    )
    return count


@kernel()
def report(
    points: Floats, radar: Radar, found: Floats, work: Workspace, rng: np.random.Generator
) -> int:
    """Turn a frame's detections into rows of x, y, z, Doppler, power and owner, and count them."""
    strongest, count = work.power, 0
    for row in found:
        strongest[int(row[CELL])] = max(strongest[int(row[CELL])], np.float32(row[POWER]))
    for row in found:
        if np.float32(row[POWER]) < strongest[int(row[CELL])]:
            continue  # A cell gives one point, so the stronger source hides the weaker.
        repeats = rng.poisson(radar.elevation_repeats) if radar.has_elevation else 0
        wrong = rng.random() < radar.wrong_angle
        for copy in range(1 + repeats + (wrong and rng.random() < 0.5)):
            if count == len(points):
                break
            error = 0.3 + 0.7 / math.sqrt(max(row[POWER], 1.0))
            error *= 2.5 if rng.random() < 0.08 else 1.0
            right = row[RIGHT] + (not radar.dense) * radar.azimuth_noise * error * rng.normal()
            up = row[UP] + radar.elevation_noise * error * rng.normal()
            owner = row[OWNER]
            if wrong and copy == 0:
                (right, up), owner = _wrong_angles(radar, right, up, rng), NOBODY
            right = round(min(max(right, -1), 1) / radar.azimuth_step) * radar.azimuth_step
            up = min(max(up, -1), 1) * radar.has_elevation
            ahead = math.sqrt(max(1 - right**2 - up**2, 0.0))  # 0 for a failed estimate.
            point = points[count]
            point[0], point[1], point[2] = row[RANGE] * right, row[RANGE] * ahead, row[RANGE] * up
            point[3], point[POINT_POWER] = row[RADIAL], row[POWER]
            point[POINT_OWNER] = owner if ahead else NOBODY
            count += 1
    for row in found:
        strongest[int(row[CELL])] = 0
    return count


@kernel()
def _wrong_angles(
    radar: Radar, right: float, up: float, rng: np.random.Generator
) -> tuple[float, float]:
    kind, side = rng.random(), 1.0 if rng.random() < 0.75 else -1.0
    if kind < 0.45:  # A sidelobe, which is at the same offset every time.
        return (right + side * radar.sidelobe_offset + 1) % 2 - 1, up
    if kind < 0.7 and radar.has_elevation:
        return right, (up + rng.uniform(0.4, 1.6) + 1) % 2 - 1
    return (right + rng.uniform(0.25, 1.75) + 1) % 2 - 1, up + 0.4 * rng.normal()
