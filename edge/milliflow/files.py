"""Writing files so that a crash leaves the old version or the new one, never half of either."""

import hashlib
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from milliflow.errors import InputError


def refuse_existing(path: Path, *, force: bool) -> None:
    """Raise unless `path` is free, an empty folder, or the user asked to replace it."""
    if force or not path.exists() or (path.is_dir() and not any(path.iterdir())):
        return
    raise InputError(f"{path} already exists. Choose another name, or pass --force to replace it")


def sha256(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def sync(path: Path) -> None:
    """Force a file's content, or a folder's entries, to the disk."""
    if os.name == "nt":  # Windows cannot open a folder, nor sync a read-only descriptor.
        return
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def atomic_file(path: Path) -> Iterator[BinaryIO]:
    """Write a file that takes the place of `path` only if the block succeeds."""
    draft = _temporary_sibling(path)
    try:
        with draft.open("xb") as file:
            yield file
        sync(draft)
        draft.replace(path)
        sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def atomic_folder(
    path: Path, *, force: bool, marker: str, ours: Collection[str] = ()
) -> Iterator[Path]:
    """Fill a folder that takes the place of `path` only if the block succeeds.

    Even with `force`, only a folder that holds the file `marker` is replaced, and whatever else
    it holds is carried over, unless the new folder has that name too or it is among `ours`.
    """
    refuse_existing(path, force=force)
    path = path.resolve()
    if path.exists() and not (path / marker).is_file() and (path.is_file() or any(path.iterdir())):
        raise InputError(f"{path} has no {marker}, so it is not ours to replace. Use another name")
    draft, old = _temporary_sibling(path), _temporary_sibling(path)
    draft.mkdir()
    try:
        yield draft
        for entry in (*draft.rglob("*"), draft):
            sync(entry)
        if path.exists():
            path.rename(old)
        draft.rename(path)
        sync(path.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
    if old.exists():
        for entry in list(old.iterdir()):
            if entry.name not in ours and not (path / entry.name).exists():
                entry.rename(path / entry.name)
        shutil.rmtree(old)


def _temporary_sibling(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
