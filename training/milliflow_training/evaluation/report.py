"""One model's evaluation, as the blocks of a page."""

from collections.abc import Iterator, Mapping

from milliflow_training.evaluation import plots, scoreboard, tables
from milliflow_training.evaluation.evaluator import (
    LEARNT_FLOOR,
    WITH_MOUNT,
    WITHOUT_MOUNT,
    Evaluation,
)
from milliflow_training.evaluation.page import Block
from milliflow_training.evaluation.scores import Scores
from milliflow_training.evaluation.scoring import Scored, grouped

OVERALL = "All"

_WORST_CLIPS = 4


def overall_scoreboard(evaluations: Mapping[str, Evaluation]) -> dict[str, scoreboard.Measures]:
    boards = [item.scoreboard for item in evaluations.values()]
    return {key: scoreboard.overall([board[key] for board in boards]) for key in boards[0]}


def scoreboard_tables(evaluations: Mapping[str, Evaluation]) -> Iterator[tables.Table]:
    """One table, or three if any clip has a mount."""
    clips = [clip for item in evaluations.values() for clip in item.clips]
    titles = {
        WITH_MOUNT: "With the mount, where known",
        WITHOUT_MOUNT: "Without the mount",
        LEARNT_FLOOR: "Without the mount, but with the floor learnt from each mount's clips",
    }
    if not any(clip.info.mount for clip in clips):
        titles = {WITHOUT_MOUNT: "People"} if clips else {}
    for key, title in titles.items():
        columns = {name: item.scoreboard[key] for name, item in evaluations.items()}
        if len(columns) > 1:
            columns[OVERALL] = overall_scoreboard(evaluations)[key]
        yield scoreboard.table(title, columns)


def worst_clip_blocks(evaluation: Evaluation) -> Iterator[Block]:
    worst = sorted(evaluation.clips, key=lambda clip: -clip.error)[:_WORST_CLIPS]
    if pairs := [(evaluation.dataset.load(clip.info), clip) for clip in worst if clip.error > 0]:
        yield "worst", plots.range_against_time(pairs)


def report_blocks(scored: list[Scored]) -> Iterator[Block]:
    """Flow, parts, joints and activity on one dataset."""
    total, activities = Scores.total(item.scores for item in scored), grouped(scored, "activity")
    summary = total.summary()
    yield tables.method_table("Overall", summary)
    yield tables.row_table("By subject", grouped(scored, "subject"))
    yield tables.row_table("By activity", activities)
    if activities and "epe_m" in summary["model"]:
        yield "errors", plots.error_bars(activities)
    examples = {item.info.activity or item.info.name: item.example for item in scored[::-1]}
    if drawn := {name: item for name, item in sorted(examples.items()) if item is not None}:
        yield "flow", plots.flow_pictures(drawn)
    yield tables.tracking_table(
        "Body parts tracked for 1 to 4 frames", activities | {"All": summary}
    )
    if total.activities:
        yield "activities", plots.confusion_matrix(total.activities, "Activity, %")
    if total.parts:
        yield "parts", plots.confusion_matrix(total.parts, "Body parts, % of points")
