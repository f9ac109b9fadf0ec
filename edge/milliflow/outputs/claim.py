"""A name that only one process on a machine can hold, and that is free once that one has died."""

import errno
import hashlib
import os
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from milliflow.errors import InputError


@contextmanager
def claim(name: str, refusal: str) -> Iterator[None]:
    """Raise `refusal` if another holds `name`. Only Linux has the abstract sockets for this."""
    if sys.platform != "linux":
        yield
        return
    with socket.socket(socket.AF_UNIX) as lock:
        try:
            lock.bind(f"\0milliflow-{hashlib.sha256(os.fsencode(name)).hexdigest()}")
        except OSError as error:
            if error.errno == errno.EADDRINUSE:
                raise InputError(refusal) from None
        yield
