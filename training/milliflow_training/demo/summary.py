"""The demo's table: one row for each motion, growing as it plays."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from milliflow.body.skeleton import PARTS
from milliflow_training.demo.playback import DemoFrame

CHANGE_S = 1.5
"""For this long the person is still changing to a motion, or has not yet shown enough of it."""
_HEADINGS = ("share", "all points\ntrue", "seen", "error", "fastest\npart", "true", "seen")
_KEY = f"""named: the activity reported most often, and its share of the frames.
all points: their mean true speed, their estimated speed, and its error.
fastest part: the same speeds, of the body part that truly moves fastest.
Speeds are in m/s. The first {CHANGE_S} s of each motion is a change, and is left out.
"""


@dataclass
class _Row:
    truth: str
    frames: list[DemoFrame] = field(default_factory=list)

    def cells(self) -> list[Text | str]:
        settled_s = self.frames[0].result.time_s + CHANGE_S
        frames = [one for one in self.frames if one.result.time_s >= settled_s] or self.frames
        [(predicted, count)] = Counter(frame.activity for frame in frames).most_common(1)
        sums, speeds = np.sum([frame.speed_sums for frame in frames], 0), ["-"] * 6
        if sums[:, 0].any():
            by_part = sums[:, 1:] / np.maximum(sums[:, :1], 1)
            fastest = by_part[:, 0].argmax()
            speeds = [f"{speed:.2f}" for speed in sums[:, 1:].sum(0) / sums[:, 0].sum()]
            speeds += [PARTS[fastest], *(f"{speed:.2f}" for speed in by_part[fastest, :2])]
        return [self.truth, _coloured(predicted, self.truth), f"{count / len(frames):.0%}", *speeds]


class Summary:
    def __init__(self) -> None:
        self._rows: list[_Row] = []
        self._costs_s: list[tuple[float, float]] = []

    def add(self, frame: DemoFrame) -> None:
        if not self._rows or self._rows[-1].truth != frame.true_activity:
            self._rows.append(_Row(frame.true_activity))
        self._rows[-1].frames.append(frame)
        self._costs_s.append((frame.radar_s, frame.model_s))

    def render(self, now: DemoFrame | None = None) -> Group:
        """The table so far, with a line on the current frame while it plays."""
        table = Table("motion", "named", box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True)
        for heading in _HEADINGS:
            table.add_column(heading, justify="right")
        for row in self._rows:
            table.add_row(*row.cells())
        radar_ms, model_ms = 1000 * np.median(self._costs_s, axis=0)
        latency = (
            f"Median latency: {radar_ms:.1f} ms sweep to points, {model_ms:.1f} ms points to result"
        )
        return Group(table, Text(latency), Text(_KEY) if now is None else _current(now))


def _coloured(predicted: str, truth: str) -> Text:
    return Text(predicted, style="green" if predicted == truth else "yellow")


def _current(now: DemoFrame) -> Text:
    line = Text(f"Now, at {now.result.time_s:4.1f} s: {now.true_activity}, seen as ")
    line.append(_coloured(now.activity, now.true_activity))
    points, true, seen, _ = now.speed_sums.sum(0)
    if points:
        line.append(f"; {true / points:.2f} m/s, seen as {seen / points:.2f}")
    return line
