"""Writing files so that a crash leaves the old version or the new one, never half of either."""

import hashlib
import os
import secrets
import shutil
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

from milliflow.errors import InputError

if sys.platform != "win32":
    import fcntl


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
def atomic_file(path: Path, permissions: int | None = None) -> Iterator[BinaryIO]:
    """Write a file that takes the place of `path` only if the block succeeds."""
    with atomic_path(path) as draft, draft.open("xb") as file:
        if permissions is not None:
            draft.chmod(permissions)
        yield file


@contextmanager
def atomic_path(path: Path) -> Iterator[Path]:
    """The same, for a writer that opens the file itself. The draft has the same file name."""
    _remove_abandoned_once(path.parent)
    with _draft_of(path) as folder:
        folder.mkdir()
        yield (draft := folder / path.name)
        sync(draft)
        draft.replace(path)
        sync(path.parent)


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
    _remove_abandoned(path.parent)
    with _draft_of(path) as draft:
        draft.mkdir()
        yield draft
        for entry in (*draft.rglob("*"), draft):
            sync(entry)
        old = draft.parent.with_suffix(".old")  # Not among the drafts: it may hold a user's files.
        if path.exists():
            path.rename(old)
        draft.rename(path)
        sync(path.parent)
    if old.exists():
        for entry in list(old.iterdir()):
            if entry.name not in ours and not (path / entry.name).exists():
                entry.rename(path / entry.name)
        shutil.rmtree(old)


@contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """A free name in a hidden folder beside `path`. The folder is locked while the block runs."""
    folder = path.with_name(f".{path.name}.{secrets.token_hex(4)}.draft")
    folder.mkdir(parents=True)
    try:
        # It gets the name `lock` only once it is held, so that it never looks abandoned.
        with (folder / "unheld").open("xb") as lock:
            if _try_lock(lock):
                (folder / "unheld").rename(folder / "lock")
            yield folder / "new"
    finally:
        _remove_draft(folder)


def _remove_draft(folder: Path) -> None:
    """The lock goes last, so that another process can finish if this one is killed."""
    for part in (folder / "new", folder):
        shutil.rmtree(part, ignore_errors=True)


def _remove_abandoned(parent: Path) -> None:
    """Remove the drafts of processes that were killed. The system has released their locks."""
    for folder in parent.glob(f".*.{'[0-9a-f]' * 8}.draft"):
        with suppress(OSError), (folder / "lock").open("r+b") as lock:
            if not folder.is_symlink() and _try_lock(lock):
                _remove_draft(folder)


# Listing a folder of thousands of images before each new one would slow a capture.
_remove_abandoned_once = lru_cache(_remove_abandoned)


def _try_lock(file: BinaryIO) -> bool:
    """False if another holds the lock, or the system has no such locks."""
    if sys.platform != "win32":
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
    return False
