"""`milliflow label`."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from tyro.conf import Positional, arg

from milliflow.commands.options import ConfigOptions
from milliflow.errors import InputError
from milliflow.files import refuse_existing
from milliflow_training.commands.simulate import check_range

if TYPE_CHECKING:
    from milliflow_calibration.labelling import Labelled
    from milliflow_training.datasets.sequence import Sequence

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Label(ConfigOptions):
    """Turn captures, or radar recordings alone, into a model-labelled dataset."""

    sources: Annotated[Positional[tuple[Path, ...]], arg(metavar="CAPTURE ...")]
    """Folders from `milliflow capture`. For mbnsf, any radar recordings too."""
    out: Annotated[Path, arg(metavar="DATASET")]
    """The dataset's folder."""
    method: Literal["camera", "mbnsf"] = "camera"
    """camera uses a capture's skeletons. mbnsf fits flow to the radar's points, with no camera."""
    rig: Annotated[Path | None, arg(metavar="TOML")] = None
    """The camera's calibration, from `milliflow calibrate camera`."""
    sensor: Literal["ti", "vayyar"] | None = None
    """The kind of radar, where its file does not say. By default, ti."""
    max_offset: Annotated[float, arg(metavar="SECONDS")] = 1.0
    """How far apart a capture's two recordings may have started."""
    force: bool = False
    """Replace an existing dataset."""

    def run(self) -> None:
        if not self.sources:
            raise InputError("name at least one capture to label")
        refuse_existing(self.out, force=self.force)
        {"camera": self._from_camera, "mbnsf": self._from_radar}[self.method]()

    def _from_radar(self) -> None:
        from milliflow_calibration.capture.store import RADAR
        from milliflow_training.label_free.recordings import label_recordings

        if self.rig is not None:
            raise InputError("--method mbnsf uses no camera. Leave out --rig, or --method")
        paths = [path / RADAR if (path / RADAR).is_file() else path for path in self.sources]
        label_recordings(paths, self.out, self.settings(), self.sensor, force=self.force)
        logger.info("Wrote %s", self.out)

    def _from_camera(self) -> None:
        from milliflow_calibration.quality import PREVIEW, REPORT, write_quality
        from milliflow_training.datasets.store import About, write_dataset

        captures, reports = self._label_captures(), dict[str, Any]()
        first = next(captures)

        def sequences() -> "Iterator[Sequence]":
            for folder, labelled in itertools.chain([first], captures):
                if labelled.sensor != first[1].sensor:
                    raise InputError(f"{folder} and {first[0]} are of different kinds of radar")
                reports[str(folder)] = labelled.report
                yield from labelled.sequences

        about = About(
            name=self.out.resolve().name,
            sensor=first[1].sensor or self.sensor or "ti",
            simulated=False,
            credit="Your own captures, model-labelled from a camera",
        )
        dataset = write_dataset(self.out, about, sequences(), force=self.force)
        rows = write_quality(dataset, reports)
        width = max(len(row["name"]) for row in rows)
        print(f"{'':{width}}  frames  joints known  points with flow  to bone")
        for row in rows:
            distance = f"{row['point_to_bone_m'] * 100:.1f} cm" if row["point_to_bone_m"] else "-"
            print(
                f"{row['name']:{width}}  {row['frames']:6}  {row['joints_known']:12.0%}  "
                f"{row['points_with_flow']:16.0%}  {distance:>7}"
            )
        logger.info("Look at %s and %s", self.out / PREVIEW, self.out / REPORT)
        logger.info("Wrote %s. Fine-tune on it with `milliflow train --from`", self.out)

    def _label_captures(self) -> "Iterator[tuple[Path, Labelled]]":
        from milliflow_calibration.capture.store import Capture
        from milliflow_calibration.labelling import label_capture
        from milliflow_calibration.rig.file import CameraCalibration

        check_range("--max-offset", self.max_offset, 0.2, 30)
        if self.rig is None:
            raise InputError(
                "give --rig FILE.toml, which `milliflow calibrate camera` writes. With no camera, "
                "use --method mbnsf"
            )
        calibration, config = CameraCalibration.read(self.rig), self.settings()
        captures = [Capture.open(folder) for folder in self.sources]
        if len({capture.manifest.id for capture in captures}) < len(captures):
            raise InputError("the same capture is named twice")
        for capture in captures:
            try:
                labelled = label_capture(capture, calibration, config, self.max_offset)
            except InputError as error:
                raise InputError(f"cannot label {capture.folder}: {error}") from None
            counts = labelled.report["camera"] | labelled.report["radar"]
            phrases = (
                f"{n} {name.replace('_', ' ')}"
                for name, n in counts.items()
                if n and name != "frames"
            )
            logger.info("%s: %s", capture.folder, ", ".join(phrases))
            yield capture.folder, labelled
