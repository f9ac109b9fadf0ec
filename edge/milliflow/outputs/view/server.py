"""The page's web server. It listens on loopback, and answers only its own page."""

import errno
import json
import math
import os
import re
import socket
import socketserver
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl

from milliflow.body.skeleton import BONES, JOINTS, PARTS
from milliflow.errors import InputError
from milliflow.outputs.jsonl import encode_line
from milliflow.outputs.view.layout import Layout, RefusalError
from milliflow.outputs.view.messages import Json
from milliflow.outputs.view.runs import Run

if TYPE_CHECKING:
    from milliflow.outputs.view.editor import Editor

HOST = "127.0.0.1"
MAX_BODY_BYTES = 200_000
"""Enough for the most zones and exclusions, each with the most corners."""

_PORTS_TRIED = 100
_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
_TYPES |= {".svg": "image/svg+xml", ".json": "application/json"}
_FILES = {f"/{path.name}": path for path in (Path(__file__).parent / "static").iterdir()}
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_SKELETON = {"parts": PARTS, "bones": [[JOINTS[joint] for joint in bone] for bone in BONES]}


@dataclass(frozen=True)
class Site:
    """What the server shows."""

    run: Run
    editor: "Editor | None" = None
    """Without one, no request changes anything."""
    service: bool = False

    def status(self) -> Json:
        # The editor is asked first: if its preview is ready, the run is then showing it.
        room = self.editor.status() if self.editor else Layout.of(self.run.setup.config).as_json()
        return room | self.run.status() | {"service": self.service}


class PageServer(socketserver.ThreadingTCPServer):
    """Serves on a thread, from the first free port at or after `port`. `site` may be replaced."""

    allow_reuse_address = os.name == "posix"  # On Windows, it would share a port that is in use.
    daemon_threads = True
    request_queue_size = 32

    def __init__(self, port: int, site: Site) -> None:
        self.site = site
        self.connections: set[socket.socket] = set()
        for attempt in range(_PORTS_TRIED):
            try:
                super().__init__((HOST, port + attempt), _Handler)
                break
            except OSError as error:
                if error.errno != errno.EADDRINUSE or attempt == _PORTS_TRIED - 1:
                    raise InputError(
                        f"cannot serve the view on port {port}: {error.strerror}. "
                        "Choose another view.port"
                    ) from None
        self.port: int = self.server_address[1]
        self.url = f"http://{HOST}:{self.port}"
        threading.Thread(target=self.serve_forever, args=(0.1,), name="page", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        for connection in self.connections.copy():  # A browser keeps them open between requests.
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)


class _Handler(BaseHTTPRequestHandler):
    server: PageServer
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 30

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            with suppress(ConnectionError):  # The page was closed.
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        site = self.server.site
        if not self._is_from_own_page(may_be_a_link=path == "/"):
            self._refuse(HTTPStatus.FORBIDDEN, "Open the address that milliflow printed")
        elif file := _FILES.get("/index.html" if path == "/" else path):
            self._reply(HTTPStatus.OK, file.read_bytes(), file.suffix)
        elif path == "/skeleton":
            self._reply_json(_SKELETON)
        elif path == "/status":
            self._reply_json(site.status())
        elif path == "/overview":
            self._reply_json(site.run.shown.overview())
        elif path != "/moment":
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page")
        elif (numbers := _numbers(query)) is None:
            self._refuse(HTTPStatus.BAD_REQUEST, "Give finite numbers")
        else:
            self._reply_json({"run": site.run.id, "moment": site.run.shown.moment(numbers)})

    def do_POST(self) -> None:
        site, length = self.server.site, self.headers.get("Content-Length", "")
        path, _, query = self.path.partition("?")
        # A form on another site cannot send this type, nor can a script without asking first.
        is_json = self.headers.get_content_type() == _TYPES[".json"]
        if not (self._is_from_own_page() and is_json):
            self._refuse(HTTPStatus.FORBIDDEN, "Only the viewer's own page can change the room")
        elif site.editor is None:
            self._refuse(HTTPStatus.FORBIDDEN, "Start milliflow with --edit to change the room")
        elif path not in ("/draft", "/save"):
            self._refuse(HTTPStatus.NOT_FOUND, "There is no such page")
        elif not re.fullmatch(r"[0-9]{1,9}", length) or int(length) > MAX_BODY_BYTES:
            self._refuse(HTTPStatus.BAD_REQUEST, f"Send at most {MAX_BODY_BYTES} bytes")
        else:
            edit = site.editor.save if path == "/save" else site.editor.change
            self._edit(site, edit, self.rfile.read(int(length)), dict(parse_qsl(query)))

    def _edit(
        self, site: Site, edit: Callable[[Json, Json], None], body: bytes, query: Json
    ) -> None:
        try:
            edit(json.loads(body), query)
        # Not an HTTP error: a shape is often invalid for a moment while it is being dragged.
        except RefusalError as error:
            self._reply_json({"refusal": str(error), **vars(error)})
        except InputError as error:
            self._reply_json({"refusal": str(error)})
        except (ValueError, RecursionError):
            self._refuse(HTTPStatus.BAD_REQUEST, "Send JSON")
        else:
            self._reply_json(site.status())

    def _is_from_own_page(self, *, may_be_a_link: bool = False) -> bool:
        """Host gives away a site that points its own name at loopback; the rest, any other site.

        The port is not checked against ours, since an SSH tunnel may have another.
        """
        host = ",".join(self.headers.get_all("Host", []))
        origin = self.headers.get("Origin", f"http://{host}")
        own = self.headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
        followed_link = may_be_a_link and self.headers.get("Sec-Fetch-Dest") == "document"
        return (
            bool(_LOOPBACK.fullmatch(host))
            and origin == f"http://{host}"
            and (own or followed_link)
        )

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self.close_connection = True  # The request's body may be unread.
        self._reply(status, encode_line({"refusal": reason}), ".json")

    def _reply_json(self, values: Json) -> None:
        self._reply(HTTPStatus.OK, encode_line(values), ".json")

    def _reply(self, status: HTTPStatus, body: bytes, suffix: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{_TYPES[suffix]}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        if self.close_connection:
            self.send_header("Connection", "close")
        for name, value in _HEADERS.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)


def _numbers(query: str) -> dict[str, float] | None:
    try:
        numbers = {name: float(text) for name, text in parse_qsl(query)}
    except ValueError:
        return None
    return numbers if all(map(math.isfinite, numbers.values())) else None
