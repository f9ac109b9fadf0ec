"""The rig, from a corner reflector that stood at several places."""

import itertools
from collections.abc import Iterable, Iterator
from contextlib import closing

import numpy as np
from scipy.spatial import KDTree

from milliflow.arrays import Floats
from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.frames import Fault, Frame, Sweep
from milliflow.preprocess.sweeps import Framer
from milliflow.streams import Feed
from milliflow_calibration.capture.store import RADAR, Capture
from milliflow_calibration.channels import MeanSweep
from milliflow_calibration.rig.geometry import Covariance, Fit, Rig, point_jacobian, procrustes

MIN_PLACES = 5
AGREE_M = 0.12

_LEAST_ERROR_M = 0.01
_MAX_ROTATION_ERROR_RAD = np.radians(3)
_MAX_TRIPLES = 2000
_SAME_M = 0.15
_REMEDY = "Use at least five places: near and far, left and right, high and low"


def reflector_positions(capture: Capture, config: Config) -> tuple[Floats, Floats]:
    """Where both sensors found the reflector: (places, 3) for the camera, then for the radar."""
    steps, pairs = capture.manifest.steps, []

    def step_of(reading: Frame | Sweep) -> int | None:
        time_s = reading.time_s or 0.0
        return next((i for i, s in enumerate(steps) if s.start_s <= time_s < s.end_s), None)

    with closing(Feed(capture.folder / RADAR, config)) as feed:
        readings = (item for item in feed if item is not None and not isinstance(item, Fault))
        empty: list[Frame | Sweep] = []
        for index, group in itertools.groupby(readings, step_of):
            if index == 0:
                empty = _first_readings(group)
            elif index and empty and (camera_xyz := steps[index].reflector_m):
                radar_xyz = _new_echo(empty, _first_readings(group), feed.config)
                pairs += [] if radar_xyz is None else [(np.array(camera_xyz), radar_xyz)]
    camera, radar = np.reshape(pairs, (-1, 2, 3)).swapaxes(0, 1)
    return camera, radar


def fit_places(camera: Floats, radar: Floats) -> Fit:
    """A place at which a sensor took something else for the reflector is left out."""
    if len(camera) < MIN_PLACES:
        raise InputError(
            f"both sensors found the reflector at only {len(camera)} places. {_REMEDY}. Put it "
            "on top of a thin stand, and turn off the radar's own removal of static clutter"
        )
    (rig, residuals), (_, other_residuals) = sorted(
        (_ransac(camera, radar, mirrored) for mirrored in (False, True)),
        key=lambda found: _cost(found[1]),
    )
    inliers = residuals < AGREE_M
    if inliers.sum() < max(MIN_PLACES, len(inliers) / 2):
        raise InputError(
            f"the sensors agree on only {inliers.sum()} of {len(inliers)} places. Keep the "
            "reflector aimed at the radar and yourself out of view, and capture again"
        )
    variance = max((residuals[inliers] ** 2).sum() / (3 * inliers.sum() - 6), _LEAST_ERROR_M**2)
    pivot_m = radar[inliers].mean(axis=0)
    jacobian = point_jacobian(radar[inliers] - pivot_m).reshape(-1, 6)
    covariance = Covariance(
        variance * np.linalg.inv(jacobian.T @ jacobian + 1e-9 * np.eye(6)), pivot_m
    )
    if covariance.rotation_rad > _MAX_ROTATION_ERROR_RAD:
        raise InputError(f"the places lie too near one line to fix the rotation. {_REMEDY}")
    if _cost(other_residuals) - _cost(residuals) < min(25 * variance, AGREE_M**2):
        raise InputError(
            f"the places lie in one plane, which looks the same in a mirror. {_REMEDY}"
        )
    residual_m, body_error_m = (
        float(np.median(residuals)),
        float(covariance.at(radar[inliers]).max()),
    )
    return Fit(rig, covariance, None, residual_m, body_error_m)


def _cost(residuals: Floats) -> float:
    return float((np.minimum(residuals, AGREE_M) ** 2).sum())


def _ransac(camera: Floats, radar: Floats, mirrored: bool) -> tuple[Rig, Floats]:
    def fitted(weight: Floats) -> tuple[Rig, Floats]:
        rig = procrustes(camera, radar, weight + 1e-9, mirrored=mirrored)
        return rig, np.linalg.norm(rig.to_radar(camera) - radar, axis=1)

    triples = list(itertools.combinations(range(len(camera)), 3))
    chosen = np.eye(len(camera))[triples[:: len(triples) // _MAX_TRIPLES + 1]].sum(axis=1)
    best = min(map(fitted, chosen), key=lambda found: _cost(found[1]))
    for _ in range(3):
        best = fitted((best[1] < AGREE_M).astype(float))
    return best


def _first_readings(readings: Iterable[Frame | Sweep]) -> list[Frame | Sweep]:
    return list(itertools.islice(readings, 100))


def _new_echo(
    empty: list[Frame | Sweep], scene: list[Frame | Sweep], config: Config
) -> Floats | None:
    """The strongest steady echo that the empty scene lacks."""
    if isinstance(scene[0], Sweep):
        echo = MeanSweep.of(scene, "the capture").minus(MeanSweep.of(empty, "the capture"))
        radar = config.radar.model_copy(update={"clutter": "off"})
        to_frame = Framer(config.model_copy(update={"radar": radar}))
        xyz = to_frame(Sweep(None, echo.iq, echo.layout)).xyz
        return xyz[0].astype(float) if len(xyz) else None
    (before, _), (xyz, strength) = (
        np.hsplit(np.vstack(list(_rows(part))), [3]) for part in (empty, scene)
    )
    now, then = (
        np.asarray(KDTree(other).query_ball_point(xyz, _SAME_M, return_length=True)) / len(frames)
        for other, frames in ((xyz, scene), (before, empty))
    )
    new = np.flatnonzero((now > 0.5) & (then < 0.1))
    if not len(new):
        return None
    best = xyz[max(new, key=lambda index: (strength[index, 0], now[index]))]
    return np.asarray(np.median(xyz[np.linalg.norm(xyz - best, axis=1) < _SAME_M], axis=0))


def _rows(frames: list[Frame | Sweep]) -> Iterator[Floats]:
    """Each frame's finite points with their intensities."""
    yield np.empty((0, 4))
    for frame in frames:
        if isinstance(frame, Frame):
            strength = np.zeros(len(frame.xyz)) if frame.intensity is None else frame.intensity
            rows = np.column_stack([frame.xyz, strength])
            yield rows[np.isfinite(rows).all(axis=1)]
