"""Serving readings. Each reader has its own thread and queue, so a slow one holds up nobody."""

import ipaddress
import logging
import os
import socket
import threading
import time
from contextlib import ExitStack

from milliflow.config.sensor import SensorSettings
from milliflow.errors import InputError, MilliflowError
from milliflow.frames import Fault, Reading
from milliflow.sensors.bridge import protocol
from milliflow.sensors.bridge.security import open_link, tls_context
from milliflow.sensors.frame_queue import FrameQueue
from milliflow.sensors.source import Source

logger = logging.getLogger(__name__)

MAX_CONNECTIONS = 16

_GREETING_S = 2.0
_SEND_S = 5.0
_LOG_INTERVAL_S = 10.0


class Server:
    """Listens from the moment it is made."""

    def __init__(self, host: str, port: int, source: Source, settings: SensorSettings) -> None:
        self._source, self._queue_frames = source, settings.queue_frames
        self._context = tls_context(settings.secret_file, server=True)
        self._listener = _listen(host, port, encrypted=self._context is not None)
        host, self.port = self._listener.getsockname()[:2]
        self.url = f"tcp://[{host}]:{self.port}" if ":" in host else f"tcp://{host}:{self.port}"
        self.finished = False
        """Set before closing, to tell readers that the stream has ended for good."""
        self._closing = False
        self._fault: Fault | None = None
        self._queues: list[FrameQueue] = []
        self._changed = threading.Condition()
        self._logged_s = -_LOG_INTERVAL_S
        self._threads: list[threading.Thread] = []
        self._acceptor = threading.Thread(target=self._accept, name="bridge", daemon=True)
        self._acceptor.start()

    def wait_for_reader(self, timeout_s: float) -> bool:
        with self._changed:
            return bool(self._changed.wait_for(lambda: self._queues, timeout_s))

    def publish(self, reading: Reading) -> None:
        protocol.check_size(reading)
        with self._changed:
            self._fault = reading if isinstance(reading, Fault) else None
            for frame_queue in self._queues:
                frame_queue.put(reading)

    def close(self) -> None:
        """Let readers have what is queued for them, then hang up."""
        self._closing = True
        self._acceptor.join()
        self._listener.close()
        deadline_s = time.monotonic() + _SEND_S
        for thread in self._threads:
            thread.join(max(deadline_s - time.monotonic(), 0))

    def _accept(self) -> None:
        self._listener.settimeout(protocol.HEARTBEAT_S)
        while not self._closing:
            try:
                link, (peer, *_) = self._listener.accept()
            except OSError as error:
                time.sleep(0 if isinstance(error, TimeoutError) else protocol.HEARTBEAT_S)
                continue
            self._threads = [thread for thread in self._threads if thread.is_alive()]
            if len(self._threads) >= MAX_CONNECTIONS:
                link.close()
                self._log_refusal(peer, f"there are already {MAX_CONNECTIONS} connections")
                continue
            thread = threading.Thread(target=self._serve, args=(link, peer), daemon=True)
            self._threads.append(thread)
            thread.start()

    def _serve(self, link: socket.socket, peer: str) -> None:
        with ExitStack() as stack:
            stack.enter_context(link).settimeout(_GREETING_S)
            try:
                link = stack.enter_context(open_link(link, self._context, server=True))
            except (OSError, MilliflowError) as error:
                self._log_refusal(peer, str(error))
                return
            logger.info("%s is reading", peer)
            frame_queue = FrameQueue(self._queue_frames, self._source.losses)
            with self._changed:
                if self._fault is not None:
                    frame_queue.put(self._fault)
                self._queues.append(frame_queue)
                self._changed.notify_all()
            try:
                self._send(link, frame_queue)
            except OSError as error:
                logger.info("%s has gone: %s", peer, error.strerror or error)
            finally:
                with self._changed:
                    self._queues.remove(frame_queue)

    def _send(self, link: socket.socket, frame_queue: FrameQueue) -> None:
        link.settimeout(_SEND_S)
        encoder = protocol.Encoder(self._source)
        while True:
            closing = self._closing
            reading = frame_queue.get(0 if closing else protocol.HEARTBEAT_S)
            if closing and reading is None:
                break
            link.sendall(protocol.IDLE if reading is None else encoder.encode(reading))
        if self.finished:
            link.sendall(protocol.END)

    def _log_refusal(self, peer: str, reason: str) -> None:
        """Rate-limited, so that a stranger cannot fill the log."""
        if time.monotonic() - self._logged_s >= _LOG_INTERVAL_S:
            self._logged_s = time.monotonic()
            logger.warning("Refused %s: %s", peer, reason)


def _listen(host: str, port: int, *, encrypted: bool) -> socket.socket:
    if not 0 <= port <= 0xFFFF:
        raise InputError(f"a port is 0 to 65535, not {port}")
    try:
        found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        family, *_, address = min(found, key=lambda item: item[0] != socket.AF_INET)
        if not encrypted and not ipaddress.ip_address(address[0]).is_loopback:
            raise InputError(
                f"serving on {host} would show the room to the network. Give both ends "
                "--secret-file, made with: (umask 077; openssl rand -hex 16 > bridge.secret)"
            )
        return socket.create_server(address, family=family)
    except (OSError, UnicodeError) as error:
        number = getattr(error, "errno", None) or 0
        raise InputError(
            f"cannot listen on {host}:{port}: {os.strerror(number) if number > 0 else error}. "
            "Choose another --host or --port"
        ) from None
