"""What the commands that stream a source share: signals, and the closing summary."""

import logging
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from milliflow.streams import Feed

logger = logging.getLogger(__name__)

INTERRUPTED = 130


@contextmanager
def stop_on_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Make the first Ctrl-C or SIGTERM call `stop`. A second has its usual effect."""
    on_main = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if on_main else ()
    before = {number: signal.getsignal(number) for number in numbers}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def handle(*_: object) -> None:
        restore()
        stop()

    for number in numbers:
        signal.signal(number, handle)
    try:
        yield
    finally:
        restore()


@contextmanager
def clear_falls_on_signal(clear_falls: Callable[[], None]) -> Iterator[None]:
    """Make SIGUSR1 call `clear_falls`, where there is such a signal."""
    if sys.platform == "win32" or threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGUSR1, lambda *_: clear_falls())
    try:
        yield
    finally:
        signal.signal(signal.SIGUSR1, before)


def conclude(
    feed: "Feed", *, failed: bool = False, unrecorded: int = 0, report_points: bool = True
) -> int:
    """Say what was lost, and give the exit status. Stopping is how a live run ends normally."""
    losses = feed.source.losses
    counts = {
        "damaged frames": losses.damaged,
        "missing frames": losses.missing,
        "skipped bytes": losses.skipped_bytes,
        "NaN or infinite points dropped": losses.invalid_points if report_points else 0,
        "frames dropped because processing lagged": losses.overflowed,
        "frames not recorded": unrecorded,
        "reconnections": losses.reconnects,
    }
    if listed := [f"{count} {what}" for what, count in counts.items() if count]:
        logger.info(", ".join(listed))
    return 1 if failed else INTERRUPTED if feed.stopped and not feed.live else 0
