"""Scores that add up, so that any grouping of recordings is a sum."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from milliflow.arrays import Floats
from milliflow.body.skeleton import PARTS
from milliflow_training.evaluation.metrics import Means, mean_iou

NOBODY = "nobody"
_BINS = 10

Confusion = Counter[tuple[str, str]]
"""Counts by what was true and by what was reported."""
Summary = dict[str, dict[str, float]]
"""Each method's scores."""


@dataclass
class Scores:
    methods: defaultdict[str, Means] = field(default_factory=lambda: defaultdict(Means))
    """`model`, the baselines, and `held_still` for tracking."""
    activities: Confusion = field(default_factory=Counter)
    parts: Confusion = field(default_factory=Counter)
    frames: int = 0
    confidence: Floats = field(default_factory=lambda: np.zeros((_BINS, 2)))
    """(bins, 2): the frames with a named activity, and their summed confidence less accuracy."""

    def add_confidence(self, confidence: float, *, right: bool) -> None:
        self.confidence[min(int(confidence * _BINS), _BINS - 1)] += (1, confidence - right)

    @classmethod
    def total(cls, items: Iterable["Scores"]) -> "Scores":
        total = cls()
        for item in items:
            for name, means in item.methods.items():
                total.methods[name].merge(means)
            total.activities += item.activities
            total.parts += item.parts
            total.frames += item.frames
            total.confidence += item.confidence
        return total

    def summary(self) -> Summary:
        summary: Summary = {"model": {}, "zero_flow": {}}
        summary |= {name: means.result() for name, means in self.methods.items()}
        for scores in summary.values():
            if "epe_m" in scores and summary["zero_flow"]["epe_m"]:
                scores["epe_of_zero_flow"] = scores["epe_m"] / summary["zero_flow"]["epe_m"]
        if self.parts:
            table = np.array([[self.parts[a, b] for b in (*PARTS, NOBODY)] for a in PARTS])
            union = table.sum(1) + table.sum(0)[:-1] - table.diagonal()
            summary["model"]["part_miou"] = mean_iou(table.diagonal(), union)
        named, excess = np.abs(self.confidence).sum(0)
        if named:
            summary["model"]["calibration_error"] = float(excess / named)
        return summary
