"""The shell of every HTML page that milliflow writes. A page needs no script and no network.

Functions here escape the text that they are given, and return markup.
"""

from collections.abc import Iterable, Sequence
from html import escape

_STYLE = """
body { font: 14px/1.5 system-ui, sans-serif; color: #1a202c; background: #fff;
  max-width: 76em; margin: 1.5em auto; padding: 0 1em }
h1 { font-size: 1.5em } h2 { font-size: 1.1em; margin: 1.2em 0 .3em }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2em .7em; text-align: right; border-bottom: 1px solid #e2e8f0 }
th:first-child, td:first-child { text-align: left }
img, svg { max-width: 100% }
"""


def page(title: str, body: Iterable[str], style: str = "") -> str:
    """A whole page, headed by `title`. `body` is markup, and `style` is CSS of the page's own."""
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            element("title", title),
            f"<style>{_STYLE}{style}</style>",
            element("h1", title),
            *body,
            "</html>\n",
        ]
    )


def element(tag: str, text: str) -> str:
    """`text` as a paragraph, a heading or a cell: `element("p", "1 < 2")`."""
    return f"<{tag}>{escape(text)}</{tag}>"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [_row("th", header), *(_row("td", row) for row in rows)]
    return "\n".join(["<table>", *lines, "</table>"])


def _row(tag: str, cells: Sequence[str]) -> str:
    return f"<tr>{''.join(element(tag, cell) for cell in cells)}</tr>"
