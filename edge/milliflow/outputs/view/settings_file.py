"""Changing some settings in a TOML file, and keeping its comments, its order and all the rest."""

import os
import re
import secrets
import stat
from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any

import tomli
import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import Array, InlineTable

from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.files import atomic_file
from milliflow.outputs.view.layout import Key
from milliflow.schema import read_toml, validate

Table = MutableMapping[str, Any]
Renames = Mapping[Key, str | None]
"""Each table's new name, or None to remove it."""


_TOKEN = re.compile(r"""#.*|"(?:\\.|[^"\\\n])*"|'[^'\n]*'|[\w-]+""")
"""A comment, a string or a bare word."""


def read_text(path: Path) -> str | None:
    """The text of a valid settings file, with its own line endings. None if there is no file."""
    if not path.exists():
        return None
    validate(Config, read_toml(path), path)
    return path.read_bytes().decode("utf-8-sig")


def settings_in(text: str | None) -> Config:
    return validate(Config, tomli.loads(text or ""), "the settings")


def write_edited(path: Path, original: str, renames: Renames, changes: Mapping[Key, Any]) -> str:
    """Replace the file atomically with an edited `original`, and give the new text.

    Tables are renamed first. Each key of `changes` then gets its value, or is removed for None.
    """
    expected = tomli.loads(original)
    moved = {(*key[:-1], name): _lookup(expected, key) for key, name in renames.items() if name}
    for key, value in (*dict.fromkeys(renames).items(), *moved.items(), *changes.items()):
        _assign(expected, key, value)
    text = _edit(original.replace("\r\n", "\n"), renames, changes)
    if text is None or _without_empty(tomli.loads(text)) != _without_empty(expected):
        raise InputError(
            f"{path} is laid out in a way that cannot be changed safely, so it is as it was. "
            "Give [mount], [region] and each zone a [table] of its own"
        )
    text = text.replace("\n", "\r\n") if "\r\n" in original else text
    try:
        _replace(path.resolve(), text)  # A link stays a link.
    except OSError as error:
        raise InputError(f"cannot save {path}: {error.strerror}") from None
    return text


def _edit(text: str, renames: Renames, changes: Mapping[Key, Any]) -> str | None:
    if text and not text.endswith("\n"):
        text += "\n"
    try:
        # By way of spare names, since two tables may swap theirs.
        spare = {secrets.token_hex(8): (key, name) for key, name in renames.items()}
        for between, (key, name) in spare.items():
            text = _rename(text, key, between) if name else _remove_table(text, key)
        for between, (key, name) in spare.items():
            text = _rename(text, (*key[:-1], between), name) if name else text
        for key, value in changes.items():
            text = _keep_comments(text, _set(text, key, value))
        # With no [room.zones] at all, a recording's own zones would come back when it is replayed.
        for parent in sorted({key[:2] for key in (*renames, *changes) if key[0] == "room"}):
            if _lookup(tomli.loads(text), parent) is None:
                text = _append_table(text, parent)
        tomli.loads(text)
    except (TOMLKitError, tomli.TOMLDecodeError):
        return None
    return text


def _set(text: str, key: Key, value: Any) -> str:
    """Set or remove one value. One that is already right keeps its spelling."""
    if _lookup(tomli.loads(text), key) == value:
        return text
    document = tomlkit.parse(text)
    table: Table = document
    for name in key[:-1]:
        if name not in table:
            if not isinstance(table, InlineTable):
                return _append_table(text, key[:-1]) + tomlkit.dumps({key[-1]: value})
            table[name] = tomlkit.inline_table()
        table = table[name]
    if value is None:
        del table[key[-1]]
    elif isinstance(array := table.get(key[-1]), Array):
        _edit_array(array, value)
    else:
        table[key[-1]] = value
    return tomlkit.dumps(document)


def _edit_array(array: Array, values: list[Any]) -> None:
    """Item by item, so that a comment beside a corner stays with that corner."""
    old, new = ([tuple(x) if isinstance(x, list) else x for x in one] for one in (array, values))
    for kind, start, end, first, last in reversed(SequenceMatcher(None, old, new).get_opcodes()):
        for index, value in enumerate(values[first:last] * (kind != "equal"), start):
            if index < end:
                array[index] = value
            else:
                array.insert(index, value)
        for index in reversed(range(start + last - first, end)):
            del array[index]


def _keep_comments(before: str, after: str) -> str:
    """Undo what one change by tomlkit does to comments.

    It drops those of a removed value, and adds a key below those that introduce the next table.
    """
    old, new = before.splitlines(keepends=True), after.splitlines(keepends=True)
    start = next((n for n, line in enumerate(old) if new[n : n + 1] != [line]), len(old))
    if len(new) == len(old) + 1 and new[start + 1 :] == old[start:]:
        line = new.pop(start)
        while start and new[start - 1].strip()[:1] in ("", "#"):
            start -= 1
        new.insert(start, line)
    lost = [token for token in _TOKEN.findall(before) if token.startswith("#")]
    for token in _TOKEN.findall(after):
        with suppress(ValueError):
            lost.remove(token)
    return "".join([*new[:start], *(f"{comment}\n" for comment in lost), *new[start:]])


def _append_table(text: str, key: Key) -> str:
    header = ".".join(tomlkit.key(part).as_string() for part in key)
    gap = "\n" if text and not text.endswith("\n\n") else ""
    return f"{text}{gap}[{header}]\n"


def _remove_table(text: str, key: Key) -> str:
    """tomlkit would also remove the comments below a [table], which introduce the next one."""
    lines = text.splitlines(keepends=True)
    header = next((line for line in lines if _is_header_of(line, key)), None)
    if header is None:
        return _set(text, key, None)
    for name in _lookup(tomli.loads(text), key):
        text = _set(text, (*key, name), None)
    return text.replace(f"\n{header}\n", "\n", 1).replace(header, "", 1)


def _is_header_of(line: str, key: Key) -> bool:
    with suppress(tomli.TOMLDecodeError):
        return line.lstrip().startswith("[") and _lookup(tomli.loads(line), key) == {}
    return False


def _rename(text: str, key: Key, name: str) -> str:
    """Change a table's name wherever it stands, which with dotted keys is on several lines."""

    def size(text: str) -> int:
        return len(_lookup(tomli.loads(text), (*key[:-1], name)) or ())

    for match in reversed(list(_TOKEN.finditer(text))):
        if key[-1] in match[0] or "\\" in match[0]:
            renamed = text[: match.start()] + tomlkit.key(name).as_string() + text[match.end() :]
            with suppress(tomli.TOMLDecodeError):
                spelt = tomli.loads(f"{match[0]} = 0") == {key[-1]: 0}
                text = renamed if spelt and size(renamed) > size(text) else text
    return text


def _lookup(values: Any, key: Key) -> Any:
    for name in key:
        values = values.get(name) if isinstance(values, dict) else None
    return values


def _assign(table: Table, key: Key, value: Any) -> None:
    for name in key[:-1]:
        table = table.setdefault(name, {})
    if value is None:
        table.pop(key[-1], None)
    else:
        table[key[-1]] = value


def _without_empty(table: Table) -> Table:
    """An empty table sets nothing, so it makes no difference whether one is left."""
    inner = {k: _without_empty(v) if isinstance(v, dict) else v for k, v in table.items()}
    return {name: value for name, value in inner.items() if value != {}}


def _replace(path: Path, text: str) -> None:
    """The file may hold secrets and belong to a service, so its mode and owner are kept."""
    before = path.stat() if path.exists() else None
    if before and not os.access(path, os.W_OK):
        raise InputError(f"cannot save {path}: it is read-only")
    with atomic_file(path) as file:
        if before and os.name == "posix":
            with suppress(PermissionError):
                os.fchown(file.fileno(), before.st_uid, before.st_gid)
            os.fchmod(file.fileno(), stat.S_IMODE(before.st_mode))
        file.write(text.encode())
