"""A report as one HTML page. Its plots are inline SVG, so a device needs no plotting library."""

from collections.abc import Callable, Sequence
from html import escape

from milliflow.outputs import html
from milliflow_deploy.bench.report import Phase, Report
from milliflow_deploy.bench.tables import PHASES, cell, failures, result_rows

_WIDTH, _LEFT, _RIGHT = 460, 150, 80
_COLOURS = {"flat_out": "#2b6cb0", "paced": "#dd6b20"}
_STYLE = """
table { width: 100% }
th:nth-child(-n+2), td:nth-child(-n+2) { text-align: left }
main { display: grid; grid-template-columns: 1fr 1fr; gap: 0 2em }
svg { width: 100%; font-size: 11px } .failed { color: #c53030 }
"""


def render(report: Report) -> str:
    setup = report.setup
    known = [item for item in (*setup, ("idle W", report.idle.power_w)) if item[1] is not None]
    facts = ", ".join(f"{name.replace('_', ' ')}: {cell(value)}" for name, value in known)
    head, *rows = result_rows(report)
    key = " ".join(f'<b style="color:{_COLOURS[name]}">■ {PHASES[name]}</b>' for name in PHASES)
    plots = {
        "Sweep to result, ms: median / 99th percentile": _bars(
            report, lambda phase: (phase.latency.p50_ms, phase.latency.p99_ms)
        ),
        "Energy for one frame, mJ": _bars(report, lambda phase: (phase.energy_mj, None)),
        "Power through the run, W": _line([(s, watts) for s, watts, _ in report.trace]),
        "Hottest sensor through the run, °C": _line([(s, heat) for s, _, heat in report.trace]),
    }
    body = [
        html.element("p", facts),
        html.table(head, rows),
        *(f'<p class="failed">{escape(line)}</p>' for line in failures(report)),
        f"<p>{key} Synthetic sweeps of one person. Paced is {setup.rate_hz:g} sweeps a second. "
        "A dash is a figure that this machine does not report.</p><main>",
        *(f"<section><h2>{title}</h2>{plot}</section>" for title, plot in plots.items()),
        "</main>",
    ]
    return html.page(f"milliflow on {setup.board or setup.machine}", body, _STYLE)


def _bars(report: Report, figure: Callable[[Phase], tuple[float | None, float | None]]) -> str:
    """Two bars for each variant. `figure` gives a bar's length and its whisker's."""
    timed = [variant for variant in report.variants if variant.error is None]
    bars = [
        (36 * row + 15 * place, _COLOURS[name], *figure(getattr(variant, name)))
        for row, variant in enumerate(timed)
        for place, name in enumerate(PHASES)
    ]
    longest = max((whisker or length or 0 for _, _, length, whisker in bars), default=0)
    if not longest:
        return "<p>Not measured.</p>"
    scale = (_WIDTH - _LEFT - _RIGHT) / longest
    shapes = [_text(_LEFT - 8, 36 * row + 18, one.label, "end") for row, one in enumerate(timed)]
    for y, colour, length, whisker in bars:
        if length is not None:
            end = _LEFT + scale * (whisker or length)
            label = cell(length) if whisker is None else f"{cell(length)} / {cell(whisker)}"
            shapes += [
                f'<rect x="{_LEFT}" y="{y}" width="{scale * length:.1f}" height="13" '
                f'fill="{colour}"/><path d="M{_LEFT} {y + 6.5}H{end:.1f}" stroke="{colour}"/>',
                _text(end + 4, y + 11, label),
            ]
    return _svg(36 * len(timed), shapes)


def _line(trace: Sequence[tuple[float, float | None]]) -> str:
    known = [(time_s, value) for time_s, value in trace if value is not None]
    if len(known) < 2:
        return "<p>Not measured.</p>"
    left, top, bottom, last_s = 40, 10, 110, known[-1][0]
    low, high = min(value for _, value in known) - 0.5, max(value for _, value in known) + 0.5
    points = " ".join(
        f"{left + (_WIDTH - left) * time_s / last_s:.1f},"
        f"{bottom - (bottom - top) * (value - low) / (high - low):.1f}"
        for time_s, value in known
    )
    shapes = [
        f'<path d="M{left} {top}V{bottom}H{_WIDTH}" fill="none" stroke="#a0aec0"/>',
        f'<polyline points="{points}" fill="none" stroke="#2d3748"/>',
        _text(left - 4, top + 4, cell(high), "end"),
        _text(left - 4, bottom + 4, cell(low), "end"),
        _text(left, bottom + 15, "0"),
        _text(_WIDTH, bottom + 15, f"{last_s:.0f} s", "end"),
    ]
    return _svg(bottom + 20, shapes)


def _text(x: float, y: float, text: str, anchor: str = "start") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}">{escape(text)}</text>'


def _svg(height: int, shapes: Sequence[str]) -> str:
    return f'<svg viewBox="0 0 {_WIDTH} {height}" role="img">{"".join(shapes)}</svg>'
