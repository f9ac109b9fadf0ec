"""The preprocessor in plain NumPy and float64: slow, and easy to check by eye."""

import numpy as np

from milliflow.radar import clutter, detection


def cells(iq, grid, layout):
    """(range, tx angle, rx angle), by direct sums over tones and antennas."""
    c = 299_792_458.0
    freqs = layout.freqs_hz - layout.freqs_hz.mean()
    x, y = layout.tx_xyz_m[:, 0], layout.rx_xyz_m[:, 1]
    x, y = (at - (at.min() + at.max()) / 2 for at in (x, y))
    wavenumber = 2 * np.pi * layout.freqs_hz.mean() / c
    ranges = grid.range.window * np.exp(4j * np.pi * np.outer(grid.range.cells, freqs) / c)
    across = grid.tx.window * np.exp(-1j * wavenumber * np.outer(grid.tx.cells, x))
    down = grid.rx.window * np.exp(-1j * wavenumber * np.outer(grid.rx.cells, y))
    return np.einsum("trf,kf,ut,vr->kuv", iq, ranges, across, down, optimize=True)


def heat_maps(stream, settings, probes):
    """The power and the noise of each sweep's cells, or None while there is no background."""
    mean = weight = last_step = 0.0
    for index, now in enumerate(stream):
        if settings.clutter == "off":
            background = np.zeros_like(now)
        elif settings.clutter == "empty_room" and index >= settings.empty_sweeps:
            background = np.mean(stream[: settings.empty_sweeps], axis=0)
        elif settings.clutter != "empty_room" and index:
            background = stream[index - 1]
        else:
            yield None
            continue
        level, step = abs(now) ** 2, abs(now - background) ** 2
        noise = np.median(step.ravel()[probes]) / np.log(2)
        if settings.clutter == "adaptive":
            noise /= 2
            variance = np.maximum(step, last_step) + noise + clutter.JITTER * level
            changed = abs(now - mean) ** 2 > clutter.CHANGE_RATIO * variance
            weight = weight * np.where(changed, 0.5, 1 - 1 / settings.memory_sweeps) + 1 / variance
            mean, last_step = mean + (now - mean) / variance / weight, step
            prior = clutter.PRIOR * min(index + 1, settings.memory_sweeps)
            background = mean * weight * level / (weight * level + prior)
        power = abs(now - background) ** 2 - clutter.JITTER * abs(background) ** 2
        yield np.where((power > 0) & (power < 4 * level), power, 0), noise


def detect(power, noise, grid, settings):
    """(n, 4): fractional cell indices and power, in the order of the cells."""
    threshold = 10 ** (settings.threshold_db / 10)
    resolution = 1.5 * grid.range.step
    bins = abs(grid.range.cells[:, None] - grid.range.cells) / resolution
    sidelobes = (
        power.max(axis=(1, 2)) * 10 ** (-settings.sidelobe_db / 10) / np.maximum(bins / 3, 1) ** 6
    )
    floor = np.maximum(sidelobes.max(axis=1), threshold * noise)
    padded, found = np.pad(power, 12, constant_values=np.nan), []
    for cell in np.argwhere(power > floor[:, None, None]):
        k, i, j = cell + 12
        here, block = padded[k, i, j], padded[k - 1 : k + 2, i - 1 : i + 2, j - 1 : j + 2]
        training = padded[tuple((cell + 12 + detection.TRAINING_CELLS).T)]
        around = np.nanquantile(training, 0.5, method="lower") / np.log(2)
        if here < np.nanmax(block) * 10 ** (-settings.skirt_db / 10) or here <= threshold * around:
            continue
        low, middle, high = np.log(
            np.array([block[:, 1, 1], block[1, :, 1], block[1, 1]]).T + noise
        )
        if here == np.nanmax(block):
            offset = (high - low) / 2 / (2 * middle - low - high)
        else:
            curvature = np.array([axis.curvature for axis in (grid.range, grid.tx, grid.rx)])
            offset = detection.OFF_PEAK_SHIFT * np.clip((high - low) / 2 / curvature, -2, 2)
        found.append([*(cell + np.nan_to_num(offset)), here])
    return np.array(found).reshape(-1, 4)
