"""From captures and a camera calibration to labelled sequences.

These are left unlabelled:

- frames with nobody or with several people, and the first second of each activity;
- joints that are outside the image, lack depth, jump, or have a confidence under 0.5;
- joints where the calibration is uncertain by over 10 cm, as it is far from where the person
  walked.
"""

import logging
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from milliflow.arrays import Floats, Ints
from milliflow.config import Config, Mount
from milliflow.errors import InputError
from milliflow.preprocess.clock import is_long_gap
from milliflow.preprocess.points import PointFilter, dataset_frame
from milliflow_calibration.capture.store import RADAR, Capture
from milliflow_calibration.clouds import Clouds
from milliflow_calibration.rig.file import CameraCalibration
from milliflow_calibration.rig.geometry import Rig
from milliflow_calibration.rig.person import check_rig, fit_offset
from milliflow_calibration.skeletons import Skeletons
from milliflow_training.datasets.sequence import Sequence, SequenceInfo
from milliflow_training.simulator.writing import REACH_M

logger = logging.getLogger(__name__)

REACTION_S = 1.0
"""The start of each prompted activity is left out."""
MAX_JOINT_ERROR_M = 0.1
"""A joint is masked where the calibration's error is larger than this."""
MAX_LEAN_RAD = math.radians(15)
MIN_SEQUENCE_FRAMES = 10


@dataclass(frozen=True)
class Labelled:
    sequences: list[Sequence]
    sensor: str | None
    report: dict[str, Any]


def label_capture(
    capture: Capture, calibration: CameraCalibration, config: Config, max_offset_s: float
) -> Labelled:
    """Points and joints come out levelled by the mount, with the radar still at the origin."""
    manifest = capture.manifest
    if manifest.steps[0].kind == "empty":
        raise InputError("it shows a reflector, not a person")
    serials = {manifest.camera_serial, calibration.camera_serial} - {None}
    if len(serials) > 1:
        raise InputError("another camera took it than the calibration's. Calibrate this one")
    skeletons = Skeletons.filtered(capture.views())
    clouds, feed = Clouds.read(capture.folder / RADAR, config)
    mount = feed.config.mount
    _check_mount(mount, calibration)
    rig = _rig_for(capture, calibration, clouds, skeletons, max_offset_s)
    joints = rig.to_radar(skeletons.at(clouds.time_s + rig.offset_s))
    uncertain = calibration.covariance.at(joints) > MAX_JOINT_ERROR_M
    joints[uncertain] = np.nan
    joints = joints @ mount.room_from_sensor[:, :3].T
    has_skeleton = np.isfinite(joints[..., 0]).sum(axis=1) > 1
    point_filter = PointFilter(mount, feed.config.region)
    sequences: list[Sequence] = []
    stem = f"{manifest.subject[:30]}-{manifest.id[:8]}"
    for activity, rows in _segments(capture, clouds, np.flatnonzero(has_skeleton), rig.offset_s):
        info = SequenceInfo(
            name=f"{stem}-{len(sequences):03d}-{activity or 'free'}",
            subject=manifest.subject,
            activity=activity,
            period_s=round(clouds.period_s, 5),
            labels=f"model-labelled: skeletons from {manifest.pose_model} and RealSense depth"
            + "; activity from the capture's prompts" * (activity is not None),
            reach_m=REACH_M,
        )
        frames = []
        for row in rows:
            frame, number = clouds.frames[row], int(clouds.number[row])
            frames.append(dataset_frame(point_filter(frame)[0], mount, frame.time_s, number))
        sequences.append(Sequence.labelled(info, frames, joints[rows]))
    if not sequences:
        raise InputError(
            f"no {MIN_SEQUENCE_FRAMES} frames in a row have a skeleton that the calibration is "
            "sure of. Calibrate again, walking wherever this capture goes"
        )
    report = {
        "finished": manifest.finished,
        "time_offset_s": round(rig.offset_s, 4),
        "captured": manifest.counts,
        "camera": skeletons.counts,
        "radar": {
            "frames": len(has_skeleton),
            "frames_without_a_skeleton": int((~has_skeleton).sum()),
            "frames_labelled": sum(map(len, sequences)),
            "joints_where_the_calibration_is_unsure": int(uncertain.sum()),
        },
    }
    return Labelled(sequences, feed.source.sensor, report)


def _rig_for(
    capture: Capture,
    calibration: CameraCalibration,
    clouds: Clouds,
    skeletons: Skeletons,
    max_offset_s: float,
) -> Rig:
    own = capture.manifest.id == calibration.capture
    same_clock = own or (calibration.one_clock and capture.manifest.one_clock)
    rig = calibration.rig
    if calibration.time_offset_s is None or not same_clock:
        rig = fit_offset(clouds, skeletons, replace(rig, offset_s=0.0), max_offset_s)
    check_rig(clouds, skeletons, rig, calibration.covariance)
    return rig


def _check_mount(mount: Mount, calibration: CameraCalibration) -> None:
    """A model must be trained in the axes in which it will run, with z up and left on the left."""
    if mount.mirror != calibration.mirrored:
        raise InputError(
            f"the radar's axes are {'' if calibration.mirrored else 'not '}mirrored. Set "
            f"mount.mirror = {str(calibration.mirrored).lower()}, here and where the model will run"
        )
    if calibration.up is None:
        return
    rotation = mount.room_from_sensor[:, :3]
    if (lean_rad := _angle_from_up(rotation @ calibration.up)) > MAX_LEAN_RAD:
        mirror_only = mount.model_copy(update={"tilt_rad": 0, "roll_rad": 0, "yaw_rad": 0})
        x, y, z = mirror_only.room_from_sensor[:, :3] @ calibration.up
        raise InputError(
            f"with this mount, someone standing leans by {math.degrees(lean_rad):.0f} degrees. Set "
            f"mount.tilt_rad = {-math.atan2(y, math.hypot(x, z)):.2f} and mount.roll_rad = "
            f"{-math.atan2(x, z):.2f}, here and where the model will run"
        )


def _angle_from_up(direction: Floats) -> float:
    return math.atan2(math.hypot(direction[0], direction[1]), direction[2])


def _segments(
    capture: Capture, clouds: Clouds, has_skeleton: Ints, offset_s: float
) -> Iterator[tuple[str | None, Ints]]:
    """Each step's frames, split at long gaps and restarts. Steps are on the camera's clock."""
    time_s = clouds.time_s[has_skeleton] + offset_s
    for step in capture.manifest.steps:
        start_s = step.start_s
        if step.activity:
            start_s += min(REACTION_S, (step.end_s - step.start_s) / 4)
        rows = has_skeleton[(time_s >= start_s) & (time_s < step.end_s)]
        steps, spans_s = np.diff(clouds.number[rows]), np.diff(clouds.time_s[rows])
        paused = np.abs(spans_s - steps * clouds.period_s) > max(clouds.period_s, 0.1)
        long_gap = np.array([is_long_gap(step, clouds.period_s) for step in steps], bool)
        breaks = np.flatnonzero((steps < 1) | long_gap | paused) + 1
        for part in np.split(rows, breaks):
            if len(part) >= MIN_SEQUENCE_FRAMES:
                yield step.activity, part
