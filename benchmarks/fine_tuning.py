"""What three minutes of one person do for a model that has not seen them. Real data.

    python -m benchmarks.fine_tuning ti datasets/mars

The three minutes are the first 18 s of each of MARS subject 3's ten exercises, and the rest is the
test.
"""

import argparse
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from milliflow.pipeline import Pipeline
from milliflow_training.datasets.store import Dataset, write_dataset
from milliflow_training.evaluation.scores import Scores
from milliflow_training.evaluation.scoring import score

RECIPE = Path(__file__).parents[1] / "training/recipes/own-data.toml"
FRAMES = 180


def timed(*arguments):
    """Run a milliflow command, and give its CPU and wall seconds."""
    began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.monotonic()
    subprocess.run([sys.executable, "-m", "milliflow", *map(str, arguments)], check=True)
    used = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    return used - began[0], time.monotonic() - began[1]


def scores(model, sequences):
    with Pipeline.load(model) as pipeline:
        total = Scores.total(score(item, pipeline, baselines=False).scores for item in sequences)
    return total.summary()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("mars", type=Path)
    options = parser.parse_args()
    mars = Dataset.open(options.mars)
    sequences = mars.select(["3"])
    known = [sequence.cut(0, FRAMES) for sequence in sequences]
    rest = [sequence.cut(FRAMES, len(sequence)) for sequence in sequences]
    with tempfile.TemporaryDirectory() as folder:
        data, run, tuned = (Path(folder, name) for name in ("data", "run", "model"))
        write_dataset(data, mars.about, known)
        start = ("--from", options.model, "--data", data)
        training = timed("train", RECIPE, *start, "--out", run, "--device", "cpu")
        export = timed("export", run, "--out", tuned)
        before, after = scores(options.model, rest), scores(tuned, rest)
    print(f"trained on {sum(map(len, known))} frames, and scored {sum(map(len, rest))}")
    print("train: {:.0f} s of CPU, {:.0f} s by the clock".format(*training))
    print("export: {:.0f} s of CPU, {:.0f} s by the clock".format(*export))
    old, new = before["model"], after["model"]
    print(f"zero flow's EPE: {100 * before['zero_flow']['epe_m']:.2f} cm")
    for name in ("epe_m", "joint_error_m", "part_accuracy", "activity_accuracy"):
        print(f"{name}: {old[name]:.4f} to {new[name]:.4f} ({new[name] / old[name] - 1:+.1%})")


if __name__ == "__main__":
    main()
