"""Harder versions of a labelled recording, relabelled from its skeletons."""

from dataclasses import replace

import numpy as np

from milliflow.frames import Frame
from milliflow_training.datasets.sequence import Sequence

_LOOP_RADIUS_M = 2.0


def carried(sequence: Sequence, speed_mps: float) -> Sequence:
    """Move the person round a circle 4 m across from where they stand, and add its Doppler."""
    angle = (sequence.number - sequence.number[0]) * sequence.info.period_s
    angle = angle * speed_mps / _LOOP_RADIUS_M
    flat = np.zeros_like(angle)
    shifts = _LOOP_RADIUS_M * np.column_stack([np.sin(angle), 1 - np.cos(angle), flat])
    velocities = speed_mps * np.column_stack([np.cos(angle), np.sin(angle), flat])
    frames = []
    for frame, shift, velocity in zip(sequence.frames(), shifts, velocities, strict=True):
        xyz = frame.xyz + shift
        radial = xyz @ velocity / (np.linalg.norm(xyz, axis=1) + 1e-9)
        doppler = None if frame.doppler is None else frame.doppler + radial
        frames.append(replace(frame, xyz=xyz, doppler=doppler))
    return Sequence.labelled(sequence.info, frames, sequence.joints + shifts[:, None])


def decimated(sequence: Sequence, every: int) -> Sequence:
    """Keep one frame number in `every`."""
    chosen = (sequence.number - sequence.number[0]) % every == 0
    frames = [
        Frame(None, frame.xyz, frame.intensity, frame.doppler, (frame.number or 0) // every)
        for frame, keep in zip(sequence.frames(), chosen, strict=True)
        if keep
    ]
    info = sequence.info.model_copy(update={"period_s": sequence.info.period_s * every})
    return Sequence.labelled(info, frames, sequence.joints[chosen])


def without_doppler(sequence: Sequence) -> Sequence:
    return replace(sequence, doppler=np.full_like(sequence.doppler, np.nan))
