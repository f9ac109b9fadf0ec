"""Where the preprocessor puts its points, with default settings.

    python benchmarks/radar_accuracy.py

The signal model here shares no code with the simulator or the preprocessor, so a sign error in one
cannot cancel one in the other. With MILLIFLOW_DATA set, a real sweep is checked too.
"""

import os
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from milliflow.config.radar import RadarSettings
from milliflow.frames import Sweep
from milliflow.radar import Preprocessor, vtrig
from milliflow.sensors.sweep_file import read_sweeps
from milliflow_calibration.channels import MeanSweep, calibrate_channels
from milliflow_calibration.stored import write_toml

C = 299_792_458.0
PERIOD_S = 1 / 13.2
SWEEPS = 15
# (range m, u, v) in the first real sweep, from a 512 x 256 x 256 FFT.
REAL_PEAKS = (
    (0.245, 0.14, -0.82),
    (0.393, 0.01, -0.04),
    (0.795, 0.18, -0.03),
    (1.018, 0.06, -0.41),
)


def echoes(layout, places, amplitude=1.0):
    """One sweep of reflectors at `places`, each as (right, forward, up)."""
    iq = np.zeros((len(layout.tx_xyz_m), len(layout.rx_xyz_m), len(layout.freqs_hz)), complex)
    for right, forward, up in places:
        out = np.linalg.norm(layout.tx_xyz_m - (right, up, forward), axis=1)
        back = np.linalg.norm(layout.rx_xyz_m - (right, up, forward), axis=1)
        out, back = (np.exp(-2j * np.pi * np.outer(d, layout.freqs_hz) / C) for d in (out, back))
        iq += amplitude * out[:, None] * back[None]
    return iq


def noise(rng, shape):
    """Complex noise of unit power."""
    return rng.standard_normal((*shape, 2)).view(complex)[..., 0] / np.sqrt(2)


def straight_path(rng, far_m=4.0):
    """(SWEEPS, 3) at 0.1 to 1.5 m/s: 1 m to `far_m` away, within 35 degrees, inside the room."""
    while True:
        heading = rng.normal(size=3)
        velocity = rng.uniform(0.1, 1.5) * heading / np.linalg.norm(heading)
        start = rng.uniform((-2.3, 0.8, -1.5), (2.3, far_m, 1.5))
        path = start + np.outer(np.arange(SWEEPS) * PERIOD_S, velocity)
        distance = np.linalg.norm(path, axis=1)
        ahead = path[:, 1] >= distance * np.cos(np.radians(35))
        if (ahead & (distance >= 1) & (distance <= far_m) & (np.abs(path[:, 2]) < 1.45)).all():
            return path


class ChannelErrors(NamedTuple):
    """What an uncalibrated board does to every echo."""

    factors: np.ndarray
    range_offset_m: float

    @classmethod
    def random(cls, layout, rng):
        """Any phase and 3 dB of spread in gain on each channel, and 0.1 to 0.3 m of range."""
        shape, offset_m = (len(layout.tx_xyz_m), len(layout.rx_xyz_m), 1), rng.uniform(0.1, 0.3)
        cycles = rng.random(shape) - 2 * offset_m * layout.freqs_hz / C
        return cls(10 ** (rng.normal(0, 3, shape) / 20) * np.exp(2j * np.pi * cycles), offset_m)


def calibrated(layout, channel_errors, rng, path, *, place_error_m):
    """Settings from 20 sweeps each of a furnished room, with and without a reflector at 2 m.

    It gives 10 dB a sample, and its place is measured with errors of `place_error_m` on each axis.
    """
    place = np.array([0, 2.0, 0])
    room = echoes(layout, rng.uniform((-2, 1, -2), (2, 5, 2), (5, 3)), 10)
    empty, scene = (
        MeanSweep.of(
            (
                Sweep(None, channel_errors.factors * iq + noise(rng, iq.shape), layout)
                for _ in range(20)
            ),
            "",
        )
        for iq in (room, room + echoes(layout, [place], 3.2))
    )
    found = calibrate_channels(scene, empty, rng.normal(place, place_error_m))
    write_toml(path, "", found.model_dump())
    return RadarSettings(calibration=path)


def calibration_scores(layout, boards=10, trials=4):
    """Each board meets the same targets and noise in every condition."""
    rng, rows = np.random.default_rng(3), {}
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(boards):
            channel_errors = ChannelErrors.random(layout, rng)
            exact, measured = (
                calibrated(
                    layout,
                    channel_errors,
                    rng,
                    Path(folder, f"{place_error_m}.toml"),
                    place_error_m=place_error_m,
                )
                for place_error_m in (0, 0.01)
            )
            for name, factors, settings in (
                ("an ideal board", 1, None),
                ("a faulty board", channel_errors.factors, None),
                ("calibrated", channel_errors.factors, exact),
                ("calibrated, place 1 cm off on each axis", channel_errors.factors, measured),
            ):
                row = score(layout, trials, seed=seed, factors=factors, settings=settings)
                rows.setdefault(name, []).append(row)
    return {name: np.mean(scores, axis=0) for name, scores in rows.items()}


def score(layout, trials, *, targets=1, snr_db=0.0, far_m=4.0, seed=1, factors=1, settings=None):
    """The shares of targets with a point within 5 cm, and of points within 30 cm of a target.

    Five fixed reflectors are 20 dB stronger than the targets, and leakage is 35 dB stronger.
    Every sweep but a stream's first is scored.
    """
    rng = np.random.default_rng(seed)
    preprocessor = Preprocessor(layout, settings or RadarSettings())
    direct = np.linalg.norm(layout.tx_xyz_m[:, None] - layout.rx_xyz_m, axis=2)
    leakage = 56 * np.exp(-2j * np.pi * direct[..., None] * layout.freqs_hz / C)
    found, near = [], []
    for _ in range(trials):
        preprocessor.reset()
        room = leakage + echoes(layout, rng.uniform((-2, 1, -1), (2, far_m + 1, 1), (5, 3)), 10)
        paths = np.stack([straight_path(rng, far_m) for _ in range(targets)], axis=1)
        for number, places in enumerate(paths):
            iq = factors * (room + echoes(layout, places))
            iq += 10 ** (-snr_db / 20) * noise(rng, room.shape)
            xyz = preprocessor.process(Sweep(None, iq, layout)).xyz
            if number:
                distances = np.linalg.norm(xyz[:, None] - places, axis=2)
                found += list(distances.min(axis=0, initial=np.inf) <= 0.05)
                near += list(distances.min(axis=1) <= 0.3)
    return np.mean(found), np.mean(near or [0])


def false_alarms(layout, sweeps, settings):
    """Points a frame in noise alone."""
    rng, preprocessor = np.random.default_rng(2), Preprocessor(layout, settings)
    shape = echoes(layout, []).shape
    frames = (preprocessor.process(Sweep(None, noise(rng, shape), layout)) for _ in range(sweeps))
    return np.mean([len(frame.xyz) for frame in frames])


def real_peak_errors_m(path):
    """How far the heat map's strongest cell near each listed range is from the listed place."""
    sweep = next(read_sweeps(path))
    preprocessor = Preprocessor(sweep.layout, RadarSettings(clutter="off", y_m=(0.0, 1.5)))
    preprocessor.process(sweep)
    errors = []
    for distance, u, v in REAL_PEAKS:
        near = np.abs(preprocessor.grid.range.cells - distance) < 0.05
        heat = preprocessor.heat_map * near[:, None, None]
        peak = preprocessor.grid.positions(np.array([np.unravel_index(heat.argmax(), heat.shape)]))
        errors.append(
            np.linalg.norm(peak - distance * np.array([u, (1 - u * u - v * v) ** 0.5, v]))
        )
    return errors


def main():
    paper = vtrig.paper_layout()
    wide = vtrig.layout(np.linspace(62e9, 69e9, 151), vtrig.TX_PORTS, vtrig.RX_PORTS)
    print(f"{'moving targets':38}{'found within 5 cm':>19}{'points within 30 cm':>21}")
    for name, layout, options in (
        ("one, 20 dB a sample", paper, {"snr_db": 20}),
        ("one, 0 dB a sample", paper, {}),
        ("one, -10 dB a sample", paper, {"snr_db": -10}),
        ("one, -20 dB a sample", paper, {"snr_db": -20}),
        ("three, 0 dB a sample", paper, {"targets": 3}),
        ("one, 0 dB, 20 x 20 over 7 GHz, to 2.9 m", wide, {"far_m": 2.9}),
    ):
        found, near = score(layout, 100, **options)
        print(f"{name:40}{found:17.1%}{near:21.1%}")
    for name, (found, near) in calibration_scores(paper).items():
        print(f"{name:40}{found:17.1%}{near:21.1%}")
    print(f"noise alone: {false_alarms(paper, 1000, RadarSettings()):.3f} points a frame")
    if "MILLIFLOW_DATA" in os.environ:
        errors = real_peak_errors_m(Path(os.environ["MILLIFLOW_DATA"], "vayyar/52_repaired.npz"))
        print("real sweep, peaks off by (cm):", ", ".join(f"{100 * error:.1f}" for error in errors))


if __name__ == "__main__":
    main()
