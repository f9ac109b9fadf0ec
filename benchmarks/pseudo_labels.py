"""Radar pseudo labels against a dataset's skeleton labels.

Usage: python -m benchmarks.pseudo_labels datasets/mars --subjects 3

`plain` is MBNSF's two terms on one pair of frames, with clusters and thresholds at body scale.
"""

from collections import defaultdict
from pathlib import Path

import numpy as np
import tyro

from benchmarks.flow_runs import cached, show, use_one_thread
from milliflow_training.datasets.store import Dataset
from milliflow_training.evaluation.metrics import Means, flow_scores
from milliflow_training.label_free.body_field import BodySettings
from milliflow_training.label_free.pseudo_labels import pseudo_flow
from milliflow_training.train.corpus import as_seen

SETTINGS = {
    "plain": BodySettings(window=0, doppler=0, stillness=0, smoothing=False),
    "default": BodySettings(),
}


def main(dataset: tyro.conf.Positional[Path], subjects: tuple[str, ...]):
    use_one_thread()
    means, frames = defaultdict(Means), 0
    for recorded in Dataset.open(dataset).select(subjects):
        sequence = as_seen(recorded, recorded.info.period_s)
        flows = {"zero": np.zeros_like(sequence.flow)}
        for name, settings in SETTINGS.items():
            run = f"{dataset.resolve().name}/{sequence.info.name}-{name}"
            flows[name], cpu_s = cached(run, pseudo_flow, sequence, settings)
            means[name].add({"cpu_ms": 1e3 * cpu_s / len(sequence)})
        scored = sequence.valid & np.isfinite(flows["default"][:, 0])
        for index in range(len(sequence)):
            points = sequence.points_of(index)
            if len(rows := points.start + np.flatnonzero(scored[points])):
                frames += 1
                for name, flow in flows.items():
                    means[name].add(flow_scores(flow[rows], sequence.flow[rows]))
    print(frames, "frames")
    show(means)


if __name__ == "__main__":
    tyro.cli(main)
