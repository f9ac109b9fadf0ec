"""Verdicts, drawn from above."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from milliflow.subtle.model import Verdict
from milliflow.subtle.window import FRAMES, Window

_FIRST, _LAST = "#d55e00", "#0072b2"
_COLUMNS = 3
_MAGNIFIED = 10


def draw(verdicts: Sequence[tuple[Window, Verdict]]) -> Figure:
    rows = max(1, math.ceil(len(verdicts) / _COLUMNS))
    figure = Figure((3.6 * _COLUMNS, 0.4 + 1.9 * rows), layout="constrained")
    figure.suptitle(f"First scan (orange), fifth (blue) and {_MAGNIFIED} x the motion, in metres")
    for place, (window, verdict) in enumerate(verdicts, 1):
        axes = figure.add_subplot(rows, _COLUMNS, place, aspect="equal", adjustable="datalim")
        for frame, colour in ((0, _FIRST), (FRAMES - 1, _LAST)):
            x, y, _ = window.cloud(frame).T
            axes.scatter(x, y, s=2, color=colour, linewidths=0)
        title = f"{window.track[:20]}: {verdict.state}"
        if verdict.state == "moving" and verdict.flow is not None:
            motion = verdict.flow.mean(0)
            axes.arrow(0, 0, *motion[:2] * _MAGNIFIED, width=0.04, color="0.1")
            title += f", {100 * np.linalg.norm(motion):.0f} cm"
        axes.set_title(title, size=9, parse_math=False)
        axes.tick_params(labelsize=7)
    return figure
