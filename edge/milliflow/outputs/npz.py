"""Results as plain numeric arrays in one NumPy `.npz` file."""

import json
import logging
import math
import shutil
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import IO, Any, get_args

import numpy as np

from milliflow.body.labels import numbered_labels
from milliflow.body.skeleton import JOINTS, PARTS
from milliflow.files import atomic_file
from milliflow.frames import Reading
from milliflow.results import POSTURES, UNKNOWN_ACTIVITY, Result, State

logger = logging.getLogger(__name__)

FORMAT_VERSION = 1

_STATES = get_args(State)
_NO_JOINTS = np.full((len(JOINTS), 3), np.nan)
_NAMES_FROM_TYPE = {
    "(3,)<f4": "points flow position",
    f"({len(JOINTS)},3)<f4": "joints",
    "<f4": "doppler intensity dt_s confidence heading_rad",
    "<f8": "time_s",
    "<i8": "source_index offsets people_offsets frame format_version",
    "<i4": "person id activity",
    "i1": "part state posture",
    "u1": "names",
    "?": "fallen blind",
}
_TYPE_FROM_NAME = {
    name: np.dtype(kind) for kind, names in _NAMES_FROM_TYPE.items() for name in names.split()
}
"""The type of one row of each array."""


class ResultArrays:
    """Each array grows in a nameless file of its own, and closing joins them into `path`."""

    unwritten = 0
    failure: str | None = None

    def __init__(self, path: Path, classes: Callable[[], Sequence[str]]) -> None:
        self._path, self._classes = path, classes
        self._stack = ExitStack()
        self._files: dict[str, IO[bytes]] = {}
        self._points = self._people = 0

    def write_reading(self, reading: Reading) -> None:
        pass

    def write_result(self, result: Result) -> None:
        if self.failure is not None:
            return
        try:
            self._files = self._files or self._open()
            self._append_result(result)
        except OSError as error:
            self._fail(error)

    def close(self) -> None:
        try:
            if self._files and self.failure is None:
                self._join()
        except OSError as error:
            self._fail(error)
        finally:
            self._files = {}
            with suppress(OSError):  # On a full disk, closing fails to write what is buffered.
                self._stack.close()

    def _open(self) -> dict[str, IO[bytes]]:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._files = {
            name: self._stack.enter_context(tempfile.TemporaryFile(dir=self._path.parent))  # noqa: SIM115
            for name in _TYPE_FROM_NAME
        }
        self._append(format_version=FORMAT_VERSION, offsets=0, people_offsets=0)
        return self._files

    def _append_result(self, result: Result) -> None:
        self._points += len(result.points)
        self._people += len(result.people)
        person, part = numbered_labels(result)
        self._append(
            points=result.points,
            flow=result.flow,
            part=part,
            person=person,
            doppler=result.doppler,
            intensity=result.intensity,
            source_index=result.source_index,
            offsets=self._points,
            people_offsets=self._people,
            frame=-1 if result.frame is None or abs(result.frame) >= 2**63 else result.frame,
            time_s=result.time_s,
            dt_s=result.dt_s or math.nan,
            state=_STATES.index(result.state),
            blind=result.blind is not None,
        )
        for one in result.people:
            self._append(
                id=one.id,
                position=one.position,
                joints=_NO_JOINTS if one.joints is None else [one.joints[name] for name in JOINTS],
                posture=-1 if one.posture is None else POSTURES.index(one.posture),
                activity=-1 if one.activity is None else self._activities().index(one.activity),
                confidence=math.nan if one.confidence is None else one.confidence,
                heading_rad=math.nan if one.heading_rad is None else one.heading_rad,
                fallen=one.id in result.fallen,
            )

    def _activities(self) -> list[str]:
        return list(dict.fromkeys([*self._classes(), UNKNOWN_ACTIVITY]))

    def _append(self, **values: Any) -> None:
        for name, value in values.items():
            self._files[name].write(np.asarray(value, _TYPE_FROM_NAME[name].base).tobytes())

    def _join(self) -> None:
        names = {"part": PARTS, "joints": JOINTS, "state": _STATES, "posture": POSTURES}
        self._files["names"].write(json.dumps(names | {"activity": self._activities()}).encode())
        with atomic_file(self._path) as file, zipfile.ZipFile(file, "w") as archive:
            for name, rows in self._files.items():
                kind = _TYPE_FROM_NAME[name]
                shape = (rows.tell() // kind.itemsize, *kind.shape)
                header = {"descr": kind.base.str, "fortran_order": False, "shape": shape}
                rows.seek(0)
                with rows, archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array_header_1_0(member, header)
                    shutil.copyfileobj(rows, member)

    def _fail(self, error: OSError) -> None:
        self.failure = error.strerror or repr(error)
        logger.error("%s cannot be written: %s", self._path, self.failure)
