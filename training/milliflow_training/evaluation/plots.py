"""Pictures for reports. Names come from users, so none is read as mathematics."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure

from milliflow.body.skeleton import BONES
from milliflow_training.datasets.sequence import Sequence as Recording
from milliflow_training.evaluation.scoreboard import ClipScore
from milliflow_training.evaluation.scores import Confusion, Summary
from milliflow_training.evaluation.scoring import Example

_MAX_EXAMPLES = 15
_TRUE, _MODEL = "#d55e00", "#0072b2"


def confusion_matrix(confusion: Confusion, title: str) -> Figure:
    """Each true class's row sums to 100."""
    rows = sorted({true for true, _ in confusion})
    columns = rows + sorted({said for _, said in confusion} - set(rows))
    counts = np.array([[confusion[true, said] for said in columns] for true in rows])
    shares = 100 * counts / counts.sum(1, keepdims=True)
    figure = Figure((3 + 0.5 * len(columns), 2.5 + 0.5 * len(rows)), layout="constrained")
    axes = figure.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=100)
    axes.set_xticks(range(len(columns)), columns, rotation=45, ha="right", parse_math=False)
    axes.set_yticks(range(len(rows)), rows, parse_math=False)
    axes.set(xlabel="Reported", ylabel="True", title=title)
    for row, column in zip(*np.nonzero(shares >= 0.05), strict=True):
        share = shares[row, column]
        colour = "white" if share > 50 else "black"
        axes.text(column, row, f"{share:.1f}", ha="center", va="center", color=colour, size=8)
    return figure


def flow_pictures(examples: Mapping[str, Example]) -> Figure:
    """Seen from the radar, with arrows twice as long as the flow."""
    shown = list(examples.items())[:_MAX_EXAMPLES]
    columns = min(len(shown), 5)
    rows = math.ceil(len(shown) / columns)
    figure = Figure((max(2.4 * columns, 6), 3.2 * rows), layout="constrained")
    figure.suptitle("Label (orange) and model (blue), seen from the radar, at twice their length")
    for place, (name, example) in enumerate(shown, 1):
        axes = figure.add_subplot(rows, columns, place, aspect="equal", adjustable="datalim")
        axes.plot(*example.joints[BONES][..., ::2].T, color="0.85", linewidth=3, zorder=0)
        axes.scatter(example.points[:, 0], example.points[:, 2], s=4, color="0.2")
        for flow, colour in ((example.true, _TRUE), (example.predicted, _MODEL)):
            arrows = (*example.points[:, ::2].T, *flow[:, ::2].T)
            axes.quiver(
                *arrows, color=colour, angles="xy", scale_units="xy", scale=0.5, width=0.006
            )
        axes.set_title(name, size=9, parse_math=False)
        axes.tick_params(labelsize=7)
    return figure


def range_against_time(clips: Sequence[tuple[Recording, ClipScore]]) -> Figure:
    """Each clip's points in grey, a coloured line for each id, and a dashed line at each fall."""
    figure = Figure((11, 0.4 + 2.6 * len(clips)), layout="constrained")
    figure.suptitle("The worst clips: points (grey), a colour for each id, and falls (dashed)")
    for place, (recording, clip) in enumerate(clips, 1):
        axes, info = figure.add_subplot(len(clips), 1, place), recording.info
        time_s = np.repeat(recording.number * info.period_s, np.diff(recording.offsets))
        range_m = np.linalg.norm(recording.xyz, axis=1)
        axes.plot(time_s, range_m, ".", color="0.6", markersize=2, markeredgewidth=0)
        for track in clip.ranges.values():
            axes.plot(*track.T, linewidth=1.5)
        for fall_s in clip.fall_times_s:
            axes.axvline(fall_s, color="red", linestyle="--")
        title = info.file or info.name
        if counting := clip.counting:
            title += f": {counting.people} present, counted right in {counting.right_count:.0%}"
        title += f", {len(clip.ranges)} ids, {len(clip.fall_times_s)} falls reported"
        axes.set_title(title, size=10, parse_math=False)
        axes.set(xlabel="Time, s", ylabel="Range, m", ylim=(0, None))
    return figure


def error_bars(summaries: Mapping[str, Summary]) -> Figure:
    figure = Figure((7, 1.2 + 0.4 * len(summaries)), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(summaries))
    for method, shift, colour in (("model", -0.2, _MODEL), ("zero_flow", 0.2, "0.7")):
        errors = [100 * item[method].get("epe_m", math.nan) for item in summaries.values()]
        axes.barh(places + shift, errors, 0.4, color=colour, label=method.replace("_", " "))
    axes.set_yticks(places, list(summaries), parse_math=False)
    axes.set(xlabel="EPE, cm", ylim=(len(summaries) - 0.4, -0.6))
    figure.legend(loc="outside upper right", ncols=2)
    return figure


def learning_curves(histories: Mapping[str, Sequence[Mapping[str, float | None]]]) -> Figure:
    """Flow error on the validation frames where every run has it, and otherwise the loss."""
    key, label = "validation_epe_of_zero_flow", "Validation EPE / zero flow's"
    if not all(history[-1].get(key) for history in histories.values()):
        key, label = "validation_loss", "Validation loss"
    figure = Figure((7, 4), layout="constrained")
    axes = figure.subplots()
    for name, history in histories.items():
        curve = np.array([(entry["samples"], entry[key]) for entry in history], float)
        axes.plot(*curve.T, marker=".", label=name.replace("$", r"\$"))
    axes.set(xlabel="Frames seen in training", ylabel=label, xscale="log")
    axes.grid(alpha=0.3, which="both")
    axes.legend()
    return figure
