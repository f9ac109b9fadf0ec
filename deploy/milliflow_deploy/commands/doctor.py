"""`milliflow doctor`."""

import json
from dataclasses import asdict, dataclass

from tyro.conf import Positional

from milliflow.commands.options import ReportOptions
from milliflow_deploy.commands.options import InstanceName, with_service_config


@dataclass(frozen=True)
class Doctor(ReportOptions):
    """Check this machine from its board to its sensor, with a remedy for each failure."""

    source: Positional[str | None] = None
    """A live sensor. By default, the service's."""
    name: InstanceName = None
    """Check only this instance. By default, every service on this machine is checked."""
    json: bool = False
    """Print JSON in place of the list."""

    def run(self) -> int:
        from milliflow_deploy.doctor.examination import examine
        from milliflow_deploy.places import places
        from milliflow_deploy.service.instances import services_in_use

        is_chosen = self.name is not None or self.source or self.config
        services = [places(self.name)] if is_chosen else services_in_use()
        checks: list[dict[str, object]] = []
        for where in services:
            if not self.json and (where.name or len(services) > 1):
                print("\n" * bool(checks) + f"== {where.unit}")
            for name, finding in examine(with_service_config(self, where.name, self.source), where):
                checks.append({"name": name, **asdict(finding), "instance": where.name})
                if not self.json:
                    print(finding.line(name), flush=True)
        passed = all(check["verdict"] != "fail" for check in checks)
        if self.json:
            print(json.dumps({"ok": passed, "checks": checks}, indent=1))
        return 0 if passed else 1
