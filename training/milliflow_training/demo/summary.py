"""The demo's table: one row for each motion, growing as it plays."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from rich import box
from rich.console import Group
from rich.table import Table
from rich.text import Text

from milliflow_training.demo.playback import DemoFrame


@dataclass
class _Row:
    truth: str
    predictions: Counter[str] = field(default_factory=Counter)
    points: list[int] = field(default_factory=list)
    speeds_mps: list[tuple[float, float, float]] = field(default_factory=list)

    def cells(self) -> list[Text | str]:
        predicted, count = self.predictions.most_common(1)[0]
        speeds = ["-"] * 3
        if self.speeds_mps:
            speeds = [f"{speed:.2f}" for speed in np.mean(self.speeds_mps, axis=0)]
        share = f"{count / self.predictions.total():.0%}"
        return [
            self.truth,
            _coloured(predicted, self.truth),
            share,
            *speeds,
            f"{np.mean(self.points):.0f}",
        ]


class Summary:
    def __init__(self) -> None:
        self._rows: list[_Row] = []
        self._costs_s: list[tuple[float, float]] = []

    def add(self, frame: DemoFrame) -> None:
        if not self._rows or self._rows[-1].truth != frame.true_activity:
            self._rows.append(_Row(frame.true_activity))
        row = self._rows[-1]
        row.predictions[frame.activity] += 1
        row.points.append(len(frame.result.points))
        if frame.speeds_mps is not None:
            row.speeds_mps.append(frame.speeds_mps)
        self._costs_s.append((frame.radar_s, frame.model_s))

    def render(self, now: DemoFrame | None = None) -> Group:
        """The table so far, with a line on the current frame while it plays."""
        table = Table("truth", "mostly seen as", box=box.SIMPLE_HEAD, pad_edge=False)
        for heading in ("of frames", "true\nm/s", "seen\nm/s", "error\nm/s", "points"):
            table.add_column(heading, justify="right")
        for row in self._rows:
            table.add_row(*row.cells())
        radar_ms, model_ms = 1000 * np.median(self._costs_s, axis=0)
        latency = (
            f"Median latency: {radar_ms:.1f} ms sweep to points, {model_ms:.1f} ms points to result"
        )
        return Group(table, Text(latency), *([] if now is None else [_current(now)]))


def _coloured(predicted: str, truth: str) -> Text:
    return Text(predicted, style="green" if predicted == truth else "yellow")


def _current(now: DemoFrame) -> Text:
    line = Text(f"Now, at {now.result.time_s:4.1f} s: {now.true_activity}, seen as ")
    line.append(_coloured(now.activity, now.true_activity))
    if now.speeds_mps is not None:
        line.append(f"; {now.speeds_mps[0]:.2f} m/s, seen as {now.speeds_mps[1]:.2f}")
    return line
