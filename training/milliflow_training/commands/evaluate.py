"""`milliflow evaluate`."""

import json
import logging
import secrets
import time
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import tyro
from tyro.conf import Positional

from milliflow.config import Config, EngineName, Precision
from milliflow.errors import InputError
from milliflow.files import refuse_existing

if TYPE_CHECKING:
    from milliflow.bundle import Manifest
    from milliflow_training.datasets.sequence import Sequence, SequenceInfo
    from milliflow_training.datasets.store import Dataset
    from milliflow_training.evaluation.evaluator import Evaluation
    from milliflow_training.evaluation.page import Block

logger = logging.getLogger(__name__)

_CONDITIONS = (
    "carry",
    "every",
    "hide_doppler",
    "windows",
    "clips",
    "half",
    "allow_seen",
    "precision",
)


@dataclass(frozen=True)
class Evaluate:
    """Score a model on datasets, beside baselines, through the real pipeline."""

    model: Positional[str]
    """A shipped model's name or a bundle's folder."""
    datasets: Positional[tuple[Path, ...]]
    """Folders from `milliflow import` or `milliflow simulate`. Each is scored by itself."""
    subjects: tuple[str, ...] = ()
    """Who to test on. By default the test split, or everyone that the model was not trained on."""
    activities: tuple[str, ...] = ()
    """Which activities to test on. By default, all."""
    clips: Annotated[int | None, tyro.conf.arg(metavar="N")] = None
    """Score at most N recordings of each dataset, spread evenly over activities and mounts."""
    half: Literal["first", "second"] | None = None
    """Score half of the people, or else of the recordings. Tune on one, and report the other."""
    allow_seen: bool = False
    """Also score people that the model was trained on."""
    carry: Annotated[float, tyro.conf.arg(metavar="M/S")] = 0.0
    """Carry each person round the room at this speed."""
    every: Annotated[int, tyro.conf.arg(metavar="N")] = 1
    """Keep one frame in N."""
    hide_doppler: bool = False
    """Withhold Doppler."""
    windows: Annotated[tuple[int, int] | None, tyro.conf.arg(metavar="FRAMES STRIDE")] = None
    """Score only activity, on windows that each start cold and are judged by their last result.
    RadHAR's protocol is 60 10."""
    engine: EngineName = "auto"
    precision: Precision = "fp32"
    out: Annotated[Path | None, tyro.conf.arg(metavar="FOLDER")] = None
    """Where to write the report. By default, a new folder under runs/."""
    json: bool = False
    """Print JSON in place of the tables."""
    force: bool = False
    """Replace an existing report."""

    def run(self) -> None:
        from milliflow_training.datasets.store import Dataset
        from milliflow_training.evaluation import page
        from milliflow_training.evaluation.evaluator import Evaluator

        self._check()
        stamp = f"{time.strftime('%Y%m%d-%H%M%S')}-{secrets.token_hex(2)}"
        out = self.out or Path("runs", f"report-{stamp}")
        refuse_existing(out, force=self.force)
        datasets = [Dataset.open(folder) for folder in self.datasets]
        names = [dataset.about.name for dataset in datasets]
        if len(set(names)) < len(names):
            names = list(map(str, self.datasets))
        config = Config(engine=self.engine, precision=self.precision)
        with closing(Evaluator(self.model, config, self._vary)) as evaluator:
            manifest = evaluator.manifest
            chosen = [self._select(dataset, manifest) for dataset in datasets]
            evaluations = {
                name: evaluator.evaluate_windows(dataset, infos, *self.windows)
                if self.windows
                else evaluator.evaluate(dataset, infos)
                for name, dataset, infos in zip(names, datasets, chosen, strict=True)
            }
        if self.windows and not all(item.total.activities for item in evaluations.values()):
            raise InputError(f"no recording with an activity has {self.windows[0]} frames")
        numbers = self._numbers(evaluations)
        print(json.dumps(numbers, indent=1) if self.json else self._text(evaluations))
        blocks = self._blocks(evaluations, manifest)
        index = page.write_page(out, manifest.name, blocks, numbers, force=self.force)
        logger.info("The report is %s", index)

    def _check(self) -> None:
        if not self.datasets:
            raise InputError("give at least one dataset's folder after the model")
        counts = (self.every, 1 if self.clips is None else self.clips, *(self.windows or ()))
        if min(counts) < 1 or not 0 <= self.carry <= 3:
            raise InputError(
                "--clips, --every and --windows must be 1 or more, and --carry from 0 to 3"
            )

    def _select(self, dataset: "Dataset", manifest: "Manifest") -> list["SequenceInfo"]:
        from milliflow_training.evaluation.selection import even_sample, for_testing, half_of

        if self.windows and not manifest.classes:
            raise InputError(f"--windows scores activity, which {manifest.name} does not give")
        sources = manifest.training["data"]
        infos = for_testing(dataset, sources, self.subjects, allow_seen=self.allow_seen)
        if self.half and not (infos := half_of(infos, self.half)):
            raise InputError(
                f"{dataset.folder} has only one recording to test on, so it has no halves"
            )
        if unknown := set(self.activities) - {info.activity for info in infos}:
            raise InputError(
                f"the test data in {dataset.folder} has no activity {', '.join(sorted(unknown))}"
            )
        infos = [info for info in infos if not self.activities or info.activity in self.activities]
        return even_sample(infos, self.clips or len(infos))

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
            sequence = conditions.decimated(sequence, self.every)
        return conditions.without_doppler(sequence) if self.hide_doppler else sequence

    @property
    def _unit(self) -> str:
        return "windows" if self.windows else "frames"

    def _numbers(self, evaluations: dict[str, "Evaluation"]) -> dict[str, Any]:
        from milliflow_training.evaluation.report import overall_scoreboard

        conditions = {"conditions": {name: getattr(self, name) for name in _CONDITIONS}}
        numbers = {name: item.as_json(self._unit) for name, item in evaluations.items()}
        if len(numbers) == 1:
            return next(iter(numbers.values())) | conditions
        return {"datasets": numbers, "scoreboard": overall_scoreboard(evaluations)} | conditions

    def _caption(self, name: str, evaluation: "Evaluation") -> str:
        kind = "simulated" if evaluation.dataset.about.simulated else "real"
        caption = f"{name} ({kind}), {evaluation.total.frames} {self._unit}"
        if evaluation.subjects:
            caption += f" of subjects {', '.join(evaluation.subjects)}"
        changed = [key for key in _CONDITIONS if getattr(self, key) != getattr(Evaluate, key)]
        return ", ".join([caption, *(f"{key}={getattr(self, key)}" for key in changed)])

    def _text(self, evaluations: dict[str, "Evaluation"]) -> str:
        from milliflow_training.evaluation import report, tables

        parts = []
        for name, item in evaluations.items():
            parts.append(self._caption(name, item))
            if (table := tables.method_table("", item.total.summary())).rows:
                parts.append(table.text())
        parts += [f"{t.title}\n{t.text()}" for t in report.scoreboard_tables(evaluations)]
        return "\n\n".join(parts)

    def _blocks(self, evaluations: dict[str, "Evaluation"], manifest: "Manifest") -> list["Block"]:
        from milliflow_training.evaluation import page, plots, report

        blocks: list[Block] = [*report.scoreboard_tables(evaluations)]
        for number, (name, item) in enumerate(evaluations.items(), 1):
            own = [*report.worst_clip_blocks(item), *report.report_blocks(item.scored)]
            prefix = f"{number}-" if len(evaluations) > 1 else ""
            blocks.append(page.Heading(self._caption(name, item)))
            blocks += [
                (prefix + block[0], block[1]) if isinstance(block, tuple) else block
                for block in own
            ]
        if history := manifest.metrics.get("history"):
            blocks.append(("learning", plots.learning_curves({manifest.name: history})))
        return blocks
