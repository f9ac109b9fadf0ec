"""The page process, as `run --view` starts it and as `milliflow view` runs it beside a service."""

import json
import logging
import os
import socket
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path
from typing import IO, NoReturn

from milliflow.errors import InputError, MilliflowError
from milliflow.outputs.view.layout import Layout
from milliflow.outputs.view.messages import Setup
from milliflow.outputs.view.runs import FileRun, LiveRun
from milliflow.outputs.view.server import PageServer, Site
from milliflow.schema import validate
from milliflow.sensors.ti.placement import with_placement

logger = logging.getLogger(__name__)

_NICENESS = 10
_RETRY_S = 1.0


def main() -> NoReturn:
    """Read messages from standard input until it ends. The page's address is the only output."""
    logging.basicConfig(format="%(message)s")
    logging.getLogger(__package__).setLevel(logging.INFO)
    _lower_priority()
    try:
        setup = _read_setup(sys.stdin.buffer)
        run = FileRun(setup, setup.spool) if setup.spool else LiveRun(setup)
        site = Site(run)
        if setup.edit:
            from milliflow.outputs.view.editor import Editor

            site = Site(run, Editor(run, setup.edit, Layout.of(setup.config)))
        server = PageServer(setup.config.view.port, site)
    except MilliflowError as error:
        sys.exit(f"milliflow: {error}")
    print(server.url, flush=True)
    run.follow(sys.stdin.buffer)
    os._exit(0)  # A preview may be inside the inference engine, which a normal exit would abort.


def watch_service(path: Path, port: int | None, settings: Path | None) -> NoReturn:
    """Show the service at the socket `path`, across its restarts, until interrupted.

    `port` takes the place of the service's `view.port`. With `settings`, the room is editable.
    """
    server = None
    with ExitStack() as stack:
        while True:
            with socket.socket(socket.AF_UNIX) as link, link.makefile("rb") as lines:
                try:
                    link.connect(str(path))
                    if server is None:
                        _lower_priority()
                    site = _service_site(_read_setup(lines), settings)
                except (OSError, InputError) as error:
                    if server is None:
                        raise _explain(error) from None
                    time.sleep(_RETRY_S)
                    continue
                if server is None:
                    port = site.run.setup.config.view.port if port is None else port
                    server = stack.enter_context(closing(PageServer(port, site)))
                    logger.info("The view is at %s until Ctrl-C", server.url)
                server.site = site
                site.run.follow(lines)
            logger.info("The service has stopped. Waiting for it to start again")
            time.sleep(_RETRY_S)


def _service_site(setup: Setup, settings: Path | None) -> Site:
    # The preview runs on the CPU: this user has no TensorRT engines, and building takes minutes.
    config = setup.config.model_copy(update={"engine": "onnxruntime", "precision": "fp32"})
    run = LiveRun(setup.model_copy(update={"config": config}))
    if settings is None:
        return Site(run, service=True)
    from milliflow.outputs.view.editor import Editor, edit_target
    from milliflow.outputs.view.settings_file import settings_in

    # The file may be newer than the running service, and it is what a restart will use.
    target = edit_target(settings)
    layout = Layout.of(with_placement(settings_in(target.text), setup.ti_commands))
    return Site(run, Editor(run, target, layout), service=True)


def _explain(error: OSError | InputError) -> InputError:
    if isinstance(error, PermissionError):
        return InputError("only root and the service's own user may watch it. Use sudo")
    if isinstance(error, OSError):
        return InputError(
            "no service is running. Start it, or look at a sensor or a file directly with "
            "`milliflow run SOURCE --view`"
        )
    return error


def _read_setup(lines: IO[bytes]) -> Setup:
    line = lines.readline()
    if not line.endswith(b"\n"):
        raise InputError("the run ended before the viewer had started")
    return validate(Setup, json.loads(line), "the run's settings")


def _lower_priority() -> None:
    """On Linux, this applies only to the calling thread and to those that it starts later."""
    if hasattr(os, "nice"):
        os.nice(_NICENESS)
