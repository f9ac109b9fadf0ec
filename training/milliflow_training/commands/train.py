"""`milliflow train`."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Train:
    """Train a network from a recipe, or fine-tune a model.

    Run the same command again to go on after an interruption. For several GPUs or machines, start
    it with `torchrun -m milliflow train`.
    """

    recipe: Positional[Path | None] = None
    """A TOML recipe, such as training/recipes/ti.toml. Fine-tuning needs none."""
    start: Annotated[str | None, arg(name="from", metavar="NAME|FOLDER")] = None
    """A shipped model or a bundle to start from. New classes in the data are added to its own."""
    out: Path | None = None
    """The run's folder. By default, runs/NAME."""
    data: Path | None = None
    """A dataset to use in place of the recipe's first."""
    steps: int | None = None
    """In place of the recipe's. More than a finished run took makes it go on. For the paper
    network, it is a limit on the epochs."""
    seed: int | None = None
    """In place of the recipe's."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    workers: Annotated[int | None, arg(metavar="N")] = None
    """Processes that draw the data. By default, as many as the cores allow."""
    force: bool = False
    """Start again, replacing the folder's checkpoint."""

    def run(self) -> None:
        from milliflow_training.train.distributed import init_distributed
        from milliflow_training.train.kinds import read_recipe
        from milliflow_training.train.trainer import train

        recipe = read_recipe(
            self.recipe, start=self.start, data=self.data, steps=self.steps, seed=self.seed
        )
        run = self.out or Path("runs") / recipe.name
        with init_distributed(self.device, self.workers) as distributed:
            train(recipe, run, distributed, restart=self.force)
            if distributed.is_main:
                logger.info("Done. Make a bundle with: milliflow export %s --out FOLDER", run)
