"""Several models' validation error against the frames that they had seen.

python -m benchmarks.learning_curves OUT.png MODEL ...
"""

from pathlib import Path

import tyro

from milliflow.bundle import Bundle
from milliflow_training.evaluation.plots import learning_curves


def main(out: Path, models: tuple[str, ...], /) -> None:
    manifests = [Bundle.open(model).manifest for model in models]
    learning_curves({one.name: one.metrics["history"] for one in manifests}).savefig(out)


if __name__ == "__main__":
    tyro.cli(main)
