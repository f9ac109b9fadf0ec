"""Made-up people and rooms for tests."""

import numpy as np

from milliflow import Frame

CONFIRMED = 4
"""The tracker reports one of these people from this frame on, if not before."""


def body(rng, centre=(0.0, 2.0, 0.0), points=30, velocity=(0, 0, 0)):
    """A moving body's xyz, intensity and Doppler."""
    xyz = np.asarray(centre) + rng.uniform(-1, 1, (points, 3)) * (0.15, 0.1, 0.7)
    doppler = rng.choice([-1, 1], points) * rng.uniform(0.05, 0.6, points)
    doppler += xyz @ velocity / np.linalg.norm(xyz, axis=1)
    return xyz, rng.gamma(2, 10, points), doppler


def stream(numbers, period_s=0.1, *, points=30, velocity=(0, 0, 0), seed=0):
    """Frames with the given numbers, of one person who starts 2 m away."""
    rng = np.random.default_rng(seed)
    centres = np.outer(numbers, velocity) * period_s + (0, 2, 0)
    return [
        Frame(n * period_s, *body(rng, centre, points, velocity), n)
        for n, centre in zip(numbers, centres, strict=True)
    ]


def write_csv(path, frames):
    lines = ["frame,time,x,y,z,doppler,intensity"]
    for frame in frames:
        intensity = np.ones(len(frame.xyz)) if frame.intensity is None else frame.intensity
        for point in np.column_stack([frame.xyz, frame.doppler, intensity]):
            values = ",".join(f"{value:.4f}" for value in point)
            lines.append(f"{frame.number},{frame.time_s:.4f},{values}")
    path.write_text("\n".join(lines) + "\n")
    return path
