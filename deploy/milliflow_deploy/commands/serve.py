"""`milliflow serve`."""

import faulthandler
import logging
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tyro.conf import Positional

from milliflow.commands.options import ReportOptions
from milliflow.errors import MilliflowError
from milliflow_deploy.commands.options import InstanceName, with_service_config

if TYPE_CHECKING:
    from milliflow_deploy.service.plan import Plan

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Serve(ReportOptions):
    """Sense unattended, with the installed model. This is what milliflow.service runs."""

    source: Positional[str | None] = None
    """A live sensor. By default, the source under [service] in the settings."""
    name: InstanceName = None
    """Run as this instance, with its own settings and files, as milliflow@NAME.service does."""
    prepare: bool = False
    """Only build or validate the engines, and fill the caches. By default, for every instance."""

    def run(self) -> int:
        from milliflow_deploy.service.systemd import notify, service_logging

        faulthandler.enable(2)  # The watchdog's SIGABRT then logs where the loop hung.
        with service_logging():
            try:
                if self.prepare and not (self.name or self.source or self.config):
                    return self._prepare_all()
                plan = self._plan(self.name)
                from milliflow_deploy.service import daemon

                (daemon.prepare if self.prepare else daemon.serve)(plan)
            except (MilliflowError, OSError) as error:
                log.error("%s", error)
                notify(STATUS=error)
                # systemd gives up after status 2, and a failing disk may recover.
                return error.exit_code if isinstance(error, MilliflowError) else 1
        return 0

    def _plan(self, name: str | None) -> "Plan":
        from milliflow_deploy.service.plan import Plan

        return Plan.of(with_service_config(self, name, self.source).settings(), name)

    def _prepare_all(self) -> int:
        """One after another, so that instances do not build the same engine at once at boot."""
        from milliflow_deploy.service import daemon
        from milliflow_deploy.service.instances import named_instances

        status = 0
        for name in (None, *(where.name for where in named_instances())):
            try:
                daemon.prepare(self._plan(name))
            except MilliflowError as error:  # The others must still start.
                log.error("%s", error if name is None else f"{name}: {error}")
                status = status or error.exit_code
        return status
