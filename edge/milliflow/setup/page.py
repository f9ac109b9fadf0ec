"""The page that shows the verdict, and the floor that the walk covered."""

from importlib.resources import files
from pathlib import Path

from milliflow.errors import InputError
from milliflow.files import atomic_file
from milliflow.outputs import html, report
from milliflow.outputs.report import floor
from milliflow.outputs.report.markup import Content, join, tag
from milliflow.setup import settings
from milliflow.setup.finding import Finding
from milliflow.setup.verdict import Installation, conclusion

_MARK = b'content: "milliflow setup"'
_STYLE = f"""
h1::before {{ {_MARK.decode()} }}
td:nth-child(-n+3) {{ white-space: normal }}
td:first-child, td:nth-child(2) {{ white-space: nowrap }}
.warn {{ color: #8a5a00; font-weight: 600 }} .fail {{ color: var(--red); font-weight: 600 }}
.ok {{ color: #0b7a6e }} pre {{ margin: 0; overflow: auto }}
"""
_WORD_FROM_VERDICT = {"ok": "Good", "skip": "Not checked", "warn": "Warning", "fail": "Failed"}


def check_replaceable(path: Path) -> None:
    if path.is_dir() or (path.exists() and _MARK not in _start_of(path)):
        raise InputError(f"{path} exists, and is no page of `setup`. Name another with --page")
    settings.check_writable(path)


def write_page(path: Path, source: str, found: Installation) -> None:
    findings = found.findings()
    body = [
        tag("p.period", f"From a walk in {source}"),
        tag(
            "section", tag("h2", "Checks"), _checks(findings), tag("p.remark", conclusion(findings))
        ),
        tag("div.columns", tag("div", _plan(found)), tag("div", _distances(found), _movers(found))),
    ]
    style = files(report).joinpath("report.css").read_text(encoding="utf-8") + _STYLE
    with atomic_file(path) as file:
        text = html.page("Installation", [join(part) for part in body], style)
        file.write(text.encode(errors="replace"))


def _start_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(1 << 17)


def _checks(findings: list[tuple[str, Finding]]) -> Content:
    rows = [
        tag(
            "tr",
            tag("td", name.capitalize()),
            tag(f"td.{finding.verdict}", _WORD_FROM_VERDICT[finding.verdict]),
            tag(
                "td",
                finding.detail[0].upper() + finding.detail[1:],
                tag("p.note", finding.remedy) if finding.remedy else None,
            ),
        )
        for name, finding in findings
    ]
    return tag("table", rows)


def _plan(found: Installation) -> Content:
    grid, config = floor.DwellGrid(), found.config
    for step in found.survey.steps:
        grid.add(*step.place, step.seconds)
    if not grid.seconds:
        return None
    proposed = dict(found.movers)  # Drawn as zones are, since they are not yet excluded.
    room = config.room.model_copy(update={"zones": {**config.room.zones, **proposed}})
    plan = floor.render(grid, config.model_copy(update={"room": room}), ())
    note = "If you walked somewhere that has no dots, the radar did not see you there."
    return tag("section", tag("h2", "The floor that was covered"), tag("p.note", note), plan)


def _distances(found: Installation) -> Content:
    rows = [
        (
            f"{band.near_m} to {band.far_m} m",
            f"{band.seconds:.0f} s",
            f"{band.points:.0f}",
            f"{band.standing:.0%}",
        )
        for band in found.bands()
    ]
    if not rows:
        return None
    head = ("Distance", "Walked", "Points on the walker", "Seen as standing")
    table = tag(
        "table",
        tag("thead", tag("tr", [tag("th", name) for name in head])),
        [tag("tr", [tag("td", cell) for cell in row]) for row in rows],
    )
    return tag("section", tag("h2", "By distance"), table)


def _movers(found: Installation) -> Content:
    if not found.movers:
        return None
    note = "To accept one, put its lines in the settings, or run setup with --exclude."
    lines = tag("pre", settings.as_toml(found.movers))
    return tag("section", tag("h2", "Proposed exclusions"), tag("p.note", note), lines)
