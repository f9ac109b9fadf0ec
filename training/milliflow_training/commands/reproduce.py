"""`milliflow reproduce`."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from milliflow.errors import InputError
from milliflow.files import refuse_existing

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Reproduce:
    """Train and score every row of some of the paper's tables.

    Run the same command again to go on after an interruption.
    """

    recipe: Positional[Path]
    """The base recipe, such as training/recipes/paper-small.toml."""
    tables: Annotated[Positional[tuple[Path, ...]], arg(metavar="TABLE ...")]
    """Such as training/recipes/tables/*.toml."""
    out: Path | None = None
    """The folder for the runs and the report. By default, runs/NAME-tables."""
    data: Path | None = None
    """A dataset to use in place of the recipe's first."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    force: bool = False
    """Replace an existing report. Finished runs are kept."""

    def run(self) -> None:
        from milliflow_training.evaluation.page import Block, write_page
        from milliflow_training.evaluation.tables import Table
        from milliflow_training.study.ablation import AblationRunner
        from milliflow_training.study.table import TableRecipe, make_table
        from milliflow_training.train.distributed import init_distributed
        from milliflow_training.train.kinds import read_recipe

        if not self.tables:
            raise InputError("name some tables, such as training/recipes/tables/*.toml")
        base, tables = (
            read_recipe(self.recipe, data=self.data),
            list(map(TableRecipe.read, self.tables)),
        )
        out = self.out or Path("runs", f"{base.name}-tables")
        refuse_existing(out / "report", force=self.force)
        with init_distributed(self.device) as distributed:
            if distributed.size > 1:
                raise InputError("reproduce runs in one process. Start it without torchrun")
            runner, numbers = AblationRunner(base, out, distributed), {}
            for change in (change for table in tables for change in table.rows.values()):
                runner.vary(change)  # A bad row is refused now, not after hours of training.
            about = runner.dataset.about
            blocks: list[Block] = [
                f"On {about.name} ({'simulated' if about.simulated else 'real'}), with the network "
                f"{runner.base.network}. Figures from different data are not comparable."
            ]
            for index, table in enumerate(tables, 1):
                made, numbers[table.title] = make_table(table, runner, str(index))
                blocks += made
                for block in made:
                    if isinstance(block, Table):
                        print(f"{block.title}\n\n{block.text()}\n", flush=True)
                    elif isinstance(block, str):
                        print(f"{block}\n")
        page = write_page(out / "report", base.name, blocks, numbers, force=self.force)
        logger.info("The report is %s", page)
