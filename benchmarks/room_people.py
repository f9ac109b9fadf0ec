"""Two real people at once, repetition counts, and what a full room costs.

python -m benchmarks.room_people MODEL MARS_DATASET [--subject 3]
"""

import itertools
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import tyro
from scipy.signal import find_peaks

from milliflow.arrays import Floats
from milliflow.frames import Frame
from milliflow.pipeline import Pipeline
from milliflow.streams import to_results
from milliflow_deploy.workload import walking_body
from milliflow_training.datasets.sequence import Sequence
from milliflow_training.datasets.store import Dataset
from milliflow_training.evaluation.metrics import Means
from milliflow_training.evaluation.scoring import SETTLING_S, match_points

LAYOUTS = {
    "Side by side, 1.5 m": ((-0.75, 0), (0.75, 0)),
    "One behind the other, 1.5 m": ((0, 0), (0, 1.5)),
    "Diagonal, 2 m": ((-0.7, 0), (0.7, 1.43)),
}


def placed(sequence: Sequence, numbers: Floats, shift: tuple[float, float]) -> Sequence:
    """The frames with these numbers, counted from the first, with the trunk moved from (0, 2)."""
    trunk = np.nanmedian(sequence.joints[:, 1], axis=0)
    move = np.float32([shift[0] - trunk[0], shift[1] + 2 - trunk[1], 0])
    keep = np.isin(sequence.number - sequence.number[0], numbers)
    frames = [
        replace(frame, xyz=frame.xyz + move, number=frame.number - sequence.number[0])
        for frame in itertools.compress(sequence.frames(), keep)
    ]
    return Sequence.labelled(sequence.info, frames, sequence.joints[keep] + move)


def together(sequences: list[Sequence], pipeline: Pipeline) -> tuple[list[bool], list[Means]]:
    """Whether each frame's count is right, and each person's scores. Missing flow is zero flow."""
    frames = [
        Frame(
            parts[0].time_s,
            *(
                np.concatenate([getattr(p, name) for p in parts])
                for name in ("xyz", "intensity", "doppler")
            ),
            parts[0].number,
        )
        for parts in zip(*(sequence.frames() for sequence in sequences), strict=True)
    ]
    counts, scores = [], [Means() for _ in sequences]
    for index, result in enumerate(to_results(frames, pipeline)):
        counts.append(len(result.people) == len(sequences))
        for sequence, means in zip(sequences, scores, strict=True):
            points = sequence.points_of(index)
            kept, rows = match_points(result.points, sequence.xyz[points])
            errors = np.nan_to_num(result.flow[kept]) - sequence.flow[points][rows]
            if (valid := np.isfinite(errors[:, 0])).any():
                means.add({"epe_m": np.linalg.norm(errors[valid], axis=1).mean()})
            if sequence.number[index] * sequence.info.period_s >= SETTLING_S:
                trunk = sequence.joints[index, 1, :2]
                near = [p for p in result.people if np.hypot(*(p.position[:2] - trunk)) < 0.75]
                means.add({"activity": [p.activity for p in near] == [sequence.info.activity]})
    return counts, scores


def overlays(sequences: list[Sequence], pipeline: Pipeline) -> None:
    """Each recording goes with the one three further on, on the frames that both have."""
    for name, shifts in LAYOUTS.items():
        right, rows = [], []
        for index, first in enumerate(sequences):
            pair = first, sequences[(index + 3) % len(sequences)]
            numbers = np.intersect1d(*(item.number - item.number[0] for item in pair))
            moved = [placed(item, numbers, at) for item, at in zip(pair, shifts, strict=True)]
            counts, scores = together(moved, pipeline)
            right += counts
            for item, means in zip(moved, scores, strict=True):
                both, alone = means.result(), together([item], pipeline)[1][0].result()
                rows.append(
                    (both["epe_m"] / alone["epe_m"] - 1, both["activity"] - alone["activity"])
                )
        epe, activity = np.array(rows).T
        print(
            f"{name}: count right in {np.mean(right):.1%} of {len(right)} frames. Against alone, "
            f"EPE {epe.mean():+.1%} (worst {epe.max():+.1%}; {np.sum(epe > 0.1)} of {len(epe)} "
            f"over 10%), activity {100 * activity.mean():+.1f} points (worst "
            f"{100 * activity.min():+.1f}; {np.sum(activity < -0.05)} over 5)"
        )


def kinect_repetitions(sequence: Sequence) -> int:
    """Peaks of the skeleton's first principal component, away from the pose it starts in."""
    poses = sequence.joints.reshape(len(sequence), -1)
    poses = poses[np.isfinite(poses).all(1)]
    poses = poses - poses.mean(0)
    signal = poses @ np.linalg.svd(poses, full_matrices=False)[2][0]
    signal *= -np.sign(signal[0])
    return len(find_peaks(signal, prominence=np.ptp(np.percentile(signal, (5, 95))) / 2)[0])


def repetitions(sequences: list[Sequence], pipeline: Pipeline) -> None:
    """Ours is the sum of the final counts, had the exercise been named more than once."""
    for sequence in sequences:
        name, finished, running = sequence.info.activity, 0, 0
        for result in to_results(sequence.frames(), pipeline):
            for person in result.people[:1]:
                if person.activity == name and person.repetitions is not None:
                    finished += running * (person.repetitions < running)
                    running = person.repetitions
        ours, true = finished + running, kinect_repetitions(sequence)
        print(f"{name:24}{ours:4} repetitions, Kinect {true:3} ({ours / true - 1:+.0%})")


def cost(pipeline: Pipeline) -> None:
    """The median step with 128 points on each person, in turns so that load hits both alike."""
    lap = list(itertools.islice(walking_body(128, 0.1), 200))
    times: dict[int, list[float]] = {1: [], 4: [], 8: []}
    for people in (1, 4, 8) * 3:
        shifts = np.float32([(x, y, 0) for y in (0, 2.5) for x in (-1, 1, -3, 3)])[:people]
        for number in range(600):
            frame = lap[number % len(lap)]
            xyz = np.concatenate([frame.xyz + shift for shift in shifts])
            crowd = Frame(
                number / 10,
                xyz,
                np.tile(frame.intensity, people),
                np.tile(frame.doppler, people),
                number,
            )
            began_s = time.thread_time()
            result = pipeline.step(crowd)
            if result and len(result.people) == people:
                times[people].append(time.thread_time() - began_s)
        pipeline.flush()
    one, four, eight = (1e3 * np.median(values) for values in times.values())
    print(
        f"A step takes {one:.2f} ms. Four people: {four / one:.1f} times. Eight: {eight / one:.1f}"
    )


def main(model: str, dataset: Path, /, subject: str = "3") -> None:
    sequences = Dataset.open(dataset).select([subject])
    with Pipeline.load(model) as pipeline:
        overlays(sequences, pipeline)
        repetitions(sequences, pipeline)
        cost(pipeline)


if __name__ == "__main__":
    tyro.cli(main)
