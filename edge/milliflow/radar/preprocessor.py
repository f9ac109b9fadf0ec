"""The chain from one sweep to its points (milliFlow, appendices A.1 and B.2)."""

import itertools
import logging

import numpy as np

from milliflow.arrays import Floats
from milliflow.config import Config
from milliflow.config.radar import RadarSettings
from milliflow.frames import Frame, Sweep, SweepLayout
from milliflow.radar.calibration import read_correction
from milliflow.radar.clutter import ClutterFilter
from milliflow.radar.detection import Detector
from milliflow.radar.grid import Grid, check_depth
from milliflow.radar.layout import check_layout, check_samples, unambiguous_range_m
from milliflow.radar.transform import Transform

logger = logging.getLogger(__name__)

_SPANS = ("x_m", "y_m", "z_m")


class Preprocessor:
    """Turns a stream's sweeps into frames, in order.

    Points are in the sensor's axes, strongest first. Intensity is in decibels above the noise.
    """

    def __init__(self, layout: SweepLayout, settings: RadarSettings) -> None:
        check_layout(layout)
        self.layout = layout
        self.settings = settings
        self.grid = Grid.fit(layout, settings)
        self.transform = Transform(self.grid, *read_correction(settings, layout))
        self.clutter = ClutterFilter(self.grid.shape, settings)
        self.detector = Detector(self.grid, settings)
        self._low, self._high = np.array(settings.box_m).T
        self._warned = False

    @classmethod
    def from_config(cls, layout: SweepLayout, config: Config) -> "Preprocessor":
        """Search the room that `[region]` describes, except where `[radar]` gives its own box."""
        settings, region = config.radar, config.region
        room = (region.x_m, region.y_m, region.z_m)
        if any(room):
            rotation, translation = np.split(config.mount.room_from_sensor, [3], axis=1)
            default_box = _bounds(_corners(np.array(settings.box_m)) @ rotation.T + translation.T)
            wanted = np.array([span or rest for span, rest in zip(room, default_box, strict=True)])
            box = _bounds((_corners(wanted) - translation.T) @ rotation).round(9)
            check_layout(layout)
            ahead = int(np.abs(rotation[:, 1]).argmax())
            if room[ahead] and settings.y_m is None:
                ends = (wanted[ahead] - translation[ahead]) * np.sign(rotation[ahead, 1])
                check_depth(layout, ends.max(), f"region.{_SPANS[ahead]}")
            # Any further depth comes from the default box, or from the corners of a turned one.
            box[1, 1] = min(box[1, 1], unambiguous_range_m(layout))
            update = {
                name: tuple(span.tolist())
                for name, span, old in zip(_SPANS, box, settings.box_m, strict=True)
                if getattr(settings, name) is None and tuple(span) != old
            }
            settings = settings.model_copy(update=update)
        return cls(layout, settings)

    @property
    def heat_map(self) -> Floats:
        """The power in each cell of `grid` after clutter removal. The next sweep overwrites it."""
        return self.clutter.power

    def reset(self) -> None:
        """Forget the background."""
        self.transform.reset()
        self.clutter.reset()

    def process(self, sweep: Sweep) -> Frame:
        """The sweep's points. A mostly invalid sweep, or one that sets the background, has none."""
        check_samples(sweep.iq.shape, sweep.iq.dtype, self.layout)
        if self.transform.load(sweep.iq, admit=not self.clutter.fixed):
            if self.transform.admitted:
                self.clutter.restart_mean()
            self.transform.ranges()
            self.transform.angles(self.clutter.cells)
            if self.clutter.apply():
                found = self.detector.detect(self.heat_map, self.clutter.noise, self.transform.lost)
                xyz, intensity = self.points(found)
                return Frame(
                    sweep.time_s,
                    xyz,
                    intensity,
                    number=sweep.number,
                    clock_offset_s=sweep.clock_offset_s,
                )
        elif not self._warned:
            self._warned = True
            logger.warning("A sweep is mostly NaN, infinite or zero. Such sweeps give no points")
        return Frame(
            sweep.time_s,
            np.empty((0, 3)),
            np.empty(0),
            number=sweep.number,
            clock_offset_s=sweep.clock_offset_s,
        )

    def points(self, found: Floats) -> tuple[Floats, Floats]:
        """The positions and intensities of the detections that pass the paper's two filters."""
        xyz, power = self.grid.positions(found), found[:, 3]
        inside = ((xyz >= self._low) & (xyz <= self._high)).all(axis=1)
        least = self.settings.min_intensity**2 * power[inside].max(initial=0)
        kept = np.flatnonzero(inside & (power >= least))
        kept = kept[np.argsort(-power[kept], kind="stable")[: self.settings.max_points]]
        return xyz[kept], 10 * np.log10(power[kept].astype(np.float64) / self.clutter.noise)


def _corners(box: Floats) -> Floats:
    return np.array(list(itertools.product(*box)))


def _bounds(points: Floats) -> Floats:
    return np.column_stack([points.min(axis=0), points.max(axis=0)])
