"""A report on disk: `index.html`, its pictures, and the numbers as `scores.json`."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from milliflow.files import atomic_folder
from milliflow.outputs import html
from milliflow_training.evaluation.tables import Table

INDEX, SCORES = "index.html", "scores.json"

_STYLE = "img { margin-top: 1.5em } td:first-child { white-space: pre }"


@dataclass(frozen=True)
class Heading:
    text: str


Block = str | Heading | Table | tuple[str, Figure]
"""A paragraph, a heading, a table, or a picture with its file's stem."""


def write_page(
    folder: Path, title: str, blocks: Iterable[Block], numbers: Any, *, force: bool
) -> Path:
    body = []
    with atomic_folder(folder, force=force, marker=SCORES) as draft:
        for block in blocks:
            if isinstance(block, str):
                body.append(html.element("p", block))
            elif isinstance(block, Heading):
                body.append(html.element("h2", block.text))
            elif isinstance(block, Table):
                if block.rows:
                    body += [html.element("h3", block.title), html.table(block.header, block.rows)]
            else:
                stem, figure = block
                figure.savefig(draft / f"{stem}.png", dpi=100)
                body.append(f'<img src="{stem}.png" alt="{stem}">')
        (draft / INDEX).write_text(html.page(title, body, _STYLE), encoding="utf-8")
        (draft / SCORES).write_text(json.dumps(numbers, indent=1), encoding="utf-8")
    return folder / INDEX
