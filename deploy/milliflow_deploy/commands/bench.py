"""`milliflow bench`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import tyro

from milliflow.commands.options import ModelOptions
from milliflow.errors import InputError
from milliflow.files import atomic_folder
from milliflow.frames import MAX_POINTS
from milliflow_deploy.commands.options import with_service_config

_MAX_FRAMES = 1_000_000


@dataclass(frozen=True)
class Bench(ModelOptions):
    """Measure latency, frame rate, memory and start-up time; with --report, power and heat too."""

    frames: int = 3000
    """How many frames to time."""
    points: int = 128
    """Points in each frame."""
    report: Annotated[Path | None, tyro.conf.arg(metavar="FOLDER")] = None
    """Time every engine and precision from sweep to result. Write JSON and a page of plots here."""
    seconds: float = 10.0
    """For --report: how long each one runs flat out, and then again at --rate."""
    force: bool = False
    """Replace an existing report."""
    compare: Annotated[tuple[Path, Path] | None, tyro.conf.arg(metavar="OLD NEW")] = None
    """Measure nothing, and show how two reports differ."""
    json: bool = False
    """Print JSON in place of the table."""

    def run(self) -> int:
        if self.compare and self.report:
            raise InputError("--report makes a report and --compare reads two. Choose one")
        if self.compare:
            self._compare(*self.compare)
        elif self.report:
            return self._survey(self.report)
        else:
            self._quick()
        return 0

    def _model(self) -> str:
        """The model that the service runs."""
        from milliflow_deploy.service.plan import Plan

        return Plan.of(with_service_config(self).settings()).models[0]

    def _quick(self) -> None:
        from milliflow_deploy.bench.measure import measure

        if not (1 <= self.frames <= _MAX_FRAMES and 1 <= self.points <= MAX_POINTS):
            raise InputError(
                f"--frames must be from 1 to {_MAX_FRAMES:,}, and --points from 1 to {MAX_POINTS:,}"
            )
        # The service's room and rate would change the work, so only its engine is taken.
        served = with_service_config(self).settings()
        chosen = {"engine": served.engine, "precision": served.precision}
        config = self.settings().model_copy(update=chosen)
        report = measure(self._model(), config, self.frames, self.points)
        print(json.dumps(report, indent=1) if self.json else _table(report))

    def _survey(self, folder: Path) -> int:
        from milliflow.bundle import Bundle
        from milliflow_deploy.bench import page, survey, tables
        from milliflow_deploy.bench.report import JSON_NAME, PAGE_NAME

        bundle = Bundle.open(self._model())
        rate_hz = with_service_config(self).settings().rate_hz or 1 / bundle.manifest.period_s
        if not (0.1 <= self.seconds <= 3600 and 4 <= rate_hz <= 30):
            raise InputError("--seconds must be from 0.1 to 3600, and --rate from 4 to 30")
        variants = survey.variants(self.engine, self.precision)
        with atomic_folder(folder, force=self.force, marker=JSON_NAME) as draft:
            report = survey.survey(bundle, variants, rate_hz, self.seconds)
            text = report.model_dump_json(indent=1)
            (draft / JSON_NAME).write_text(text + "\n", encoding="utf-8")
            (draft / PAGE_NAME).write_text(page.render(report), encoding="utf-8")
        lines = [tables.aligned(tables.result_rows(report)), *tables.failures(report)]
        print(text if self.json else "\n".join([*lines, f"\nPlots: {folder / PAGE_NAME}"]))
        return 1 if tables.failures(report) else 0

    def _compare(self, old: Path, new: Path) -> None:
        from milliflow_deploy.bench import tables
        from milliflow_deploy.bench.report import Report

        changes = tables.compare(Report.read(old), Report.read(new))
        rows = tables.comparison_rows(changes)
        print(json.dumps(changes, indent=1) if self.json else tables.aligned(rows))


def _table(report: dict[str, Any]) -> str:
    lines = [
        "{model} on {engine}, {precision}: {frames} frames of {points} points\n".format(**report),
        f"{'ms':10}{'p50':>9}{'p99':>9}{'max':>9}",
    ]
    for name, spread in (report["stages"] | {"step": report["step"]}).items():
        lines.append(f"{name:10}" + "".join(f"{value:9.3f}" for value in spread.values()))
    summary = (
        "\n{frames_per_s:.0f} frames per second\n"
        "{times_faster_than_reference:.0f} times faster than the published network's work as one "
        "matrix product ({reference_product_ms:.0f} ms, with BLAS {reference_blas})\n"
        "{resident_mb:.0f} MB resident, {resident_growth_mb:+.1f} MB over the run\n"
        "{first_result_s:.2f} s from launch to the first result"
    )
    return "\n".join([*lines, summary.format(**report)])
