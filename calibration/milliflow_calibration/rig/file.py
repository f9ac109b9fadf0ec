"""A camera calibration as it is stored."""

import math
from pathlib import Path
from typing import Annotated, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, model_validator

from milliflow.radar.calibration import read_versioned
from milliflow.schema import Strict, validate
from milliflow_calibration.capture.store import Manifest
from milliflow_calibration.rig.geometry import Covariance, Fit, Rig
from milliflow_calibration.stored import write_toml

FORMAT_VERSION = 1

_Vector = tuple[float, float, float]
_Six = Annotated[list[float], Field(min_length=6, max_length=6)]
_MIRROR = np.array([[-1.0], [1.0], [1.0]])


class Uncertainty(Strict):
    """Root-mean-square errors, and the covariance from which the first three are derived."""

    rotation_rad: NonNegativeFloat
    translation_m: NonNegativeFloat
    at_body_m: NonNegativeFloat
    time_offset_s: NonNegativeFloat | None = None
    pivot_m: _Vector
    covariance: Annotated[list[_Six], Field(min_length=6, max_length=6)]


class CameraCalibration(Strict):
    """A camera's point is rotated, has its x negated if `mirrored`, and is then translated."""

    format_version: int = FORMAT_VERSION
    kind: Literal["camera"] = "camera"
    capture: str
    """The id of the capture that it came from."""
    camera_serial: str | None = None
    one_clock: bool
    """Whether the time offset holds for other live captures."""
    rotation: tuple[_Vector, _Vector, _Vector]
    mirrored: bool
    translation_m: _Vector
    time_offset_s: Annotated[float, Field(ge=-100, le=100)] | None = None
    """How much later than the radar the camera stamps the same moment."""
    up: _Vector | None = None
    """The direction of the person's spine, in the radar's axes."""
    residual_m: NonNegativeFloat
    uncertainty: Uncertainty

    @model_validator(mode="after")
    def _is_a_rotation(self) -> "CameraCalibration":
        matrix = np.array(self.rotation)
        if np.abs(matrix @ matrix.T - np.eye(3)).max() > 1e-3 or np.linalg.det(matrix) < 0:
            raise ValueError("rotation must be a rotation matrix")
        return self

    @classmethod
    def of(cls, fit: Fit, capture: Manifest) -> "CameraCalibration":
        rig, covariance = fit.rig, fit.covariance
        return cls(
            capture=capture.id,
            camera_serial=capture.camera_serial,
            one_clock=capture.one_clock,
            rotation=(rig.matrix * (_MIRROR if rig.mirrored else 1)).round(7).tolist(),
            mirrored=rig.mirrored,
            translation_m=rig.translation_m.round(4).tolist(),
            time_offset_s=None if fit.offset_error_s is None else round(rig.offset_s, 4),
            up=None if fit.up is None else fit.up.round(4).tolist(),
            residual_m=round(fit.residual_m, 4),
            uncertainty=Uncertainty(
                rotation_rad=round(covariance.rotation_rad, 5),
                translation_m=round(float(covariance.at(rig.translation_m)), 4),
                at_body_m=round(fit.body_error_m, 4),
                time_offset_s=fit.offset_error_s and round(fit.offset_error_s, 4),
                pivot_m=covariance.pivot_m.round(4).tolist(),
                covariance=covariance.matrix.tolist(),
            ),
        )

    @classmethod
    def read(cls, path: Path) -> "CameraCalibration":
        return validate(cls, read_versioned(path, "camera", FORMAT_VERSION), f"{path} is damaged")

    def write(self, path: Path) -> None:
        comment = "Where the camera is, in the radar's axes. Give it to `milliflow label --rig`."
        write_toml(path, comment, self.model_dump(exclude_none=True))

    @property
    def rig(self) -> Rig:
        matrix = np.array(self.rotation) * (_MIRROR if self.mirrored else 1)
        return Rig(matrix, np.array(self.translation_m), self.time_offset_s or 0.0)

    @property
    def covariance(self) -> Covariance:
        return Covariance(np.array(self.uncertainty.covariance), np.array(self.uncertainty.pivot_m))

    def summary(self) -> list[str]:
        errors, (x, y, z) = self.uncertainty, self.translation_m
        angle_rad = Rig(np.array(self.rotation), np.zeros(3)).angle_to(Rig(np.eye(3), np.zeros(3)))
        angle, angle_error = math.degrees(angle_rad), math.degrees(errors.rotation_rad)
        offset = "unknown, so `label` finds it in each capture"
        if self.time_offset_s is not None:
            offset = (
                f"{self.time_offset_s * 1e3:.0f} +/- {(errors.time_offset_s or 0) * 1e3:.0f} ms"
            )
        return [
            f"rotation     {angle:.1f} +/- {angle_error:.1f} degrees",
            f"translation  ({x:.3f}, {y:.3f}, {z:.3f}) +/- {errors.translation_m:.3f} m",
            f"time offset  {offset}",
            f"mirrored     {'yes: set mount.mirror = true' if self.mirrored else 'no'}",
            f"residual     {self.residual_m * 100:.1f} cm",
            f"at the body  +/- {errors.at_body_m * 100:.1f} cm",
        ]
