"""What the person sees while a capture runs."""

import math
import time
from collections import deque
from collections.abc import Mapping

from rich.console import Console
from rich.live import Live
from rich.text import Text

from milliflow_calibration.capture.script import Step

_RATE_WINDOW_S = 2.0
_LOG_EVERY_S = 5.0


class Rate:
    """Events per second, over a sliding window."""

    def __init__(self) -> None:
        self._seen: deque[tuple[float, int]] = deque(maxlen=1000)

    def update(self, now_s: float, count: int) -> float:
        self._seen.append((now_s, count))
        while now_s - self._seen[0][0] > _RATE_WINDOW_S and len(self._seen) > 2:
            self._seen.popleft()
        then_s, before = self._seen[0]
        return (count - before) / (now_s - then_s) if now_s > then_s else 0.0


class Feedback:
    """A terminal gets a panel and a bell at each change of step. A log gets a line now and then."""

    def __init__(self, *, timed: bool) -> None:
        """`timed` says that the capture runs in real time, so rates are shown, not frame counts."""
        self._timed = timed
        self._console = Console(stderr=True, highlight=False, soft_wrap=True)
        self._live = Live(console=self._console, auto_refresh=False, transient=True)
        self._rates = Rate(), Rate()
        self._phase: tuple[float, bool] | None = None
        self._shown_s = -math.inf
        if self._console.is_terminal:
            self._live.start()

    def show(self, now_s: float, step: Step, counts: Mapping[str, int], view: str) -> None:
        """`view` says what is wrong with the camera's view, or is empty."""
        waiting = now_s < step.start_s
        changed, self._phase = self._phase != (step.start_s, waiting), (step.start_s, waiting)
        radar_hz, camera_hz = (
            rate.update(now_s, counts[f"{sensor}_frames"])
            for rate, sensor in zip(self._rates, ("radar", "camera"), strict=True)
        )
        pause_s = 0.1 if self._console.is_terminal else _LOG_EVERY_S
        if not changed and time.monotonic() - self._shown_s < pause_s:
            return
        self._shown_s = time.monotonic()
        if waiting:
            text = Text(f"In {math.ceil(step.start_s - now_s)} s: {step.prompt}", "bold yellow")
        elif self._timed:
            text = Text(f"NOW: {step.prompt}, {math.ceil(step.end_s - now_s)} s left", "bold green")
        else:
            text = Text(f"At {now_s:.0f} s: {step.prompt}")
        status = Text()
        for sensor, hz in (("radar", radar_hz), ("camera", camera_hz)):
            pace = f"{hz:.1f} Hz" if self._timed else f"{counts[f'{sensor}_frames']} frames"
            status.append(f"{sensor} {pace}, {counts[f'{sensor}_dropped']} dropped | ")
        status.append(view or "view is good", "bold red" if view else "green")
        if not self._console.is_terminal:
            self._console.print(Text(" | ").join([text, status]))
            return
        if changed and self._timed:
            self._console.bell()
        self._live.update(Text("\n").join([text, status]), refresh=True)

    def close(self) -> None:
        if self._console.is_terminal:
            self._live.stop()
