"""Changing some settings in a TOML file, and keeping its comments, its order and all the rest."""

import os
import re
import stat
from collections.abc import Mapping, MutableMapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import tomli
import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.files import atomic_file
from milliflow.outputs.view.layout import Key
from milliflow.schema import read_toml, validate

Table = MutableMapping[str, Any]


def read_settings(path: Path) -> Config:
    """The file's own settings, without the environment's. One that is absent has none."""
    return validate(Config, _read_values(path), path)


def update_settings(path: Path, changes: Mapping[Key, Any], renames: Mapping[Key, str]) -> None:
    """Give each key its new value, or remove it for None, in the file as it is now.

    `renames` gives the new name of a table that `changes` removes under one name and sets under
    another. The file is replaced atomically, and only if its new text reads back as intended.
    """
    path = path.resolve()  # A link stays a link.
    expected = _read_values(path)
    for key, value in changes.items():
        _assign(expected, key, value)
    validate(Config, expected, path)
    try:
        original = path.read_bytes().decode("utf-8-sig") if path.exists() else ""
        text = _edit(original.replace("\r\n", "\n"), changes, renames)
        if text is None or _without_empty(tomli.loads(text)) != _without_empty(expected):
            raise InputError(
                f"{path} is laid out in a way that cannot be changed safely, so it is as it was. "
                "Give [mount], [region] and each zone a [table] of its own"
            )
        _replace(path, text.replace("\n", "\r\n") if "\r\n" in original else text)
    except OSError as error:
        raise InputError(f"cannot save {path}: {error.strerror}") from None


def _read_values(path: Path) -> dict[str, Any]:
    return read_toml(path) if path.exists() else {}


def _edit(text: str, changes: Mapping[Key, Any], renames: Mapping[Key, str]) -> str | None:
    if text and not text.endswith("\n"):
        text += "\n"
    try:
        for key, name in renames.items():
            text = _rename(text, key, name) if key in changes else text
        for key, value in changes.items():
            old = _lookup(tomli.loads(text), key)
            if isinstance(old, dict) and value is None:
                text = _remove_table(text, key)
            elif isinstance(value, dict):  # Key by key, adding first so that it is never empty.
                for name in (*value, *(old or ())):
                    text = _set(text, (*key, name), value.get(name))
            else:
                text = _set(text, key, value)
        # With no [room.zones] at all, a recording's own zones would come back when it is replayed.
        for parent in sorted({key[:-1] for key in changes if key[0] == "room"}):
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
    else:
        table[key[-1]] = value
    return tomlkit.dumps(document)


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
    """Change a table's name where it stands. If that cannot be done, the text is unchanged."""
    expected = tomli.loads(text)
    siblings = _lookup(expected, key[:-1]) or {}
    if key[-1] not in siblings or name in siblings:
        return text
    siblings[name] = siblings.pop(key[-1])
    spellings = (tomlkit.string(key[-1]).as_string(), f"'{key[-1]}'", key[-1])
    for match in re.finditer("|".join(map(re.escape, spellings)), text):
        renamed = text[: match.start()] + tomlkit.key(name).as_string() + text[match.end() :]
        with suppress(tomli.TOMLDecodeError):
            if tomli.loads(renamed) == expected:
                return renamed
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
