"""A capture on disk: a manifest, the radar's recording, and the camera's keypoints.

Each file is whole at every moment, so a capture that is cut short opens like any other.
"""

import json
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import numpy as np
from mcap.records import Message
from mcap.stream_reader import StreamReader
from mcap.writer import Writer
from pydantic import Field

from milliflow.arrays import Bools, Floats, Ints
from milliflow.body.skeleton import JOINTS
from milliflow.bundle import PlainName
from milliflow.errors import InputError
from milliflow.files import atomic_file, sync
from milliflow.recording.sealed import SealedFile
from milliflow.schema import Strict, read_manifest
from milliflow_calibration.capture.script import Step

FORMAT_VERSION = 1
MANIFEST = "capture.json"
RADAR = "radar.mcap"
CAMERA = "camera.mcap"
IMAGES = "images"

_TOPIC = "/milliflow/keypoints"


class Manifest(Strict):
    format_version: int = FORMAT_VERSION
    id: str = Field(default_factory=lambda: secrets.token_hex(8))
    subject: PlainName
    camera_serial: str | None
    pose_model: str
    """Its file's name and the start of its SHA-256."""
    one_clock: bool
    """Whether both sensors were live. If not, the time offset belongs to this capture alone."""
    steps: Annotated[list[Step], Field(min_length=1)]
    counts: dict[str, int] = Field(default_factory=dict)
    finished: bool = False


class Keypoint(Strict):
    pixel: tuple[float, float]
    confidence: float
    outside: bool
    xyz: tuple[float, float, float] | None
    """In the camera's axes. None outside the image or over a hole in the depth."""


class View(Strict):
    """What is kept of one image."""

    time_s: float
    """When it arrived, on the capture's clock."""
    camera_s: float
    number: int
    people: int
    joints: Annotated[list[Keypoint], Field(min_length=len(JOINTS), max_length=len(JOINTS))] | None
    """None unless there is exactly one person."""


@dataclass(frozen=True, eq=False)
class Views:
    """A capture's views as arrays, with images as the first axis."""

    time_s: Floats
    camera_s: Floats
    people: Ints
    xyz: Floats
    confidence: Floats
    outside: Bools


class ViewWriter:
    def __init__(self, path: Path) -> None:
        self._file = SealedFile(path)
        self._writer = Writer(self._file)
        self._writer.start("", "milliflow")
        schema = json.dumps(View.model_json_schema()).encode()
        self._channel = self._writer.register_channel(
            _TOPIC, "json", self._writer.register_schema("milliflow.View", "jsonschema", schema)
        )
        self.commit()

    def write(self, view: View) -> None:
        time_ns = max(round(view.time_s * 1e9), 0)
        self._writer.add_message(self._channel, time_ns, view.model_dump_json().encode(), time_ns)

    def commit(self) -> None:
        self._writer.flush()  # type: ignore[no-untyped-call]
        self._file.commit()

    def close(self) -> None:
        with self._file:
            self.commit()
            self._writer.finish()  # type: ignore[no-untyped-call]
            self._file.commit(finished=True)
        sync(self._file.path)


def write_manifest(folder: Path, manifest: Manifest) -> None:
    with atomic_file(folder / MANIFEST) as file:
        file.write(manifest.model_dump_json(indent=1).encode())


@dataclass(frozen=True)
class Capture:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Capture":
        if not (folder / MANIFEST).is_file():
            raise InputError(
                f"{folder} is not a capture: it has no {MANIFEST}. See `milliflow capture`"
            )
        capture = cls(folder, read_manifest(Manifest, folder / MANIFEST, FORMAT_VERSION))
        for name in (RADAR, CAMERA):
            if not (folder / name).is_file():
                raise InputError(f"{folder} has no {name}: that sensor gave nothing. Capture again")
        return capture

    def views(self) -> Views:
        columns = list(zip(*map(_row, self._read_views()), strict=True))
        if not columns:
            raise InputError(f"{self.folder} ended before the camera's first frame. Capture again")
        return Views(*map(np.array, columns))

    def _read_views(self) -> Iterator[View]:
        with (self.folder / CAMERA).open("rb") as file:
            try:
                for record in StreamReader(file, validate_crcs=False).records:
                    if isinstance(record, Message):
                        yield View.model_validate_json(record.data)
            except OSError:
                raise
            except Exception as error:  # mcap raises whatever the broken bytes lead to.
                raise InputError(
                    f"{self.folder / CAMERA} is damaged ({type(error).__name__}). Restore it from "
                    "a copy, or capture again"
                ) from None


_NOBODY = [Keypoint(pixel=(0, 0), confidence=0, outside=False, xyz=None)] * len(JOINTS)


def _row(view: View) -> tuple[float, float, int, Floats, Floats, Bools]:
    joints = view.joints or _NOBODY
    return (
        view.time_s,
        view.camera_s,
        view.people,
        np.array([joint.xyz or (np.nan,) * 3 for joint in joints]),
        np.array([joint.confidence for joint in joints]),
        np.array([joint.outside for joint in joints]),
    )
