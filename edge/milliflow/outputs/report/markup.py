"""Building HTML and SVG so that any string is escaped unless `tag` itself made it."""

from collections.abc import Iterable
from html import escape


class Markup(str):
    """Text that is already HTML."""

    __slots__ = ()


Content = str | None | Iterable["Content"]


def tag(name: str, /, *content: Content, **attributes: object) -> Markup:
    """`tag("p.note.wide", "text", aria_label="x")`: classes follow the name, after dots.

    An attribute that is None is left out.
    """
    name, *classes = name.split(".")
    attributes = {"class": " ".join(classes) or None} | attributes
    written = "".join(
        f' {key.replace("_", "-")}="{escape(_plain(value))}"'
        for key, value in attributes.items()
        if value is not None
    )
    if name == "input":
        return Markup(f"<input{written}>")
    return Markup(f"<{name}{written}>{join(content)}</{name}>")


def join(content: Content) -> Markup:
    if isinstance(content, Markup):
        return content
    if content is None or isinstance(content, str):
        return Markup(escape(content or ""))
    return Markup("".join(map(join, content)))


def _plain(value: object) -> str:
    return f"{round(value, 3):.10g}" if isinstance(value, float) else str(value)
