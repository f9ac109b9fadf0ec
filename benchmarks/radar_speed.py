"""Sweep to points on one core, beside the public NumPy recipe's transforms.

    python benchmarks/radar_speed.py

The sweeps show a simulated person. Times are medians of this thread's CPU time.
"""

import time

import numpy as np
from threadpoolctl import threadpool_limits

from milliflow.config.radar import RadarSettings
from milliflow.radar import Preprocessor, vtrig
from milliflow_training.simulator.recording import SimulatedRecording

STAGES = ("load", "range", "angles", "clutter", "CFAR", "points")


def timed(function, *args):
    """The result, and the milliseconds that it took."""
    start = time.thread_time()
    result = function(*args)
    return result, 1000 * (time.thread_time() - start)


def public_recipe(iq):
    """The transforms of github.com/sean94011/V_TrigU's point cloud, without its detection."""
    profiles = np.fft.ifft(iq, n=512, axis=2)
    return np.abs(np.fft.fft2(profiles, s=(64, 64), axes=(0, 1)))


def stage_times(preprocessor, sweep):
    transform, clutter = preprocessor.transform, preprocessor.clutter
    times = [
        timed(transform.load, sweep.iq)[1],
        timed(transform.ranges)[1],
        timed(transform.angles, clutter.cells)[1],
        timed(clutter.apply)[1],
    ]
    found, detecting = timed(
        preprocessor.detector.detect, clutter.power, clutter.noise, transform.lost
    )
    return [*times, detecting, timed(preprocessor.points, found)[1]]


def row(name, sweeps, settings):
    """Print the time of each stage, and return that of the whole call."""
    preprocessor = Preprocessor(sweeps[0].layout, settings)
    frames, whole = zip(*(timed(preprocessor.process, sweep) for sweep in sweeps), strict=True)
    stages = np.median([stage_times(preprocessor, sweep) for sweep in sweeps], axis=0)
    points = np.median([len(frame.xyz) for frame in frames])
    print(
        f"{name:28}{preprocessor.heat_map.size:9,}{points:8.0f}",
        *(f"{ms:7.2f}" for ms in (*stages, np.median(whole))),
    )
    return np.median(whole)


def simulated(tx=20, rx=16, tones=151, top_hz=63.6e9):
    layout = vtrig.layout(
        np.linspace(62e9, top_hz, tones), vtrig.TX_PORTS[:tx], vtrig.RX_PORTS[:rx]
    )
    return list(SimulatedRecording.scripted(3, ["arm_leg_swing"], 12, 13.2).sweeps(layout))


def main():
    print(f"{'ms':28}{'cells':>9}{'points':>8}", *(f"{name:>7}" for name in (*STAGES, "whole")))
    paper, default = simulated(), RadarSettings()
    ours = row("20 x 16 x 151, the paper's", paper, default)
    theirs = np.median([timed(public_recipe, sweep.iq.astype(complex))[1] for sweep in paper[:20]])
    for tones in (76, 301):
        row(f"20 x 16 x {tones}", simulated(tones=tones), default)
    for tx, rx in ((4, 20), (10, 20), (20, 20)):
        row(f"{tx} x {rx} x 151", simulated(tx, rx), default)
    row("20 x 20 x 151 over 7 GHz", simulated(rx=20, top_hz=69e9), default)
    for depth in (3.0, 8.0, 13.0):
        row(f"the paper's, {depth:g} m deep", paper, RadarSettings(y_m=(0.5, depth)))
    print(f"public recipe's transforms: {theirs:.1f} ms, or {theirs / ours:.0f} times as long")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
