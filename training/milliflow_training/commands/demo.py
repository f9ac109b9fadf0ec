"""`milliflow demo`."""

import logging
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tyro.conf import arg

from milliflow.errors import InputError
from milliflow.files import refuse_existing
from milliflow_training.commands.simulate import check_range
from milliflow_training.motion.names import Motion

if TYPE_CHECKING:
    from milliflow_training.demo.playback import DemoFrame

logger = logging.getLogger(__name__)

_MAX_SWEEPS = 5000
_MAX_GIF_FRAMES = 1000  # A GIF is held in memory until it is whole.


@dataclass(frozen=True)
class Demo:
    """Run the whole chain on a simulated person. Needs no radar and no download."""

    motions: Annotated[tuple[Motion, ...], arg(metavar="NAME [NAME ...]")] = (
        "wave",
        "squat",
        "arm_swing",
        "bow",
        "walk",
    )
    """What the person does, in turn. `milliflow simulate --help` lists the motions."""
    seconds: float = 5.0
    """How long each motion lasts."""
    rate: Annotated[float, arg(metavar="HZ")] = 13.2
    """Sweeps a second, from 4 to 30."""
    seed: int = 5002
    """The person's number. The shipped model trained on numbers under 520."""
    model: Annotated[str, arg(metavar="NAME|FOLDER")] = "vayyar"
    """A shipped model or a bundle."""
    fast: bool = False
    """Do not slow down to the radar's own pace, as is otherwise done on a terminal."""
    save: Annotated[Path | None, arg(metavar="FILE.gif")] = None
    """Save an animation of the points and their flow. Needs the train extra."""
    force: bool = False
    """Replace an existing animation."""

    def run(self) -> None:
        from threadpoolctl import threadpool_limits

        from milliflow.pipeline import Pipeline
        from milliflow_training.demo.playback import play
        from milliflow_training.simulator.recording import SimulatedRecording

        self._check()
        if self.save is not None:  # Imported now, so that a missing extra is reported at once.
            from milliflow_training.demo.animation import save_animation
        with Pipeline.load(self.model) as pipeline, threadpool_limits(1):
            logger.info(
                "Simulated sweeps at %g Hz, %s model. The first run is slow to start.",
                self.rate,
                pipeline.bundle.manifest.name,
            )
            recording = SimulatedRecording.scripted(
                self.seed, self.motions, self.seconds, self.rate
            )
            frames = list(self._show(play(recording, pipeline)))
        if self.save is not None:
            save_animation(self.save, frames, -recording.mount.position_m[2])
            logger.info("Saved %s", self.save)

    def _check(self) -> None:
        check_range("--seconds", self.seconds, 1, 600)
        check_range("--rate", self.rate, 4, 30)
        check_range("--seed", self.seed, 0, 10**9)
        sweeps = len(self.motions) * round(self.seconds * self.rate)
        most = _MAX_SWEEPS if self.save is None else _MAX_GIF_FRAMES
        check_range("the number of sweeps (motions x seconds x rate)", sweeps, 1, most)
        if self.save is not None:
            if self.save.suffix.lower() != ".gif":
                raise InputError(f"--save writes a GIF, so give a name in .gif, not {self.save}")
            refuse_existing(self.save, force=self.force)

    def _show(self, frames: "Iterable[DemoFrame]") -> "Iterator[DemoFrame]":
        from rich.console import Console
        from rich.live import Live

        from milliflow_training.demo.summary import Summary

        console, summary, due = Console(), Summary(), 0.0
        with Live(console=console, auto_refresh=False, transient=True) as live:
            for frame in frames:
                summary.add(frame)
                if console.is_terminal:
                    live.update(summary.render(frame), refresh=True)
                if console.is_terminal and not self.fast:
                    time.sleep(max(due - time.monotonic(), 0))
                    due = time.monotonic() + (frame.result.dt_s or 0)
                yield frame
        console.print(summary.render())
