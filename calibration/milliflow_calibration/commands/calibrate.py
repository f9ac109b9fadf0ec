"""`milliflow calibrate`."""

import logging
import math
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tyro.conf import OmitArgPrefixes, OmitSubcommandPrefixes, Positional, arg

from milliflow.commands.options import ConfigOptions
from milliflow.commands.setup import WalkOptions
from milliflow.errors import InputError
from milliflow.files import refuse_existing
from milliflow_training.commands.simulate import check_range

if TYPE_CHECKING:
    from milliflow.config import Mount as MountSettings
    from milliflow_calibration.channels import MeanSweep

logger = logging.getLogger(__name__)

_WEAK_ROTATION_RAD = math.radians(2)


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
class Mount(_OutputOptions, WalkOptions):
    """The radar's height and tilt, as `milliflow setup` finds them, in a file of their own."""

    source: Annotated[Positional[str], arg(metavar="SOURCE")]
    """A file, a live radar or a capture's folder. The first 20,000 frames are used."""

    def run(self) -> None:
        from milliflow.room.floor import MISMATCH_M
        from milliflow.setup.mount import ESTIMATED_HEIGHT, TILT_ERROR_DEG, learn_mount
        from milliflow_calibration.capture.store import MANIFEST, RADAR
        from milliflow_calibration.stored import write_toml

        measured = self.measured()
        self._check_out()
        is_capture = (Path(self.source) / MANIFEST).is_file()
        source = Path(self.source, RADAR) if is_capture else self.source
        # The file is to hold the user's own mount, with no turn or shift from a sample .cfg.
        settings = replace(self, set=[*self.set, "sensor.ti.placement=false"]).settings()
        learnt = learn_mount(self.watch(source, settings)[0], measured.person_height_m)
        mount, estimated = measured.over(learnt), self.height is None
        values = mount.model_dump(mode="json", exclude_defaults=True) | {"tilt_rad": mount.tilt_rad}
        comment = "Give this file to --config, or copy it into your settings."
        write_toml(self.out, comment + f"\n# {ESTIMATED_HEIGHT}" * estimated, {"mount": values})
        print(f"height  {mount.position_m[2]:.2f} m, {'estimated' if estimated else 'as given'}")
        origin = f"estimated to within {TILT_ERROR_DEG}" if self.tilt is None else "as given"
        print(f"tilt    {math.degrees(mount.tilt_rad):.1f} degrees downwards, {origin}")
        if estimated:
            logger.warning(ESTIMATED_HEIGHT)
        elif abs(learnt.position_m[2] - mount.position_m[2]) > MISMATCH_M:
            logger.warning("The walk suggests %.1f m. Check --height", learnt.position_m[2])
        logger.info("Wrote %s. Use it with --config %s", self.out, self.out)


@dataclass(frozen=True)
class Calibrate:
    """Calibrate the radar's channels, the camera beside it, or its mount."""

    what: OmitSubcommandPrefixes[OmitArgPrefixes[Radar | Camera | Mount]]

    def run(self) -> None:
        self.what.run()
