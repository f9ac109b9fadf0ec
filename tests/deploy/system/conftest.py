import os
import shutil
from pathlib import Path

import pytest

from tests.deploy.system import sandbox


def built(variable, target):
    if variable not in os.environ:
        pytest.skip(f"needs a built package: run `make {target}`")
    (package,) = Path(os.environ[variable]).resolve().glob("milliflow_*.deb")
    return package


@pytest.fixture(scope="module")
def folder():
    """It holds the PC's package, as `pc.deb` and unpacked in `pc` to be the host's milliflow."""
    package = built("BUILD_AMD64", "test-system")
    with sandbox.scratch() as folder:
        shutil.copy(package, folder / "pc.deb")
        sandbox.run("dpkg-deb", "--extract", package, folder / "pc")
        yield folder


@pytest.fixture(scope="module")
def on_host(folder):
    """The command line that runs the host's milliflow, which is not the installed package."""
    home = folder / "home"
    return ["env", f"HOME={home}", folder / "pc/opt/milliflow/bin/python", "-Im", "milliflow"]


@pytest.fixture(scope="session")
def arm64_package():
    return built("BUILD_ARM64", "test-arm64")


@pytest.fixture(scope="session")
def previous_package():
    return built("BUILD_PREVIOUS", "test-system")


def pytest_terminal_summary(terminalreporter):
    """Timings are shown and never asserted, since they depend on the machine's load."""
    for report in terminalreporter.stats.get("passed", []):
        for name, value in report.user_properties:
            terminalreporter.write_line(f"{name}: {value}")
