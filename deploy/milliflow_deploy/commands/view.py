"""`milliflow view`."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tyro

from milliflow.config.servers import ViewSettings
from milliflow.errors import InputError
from milliflow.schema import validate
from milliflow_deploy.commands.options import InstanceName
from milliflow_deploy.places import places


@dataclass(frozen=True)
class View:
    """Watch the running service in a browser, without stopping it.

    The page is served on loopback. From another machine, open a tunnel and start it in one go:
    ssh -t -L 8080:127.0.0.1:8080 HOST sudo milliflow view
    """

    name: InstanceName = None
    """The instance to watch. By default, the unnamed service."""
    port: Annotated[int | None, tyro.conf.arg(metavar="PORT")] = None
    """By default, the service's view.port. If it is taken, the next free one is used."""
    edit: bool = False
    """Let the page change the zones, exclusions, region and mount, and save them."""
    config: Annotated[Path | None, tyro.conf.arg(metavar="TOML")] = None
    """The settings file that --edit saves to. By default, the service's."""

    def run(self) -> int:
        from milliflow.outputs.view.page import watch_service
        from milliflow_deploy.service.instances import is_running, named_instances

        if self.port is not None:
            validate(ViewSettings, {"port": self.port}, "the flags")
        where = places(self.name)
        running = [other.name or "" for other in named_instances() if is_running(other)]
        if running and not is_running(where):
            raise InputError(
                f"{where.unit} is not running. Choose one that is: --name "
                f"{' or --name '.join(running)}"
            )
        settings = (self.config or where.config) if self.edit else None
        with suppress(KeyboardInterrupt):
            watch_service(where.watch_socket, self.port, settings)
        return 0
