"""`milliflow run`."""

import logging
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import tyro
from tyro.conf import Positional

from milliflow.commands.options import ReportOptions
from milliflow.commands.running import clear_falls_on_signal, conclude, stop_on_signals
from milliflow.config import Config
from milliflow.errors import InputError

if TYPE_CHECKING:
    from milliflow.outputs.view.messages import EditTarget
    from milliflow.outputs.view.viewer import Viewer
    from milliflow.session import Session

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run(ReportOptions):
    """Stream scene flow, body parts and activity from a sensor or a recording."""

    source: Annotated[Positional[str], tyro.conf.arg(metavar="SOURCE")]
    """A file, ti:, ti:PORT, vayyar:, vayyar-evk://HOST:PORT or tcp://HOST:PORT."""
    out: Annotated[tyro.conf.UseAppendAction[list[str]], tyro.conf.arg(metavar="FILE")] = field(
        default_factory=list
    )
    """A .jsonl, .npz or .mcap file, or - for standard output (the default). Repeatable."""
    each: bool = False
    """Run every recording under the folder SOURCE into a file of its own in the folder --out."""
    format: Literal["jsonl", "npz", "mcap"] | None = None
    """Of the files of --each. By default, jsonl."""
    jobs: Annotated[int | None, tyro.conf.arg(metavar="N")] = None
    """How many recordings --each runs at once. By default, one for each core."""
    force: bool = False
    """Replace an existing file."""
    append: bool = False
    """Continue an existing file or recording."""
    wait: bool = False
    """Keep trying if the sensor is missing at the start."""
    paced: bool = False
    """Play a file at the speed at which it was recorded."""
    all_frames: bool = False
    """Replay every frame, also those that a live run dropped or that a frozen board repeated."""
    state: Annotated[Path | None, tyro.conf.arg(metavar="FILE.json")] = None
    """Keep who is present, open incidents and the learnt floor here, from one run to the next.
    A live sensor that is published to MQTT has such a file by default."""
    view: bool = False
    """Show the room in a browser. A file stays on show, with pause and seek, until Ctrl-C."""
    edit: bool = False
    """As --view, and let the page edit the zones, region and mount and save them to --config."""

    def run(self) -> int:
        from milliflow.session import Session

        if self.each:
            return self._run_each()
        if self.format or self.jobs is not None:
            raise InputError("--format and --jobs go with --each. One file's format is its suffix")
        config, edit = self._settings_to_edit() if self.edit else (self.settings(), None)
        view = self.view or self.edit
        # Lines of JSON would scroll the address and the log out of a terminal.
        quiet = (view or self.mqtt) and sys.stdout.isatty()
        session = Session(
            self.source,
            config,
            self.out or ([] if quiet else ["-"]),
            wait=self.wait,
            paced=self.paced or self.mqtt is not None,
            force=self.force,
            append=self.append,
            all_frames=self.all_frames,
            state=self.state,
        )
        with ExitStack() as stack:
            with stop_on_signals(session.stop), clear_falls_on_signal(session.clear_falls), session:
                viewer = self._attach_viewer(session, edit, stack) if view else None
                session.run()
            status = _summarise(session)
            if viewer and not (session.feed.live or session.feed.stopped):
                _keep_showing(viewer)
        return status

    def _run_each(self) -> int:
        from milliflow.commands.run_each import run_each

        for flag in ("append", "wait", "paced", "state", "view", "edit", "mqtt", "metrics"):
            if getattr(self, flag) not in (None, False):
                raise InputError(f"--{flag} is for one stream, so it cannot go with --each")
        if len(self.out) != 1 or self.out == ["-"]:
            raise InputError("--each needs one folder for its files. Add --out FOLDER")
        if self.jobs is not None and self.jobs < 1:
            raise InputError("--jobs must be 1 or more")
        return run_each(
            Path(self.source),
            Path(self.out[0]),
            f".{self.format or 'jsonl'}",
            self.settings(),
            self.jobs,
            force=self.force,
            all_frames=self.all_frames,
        )

    def _settings_to_edit(self) -> tuple[Config, "EditTarget"]:
        from milliflow.outputs.view.editor import edit_target

        if self.config is None:
            raise InputError("--edit needs a file to save to. Add --config room.toml, new or not")
        config = (self if self.config.exists() else replace(self, config=None)).settings()
        return config, edit_target(self.config, config)

    def _attach_viewer(
        self, session: "Session", edit: "EditTarget | None", stack: ExitStack
    ) -> "Viewer":
        from milliflow.outputs.view.viewer import Viewer

        viewer = stack.enter_context(closing(Viewer(session, self.source, edit)))
        session.outputs.append(viewer)
        session.on_frame = viewer.write_frame
        return viewer


def _keep_showing(viewer: "Viewer") -> None:
    viewer.finish()
    with stop_on_signals(viewer.process.kill):
        logger.info("The view stays at %s until Ctrl-C", viewer.url)
        while viewer.process.poll() is None:
            time.sleep(0.1)


def _summarise(session: "Session") -> int:
    counts = session.counts
    logger.info(
        "%d frames: %d results, %d merged, %d dropped. %d NaN or infinite points dropped",
        counts.frames,
        counts.results,
        counts.merged,
        counts.dropped,
        counts.invalid_points,
    )
    if counts.outside_points > counts.points / 2:
        logger.warning(
            "%d of %d points were dropped by the region. If that is not meant, check "
            "[region], [mount], and that the source is in metres",
            counts.outside_points,
            counts.points,
        )
    failed = any(output.failure for output in session.outputs)
    return conclude(session.feed, failed=failed, unrecorded=counts.unrecorded, report_points=False)
