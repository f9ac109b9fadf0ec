"""Writing the TOML files that calibration makes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from milliflow.files import atomic_file


def write_toml(path: Path, comment: str, values: Mapping[str, Any]) -> None:
    with atomic_file(path) as file:
        file.write(f"# {comment}\n{tomli_w.dumps(values)}".encode())
