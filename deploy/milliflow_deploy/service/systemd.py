"""Talking to systemd: its notification socket and its journal."""

import logging
import os
import socket
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

BURST = 20
"""How many messages one place in the code may log in `WINDOW_S`."""
WINDOW_S = 60.0

_PRIORITY_FROM_LEVEL = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4}


def notify(**fields: object) -> None:
    """Send `sd_notify` fields, if systemd is listening. It never blocks the frame loop."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        text = "\n".join(f"{name}={_one_line(str(value))}" for name, value in fields.items())
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as channel, suppress(TimeoutError):
            channel.settimeout(1)
            channel.sendto(text.encode(), "\0" + address[1:] if address[0] == "@" else address)


class RateLimit(logging.Filter):
    """Limits each logging call separately, so that a flapping sensor cannot hide other messages."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        super().__init__()
        self._clock, self._lock = clock, threading.Lock()
        self._window_s = clock()
        self._passed: Counter[tuple[str, int]] = Counter()
        self._held: Counter[tuple[str, int]] = Counter()

    def filter(self, record: logging.LogRecord) -> bool:
        place = (record.pathname, record.lineno)
        with self._lock:
            if self._clock() - self._window_s >= WINDOW_S:
                self._window_s = self._clock()
                self._passed.clear()
            if self._passed[place] >= BURST:
                self._held[place] += 1
                return False
            self._passed[place] += 1
            held = self._held.pop(place, 0)
        if held:
            record.msg, record.args = f"{record.getMessage()} ({held} like it were left out)", ()
        return True


class JournalFormatter(logging.Formatter):
    """One line a message, with the priority in front. The journal adds the time."""

    def format(self, record: logging.LogRecord) -> str:
        return f"<{_PRIORITY_FROM_LEVEL.get(record.levelno, 3)}>{_one_line(super().format(record))}"


@contextmanager
def service_logging() -> Iterator[None]:
    handler = logging.StreamHandler(sys.stderr)
    handler.addFilter(RateLimit())
    timed = logging.Formatter("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S")
    handler.setFormatter(JournalFormatter() if _is_journal() else timed)
    root = logging.getLogger()
    before, root.handlers = root.handlers, [handler]
    try:
        yield
    finally:
        root.handlers = before


def _is_journal() -> bool:
    """Children inherit the variable, so it names the stream that it is about."""
    stream = os.fstat(2)
    return os.environ.get("JOURNAL_STREAM") == f"{stream.st_dev}:{stream.st_ino}"


def _one_line(text: str) -> str:
    return " | ".join(text.splitlines())
