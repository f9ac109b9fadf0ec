"""Writing simulated recordings: as labelled points in a dataset, or as raw sweeps."""

import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from milliflow.config.radar import RadarSettings
from milliflow.files import atomic_file
from milliflow.frames import Sweep, SweepLayout
from milliflow.radar import Preprocessor, vtrig
from milliflow_training.datasets.sequence import Sequence, SequenceInfo
from milliflow_training.simulator.observation import POSE_HZ
from milliflow_training.simulator.programme import Programme
from milliflow_training.simulator.radars import random_radar
from milliflow_training.simulator.recording import SimulatedRecording, generator

REACH_M = 0.5
"""A point farther than this from every bone is a ghost or clutter, and gets no label."""


def info_of(name: str, recording: SimulatedRecording) -> SequenceInfo:
    return SequenceInfo(
        name=name,
        subject=str(recording.person),
        activity=recording.activities[0],
        period_s=recording.period_s,
        labels=f"the simulator's true skeletons, with motion from {recording.origin}",
        reach_m=REACH_M,
    )


def vayyar_sequences(
    programme: Programme, people: Iterable[int], clips: int, rate_hz: float
) -> Iterator[Sequence]:
    preprocessor = Preprocessor(vtrig.paper_layout(), RadarSettings())
    for person in people:
        for name, recording in programme.recordings(person, clips, rate_hz):
            yield as_sequence(name, recording, preprocessor)


def as_sequence(name: str, recording: SimulatedRecording, preprocessor: Preprocessor) -> Sequence:
    """Run a recording of one activity through the preprocessor, and label its points."""
    preprocessor.reset()
    frames = map(preprocessor.process, recording.sweeps(preprocessor.layout))
    return Sequence.labelled(info_of(name, recording), frames, recording.joints)


def ti_sequences(programme: Programme, people: Iterable[int]) -> Iterator[Sequence]:
    """Each person is seen through other radar settings."""
    for person in people:
        rng = generator(person, "radar")
        radar = random_radar(
            rng, "dense" if rng.random() < 0.5 else "range_doppler", needs_elevation=True
        )
        stride = int(rng.choice((1, 2, 3, 3)))
        radar = radar._replace(rate_hz=POSE_HZ / stride, has_doppler=True)
        for name, recording in programme.workouts(person):
            info = info_of(name, replace(recording, period_s=1 / radar.rate_hz))
            yield Sequence.labelled(
                info, recording.points(radar).frames(), recording.joints[::stride]
            )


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
