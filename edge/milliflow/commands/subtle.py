"""`milliflow subtle`."""

import logging
import sys
from collections import Counter
from collections.abc import Iterable
from contextlib import ExitStack
from dataclasses import dataclass
from importlib.metadata import entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tyro.conf import Positional, arg

from milliflow.config import EngineName, Precision
from milliflow.errors import InputError, MilliflowError
from milliflow.files import atomic_file

if TYPE_CHECKING:
    from milliflow.subtle import Verdict, Window

logger = logging.getLogger(__name__)

_MAX_PANELS = 12


@dataclass(frozen=True)
class Subtle:
    """Tell vehicles that creep from those that stand, in LiDAR scans (S'More).

    It writes one JSON line for each vehicle in each five scans in a row.
    """

    source: Annotated[Positional[Path], arg(metavar="SOURCE")]
    """A KITTI tracking folder, an Argoverse 2 log, or an .npz from `simulate --vehicles`."""
    sequence: Annotated[str | None, arg(metavar="NAME")] = None
    """Which sequence or log, in a folder of several."""
    out: Annotated[Path | None, arg(metavar="FILE.jsonl")] = None
    """By default, standard output."""
    picture: Annotated[Path | None, arg(metavar="FILE.png")] = None
    """Draw the first window of the first 12 vehicles, from above. It needs the train extra."""
    model: Annotated[str, arg(metavar="NAME|FOLDER")] = "subtle"
    """The shipped model, or a bundle."""
    engine: EngineName = "auto"
    """By default, TensorRT on a Jetson and ONNX Runtime elsewhere."""
    precision: Precision = "fp32"
    force: bool = False
    """Replace existing files."""

    def run(self) -> None:
        from milliflow.outputs.jsonl import encode_line
        from milliflow.outputs.output import check_target
        from milliflow.subtle import SubtleModel

        out = None if self.out == Path("-") else self.out
        for path, suffix in ((out, ".jsonl"), (self.picture, ".png")):
            if path is not None:
                if path.suffix.lower() != suffix:
                    raise InputError(f"{path} must be a {suffix} file")
                check_target(path, self.source, force=self.force)
        if self.picture is not None:
            from milliflow.subtle.picture import draw

        states: Counter[str] = Counter()
        shown: dict[str, tuple[Window, Verdict]] = {}
        with ExitStack() as stack:
            model = stack.enter_context(SubtleModel.load(self.model, self.engine, self.precision))
            if (sensor := model.bundle.manifest.sensor) != "lidar":
                raise InputError(f"{self.model} was trained for {sensor} radars, not for LiDAR")
            windows = self._windows()
            file = None if out is None else stack.enter_context(atomic_file(out))
            for window in windows:
                verdict = model.judge(window)
                line = encode_line(verdict.as_json(window))
                if file is None:
                    sys.stdout.write(line.decode())
                else:
                    file.write(line)
                states[verdict.state] += 1
                if len(shown) < _MAX_PANELS and verdict.basis == "network":
                    shown.setdefault(window.track, (window, verdict))
            if not states:
                raise InputError(f"no vehicle of {self.source} has a box in five scans in a row")
        counts = (states[state] for state in ("static", "moving", "unknown"))
        logger.info("%d static, %d moving, and %d with too few points to tell", *counts)
        if self.picture is not None:
            with atomic_file(self.picture) as file:
                draw(list(shown.values())).savefig(file, format="png")

    def _windows(self) -> "Iterable[Window]":
        from milliflow.subtle.store import read_windows

        if not self.source.is_dir():
            if self.sequence is not None:
                raise InputError("--sequence chooses among a folder's sequences. Give a folder")
            return read_windows(self.source)[1]
        # The datasets' readers live with training, which the runtime does not import.
        for reader in entry_points(group="milliflow.readers", name="drive"):
            windows: Iterable[Window] = reader.load()(self.source, self.sequence)
            return windows
        raise MilliflowError("the reader of LiDAR folders is missing. Install milliflow again")
