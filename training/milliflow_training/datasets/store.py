"""A dataset on disk: a manifest and one array file per sequence."""

from collections.abc import Iterable
from dataclasses import dataclass, fields
from pathlib import Path

import numpy as np
from pydantic import Field

from milliflow.errors import InputError
from milliflow.files import atomic_folder, sha256
from milliflow.schema import Strict, read_manifest
from milliflow_training.datasets.sequence import Sequence, SequenceInfo

FORMAT_VERSION = 3
"""Sequences of earlier versions each show one person, and have no mount."""
MANIFEST = "dataset.json"

_ARRAYS = tuple(field.name for field in fields(Sequence) if field.name != "info")


class About(Strict):
    name: str
    sensor: str
    """The kind of sensor: `ti` or `vayyar`."""
    simulated: bool
    credit: str
    """Who made the data, and its licence. Model bundles repeat this."""
    replayed: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """The subjects whose skeletons simulated people act out, by their dataset's name."""


class _Manifest(Strict):
    format_version: int = FORMAT_VERSION
    about: About
    sequences: tuple[SequenceInfo, ...]
    sha256: dict[str, str]


def write_dataset(
    folder: Path, about: About, sequences: Iterable[Sequence], *, force: bool = False
) -> "Dataset":
    """Write sequences as they come. The folder appears only once it is whole."""
    infos, hashes = [], {}
    with atomic_folder(folder, force=force, marker=MANIFEST, ours=_files_of(folder)) as draft:
        for sequence in sequences:
            path = draft / f"{sequence.info.name}.npz"
            with path.open("xb") as file:
                arrays = {name: getattr(sequence, name) for name in _ARRAYS}
                np.savez_compressed(file, valid=sequence.valid, **arrays)
            infos.append(sequence.info)
            hashes[path.name] = sha256(path)
        manifest = _Manifest(about=about, sequences=tuple(infos), sha256=hashes)
        (draft / MANIFEST).write_text(manifest.model_dump_json(indent=1), encoding="utf-8")
    return Dataset.open(folder)


def _files_of(folder: Path) -> list[str]:
    try:
        return list(Dataset.open(folder).sha256)
    except InputError:
        return []


@dataclass(frozen=True)
class Dataset:
    folder: Path
    about: About
    sequences: tuple[SequenceInfo, ...]
    sha256: dict[str, str]

    @classmethod
    def open(cls, folder: Path) -> "Dataset":
        if not (folder / MANIFEST).is_file():
            raise InputError(
                f"{folder} is not a dataset: it has no {MANIFEST}. "
                "Make one with `milliflow import` or `milliflow simulate`"
            )
        manifest = read_manifest(_Manifest, folder / MANIFEST, FORMAT_VERSION)
        return cls(folder, manifest.about, manifest.sequences, manifest.sha256)

    @property
    def subjects(self) -> list[str]:
        return sorted({info.subject for info in self.sequences if info.subject is not None})

    def load(self, info: SequenceInfo) -> Sequence:
        path = self.folder / f"{info.name}.npz"
        if not path.is_file() or sha256(path) != self.sha256.get(path.name):
            raise InputError(f"{path} is missing or damaged. Restore it, or make the dataset again")
        with np.load(path, allow_pickle=False) as arrays:
            return Sequence(info, *(arrays[name] for name in _ARRAYS))

    def select(self, subjects: Iterable[str] | None = None) -> list[Sequence]:
        """Load the sequences of some subjects, or all of them."""
        return [self.load(info) for info in self.of(subjects)]

    def of(self, subjects: Iterable[str] | None = None) -> list[SequenceInfo]:
        if subjects is None:
            return list(self.sequences)
        wanted = set(subjects)
        if unknown := wanted - set(self.subjects):
            raise InputError(
                f"{self.folder} has no subject {', '.join(sorted(unknown))}. "
                f"It has {', '.join(self.subjects) or 'no named subjects'}"
            )
        return [info for info in self.sequences if info.subject in wanted]
