"""The page's process. It reads its setup from standard input, and ends when that does."""

import os
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

from milliflow.outputs.view import panel
from milliflow.outputs.view.scene import Scene, Style
from milliflow.outputs.view.server import PrivateServer
from milliflow.outputs.view.snapshots import Setup, Snapshot, Spool, unpack
from milliflow.outputs.view.sources import Latest, Player

_TICK_S = 1 / 30
_GRACE_S = 4.0
_NICENESS = 10


class Page:
    def __init__(self, server: PrivateServer, setup: Setup) -> None:
        self._server, self._setup, gui = server, setup, server.gui
        self._name = Path(setup.source).name if setup.spool else setup.source
        gui.configure_theme(
            dark_mode=True, show_logo=False, show_share_button=False, brand_color=(18, 160, 125)
        )
        gui.main_panel.dock_right()
        self._scene = Scene(server, setup.config)
        self._headline = gui.add_html(panel.headline(self._name, None))
        self.source: Latest | Player = Latest(setup.config.sensor.silence_s + _GRACE_S)
        if setup.spool:
            self.source = Player(Spool(setup.spool.open("rb", buffering=0)), gui)
        self._colouring = gui.add_dropdown("Colour by", ("Body part", "Person"))
        self._flow = gui.add_checkbox("Flow", True)
        self._skeletons = gui.add_checkbox("Skeletons", True)
        self._legend = gui.add_html(panel.legend())
        self._details = gui.add_html("")
        self._shown: Snapshot | None = None
        self._style = Style()

    def draw(self, elapsed_s: float) -> None:
        """With no page open, a file waits at its playhead."""
        snapshot = self.source.now(elapsed_s if self._server.get_clients() else 0.0)
        style = Style(self._colouring.value == "Body part", self._flow.value, self._skeletons.value)
        if snapshot is None or (snapshot is self._shown and style == self._style):
            return
        self._shown, self._style = snapshot, style
        with self._server.atomic():
            self._scene.show(snapshot.result, style)
            self._headline.content = panel.headline(self._name, snapshot)
            self._details.content = panel.details(snapshot, self._setup.config.room.zones)
            self._legend.visible = style.by_part


def main() -> None:
    with os.fdopen(os.dup(1), "w") as answer:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 1)  # viser prints a banner.
        setup: Setup = unpack(sys.stdin.buffer)
        if hasattr(os, "nice"):
            os.nice(_NICENESS)
        server = PrivateServer(setup.config.view.port)
        page = Page(server, setup)
        if setup.spool:
            with suppress(OSError):  # Both ends have it open, so not even a kill leaves it behind.
                setup.spool.unlink()
                setup.spool.parent.rmdir()
        print(server.url, file=answer)
    listener = threading.Thread(target=_listen, args=(sys.stdin.buffer, page), daemon=True)
    listener.start()
    last_s = time.monotonic()
    while listener.is_alive():
        before_s, last_s = last_s, time.monotonic()
        page.draw(last_s - before_s)
        listener.join(_TICK_S)


def _listen(pipe: IO[bytes], page: Page) -> None:
    while snapshot := unpack(pipe):
        if isinstance(page.source, Latest):
            page.source.put(snapshot)
