"""How good a labelled dataset looks: figures, and a preview of points on bones."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from milliflow.files import atomic_file
from milliflow_calibration import pictures
from milliflow_calibration.skeletons import distances_to_bones
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.datasets.store import Dataset

REPORT = "quality.json"
PREVIEW = "preview.png"


def write_quality(dataset: Dataset, captures: Mapping[str, Any]) -> list[dict[str, Any]]:
    """Write both files into the dataset's folder, and give the figures of each sequence."""
    shown = np.linspace(0, len(dataset.sequences) - 1, pictures.MOMENTS).round()
    rows, moments = [], []
    for index, sequence in enumerate(map(dataset.load, dataset.sequences)):
        rows.append(_figures(sequence))
        if count := int((shown == index).sum()):
            moments += _moments(sequence, count)
    report = {"format_version": 1, "captures": captures, "sequences": rows}
    with atomic_file(dataset.folder / REPORT) as file:
        file.write(json.dumps(report, indent=1).encode())
    pictures.draw_moments(dataset.folder / PREVIEW, "Points on their bones", moments)
    return rows


def _figures(sequence: Sequence) -> dict[str, Any]:
    frame = np.repeat(np.arange(len(sequence)), np.diff(sequence.offsets))
    on_body, points = sequence.part >= 0, max(len(frame), 1)
    distances = distances_to_bones(sequence.xyz[on_body], sequence.joints[frame[on_body]])
    return {
        "name": sequence.info.name,
        "frames": len(sequence),
        "points_per_frame": round(len(frame) / len(sequence), 1),
        "joints_known": round(float(np.isfinite(sequence.joints).mean()), 3),
        "points_on_the_body": round(int(on_body.sum()) / points, 3),
        "points_with_flow": round(int(sequence.valid.sum()) / points, 3),
        "point_to_bone_m": round(float(np.median(distances)), 4) if len(distances) else None,
    }


def _moments(sequence: Sequence, count: int) -> list[pictures.Moment]:
    moments = []
    for index in ((2 * n + 1) * len(sequence) // (2 * count) for n in range(count)):
        points = sequence.points_of(index)
        title = f"{sequence.info.activity or 'free'}, frame {sequence.number[index]}"
        moments.append(
            pictures.Moment(
                title, sequence.xyz[points], sequence.part[points], sequence.joints[index]
            )
        )
    return moments
