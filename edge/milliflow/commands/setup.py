"""`milliflow setup`."""

import logging
import math
import sys
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from tyro.conf import Positional, arg

from milliflow.commands.options import ModelOptions
from milliflow.commands.running import stop_on_signals
from milliflow.config import Config, Mount
from milliflow.config.room import MAX_SENSOR_HEIGHT_M, MIN_SENSOR_HEIGHT_M, Exclusion
from milliflow.errors import InputError

if TYPE_CHECKING:
    from milliflow.setup.mount import Measured
    from milliflow.setup.verdict import Installation
    from milliflow.setup.walk import Walk

logger = logging.getLogger(__name__)


@dataclass(frozen=True, kw_only=True)
class WalkOptions(ModelOptions):
    """Flags of any command that finds the mount from a walk."""

    height: Annotated[float | None, arg(metavar="METRES")] = None
    """From the floor to the middle of the antennas, by tape. It wins over the estimate."""
    tilt: Annotated[float | None, arg(metavar="DEGREES")] = None
    """How far the radar looks down, if you have measured that. It wins over the estimate."""
    person_height: Annotated[float | None, arg(metavar="METRES")] = None
    """The walker's height with shoes, which helps without --height."""
    seconds: float = 60.0
    """How long to watch a live radar."""

    def measured(self) -> "Measured":
        from milliflow.setup.mount import Measured

        for flag, value, low, high, unit in (
            ("--height", self.height, 0.1, MAX_SENSOR_HEIGHT_M, "metres"),
            ("--tilt", self.tilt, -90, 90, "degrees"),
            ("--person-height", self.person_height, 1, 2.3, "metres"),
            ("--seconds", self.seconds, 10, 600, "seconds"),
        ):
            if value is not None and not low <= value <= high:
                raise InputError(f"{flag} must be from {low} to {high} {unit}, not {value:g}")
        tilt_rad = None if self.tilt is None else math.radians(self.tilt)
        return Measured(self.height, tilt_rad, self.person_height)

    def watch(self, source: str | Path, config: Config) -> "tuple[Walk, bool]":
        """The walk, and whether it was live. Ctrl-C ends a live one early."""
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TextColumn

        from milliflow.setup.walk import Walk
        from milliflow.streams import Feed

        columns = (
            TextColumn("{task.completed:2.0f} s"),
            BarColumn(),
            TextColumn("{task.description}"),
        )
        with closing(Feed(source, config)) as feed, stop_on_signals(feed.stop):
            if feed.live:
                logger.info(
                    "Walk about alone for %.0f s: towards the radar, away from it, and wherever "
                    "people go",
                    self.seconds,
                )
            console = Console(stderr=True)
            hidden = not (feed.live and console.is_terminal)
            with Progress(*columns, console=console, transient=True, disable=hidden) as bar:
                task = bar.add_task("waiting for the radar", total=self.seconds)
                walk = Walk.read(
                    feed,
                    self.seconds,
                    lambda s, seen: bar.update(task, completed=s, description=seen),
                )
        if feed.stopped and not feed.live:
            raise KeyboardInterrupt
        if feed.live:
            logger.info("You can stop walking. Working it out may take a minute")
        return walk, feed.live


@dataclass(frozen=True)
class Setup(WalkOptions):
    """Find the radar's height and tilt from a walk, and check the installation."""

    source: Annotated[Positional[str], arg(metavar="SOURCE")]
    """A live radar, such as ti:, or a recording of one person who walks about."""
    out: Annotated[Path, arg(metavar="FILE.toml")]
    """The settings file, new or not. It keeps all else, and is the default for --config."""
    page: Annotated[Path | None, arg(metavar="FILE.html")] = None
    """Where the page goes. By default, beside --out."""
    exclude: bool = False
    """Exclude whatever moves by itself, without asking."""

    def run(self) -> int:
        from milliflow.setup import page, settings
        from milliflow.setup.inspection import inspect
        from milliflow.setup.verdict import conclusion

        measured = self.measured()
        if self.out.suffix.lower() != ".toml" or self.out.is_dir():
            raise InputError(f"--out must name a .toml file, not {self.out}")
        page_path = self.page or self.out.with_suffix(".html")
        if page_path.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"--page must name an .html file, not {page_path}")
        taken = settings.exclusion_names(self.out)
        settings.check_writable(self.out)
        page.check_replaceable(page_path)
        own = self.out if self.out.exists() else None
        config = replace(self, config=self.config or own).settings()
        saved = settings.saved_mount(self.out)
        measured = replace(measured, saved_height_m=_height_of(config.mount) or _height_of(saved))

        walk, live = self.watch(self.source, config)
        found = inspect(walk, measured, lambda mount: self._in_force(config, mount), taken)
        for name, finding in found.findings():
            print(finding.line(name))
        saved = settings.saved_mount(self.out)  # Afresh, since the walk took a while.
        writes_mount = found.may_write_mount(over_another=bool(_height_of(saved) or saved.tilt_rad))
        if writes_mount:
            settings.save(self.out, found.mount, {})  # Before any question, which Ctrl-C may end.
        accepted = {}
        # The exclusions are in the new mount's axes, so they would be misplaced without it.
        if writes_mount or found.mount is None:
            accepted = self._accepted(found, ask=live and sys.stdin.isatty())
        if accepted:
            settings.save(self.out, None, accepted)
        found = found.excluding(accepted)
        page.write_page(page_path, self.source, found)
        findings = found.findings()
        print(f"\n{conclusion(findings)}")
        if found.mount is not None and not writes_mount:
            print(
                "The mount is not saved, since a check failed. The new one would have position_m = "
                f"{list(found.mount.position_m)} and tilt_rad = {found.mount.tilt_rad}"
            )
        written = ["the mount"] * writes_mount + list(map(repr, accepted))
        print(f"Wrote {' and '.join(written) or 'nothing'} to {self.out}. The page is {page_path}")
        if found.mount is None:
            raise InputError(f"no mount was found: {found.refusal}")
        return int(any(finding.verdict == "fail" for _, finding in findings))

    def _in_force(self, config: Config, mount: Mount) -> Config:
        """Opening a source touches no device, but applies a .cfg's box or a recording's region."""
        from milliflow.streams import Feed

        with closing(Feed(self.source, config.model_copy(update={"mount": mount}))) as feed:
            return feed.config

    def _accepted(self, found: "Installation", *, ask: bool) -> dict[str, Exclusion]:
        from milliflow.setup import settings
        from milliflow.setup.verdict import where

        if self.exclude or not found.movers:
            return dict(found.movers)
        if not ask:
            print(f"\nTo exclude it, add --exclude, or put this in {self.out}:\n")
            print(settings.as_toml(found.movers), end="")
            return {}
        return {
            name: box
            for name, box in found.movers.items()
            if _agrees(f"Exclude what moves at {where(box)}?")
        }


def _height_of(mount: Mount) -> float | None:
    """None unless the user has given it."""
    height_m = mount.position_m[2]
    return height_m if height_m >= MIN_SENSOR_HEIGHT_M and not mount.provisional else None


def _agrees(question: str) -> bool:
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        return False
