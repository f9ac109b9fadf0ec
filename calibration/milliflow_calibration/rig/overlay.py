"""Calibrating a capture, whichever kind it is, and drawing the result."""

from pathlib import Path

import numpy as np

from milliflow.config import Config
from milliflow_calibration import pictures
from milliflow_calibration.capture.store import RADAR, Capture
from milliflow_calibration.clouds import Clouds
from milliflow_calibration.rig.geometry import Fit
from milliflow_calibration.rig.person import fit_person
from milliflow_calibration.rig.reflector import fit_places, reflector_positions
from milliflow_calibration.skeletons import Skeletons
from milliflow_training.labels import label_points
from milliflow_training.simulator.writing import REACH_M


def calibrate_and_draw(capture: Capture, config: Config, max_offset_s: float, overlay: Path) -> Fit:
    if capture.manifest.steps[0].kind == "empty":
        camera, radar = reflector_positions(capture, config)
        fit = fit_places(camera, radar)
        pictures.draw_places(overlay, "The reflector's places", fit.rig.to_radar(camera), radar)
        return fit
    skeletons = Skeletons.filtered(capture.views())
    clouds, _ = Clouds.read(capture.folder / RADAR, config)
    fit = fit_person(clouds, skeletons, max_offset_s)
    joints = fit.rig.to_radar(skeletons.at(clouds.time_s + fit.rig.offset_s))
    known = np.isfinite(joints[..., 0]).sum(axis=1)
    moments = []
    for stretch in np.array_split(np.flatnonzero(known), pictures.MOMENTS):
        index = stretch[known[stretch].argmax()]
        xyz, body = clouds.frames[index].xyz, joints[index : index + 1].astype(np.float32)
        part = label_points(xyz, np.array([0, len(xyz)]), body, body, reach_m=REACH_M).part
        moments.append(pictures.Moment(f"{clouds.time_s[index]:.1f} s", xyz, part, body[0]))
    pictures.draw_moments(overlay, "The camera's skeleton over the radar's points", moments)
    return fit
