"""`milliflow evaluate`."""

import json
import logging
import secrets
import time
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import tyro
from tyro.conf import Positional

from milliflow.config import Config, EngineName, Precision
from milliflow.errors import InputError
from milliflow.files import refuse_existing

if TYPE_CHECKING:
    from milliflow_training.datasets.sequence import Sequence

logger = logging.getLogger(__name__)

_CONDITIONS = ("carry", "every", "hide_doppler", "windows", "allow_seen", "precision")


@dataclass(frozen=True)
class Evaluate:
    """Score a model on a dataset, beside baselines, through the real pipeline."""

    model: Positional[str]
    """A shipped model's name or a bundle's folder."""
    dataset: Positional[Path]
    """A folder from `milliflow import` or `milliflow simulate`."""
    subjects: tuple[str, ...] = ()
    """Who to test on. By default the test split, or everyone that the model was not trained on."""
    activities: tuple[str, ...] = ()
    """Which activities to test on. By default, all."""
    allow_seen: bool = False
    """Also score people that the model was trained on."""
    carry: Annotated[float, tyro.conf.arg(metavar="M/S")] = 0.0
    """Carry each person round the room at this speed."""
    every: Annotated[int, tyro.conf.arg(metavar="N")] = 1
    """Keep one frame in N."""
    hide_doppler: bool = False
    """Withhold Doppler."""
    windows: Annotated[tuple[int, int] | None, tyro.conf.arg(metavar="FRAMES STRIDE")] = None
    """Score only activity, on windows that each start cold. RadHAR's protocol is 60 10."""
    engine: EngineName = "auto"
    precision: Precision = "fp32"
    out: Annotated[Path | None, tyro.conf.arg(metavar="FOLDER")] = None
    """Where to write the report. By default, a new folder under runs/."""
    json: bool = False
    """Print JSON in place of the table."""
    force: bool = False
    """Replace an existing report."""

    def run(self) -> None:
        from tqdm import tqdm

        from milliflow.pipeline import Pipeline
        from milliflow_training.datasets.store import Dataset
        from milliflow_training.evaluation import page, report, scoring, selection, tables
        from milliflow_training.evaluation.scores import Scores

        if min(self.every, *(self.windows or (1,))) < 1 or not 0 <= self.carry <= 3:
            raise InputError("--every and --windows must be 1 or more, and --carry from 0 to 3")
        stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        out = self.out or Path("runs", f"report-{stamp}")
        refuse_existing(out, force=self.force)
        dataset, scored = Dataset.open(self.dataset), []
        config = Config(engine=self.engine, precision=self.precision)
        with Pipeline.load(self.model, config) as pipeline:
            manifest = pipeline.bundle.manifest
            if self.windows and not manifest.classes:
                raise InputError(f"--windows scores activity, which {manifest.name} does not give")
            infos = selection.for_testing(
                dataset, manifest.training["data"], self.subjects, allow_seen=self.allow_seen
            )
            if unknown := set(self.activities) - {info.activity for info in infos}:
                raise InputError(f"the test data has no activity {', '.join(sorted(unknown))}")
            infos = [i for i in infos if not self.activities or i.activity in self.activities]
            for info in tqdm(infos, unit="sequence", disable=None):
                sequence = self._vary(dataset.load(info))
                scored.append(
                    scoring.score_windows(sequence, pipeline, *self.windows)
                    if self.windows
                    else scoring.score(sequence, pipeline)
                )
        total = Scores.total(item.scores for item in scored)
        if self.windows and not total.activities:
            raise InputError(f"no recording with an activity has {self.windows[0]} frames")
        subjects = sorted({info.subject for info in infos if info.subject is not None})
        unit = "windows" if self.windows else "frames"
        about = {
            "dataset": dataset.about.name,
            "simulated": dataset.about.simulated,
            "subjects": subjects,
            unit: total.frames,
            "conditions": {name: getattr(self, name) for name in _CONDITIONS},
        }
        groups = {f"by_{key}": report.grouped(scored, key) for key in ("activity", "subject")}
        numbers = about | total.summary() | groups
        kind = "simulated" if dataset.about.simulated else "real"
        caption = f"{dataset.about.name} ({kind}), {total.frames} {unit}"
        caption += f" of subjects {', '.join(subjects)}" * bool(subjects)
        for name in _CONDITIONS:
            caption += f", {name}={getattr(self, name)}" * (
                getattr(self, name) != getattr(Evaluate, name)
            )
        table = tables.method_table("", total.summary()).text()
        print(json.dumps(numbers, indent=1) if self.json else f"{caption}\n\n{table}")
        blocks = [caption, *report.report_blocks(scored, manifest)]
        index = page.write_page(out, manifest.name, blocks, numbers, force=self.force)
        logger.info("The report is %s", index)

    def _vary(self, sequence: "Sequence") -> "Sequence":
        from milliflow.inference.features import MAX_STEP_S
        from milliflow_training.evaluation import conditions

        if (self.carry or self.every > 1) and sequence.has_only_point_labels:
            raise InputError("--carry and --every label the data again, which needs skeletons")
        if sequence.info.period_s * self.every > MAX_STEP_S + 1e-6:
            raise InputError(f"--every {self.every} puts frames over {MAX_STEP_S} s apart")
        if self.carry:
            sequence = conditions.carried(sequence, self.carry)
        if self.every > 1:
            sequence = conditions.thinned(sequence, self.every)
        return conditions.without_doppler(sequence) if self.hide_doppler else sequence
