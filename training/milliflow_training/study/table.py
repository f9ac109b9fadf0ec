"""A table's recipe, and making the table."""

import logging
from pathlib import Path
from typing import Any, Literal

from pydantic import model_validator

from milliflow.errors import InputError
from milliflow.schema import Strict, read_toml, validate
from milliflow_training.evaluation import plots, tables
from milliflow_training.evaluation.page import Block
from milliflow_training.evaluation.scores import Scores, Summary
from milliflow_training.evaluation.scoring import grouped
from milliflow_training.study.ablation import AblationRunner

logger = logging.getLogger(__name__)

_WITHHELD_ACTIVITIES = 3


class TableRecipe(Strict):
    title: str
    kind: Literal["rows", "baselines", "new_activities", "tracking", "subjects"] = "rows"
    rows: dict[str, dict[str, Any]] = {}  # noqa: RUF012 - pydantic copies it
    """Each row's label, and its changes to the base recipe."""

    @model_validator(mode="after")
    def _rows_fit_the_kind(self) -> "TableRecipe":
        if bool(self.rows) != (self.kind == "rows"):
            raise ValueError("give either rows or another kind")
        return self

    @classmethod
    def read(cls, path: Path) -> "TableRecipe":
        return validate(cls, read_toml(path), path)


def make_table(
    table: TableRecipe, runner: AblationRunner, stem: str
) -> tuple[list[Block], dict[str, Summary]]:
    """What to show, and each row's numbers."""
    if table.kind == "baselines":
        summary = runner.summary(runner.base)
        return [tables.method_table(table.title, summary)], {"All": summary}
    if table.kind == "tracking":
        rows = grouped(runner.scored(runner.base, runner.known), "activity") | {
            "All": runner.summary(runner.base)
        }
        if "held_still" not in rows["All"]:
            return [f"{table.title} needs skeletons, which this dataset lacks."], {}
        return [tables.tracking_table(table.title, rows)], rows
    if table.kind == "new_activities":
        rows = _new_activities(runner)
        return [tables.row_table(table.title, rows)], rows
    changes = table.rows if table.kind == "rows" else _fewer_subjects(runner)
    recipes = {label: runner.vary(change) for label, change in changes.items()}
    rows = {}
    for label, recipe in recipes.items():
        logger.info("%s: %s", table.title, label)
        rows[label] = runner.summary(recipe)
    histories = {label: runner.trained(recipe)[1].history for label, recipe in recipes.items()}
    blocks: list[Block] = [tables.row_table(table.title, rows)]
    if table.kind == "subjects":
        blocks.append((f"{stem}-errors", plots.error_bars(rows)))
    return [*blocks, (f"{stem}-learning", plots.learning_curves(histories))], rows


def _new_activities(runner: AblationRunner) -> dict[str, Summary]:
    """The test data's own new activities or else the last few, withheld from training."""
    recipe, infos, others = runner.base, runner.novel, {}
    if not infos:
        withheld = runner.classes[max(1, len(runner.classes) - _WITHHELD_ACTIVITIES) :]
        if not withheld:
            raise InputError("a table of new activities needs data with two activities or more")
        excluded = [*recipe.data[0].exclude_activities, *withheld]
        recipe = runner.vary(runner.with_less_data({"exclude_activities": excluded}))
        infos = [info for info in runner.known if info.activity in withheld]
        seen = Scores.total(item.scores for item in runner.scored(runner.base, infos))
        others["All, when trained on them"] = seen.summary()
    scored = runner.scored(recipe, infos)
    total = Scores.total(item.scores for item in scored).summary()
    return grouped(scored, "activity") | {"All": total} | others


def _fewer_subjects(runner: AblationRunner) -> dict[str, dict[str, Any]]:
    changes: dict[str, dict[str, Any]] = {
        f"{count} of {len(runner.subjects)}": runner.with_less_data(
            {"subjects": runner.subjects[:count]}
        )
        for count in range(1, len(runner.subjects))
    }
    return changes | {"All": {}}
