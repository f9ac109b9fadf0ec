"""S'More's figures. Usage: python -m benchmarks.subtle PART [--model M] [--data FOLDER]

simulated    unseen simulated vehicles, beside ICP and zero flow
kitti        the parked vehicles of the KITTI scans, as they are and with known motions added
comparisons  the supplement's, as short and equal runs of training/recipes/subtle-small.toml
bodies       still against slightly moving on MARS, beside a threshold on the flow of --flow-model

The last two train into runs/, and go on from there when run again.
"""

import argparse
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from milliflow.pipeline import Pipeline
from milliflow.streams import to_results
from milliflow.subtle import SubtleModel
from milliflow.subtle.window import FAST_M, FRAMES
from milliflow_training.datasets.store import Dataset
from milliflow_training.evaluation.tables import Table
from milliflow_training.subtle import scoring
from milliflow_training.subtle.baselines import BASELINES
from milliflow_training.subtle.drives import read_drive
from milliflow_training.subtle.simulator import MOVING_M, SUBTLE_M, scene, simulate

RECIPES = Path(__file__).parents[1] / "training/recipes"
TEST, TUNING = range(1_000_000, 1_001_200), range(2_000_000, 2_000_400)
PARKED = {"5", "6", "7", "8", "9", "10", "11", "13", "14"}
COLUMNS = {
    "f1": ("F1", "{:.3f}", 1),
    "balanced_accuracy": ("Balanced accuracy", "{:.1f}%", 100),
    "recall": ("Found", "{:.1f}%", 100),
    "false_alarms": ("False alarms", "{:.1f}%", 100),
    "epe_m": ("EPE", "{:.2f} cm", 100),
    "epe_moving_m": ("EPE, moving", "{:.2f} cm", 100),
    "angle_rad": ("Angle", "{:.3f}", 1),
}
PAPER = {"observed": False}
ROWS = {
    "Base": {},
    "Base, another seed": {"seed": 1},
    "No completion": {"network": {"completion": None}},
    "Paper's wiring, end to end": {"network": PAPER},
    "Paper's wiring, two stages": {"network": PAPER, "schedule": {"first_stage": 0.3}},
    "Motions up to 1 m": {"max_motion_m": 1.0},
    "Motions up to 10 m": {"max_motion_m": 10.0},
    # As many voxels, pixels and weights as the base.
    "Grid 96 x 32 x 4": {"network": {"grid": {"cells": (96, 32, 4)}, "patch": (3, 4)}},
    "One rigid motion": {"network": {"head": "rigid"}},
}


def show(title, rows):
    keys = [key for key in COLUMNS if any(key in scores for scores in rows.values())]
    cells = [
        [name, *(COLUMNS[k][1].format(s[k] * COLUMNS[k][2]) if k in s else "-" for k in keys)]
        for name, s in rows.items()
    ]
    print(title, Table(title, ["", *(COLUMNS[key][0] for key in keys)], cells).text(), sep="\n")
    print(flush=True)


def baselines():
    tuning = list(map(simulate, TUNING))
    return {name: scoring.ThresholdedFlow(method, tuning) for name, method in BASELINES.items()}


def compare(model, others, windows):
    rows = {"S'More": scoring.score(windows, scoring.model_predictions(model, windows))}
    rows |= {name: other.scores(windows) for name, other in others.items()}
    zero = [scoring.Prediction(False, scoring.zero_flow(window)) for window in windows]
    return rows | {"Zero flow": scoring.score(windows, zero)}


def simulated(options):
    model, windows = SubtleModel.load(options.model), list(map(simulate, TEST))
    for source in model.bundle.manifest.training["data"]:
        first, last = source.get("numbers", (-1, -1))
        if first < TEST.stop and last >= TEST.start:
            raise SystemExit("the model was trained on the test's vehicles")
    others = baselines()
    moving = scoring.truly_moving(windows)
    show(f"{len(windows)} vehicles, {moving.sum()} moving", compare(model, others, windows))
    print("Thresholds, m:", {name: round(item.threshold_m, 3) for name, item in others.items()})

    start = time.process_time()
    predictions = scoring.model_predictions(model, windows)
    print(f"{1e3 * (time.process_time() - start) / len(windows):.1f} ms of CPU for each window\n")
    points, motion = np.array([(window.counts[0], window.motion_m) for window in windows]).T
    groups = {
        "Under 100 points": points < 100,
        "100 to 500 points": (points >= 100) & (points < 500),
        "500 points or more": points >= 500,
        "Standing": motion < 1e-6,
        "Under 5 cm": (motion >= 1e-6) & ~moving,
        "5 to 10 cm": moving & (motion < 0.1),
        "10 to 20 cm": motion >= 0.1,
    }
    rows = {}
    for name, chosen in groups.items():
        at = np.flatnonzero(chosen)
        rows[f"{name} ({len(at)})"] = scoring.score(
            [windows[i] for i in at], [predictions[i] for i in at]
        )
    rng = np.random.default_rng(TEST.start)
    faster = [scene(rng, rng.uniform(SUBTLE_M, FAST_M - 0.01)) for _ in range(200)]
    rows["20 to 49 cm, apart (200)"] = scoring.score(
        faster, scoring.model_predictions(model, faster)
    )
    show("S'More, by group", rows)


def with_added_motion(window, distance_m):
    """A parked vehicle's points, carried along its heading at a steady speed."""
    path = np.tile(np.eye(4), (FRAMES, 1, 1))
    path[:, 0, 3] = np.linspace(0, distance_m, FRAMES)
    shifts = np.repeat(path[:, :3, 3], window.counts, 0).astype(np.float32)
    return replace(window, points=window.points + shifts, path=path)


def kitti(options):
    model, others = SubtleModel.load(options.model), baselines()
    folder = options.data / "lidar/kitti_tracking_0000"
    parked = [window for window in read_drive(folder) if window.track in PARKED]
    verdicts = list(map(model.judge, parked))
    for track in sorted(PARKED, key=int):
        predicted = [v.state for w, v in zip(parked, verdicts, strict=True) if w.track == track]
        print(f"Track {track}:", *predicted)
    judged = [w for w, v in zip(parked, verdicts, strict=True) if v.state != "unknown"]
    wrong = sum(verdict.state == "moving" for verdict in verdicts)
    print(f"{wrong} of {len(judged)} judged windows are called moving, of {len(parked)} in all")
    jitter = np.mean([window.motion_m >= MOVING_M for window in judged])
    print(f"Their boxes alone would call {jitter:.0%} moving\n")
    show(
        "Parked, real", compare(model, others, [with_added_motion(window, 0) for window in judged])
    )
    for distance_m in (0.06, 0.1, 0.15, 0.19):
        moved = [
            with_added_motion(window, sign * distance_m) for window in judged for sign in (-1, 1)
        ]
        show(f"{distance_m} m added, semi-synthetic", compare(model, others, moved))


def trained(recipe, run):
    from milliflow_training.export.bundling import export
    from milliflow_training.train.checkpoint import Checkpoint
    from milliflow_training.train.distributed import Distributed
    from milliflow_training.train.trainer import train

    train(recipe, run, Distributed())
    if not (run / "model").exists():
        export(Checkpoint.load(run), run / "model")
    return SubtleModel.load(run / "model")


def comparisons(_):
    from milliflow_training.train.kinds import read_recipe

    base, windows = read_recipe(RECIPES / "subtle-small.toml"), list(map(simulate, TEST))
    rows = {}
    for number, (name, changes) in enumerate(ROWS.items()):
        values = base.model_dump()
        for key, change in changes.items():
            values[key] = values[key] | change if isinstance(change, dict) else change
        with trained(base.model_validate(values), Path("runs", base.name, str(number))) as model:
            rows[name] = scoring.score(windows, scoring.model_predictions(model, windows))
        show(f"{base.schedule.steps} steps each", rows)


def flow_lengths(sequence, windows, pipeline):
    """For each window: the mean, the 90th percentile and the most of its four flows' lengths."""
    lengths = {}
    for result in to_results(sequence.frames(), pipeline):
        flow = result.flow[np.isfinite(result.flow[:, 0])]
        lengths[result.frame] = np.linalg.norm(flow, axis=1)
    for window in windows:
        numbers = sequence.number[window.start : window.start + FRAMES - 1]
        values = np.concatenate([lengths.get(number, ()) for number in numbers])
        yield (values.mean(), np.quantile(values, 0.9), values.max()) if len(values) else (0, 0, 0)


def bodies(options):
    from sklearn.metrics import roc_auc_score

    from milliflow_training.subtle.bodies import body_windows
    from milliflow_training.train.corpus import as_seen
    from milliflow_training.train.kinds import read_recipe

    recipe = read_recipe(RECIPES / "subtle-body.toml")
    model, data = trained(recipe, Path("runs", recipe.name)), recipe.data[0]
    dataset, splits = Dataset.open(Path(data.path)), []
    with Pipeline.load(options.flow_model) as pipeline:
        for subjects in (data.subjects, sorted(set(dataset.subjects) - set(data.subjects))):
            windows, values = [], []
            for sequence in dataset.select(subjects):
                seen = as_seen(sequence, pipeline.bundle.manifest.period_s)
                small = [w for w in body_windows(seen) if w.motion_m < recipe.max_motion_m]
                windows += small
                values += flow_lengths(sequence, small, pipeline)
            probabilities = [model.infer(window)[0] for window in windows]
            splits.append((np.column_stack([values, probabilities]), scoring.truly_moving(windows)))
    (tuning, known), (values, true) = splits
    print(f"{len(known)} windows to learn from, and {len(true)} to test, {true.sum()} moving")
    best = max(range(3), key=lambda column: roc_auc_score(known, tuning[:, column]))
    threshold = scoring.best_threshold(tuning[:, best], known, "balanced_accuracy")
    flow = f"{('Mean', '90th percentile of', 'Longest')[best]} flow over {100 * threshold:.2f} cm"
    predicted = {"S'More": values[:, 3] > 0.5, flow: values[:, best] > threshold}
    predicted["Always moving"] = np.ones_like(true)
    show(
        "Still or slightly moving",
        {k: scoring.detection_scores(v, true) for k, v in predicted.items()},
    )
    for name, column in (("S'More", 3), ("Flow", best)):
        print(f"{name}: area under the ROC curve {roc_auc_score(true, values[:, column]):.3f}")


def main():
    parts = {part.__name__: part for part in (simulated, kitti, comparisons, bodies)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("part", choices=parts)
    parser.add_argument("--model", default="subtle")
    parser.add_argument("--flow-model", default="ti")
    parser.add_argument("--data", type=Path, default=os.environ.get("MILLIFLOW_DATA", "."))
    options = parser.parse_args()
    parts[options.part](options)


if __name__ == "__main__":
    main()
