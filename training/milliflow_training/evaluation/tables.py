"""Scores as tables of text."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from milliflow_training.evaluation.baselines import BASELINES
from milliflow_training.evaluation.part_tracking import LENGTHS, LIMBS
from milliflow_training.evaluation.scores import Summary

_CM, _SHARE, _RATIO = ("{:.2f} cm", 100), ("{:.1f}%", 100), ("{:.3f}", 1)
_METRICS = {
    "epe_m": ("EPE", _CM),
    "epe_moving_m": ("EPE, moving", _CM),
    "epe_static_m": ("EPE, static", _CM),
    "zero_flow_epe_m": ("Zero flow's EPE", _CM),
    "epe_of_zero_flow": ("EPE / zero flow's", _RATIO),
    "accuracy_strict": ("Strict accuracy", _SHARE),
    "accuracy_relaxed": ("Relaxed accuracy", _SHARE),
    "part_accuracy": ("Part oA", _SHARE),
    "part_miou": ("Part mIoU", _RATIO),
    "part_miou_per_frame": ("Part mIoU, per frame", _RATIO),
    "joint_error_m": ("Joint error", _CM),
    "joint_error_centred_m": ("Joint error, offset removed", _CM),
    "joint_error_first_m": ("Joint error, first 10 s", _CM),
    "joint_error_last_m": ("Joint error, last 10 s", _CM),
    "activity_accuracy": ("Activity", _SHARE),
    "known_as_unknown": ("Known activities called unknown", _SHARE),
    "new_as_unknown": ("Other activities called unknown", _SHARE),
    "calibration_error": ("Calibration error", _SHARE),
    "points_scored": ("Points scored", _SHARE),
    "points_with_flow": ("Of those, given flow", _SHARE),
}
_BRIEF = (*list(_METRICS)[:9], "joint_error_m", "activity_accuracy", "points_scored")


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[str]]

    def text(self) -> str:
        lines = [self.header, *self.rows]
        first, *widths = (max(map(len, column)) for column in zip(*lines, strict=True))
        return "\n".join(
            "  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in lines
        )


def method_table(title: str, summary: Summary) -> Table:
    """Every metric, with the model beside each baseline."""
    methods = ["model", *(name for name in BASELINES if summary.get(name))]
    rows = [
        [label, *(_cell(summary[method], key) for method in methods)]
        for key, (label, _) in _METRICS.items()
        if key in summary["model"]
    ]
    return Table(title, ["", *(name.replace("_", " ") for name in methods)], rows)


def row_table(title: str, summaries: Mapping[str, Summary]) -> Table:
    """The model's main metrics, in a row for each summary."""
    rows = {
        label: summary["model"] | {f"zero_flow_{k}": v for k, v in summary["zero_flow"].items()}
        for label, summary in summaries.items()
    }
    keys = [key for key in _BRIEF if any(key in scores for scores in rows.values())]
    cells = [[label, *(_cell(scores, key) for key in keys)] for label, scores in rows.items()]
    return Table(title, ["", *(_METRICS[key][0] for key in keys)], cells)


def tracking_table(title: str, summaries: Mapping[str, Summary]) -> Table:
    """Mean joint error from flow, and in brackets that of a skeleton held still."""

    def cells(summary: Summary) -> Iterable[str]:
        for key in (f"{limbs}_{length}_m" for limbs in LIMBS for length in LENGTHS):
            yield f"{100 * summary['model'][key]:.1f} ({100 * summary['held_still'][key]:.1f})"

    header = ["cm (held still)", *(f"{limbs}, {length}" for limbs in LIMBS for length in LENGTHS)]
    rows = [[label, *cells(item)] for label, item in summaries.items() if "held_still" in item]
    return Table(title, header, rows)


def _cell(scores: Mapping[str, float], key: str) -> str:
    form, factor = _METRICS[key][1]
    return form.format(scores[key] * factor) if key in scores else "-"
