"""`milliflow capture`."""

import logging
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tyro.conf import Positional, arg

from milliflow.commands.options import ConfigOptions
from milliflow.commands.running import INTERRUPTED, stop_on_signals
from milliflow.errors import InputError
from milliflow.files import sha256
from milliflow.schema import validate
from milliflow_training.commands.simulate import check_range

if TYPE_CHECKING:
    from milliflow_calibration.capture.script import Step

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Capture(ConfigOptions):
    """Record a radar beside a RealSense, with prompts. It keeps keypoints and no images.

    With neither --activities nor --reflector, it asks for the minute of walking that
    `calibrate camera` needs.
    """

    source: Annotated[Positional[str], arg(metavar="SOURCE")]
    """The radar: a live sensor or a file."""
    out: Annotated[Positional[Path], arg(metavar="FOLDER")]
    """A new folder for the capture."""
    camera: Annotated[str | None, arg(metavar="FILE|SERIAL")] = None
    """A .bag or .db3 recording, or a serial number. By default, the connected camera."""
    subject: str = "me"
    """Who it shows. Tests and training are split by this."""
    activities: Annotated[tuple[str, ...], arg(metavar="[NAME ...]")] = ()
    """What to prompt for, in turn. These become the activity labels."""
    rounds: int = 1
    """How many times to go through the activities."""
    reflector: Annotated[int | None, arg(metavar="PLACES")] = None
    """Prompt for a corner reflector at this many places, in place of a person."""
    seconds: float | None = None
    """How long each prompt lasts. By default 30 for an activity, 15 for walking, 3 for a place.
    Of two recordings with no prompts, this much is read: by default, up to an hour."""
    rest: Annotated[float | None, arg(metavar="SECONDS")] = None
    """The countdown before each prompt. By default 5, or 20 to move a reflector."""
    pose_model: Annotated[Path | None, arg(metavar="FILE")] = None
    """A MediaPipe Pose Landmarker .task file. By default, the full one is downloaded once."""
    keep_images: bool = False
    """Also keep every colour and depth image."""

    def run(self) -> int:
        from milliflow.streams import Feed
        from milliflow_calibration.camera import weights
        from milliflow_calibration.camera.pose import BlazePose
        from milliflow_calibration.camera.realsense import Camera
        from milliflow_calibration.capture.radar import RadarThread
        from milliflow_calibration.capture.session import Session
        from milliflow_calibration.capture.store import Manifest

        self._check()
        with ExitStack() as stack:
            camera = stack.enter_context(closing(Camera(self.camera)))
            feed = stack.enter_context(closing(Feed(self.source, self.settings())))
            timed = feed.live or camera.live
            steps = self._script(timed=timed)
            task = None if self.reflector else self.pose_model or weights.fetch()
            values = {
                "subject": self.subject,
                "camera_serial": camera.serial,
                "pose_model": f"{task.name} {sha256(task)[:12]}" if task else "none",
                "one_clock": feed.live and camera.live,
                "steps": steps,
            }
            session = Session(
                RadarThread(feed, paced=timed),
                camera,
                BlazePose(task) if task else None,
                validate(Manifest, values, "the flags"),
                keep_images=self.keep_images,
            )
            with stop_on_signals(session.stop):
                manifest = session.run(self.out)
        counts = (f"{n} {name.replace('_', ' ')}" for name, n in manifest.counts.items() if n)
        ending = "Wrote" if manifest.finished else "Stopped early, and kept"
        logger.info("%s %s: %s", ending, self.out, ", ".join(counts))
        return 0 if manifest.finished else INTERRUPTED

    def _check(self) -> None:
        if self.out.exists() and (self.out.is_file() or any(self.out.iterdir())):
            raise InputError(f"{self.out} already exists. Choose another name")
        if self.activities and self.reflector is not None:
            raise InputError("a capture is of --activities or of a --reflector. Choose one")
        check_range("--rounds", self.rounds, 1, 100)
        for flag, value, low, high in (
            ("--reflector", self.reflector, 5, 50),
            ("--seconds", self.seconds, 1, 3600),
            ("--rest", self.rest, 0, 600),
        ):
            if value is not None:
                check_range(flag, value, low, high)

    def _script(self, *, timed: bool) -> "list[Step]":
        from milliflow_calibration.capture.script import plan, unprompted

        if not (timed or self.activities or self.reflector):
            return unprompted(self.seconds)
        rest_s = (20 if self.reflector else 5) if self.rest is None else self.rest
        return plan(self.activities, self.rounds, self.reflector or 0, self.seconds, rest_s)
