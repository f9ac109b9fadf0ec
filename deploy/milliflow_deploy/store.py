"""The models installed for the service.

Each is a folder named for its content. One small file, replaced atomically and last, says which is
served, so a crash at any point leaves either the old model serving or the new one.
"""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from pydantic import StringConstraints

from milliflow.bundle import MANIFEST, Bundle
from milliflow.errors import InputError
from milliflow.files import atomic_file, sha256, sync
from milliflow.schema import Strict, read_manifest

KEPT = 5
"""How many models are kept to roll back through, the served one included."""

_FORMAT_VERSION = 1
_DIGITS = 12
_DRAFT = "incoming"

Check = Callable[[Path], object]
"""Raises unless the bundle in this folder works on this machine."""

ModelId = Annotated[str, StringConstraints(pattern=r"^[A-Za-z0-9][\w.-]*-[0-9a-f]{12}$")]


class History(Strict):
    format_version: int = _FORMAT_VERSION
    installed: tuple[ModelId, ...] = ()
    """Oldest first. The last one is served."""


def model_id(bundle: Bundle) -> str:
    """The manifest holds the hash of every other file, so its own hash stands for them all."""
    return f"{bundle.manifest.name}-{sha256(bundle.folder / MANIFEST)[:_DIGITS]}"


class ModelStore:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()
        self._index = self.folder / "installed.json"

    def installed(self) -> tuple[str, ...]:
        if not self._index.exists():
            return ()
        return read_manifest(History, self._index, _FORMAT_VERSION).installed

    def served(self) -> Path | None:
        installed = self.installed()
        return self.folder / installed[-1] if installed else None

    def install(self, bundle: Bundle, check: Check) -> str:
        """Copy a bundle in, check the copy, and only then serve it."""
        name = model_id(bundle)
        with self._changing():
            before = self.installed()
            if not self._is_intact(name):
                self._copy(bundle, name)
            check(self.folder / name)
            self._commit((*(other for other in before if other != name), name)[-KEPT:])
        return name

    def rollback(self, check: Check) -> str | None:
        """Drop the served model for the newest intact one before it. None is the shipped one."""
        with self._changing():
            earlier = list(self.installed())
            if not earlier:
                raise InputError("no model is installed, so there is nothing to roll back")
            earlier.pop()
            while earlier and not self._is_intact(earlier[-1]):
                earlier.pop()
            if earlier:
                check(self.folder / earlier[-1])
            self._commit(tuple(earlier))
        return earlier[-1] if earlier else None

    def _is_intact(self, name: str) -> bool:
        try:
            return model_id(Bundle.open(self.folder / name)) == name
        except InputError:
            return False

    def _copy(self, bundle: Bundle, name: str) -> None:
        draft = self.folder / _DRAFT
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        draft.chmod(0o755)  # The service reads it as another user, whatever the umask is here.
        for file in (MANIFEST, *bundle.manifest.sha256):
            shutil.copyfile(bundle.folder / file, draft / file)
            (draft / file).chmod(0o644)
            sync(draft / file)
        sync(draft)
        Bundle.open(draft)
        shutil.rmtree(self.folder / name, ignore_errors=True)
        draft.rename(self.folder / name)
        sync(self.folder)

    def _commit(self, installed: tuple[str, ...]) -> None:
        with atomic_file(self._index) as file:
            Path(file.name).chmod(0o644)
            file.write(History(installed=installed).model_dump_json(indent=1).encode())

    @contextmanager
    def _changing(self) -> Iterator[None]:
        """Hold the store's lock, and afterwards delete the copies that are no longer listed."""
        import fcntl

        try:
            self.folder.mkdir(parents=True, exist_ok=True)
            lock = (self.folder / "lock").open("w")
        except PermissionError:
            raise InputError(f"cannot write to {self.folder}. Run this with sudo") from None
        with lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError("another `milliflow model` is running. Wait for it") from None
            try:
                yield
            finally:
                self._prune()

    def _prune(self) -> None:
        copies = [*self.folder.glob("*-" + "[0-9a-f]" * _DIGITS), self.folder / _DRAFT]
        installed = self.installed()
        for path in copies:
            if path.name not in installed:
                shutil.rmtree(path, ignore_errors=True)
        for draft in self.folder.glob(f".{self._index.name}.*.draft"):
            shutil.rmtree(draft, ignore_errors=True)
