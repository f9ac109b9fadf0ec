"""The output through which `milliflow view` watches a running service."""

import socket
import threading
from contextlib import suppress
from pathlib import Path

from milliflow.outputs.status import SessionStatus
from milliflow.outputs.view.messages import Message, Setup, Snapshot
from milliflow.outputs.view.relay import Relay, Sender

MAX_WATCHERS = 8


class WatchSocket(Relay):
    """A Unix socket that only this user and root can open.

    Nothing is read from it, so a watcher cannot affect sensing. With no watcher, nothing is encoded
    and only the latest snapshot is kept. Beyond `MAX_WATCHERS`, the oldest is disconnected.
    """

    def __init__(self, session: SessionStatus, source: str, path: Path) -> None:
        super().__init__(session, with_input=True)
        config = session.feed.config
        silence_s, commands = config.sensor.silence_s, tuple(session.feed.source.ti_commands)
        setup = Setup(source=source, config=config, silence_s=silence_s, ti_commands=commands)
        self._greeting, self._path = setup.encode(), path
        self._latest: Snapshot | None = None
        self._senders: dict[socket.socket, Sender] = {}
        self._lock = threading.RLock()
        self._listener = socket.socket(socket.AF_UNIX)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.unlink(missing_ok=True)
            self._listener.bind(str(path))
            path.chmod(0o600)  # Before `listen`, so that nobody else can connect first.
            self._listener.listen()
        except OSError:
            self._listener.close()
            raise
        threading.Thread(target=self._accept, name="watch", daemon=True).start()

    def close(self) -> None:
        _hang_up(self._listener)
        with self._lock:
            for link in list(self._senders):
                self._drop(link)
        with suppress(OSError):
            self._path.unlink()

    def _send(self, message: Message) -> None:
        with self._lock:
            if isinstance(message, Snapshot):
                self._latest = message
            for sender in self._senders.values():
                sender.send(message)

    def _accept(self) -> None:
        with suppress(OSError):  # The listener was closed.
            while True:
                self._welcome(self._listener.accept()[0])

    def _welcome(self, link: socket.socket) -> None:
        try:
            link.sendall(self._greeting)
        except OSError:
            link.close()
            return
        with self._lock:
            if len(self._senders) == MAX_WATCHERS:
                self._drop(next(iter(self._senders)))
            sender = self._senders[link] = Sender(link.sendall, lambda: self._drop(link))
            if self._latest is not None:  # In a fault, the next may be a long time coming.
                sender.send(self._latest)

    def _drop(self, link: socket.socket) -> None:
        with self._lock:
            if sender := self._senders.pop(link, None):
                sender.close()
        _hang_up(link)


def _hang_up(link: socket.socket) -> None:
    with suppress(OSError):
        link.shutdown(socket.SHUT_RDWR)  # This wakes a thread that is blocked on it.
    link.close()
