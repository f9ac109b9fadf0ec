"""Progress on standard error."""

import sys
from typing import Any

from tqdm import tqdm


def progress_bar(label: str, total: int, unit: str, *, shown: bool) -> "tqdm[Any]":
    """A log file gets an update every 10 s, and none from a shorter stage."""
    pace_s = 0.1 if sys.stderr.isatty() else 10.0
    return tqdm(
        desc=label,
        total=total,
        unit=unit,
        disable=not shown,
        leave=False,
        mininterval=pace_s,
        delay=pace_s,
    )
