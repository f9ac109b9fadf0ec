"""Which snapshot the page shows now: a live sensor's latest, or a file's at the playhead."""

import math
import time
from collections import deque
from dataclasses import replace

import viser

from milliflow.outputs.view.snapshots import Snapshot, Spool
from milliflow.results import Result

_BACK, _FORWARD = "Previous", "Next"
_ECHO_S = 0.3


class Latest:
    """A snapshot that is not followed within `stale_s` gives way to a fault."""

    def __init__(self, stale_s: float) -> None:
        self._stale_s = stale_s
        self._latest: tuple[Snapshot, Snapshot, float] | None = None

    def put(self, snapshot: Snapshot) -> None:
        result = snapshot.result
        if result.state != "fault":
            result = Result.fault(result.time_s, "results have stopped coming")
        self._latest = snapshot, replace(snapshot, result=result), time.monotonic()

    def now(self, elapsed_s: float) -> Snapshot | None:
        if self._latest is None:
            return None
        fresh, stale, since_s = self._latest
        return fresh if time.monotonic() - since_s < self._stale_s else stale


class Player:
    """Plays a spool, with its controls. All the pages that are open share one playhead."""

    def __init__(self, spool: Spool, gui: viser.GuiApi) -> None:
        self._spool = spool
        self._at_s, self._playing = 0.0, True
        self._echo_in_s = math.inf
        self._shown: tuple[int, Snapshot] | None = None
        self._wishes: deque[str | float] = deque(maxlen=64)
        self._button = gui.add_button("Pause", icon=viser.Icon.PLAYER_PAUSE)
        self._slider = gui.add_slider("Time (s)", 0.0, 0.1, 0.1, 0.0)
        stepper = gui.add_button_group("Frame", (_BACK, _FORWARD))

        # These run on viser's event loop, in the order of the clicks.
        @self._button.on_click
        async def _toggle(_: viser.GuiEvent[viser.GuiButtonHandle]) -> None:
            self._wishes.append("toggle")

        @stepper.on_click
        async def _step(event: viser.GuiEvent[viser.GuiButtonGroupHandle]) -> None:
            self._wishes.append(event.target.value)

        @self._slider.on_update
        async def _seek(event: viser.GuiEvent[viser.GuiSliderHandle[float]]) -> None:
            if event.client is not None and math.isfinite(event.target.value):
                self._wishes.append(event.target.value)

    def now(self, elapsed_s: float) -> Snapshot | None:
        spool = self._spool
        spool.refresh()
        if not spool.times_s:
            return None
        end_s = spool.times_s[-1]
        if self._playing:
            self._at_s += elapsed_s
        while self._wishes:
            self._grant(self._wishes.popleft())
        self._at_s = min(max(self._at_s, 0), end_s)
        if spool.complete and self._at_s == end_s:
            self._playing = False
        self._move_slider(end_s, elapsed_s)
        self._button.label = "Pause" if self._playing else "Play"
        self._button.icon = viser.Icon.PLAYER_PAUSE if self._playing else viser.Icon.PLAYER_PLAY
        index = spool.index_at(self._at_s)
        if self._shown is None or self._shown[0] != index:
            self._shown = index, spool.read(index)
        return self._shown[1]

    def _move_slider(self, end_s: float, elapsed_s: float) -> None:
        """A seek can cross an update on its way, so its page is told again once it lets go."""
        self._slider.max = max(math.ceil(end_s * 10 - 1e-6) / 10, 0.1)
        places_s = [round(self._at_s, 1)]
        self._echo_in_s -= elapsed_s
        if self._echo_in_s < 0:  # viser sends only a value that has changed.
            self._echo_in_s, places_s = math.inf, [places_s[0] + 1e-6, *places_s]
        for place_s in places_s:
            self._slider.value = place_s  # type: ignore[misc]  # It has a setter.

    def _grant(self, wish: str | float) -> None:
        times_s = self._spool.times_s
        self._playing = wish == "toggle" and not self._playing
        if isinstance(wish, float):
            self._at_s, self._echo_in_s = wish, _ECHO_S
        elif wish in (_BACK, _FORWARD):
            index = self._spool.index_at(self._at_s) + (1 if wish == _FORWARD else -1)
            self._at_s = times_s[min(max(index, 0), len(times_s) - 1)]
        elif self._playing and self._spool.complete and self._at_s >= times_s[-1]:
            self._at_s = 0.0
