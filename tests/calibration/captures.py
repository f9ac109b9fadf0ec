"""Captures and sweep files written straight to disk, for tests that need no camera."""

from contextlib import closing

import numpy as np

from milliflow.config import Config
from milliflow.recording.recorder import Recorder
from milliflow.streams import Feed
from milliflow_calibration.capture import store
from milliflow_calibration.capture.script import unprompted


def write_sweeps(path, sweeps):
    sweeps = list(sweeps)
    layout = sweeps[0].layout
    np.savez(
        path,
        iq=np.array([sweep.iq for sweep in sweeps], np.complex64),
        time_s=[sweep.time_s for sweep in sweeps],
        freqs_hz=layout.freqs_hz,
        tx_xyz_m=layout.tx_xyz_m,
        rx_xyz_m=layout.rx_xyz_m,
    )
    return path


def write_points(path, frames):
    rows = [
        np.column_stack([np.tile((f.number, f.time_s), (len(f.xyz), 1)), f.xyz, f.intensity])
        for f in frames
    ]
    np.savetxt(path, np.vstack(rows), "%.7g", ",", header="frame,time,x,y,z,intensity", comments="")
    return path


def write_capture(folder, frames, views, **manifest):
    values = {"subject": "me", "camera_serial": "1", "pose_model": "none", "one_clock": True}
    values |= {"steps": unprompted(None), "finished": True}
    store.write_manifest(folder, store.Manifest(**values | manifest))
    with (
        closing(Feed(write_points(folder.with_suffix(".csv"), frames), Config())) as feed,
        closing(Recorder(folder / store.RADAR, feed)) as recorder,
    ):
        for reading in filter(None, feed):
            recorder.write_reading(reading)
    with closing(store.ViewWriter(folder / store.CAMERA)) as writer:
        for n, people in enumerate(views.people.tolist()):
            joints = [
                store.Keypoint(
                    pixel=(0, 0),
                    confidence=float(views.confidence[n, joint]),
                    outside=bool(views.outside[n, joint]),
                    xyz=None if np.isnan(xyz[0]) else xyz,
                )
                for joint, xyz in enumerate(views.xyz[n].tolist())
            ]
            times = {"time_s": float(views.time_s[n]), "camera_s": float(views.camera_s[n])}
            joints = joints if people == 1 else None
            writer.write(store.View(**times, number=n, people=people, joints=joints))
    return folder
