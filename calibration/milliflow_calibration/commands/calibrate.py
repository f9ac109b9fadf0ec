"""`milliflow calibrate`."""

import itertools
import logging
import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tyro.conf import OmitArgPrefixes, OmitSubcommandPrefixes, Positional, arg

from milliflow.commands.options import ConfigOptions
from milliflow.commands.running import stop_on_signals
from milliflow.errors import InputError
from milliflow.files import refuse_existing
from milliflow_training.commands.simulate import check_range

if TYPE_CHECKING:
    from milliflow.config import Mount as MountSettings
    from milliflow.frames import Reading
    from milliflow.streams import Feed
    from milliflow_calibration.channels import MeanSweep

logger = logging.getLogger(__name__)

_WEAK_ROTATION_RAD = math.radians(2)
_ESTIMATED = "The height is an estimate, and may be 25 cm off. Measure it, and give --height."
_MAX_FRAMES = 20_000


@dataclass(frozen=True, kw_only=True)
class _OutputOptions(ConfigOptions):
    out: Annotated[Path, arg(metavar="FILE.toml")]
    """The file to write."""
    force: bool = False
    """Replace an existing file."""

    def _check_out(self) -> None:
        if self.out.suffix.lower() != ".toml" or self.out.is_dir():
            raise InputError(f"--out must name a .toml file, not {self.out}")
        if self.config is not None and self.config.resolve() == self.out.resolve():
            raise InputError("--out would replace all the settings in --config. Name another file")
        refuse_existing(self.out, force=self.force)


@dataclass(frozen=True)
class Radar(_OutputOptions):
    """Channel gains, range offset and dead channels, from one reflector at a known place."""

    sweeps: Annotated[Positional[str], arg(metavar="SWEEPS")]
    """Raw sweeps of the reflector: a file or a live radar. The first 100 are used."""
    reflector: Annotated[tuple[float, float, float], arg(metavar="X Y Z")]
    """Its corner, in metres to the right of, in front of and above the middle of the board."""
    empty: Annotated[str | None, arg(metavar="SWEEPS")] = None
    """A recording of the same room without the reflector."""

    def run(self) -> None:
        import numpy as np

        from milliflow_calibration.channels import calibrate_channels, describe_dead
        from milliflow_calibration.stored import write_toml

        self._check_out()
        empty = None if self.empty is None else self._average(self.empty)[0]
        scene, mount = self._average(self.sweeps)
        board = mount.model_copy(update={"tilt_rad": 0.0, "yaw_rad": 0.0}).room_from_sensor[:, :3]
        found = calibrate_channels(scene, empty, (np.array(self.reflector) @ board).round(9))
        write_toml(self.out, "Give this file to --calibration.", found.model_dump())
        gains = np.array(found.gain)
        print(f"range offset   {found.range_offset_m * 100:.1f} cm")
        print(f"signal         {found.signal_to_noise_db:.0f} dB above the noise")
        print(f"gain spread    {np.std(20 * np.log10(gains[gains > 0])):.1f} dB")
        print(f"dead channels  {describe_dead(found)}")
        logger.info("Wrote %s. Use it with --calibration %s", self.out, self.out)

    def _average(self, source: str) -> "tuple[MeanSweep, MountSettings]":
        from milliflow.streams import Feed
        from milliflow_calibration.channels import MeanSweep

        with closing(Feed(source, self.settings())) as feed:
            return MeanSweep.of(feed, source), feed.config.mount


@dataclass(frozen=True)
class Camera(_OutputOptions):
    """The camera's rotation, translation and time offset, from a person or a reflector."""

    capture: Annotated[Positional[Path], arg(metavar="CAPTURE")]
    """A folder from `milliflow capture`."""
    max_offset: Annotated[float, arg(metavar="SECONDS")] = 1.0
    """How far apart the two sensors' times may be."""

    def run(self) -> None:
        from milliflow_calibration.capture.store import Capture
        from milliflow_calibration.rig.file import CameraCalibration
        from milliflow_calibration.rig.overlay import calibrate_and_draw

        check_range("--max-offset", self.max_offset, 0.2, 30)
        self._check_out()
        overlay = self.out.with_suffix(".png")
        refuse_existing(overlay, force=self.force)
        capture = Capture.open(self.capture)
        fit = calibrate_and_draw(capture, self.settings(), self.max_offset, overlay)
        found = CameraCalibration.of(fit, capture.manifest)
        found.write(self.out)
        print("\n".join(found.summary()))
        if fit.covariance.rotation_rad > _WEAK_ROTATION_RAD:
            logger.warning(
                "The rotation is only weakly fixed, so this holds near where the person was, and "
                "`label` masks joints far from there. For the whole room, capture a walk about it"
            )
        logger.info("Wrote %s. Look at %s", self.out, overlay)


@dataclass(frozen=True)
class Mount(_OutputOptions):
    """The radar's height and tilt, from one person walking about, as a settings file."""

    source: Annotated[Positional[str], arg(metavar="SOURCE")]
    """A file, a live radar or a capture's folder. The first 20,000 frames are used."""
    height: Annotated[float | None, arg(metavar="METRES")] = None
    """From the floor to the middle of the antennas, by tape. Only a Vayyar radar can do without."""
    person_height: Annotated[float | None, arg(metavar="METRES")] = None
    """The walker's height with shoes, which helps a little without --height."""
    seconds: float = 60.0
    """How long to watch a live radar."""

    def run(self) -> None:
        from milliflow.preprocess.sweeps import to_frames
        from milliflow.streams import Feed
        from milliflow_calibration.capture.store import MANIFEST, RADAR
        from milliflow_calibration.clouds import Clouds
        from milliflow_calibration.mount import check_measurable, fit_mount, with_wide_search
        from milliflow_calibration.stored import write_toml

        check_range("--seconds", self.seconds, 10, 600)
        if self.height is not None:
            check_range("--height", self.height, 0.1, 4)
        if self.person_height is not None:
            check_range("--person-height", self.person_height, 1, 2.3)
        self._check_out()
        is_capture = (Path(self.source) / MANIFEST).is_file()
        source = Path(self.source, RADAR) if is_capture else self.source
        # A .cfg's box would crop the walk by the very mount that is being measured.
        settings = replace(self, set=[*self.set, "sensor.ti.placement=false"]).settings()
        with closing(Feed(source, settings)) as feed, stop_on_signals(feed.stop):
            config = feed.config
            if feed.source.sensor is not None:  # A bridge tells only with its first frame.
                check_measurable(self.height, imaging=feed.source.sensor == "vayyar")
            clouds = Clouds.of(to_frames(self._walk(feed), with_wide_search(config)), config)
            if feed.stopped and not feed.live:
                raise KeyboardInterrupt
        imaging = feed.source.sensor == "vayyar"
        found = fit_mount(
            clouds, config.mount, self.person_height, imaging=imaging, height_m=self.height
        )
        values = {"mount": found.mount.model_dump(mode="json", exclude_defaults=True)}
        comment = "Give this file to --config, or copy it into your settings."
        estimated = self.height is None
        write_toml(self.out, f"{comment}\n# {_ESTIMATED}" if estimated else comment, values)
        tilt, tilt_error = math.degrees(found.mount.tilt_rad), math.degrees(found.tilt_error_rad)
        origin = f"+/- {found.height_error_m:.2f} m, estimated" if estimated else "m, as given"
        print(f"height  {found.mount.position_m[2]:.2f} {origin}")
        print(f"tilt    {tilt:.1f} +/- {tilt_error:.1f} degrees downwards")
        if imaging:
            print(f"walker  {found.stature_m:.2f} m tall")
        if estimated:
            logger.warning(_ESTIMATED)
        logger.info("Wrote %s. Use it with --config %s", self.out, self.out)

    def _walk(self, feed: "Feed") -> "Iterator[Reading | None]":
        from milliflow.sensors.source import timed

        if not feed.live:
            rate_hz = feed.config.rate_hz
            readings = timed(feed, 1 / (rate_hz or 10), always=rate_hz is not None)
            return itertools.islice(readings, _MAX_FRAMES)
        logger.info("Walk about for %.0f s, towards the radar and away from it", self.seconds)
        end_s = time.monotonic() + self.seconds
        return itertools.takewhile(lambda _: time.monotonic() < end_s, feed)


@dataclass(frozen=True)
class Calibrate:
    """Calibrate the radar's channels, the camera beside it, or its mount."""

    what: OmitSubcommandPrefixes[OmitArgPrefixes[Radar | Camera | Mount]]

    def run(self) -> None:
        self.what.run()
