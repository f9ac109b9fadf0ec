"""A viser server that only a page of its own, on this machine, can use.

As it comes, viser opens a public tunnel for any client that asks, and lets any website that the
user has open connect to it.
"""

import re
from collections.abc import Callable
from http import HTTPStatus
from typing import Any
from unittest.mock import patch

import viser
from websockets.asyncio import server as websocket_server
from websockets.asyncio.server import ServerConnection
from websockets.http11 import Request, Response

from milliflow.errors import MilliflowError

HOST = "127.0.0.1"

_LOOPBACK = re.compile(r"(localhost|127\.0\.0\.1|\[::1\])(:\d+)?")
_MAX_MESSAGE_BYTES = 65_536

Handler = Callable[[ServerConnection, Request], Response | None]


class PrivateServer(viser.ViserServer):
    def __init__(self, port: int) -> None:
        serve, guarded = websocket_server.serve, []

        def serve_guarded(*args: Any, process_request: Handler, **options: Any) -> Any:
            guarded.append(True)
            options["max_size"] = _MAX_MESSAGE_BYTES
            return serve(*args, process_request=_guard(process_request), **options)

        # viser has no hook for requests, so its call to websockets is wrapped while it starts.
        with patch.object(websocket_server, "serve", serve_guarded):
            super().__init__(HOST, port, label="milliflow", verbose=False)
        if not guarded:
            self.stop()
            raise MilliflowError("this version of viser cannot be kept private. Install 1.1")

    @property
    def url(self) -> str:
        return f"http://{HOST}:{self.get_port()}"

    def request_share_url(self, verbose: bool = True) -> None:
        """Hiding the button is not enough: the server still takes the request."""


def _guard(respond: Handler) -> Handler:
    def checked(connection: ServerConnection, request: Request) -> Response | None:
        host = ",".join(request.headers.get_all("Host"))
        origins = set(request.headers.get_all("Origin"))
        # A query can make viser's page load a scene, scripts included, from somewhere else.
        if not _LOOPBACK.fullmatch(host) or origins - {f"http://{host}"} or "?" in request.path:
            return connection.respond(HTTPStatus.FORBIDDEN, "Open the address that was printed.\n")
        response = respond(connection, request)
        if response is not None:
            response.headers["Content-Security-Policy"] = (
                f"default-src 'self' ws://{host} data: blob: 'unsafe-inline' 'unsafe-eval'; "
                "frame-ancestors 'none'"
            )
        return response

    return checked
