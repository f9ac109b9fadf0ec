"""Where people were: time spent on each patch of floor, drawn as a plan with the room's zones."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from milliflow.config import Config
from milliflow.config.room import Area
from milliflow.outputs.report import clock
from milliflow.outputs.report.markup import Content, Markup, tag
from milliflow.outputs.report.spans import Span
from milliflow.outputs.report.summary import describe_incident

_FINEST_CELL_M = 0.1
_MAX_CELLS = 40_000
_MAX_CELLS_ACROSS = 100
_MARGIN_M = 0.4
_SMALLEST_SIDE_M = 3.0
_SIDE = 440.0
"""The longer side of the plan, in SVG units, which are about pixels."""
_SHADES = 5
_ROUND_TIMES_S = (0.1, 0.3, 1, 3, 10, 30, 60, 180, 600, 1800, 3600, 10_800, 36_000, 108_000)


class DwellGrid:
    """Seconds spent in square cells, which double in size whenever there are too many."""

    def __init__(self) -> None:
        self.cell_m = _FINEST_CELL_M
        self.seconds: defaultdict[tuple[int, int], float] = defaultdict(float)

    def add(self, x_m: float, y_m: float, seconds: float) -> None:
        self.seconds[math.floor(x_m / self.cell_m), math.floor(y_m / self.cell_m)] += seconds
        while len(self.seconds) > _MAX_CELLS:
            self.coarsen()

    def coarsen(self) -> None:
        finer, self.seconds = self.seconds, defaultdict(float)
        self.cell_m *= 2
        for (column, row), seconds in finer.items():
            self.seconds[column // 2, row // 2] += seconds

    def centres(self) -> list[tuple[float, float]]:
        return [((i + 0.5) * self.cell_m, (j + 0.5) * self.cell_m) for i, j in self.seconds]


@dataclass(frozen=True)
class _View:
    """The floor that the plan shows. x runs to the right and y up the page."""

    left_m: float
    right_m: float
    near_m: float
    far_m: float

    @classmethod
    def around(cls, places: list[tuple[float, float]]) -> "_View":
        low, high = np.min(places, axis=0), np.max(places, axis=0)
        sides = np.maximum(high - low + 2 * _MARGIN_M, _SMALLEST_SIDE_M)
        half = np.maximum(sides, sides.max() * 0.6) / 2  # Never a thin strip.
        (left, near), (right, far) = (low + high) / 2 - half, (low + high) / 2 + half
        return cls(float(left), float(right), float(near), float(far))

    @property
    def side_m(self) -> float:
        return max(self.right_m - self.left_m, self.far_m - self.near_m)

    def at(self, x_m: float, y_m: float) -> tuple[float, float]:
        scale = _SIDE / self.side_m
        return float(x_m - self.left_m) * scale, float(self.far_m - y_m) * scale


def render(grid: DwellGrid, config: Config | None, falls: Iterable[Span]) -> Content:
    """`config` gives the sensor's place and the outlines of zones. `grid` is not empty."""
    zones, exclusions = (config.room.zones, config.room.exclusions) if config else ({}, {})
    places = grid.centres()
    for zone in (*zones.values(), *exclusions.values()):
        places += zone.outline.tolist()
    if config:
        places.append(config.mount.position_m[:2])
    view = _View.around(places)
    while view.side_m / grid.cell_m > _MAX_CELLS_ACROSS:
        grid.coarsen()
    limits_s = _shade_limits(max(grid.seconds.values()))
    width, height = view.at(view.right_m, view.near_m)
    drawing = tag(
        "svg.plan",
        tag("rect.floor", width=width, height=height, rx=6),
        _metre_grid(view),
        _cells(grid, view, limits_s),
        _outlines(exclusions, view, "exclusion"),
        _outlines(zones, view, "zone"),
        _sensor(config, view) if config else None,
        [_fall(fall, view) for fall in falls],
        viewBox=f"-30 -8 {width + 44:.0f} {height + 32:.0f}",
        role="img",
        aria_label="A plan of the floor, darker where people spent more time",
    )
    names = [f"under {clock.duration(limits_s[0])}", *map(clock.duration, limits_s)]
    names[-1] += " or more"
    key = [tag("span", tag(f"i.dwell-{shade}"), name) for shade, name in enumerate(names)]
    note = f"Seen from above, in metres. Time on each {100 * grid.cell_m:.0f} cm square:"
    return [drawing, tag("p.note", note), tag("p.scale", key)]


def _shade_limits(longest_s: float) -> list[float]:
    """Round times at which the next shade begins, about evenly spaced on a logarithmic scale."""
    top = max(_SHADES - 2, sum(limit_s <= longest_s for limit_s in _ROUND_TIMES_S) - 1)
    stride = 2 if top >= 2 * _SHADES - 2 else 1
    return [_ROUND_TIMES_S[top - stride * step] for step in reversed(range(_SHADES - 1))]


def _cells(grid: DwellGrid, view: _View, limits_s: list[float]) -> Iterator[Markup]:
    """One path for each shade. A cell is a line of no length, whose round cap is a dot."""
    dots: list[list[str]] = [[] for _ in range(_SHADES)]
    for centre, seconds in zip(grid.centres(), grid.seconds.values(), strict=True):
        x, y = view.at(*centre)
        dots[sum(seconds >= limit_s for limit_s in limits_s)].append(f"M{x:.1f} {y:.1f}h0")
    size = grid.cell_m * _SIDE / view.side_m
    for shade, path in enumerate(dots):
        yield tag(f"path.dwell-{shade}", d="".join(path), stroke_width=size * (0.7 + 0.1 * shade))


def _metre_grid(view: _View) -> Iterator[Markup]:
    step_m = math.ceil(view.side_m / 12)
    width, height = view.at(view.right_m, view.near_m)
    for index in range(math.ceil(view.left_m / step_m), math.floor(view.right_m / step_m) + 1):
        x, _ = view.at(index * step_m, 0)
        yield tag("line.metre", x1=x, x2=x, y1=0, y2=height)
        yield tag("text.metre", str(index * step_m), x=x, y=height + 17, text_anchor="middle")
    for index in range(math.ceil(view.near_m / step_m), math.floor(view.far_m / step_m) + 1):
        _, y = view.at(0, index * step_m)
        yield tag("line.metre", x1=0, x2=width, y1=y, y2=y)
        yield tag("text.metre", str(index * step_m), x=-8, y=y + 4, text_anchor="end")


def _outlines(zones: Mapping[str, Area], view: _View, css: str) -> Iterator[Markup]:
    width, _ = view.at(view.right_m, 0)
    for name, zone in zones.items():
        corners = np.array([view.at(*corner) for corner in zone.outline])
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in corners)
        yield tag(f"polygon.{css}", tag("title", name), points=points)
        text = name if len(name) <= 24 else f"{name[:23]}…"
        text += " (excluded)" if css == "exclusion" else ""
        half_width = 3.8 * len(text)
        x = min(max(float(corners[:, 0].mean()), half_width), width - half_width)
        yield tag(f"text.{css}", text, x=x, y=float(corners[:, 1].min()) - 5, text_anchor="middle")


def _sensor(config: Config, view: _View) -> Markup:
    x, y = view.at(*config.mount.position_m[:2])
    turn = f"rotate({-math.degrees(config.mount.yaw_rad):.0f})"
    waves = tag("path", d="M-8-8a11 11 0 0 1 16 0M-13-13a18 18 0 0 1 26 0", transform=turn)
    label = tag("text", "Radar", y=18, text_anchor="middle")
    return tag(
        "g.sensor", tag("circle", r=4), waves, label, transform=f"translate({x:.1f} {y:.1f})"
    )


def _fall(fall: Span, view: _View) -> Markup | None:
    if fall.x_m is None or fall.y_m is None:
        return None
    x, y = view.at(fall.x_m, fall.y_m)
    return tag(
        "g.fall",
        tag("title", ". ".join(describe_incident(fall))),
        tag("circle", cx=x, cy=y, r=9),
        tag("text", "!", x=x, y=y + 4.5, text_anchor="middle"),
    )
