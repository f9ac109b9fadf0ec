"""`milliflow fit-flow`."""

import logging
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated

import tyro
from tyro.conf import OmitArgPrefixes, Positional

from milliflow.errors import InputError
from milliflow.files import atomic_file, refuse_existing
from milliflow_training.label_free.settings import FieldSettings, Method

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class FitFlow:
    """Fit scene flow or trajectories to point clouds, with no labels and no training."""

    clouds: Positional[tuple[Path, ...]]
    """Two or more .npy, .pcd, .ply, KITTI .bin or Argoverse .feather files, in order of time.
    They must be in metres."""
    out: Annotated[Path, tyro.conf.arg(metavar="FILE.npy")]
    """From two clouds, (N, 3): the flow of each point of the first, with ego motion.
    From T clouds, (T, N, 3): where each point of the first is in each."""
    method: Method = "rigid"
    """rigid is ours, and the fastest. The others are neural fields, as published."""
    picture: Annotated[Path | None, tyro.conf.arg(metavar="FILE.png")] = None
    """Also draw the result, seen from above."""
    force: bool = False
    """Replace existing files."""
    neural: OmitArgPrefixes[FieldSettings] = field(default_factory=FieldSettings)

    def run(self) -> None:
        import numpy as np

        from milliflow_training.label_free.fit import fit_trajectories
        from milliflow_training.label_free.inputs import check_count, checked, in_order
        from milliflow_training.lidar.clouds import read_cloud

        check_count(len(self.clouds))
        self._check_output(self.out, ".npy")
        if self.picture:
            from milliflow_training.label_free.picture import draw

            self._check_output(self.picture, ".png")
        if (paths := in_order(self.clouds)) != list(self.clouds):
            logger.info("Taking the clouds in order of number, from %s to %s", paths[0], paths[-1])
        clouds = checked([*map(read_cloud, paths)], [*map(str, paths)])
        if self.method == "rigid" and self.neural != FieldSettings():
            logger.warning("rigid runs on the CPU with every point, and ignores the neural options")
        logger.info("Fitting %s to %d points of %s", self.method, len(clouds[0]), paths[0])
        start = time.monotonic()
        positions = fit_trajectories(clouds, self.method, self.neural, progress=True)
        pair = len(clouds) == 2
        result = (positions[1] - positions[0]).astype(np.float32) if pair else positions
        with atomic_file(self.out) as file:
            np.save(file, result)
        kind, took_s = "flow" if pair else "positions", time.monotonic() - start
        logger.info("Wrote %s, %s, to %s after %.1f s", kind, result.shape, self.out, took_s)
        if self.picture:
            with atomic_file(self.picture) as file:
                draw(positions, clouds[-1]).savefig(file, format="png", dpi=130)

    def _check_output(self, path: Path, suffix: str) -> None:
        if path.suffix.lower() != suffix or path.is_dir():
            raise InputError(f"{path} must be a file whose name ends in {suffix}")
        if path.exists() and any(path.samefile(cloud) for cloud in self.clouds):
            raise InputError(f"{path} is one of the clouds. Choose another name for the result")
        refuse_existing(path, force=self.force)
