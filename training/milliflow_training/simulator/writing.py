"""Writing simulated recordings: as labelled points in a dataset, or as raw sweeps."""

import zipfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from milliflow.files import atomic_file
from milliflow.frames import Sweep, SweepLayout
from milliflow.radar import Preprocessor
from milliflow_training.datasets.sequence import Sequence, SequenceInfo
from milliflow_training.datasets.store import About
from milliflow_training.simulator.recording import SimulatedRecording

REACH_M = 0.5
"""A point farther than this from every bone is a ghost or clutter, and gets no label."""


def describe(replayed: About | None, sensor: str) -> About:
    credit = "Simulated by milliflow, Apache-2.0"
    if replayed is not None:
        credit += f", with motion from {replayed.credit}"
    people = replayed.replayed if replayed else {}
    return About(name="simulated", sensor=sensor, simulated=True, credit=credit, replayed=people)


def info_of(name: str, recording: SimulatedRecording) -> SequenceInfo:
    return SequenceInfo(
        name=name,
        subject=str(recording.person),
        activity=recording.activities[0],
        period_s=recording.period_s,
        labels=f"the simulator's true skeletons, with motion from {recording.origin}",
        reach_m=REACH_M,
    )


def as_sequence(name: str, recording: SimulatedRecording, preprocessor: Preprocessor) -> Sequence:
    """Run a recording of one activity through the preprocessor, and label its points."""
    preprocessor.reset()
    frames = map(preprocessor.process, recording.sweeps(preprocessor.layout))
    return Sequence.labelled(info_of(name, recording), frames, recording.joints)


def write_sweeps(
    path: Path, recording: SimulatedRecording, layout: SweepLayout, sweeps: Iterable[Sweep]
) -> None:
    """Write a sweep file with the truth in it, holding one sweep in memory at a time."""
    frames = len(recording.joints)
    arrays = {
        "freqs_hz": layout.freqs_hz,
        "tx_xyz_m": layout.tx_xyz_m,
        "rx_xyz_m": layout.rx_xyz_m,
        "time_s": np.arange(frames) * recording.period_s,
        "joints": recording.joints.astype(np.float32),
        "activity": np.array([name or "" for name in recording.activities]),
    }
    shape = (frames, len(layout.tx_xyz_m), len(layout.rx_xyz_m), len(layout.freqs_hz))
    with atomic_file(path) as out, zipfile.ZipFile(out, "w") as archive:
        for name, values in arrays.items():
            with archive.open(f"{name}.npy", "w") as file:
                np.save(file, values, allow_pickle=False)
        with archive.open("iq.npy", "w", force_zip64=True) as file:
            header = {"descr": "<c8", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            for sweep in sweeps:
                file.write(sweep.iq.astype("<c8").tobytes())
