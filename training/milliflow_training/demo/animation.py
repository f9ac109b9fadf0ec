"""A GIF of points and flow arrows, from the front and from the side."""

import io
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from PIL import Image

from milliflow.arrays import Floats
from milliflow.body.skeleton import BONES, PARTS
from milliflow.files import atomic_file
from milliflow_training.demo.playback import DemoFrame

ARROW_S = 0.25
"""An arrow shows how far its point would go in this time."""

_BACKGROUND, _INK, _FAINT, _SKELETON = "#0d1117", "#e6edf3", "#8b949e", "#39424e"
_COLOURS = ("#f2cc60", "#79c0ff", "#ff7b72", "#56d364", "#d2a8ff", "#ffa657")
_COLOUR_FROM_PART = dict(zip(PARTS, _COLOURS, strict=True))
_WIDTH_M, _HEIGHT_M = 3.0, 2.4


def save_animation(path: Path, frames: Sequence[DemoFrame], floor_z_m: float) -> None:
    """Draw every frame, timed to play in real time."""
    figure = Figure(figsize=(8.0, 4.0), dpi=100, facecolor=_BACKGROUND)
    views = [figure.add_axes((0.02 + 0.49 * i, 0.11, 0.47, 0.752)) for i in range(2)]
    _write_legend(figure)
    headline = figure.text(0.03, 0.915, "", color=_INK, size=16, weight="bold")
    detail = figure.text(0.97, 0.92, "", color=_FAINT, size=11, ha="right")
    necks = np.array([frame.true_joints[1, :2] for frame in frames])
    necks = necks[np.isfinite(necks[:, 0])]
    centre = (necks.min(axis=0) + necks.max(axis=0)) / 2 if len(necks) else np.array([0, 2.5])
    images: list[Image.Image] = []
    for frame in frames:
        headline.set_text(frame.activity.replace("_", " "))
        detail.set_text(f"truth: {frame.true_activity.replace('_', ' ')}")
        for axis, view in enumerate(views):
            _set_axes(view, ("front", "side")[axis], centre[axis], floor_z_m)
            _draw(view, frame, [axis, 2])
        images.append(_rasterise(figure))
    # A GIF counts in hundredths of a second, so round the times and not each step.
    times_s = [frame.result.time_s for frame in frames]
    steps_ms = 10 * np.diff(np.round(100 * np.array([*times_s, times_s[-1] + 0.5])))
    with atomic_file(path) as file:
        first, *rest = images
        durations = steps_ms.astype(int).tolist()
        first.save(file, "GIF", save_all=True, append_images=rest, duration=durations, loop=0)


def _rasterise(figure: Figure) -> Image.Image:
    pixels = io.BytesIO()
    figure.savefig(pixels, format="rgba", dpi=figure.dpi, facecolor=_BACKGROUND)
    picture = Image.frombytes("RGBA", figure.canvas.get_width_height(), pixels.getvalue())
    return picture.convert("RGB").quantize(palette=_palette(), dither=Image.Dither.NONE)


def _palette() -> Image.Image:
    """Each colour in three strengths. So few colours keep the file small, with smooth edges."""
    ground, *inks = (
        np.frombuffer(bytes.fromhex(colour[1:]), np.uint8).astype(float)
        for colour in (_BACKGROUND, _INK, _FAINT, _SKELETON, *_COLOURS)
    )
    shades = [ground + share * (ink - ground) for ink in inks for share in (0.4, 0.7, 1.0)]
    palette = Image.new("P", (1, 1))
    palette.putpalette(np.array([ground, *shades]).astype(np.uint8).tobytes())
    return palette


def _write_legend(figure: Figure) -> None:
    left = 0.03
    for part, colour in _COLOUR_FROM_PART.items():
        label = figure.text(left, 0.04, f"● {part.replace('_', ' ')}", color=colour, size=9)
        left += label.get_window_extent().width / figure.bbox.width + 0.012
    note = "Simulated radar. Grey: true skeleton"
    figure.text(0.97, 0.04, note, color=_FAINT, size=9, ha="right")


def _set_axes(view: Axes, name: str, centre_m: float, floor_z_m: float) -> None:
    view.clear()
    view.set_axis_off()
    view.set_xlim(centre_m - _WIDTH_M / 2, centre_m + _WIDTH_M / 2)
    view.set_ylim(floor_z_m - 0.1, floor_z_m - 0.1 + _HEIGHT_M)
    view.axhline(floor_z_m, color=_SKELETON, linewidth=1)
    view.text(0.02, 0.94, name, color=_FAINT, size=9, transform=view.transAxes)


def _draw(view: Axes, frame: DemoFrame, plane: list[int]) -> None:
    result = frame.result
    bones: list[Floats] = list(frame.true_joints[:, plane][BONES])
    view.add_collection(LineCollection(bones, colors=_SKELETON, linewidths=4, capstyle="round"))
    points = result.points[:, plane]
    colours = np.array([_COLOUR_FROM_PART.get(part, _SKELETON) for part in result.part])
    view.scatter(points[:, 0], points[:, 1], s=12, c=colours.tolist(), linewidths=0, zorder=3)
    arrows = result.flow[:, plane] * ARROW_S / (result.dt_s or np.nan)
    shown = np.linalg.norm(arrows, axis=1) > 0.04
    if shown.any():
        view.quiver(
            *points[shown].T,
            *arrows[shown].T,
            color=colours[shown].tolist(),
            angles="xy",
            scale_units="xy",
            scale=1,
            width=0.003,
            headwidth=4,
            zorder=4,
        )
