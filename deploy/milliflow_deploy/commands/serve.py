"""`milliflow serve`."""

import faulthandler
import logging
from dataclasses import dataclass

from tyro.conf import Positional

from milliflow.commands.options import ReportOptions
from milliflow.errors import MilliflowError
from milliflow_deploy.commands.options import with_service_config

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Serve(ReportOptions):
    """Sense unattended, with the installed model. This is what milliflow.service runs."""

    source: Positional[str | None] = None
    """A live sensor. By default, the source under [service] in the settings."""
    prepare: bool = False
    """Only build or validate the engine, and fill the caches."""

    def run(self) -> int:
        from milliflow_deploy.service.plan import Plan
        from milliflow_deploy.service.systemd import notify, service_logging

        faulthandler.enable(2)  # The watchdog's SIGABRT then logs where the loop hung.
        with service_logging():
            try:
                plan = Plan.of(with_service_config(self, self.source).settings())
                from milliflow_deploy.service import daemon

                (daemon.prepare if self.prepare else daemon.serve)(plan)
            except (MilliflowError, OSError) as error:
                log.error("%s", error)
                notify(STATUS=error)
                # systemd gives up after status 2, and a failing disk may recover.
                return error.exit_code if isinstance(error, MilliflowError) else 1
        return 0
