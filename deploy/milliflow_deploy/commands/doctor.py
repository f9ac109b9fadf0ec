"""`milliflow doctor`."""

import json
from dataclasses import asdict, dataclass

from tyro.conf import Positional

from milliflow.commands.options import ReportOptions
from milliflow_deploy.commands.options import with_service_config


@dataclass(frozen=True)
class Doctor(ReportOptions):
    """Check this machine from its board to its sensor, with a remedy for each failure."""

    source: Positional[str | None] = None
    """A live sensor. By default, the service's."""
    json: bool = False
    """Print JSON in place of the list."""

    def run(self) -> int:
        from milliflow_deploy.doctor.examination import examine

        checks = []
        for name, finding in examine(with_service_config(self, self.source)):
            checks.append({"name": name, **asdict(finding)})
            if not self.json:
                verdict = "FAIL" if finding.verdict == "fail" else finding.verdict
                remedy = f"\n{'':20}-> {finding.remedy}" if finding.remedy else ""
                print(f"{verdict:6}{name:14}{finding.detail}{remedy}", flush=True)
        passed = all(check["verdict"] != "fail" for check in checks)
        if self.json:
            print(json.dumps({"ok": passed, "checks": checks}, indent=1))
        return 0 if passed else 1
