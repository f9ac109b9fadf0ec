"""What an output looks like, and which one a name asks for."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Protocol

from milliflow.errors import InputError
from milliflow.files import refuse_existing
from milliflow.frames import Reading
from milliflow.outputs.jsonl import ResultLines
from milliflow.outputs.npz import ResultArrays
from milliflow.results import Result
from milliflow.streams import Feed


class Output(Protocol):
    """Nothing is created before the first write, so a source that fails costs no file."""

    unwritten: int
    """Frames that it could not keep."""
    failure: str | None
    """Why it has stopped writing."""

    def write_reading(self, reading: Reading) -> None: ...

    def write_result(self, result: Result) -> None: ...

    def close(self) -> None: ...


def plan_outputs(
    names: Sequence[str | Path],
    source: str | Path,
    feed: Feed,
    *,
    force: bool,
    append: bool,
    classes: Callable[[], Sequence[str]] = tuple,
) -> list[Output]:
    """Check every name, and give an output for each. `classes` gives the model's activities."""
    if force and append:
        raise InputError("--force replaces a file and --append continues it. Choose one")
    if len({Path(name).resolve() for name in names}) < len(names):
        raise InputError("the same output is named twice")
    outputs: list[Output] = []
    for name in names:
        path = Path(name)
        if name == "-":
            outputs.append(ResultLines(None))
        elif path.suffix.lower() == ".jsonl":
            check_target(path, source, force=force or append)
            _check_writable(path)
            outputs.append(ResultLines(path, "w" if force else "a" if append else "x"))
        elif path.suffix.lower() == ".npz":
            if append:
                raise InputError(f"--append cannot continue {path}. Use a .jsonl or .mcap file")
            check_target(path, source, force=force)
            _check_writable(path, folder_too=True)
            outputs.append(ResultArrays(path, classes))
        elif path.suffix.lower() == ".mcap":
            from milliflow.recording.series import Series

            check_target(path, source, force=force or append)
            _check_writable(path, folder_too=True)
            for part in Series(path).own_files():
                check_target(part, source, force=force or append)
            outputs.append(_recording(path, feed, replace=force))
        else:
            raise InputError(f"an output must be a .jsonl, .npz or .mcap file, or -, not {name}")
    return outputs


def _recording(path: Path, feed: Feed, *, replace: bool) -> Output:
    from milliflow.recording.recorder import Recorder

    recorder = Recorder(path, feed, replace=replace)
    if feed.source.listeners is not None:
        feed.source.listeners.append(recorder.write_reading)
    return recorder


def _check_writable(path: Path, *, folder_too: bool = False) -> None:
    """Refuse now, since an output that fails later does not end the run."""
    place = next(place for place in (path, *path.absolute().parents) if place.exists())
    if place == path and folder_too:
        place = path.parent
    if not os.access(place, os.W_OK) or not (place == path or place.is_dir()):
        raise InputError(f"cannot write in {place}. Choose another place for {path.name}")


def check_target(path: Path, source: str | Path, *, force: bool) -> None:
    """Raise unless a file may be written at `path`. It may never be, or be part of, the source."""
    origin = Path(source)
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name a file")
    if path.exists() and origin.exists():
        parts = list(origin.iterdir()) if origin.is_dir() else [origin]
        if origin.suffix.lower() == ".mcap":
            from milliflow.recording.series import rest_of_run

            parts += rest_of_run(origin)
        if any(part.exists() and path.samefile(part) for part in parts):
            raise InputError(f"{path} is the input. Choose another name for the output")
    refuse_existing(path, force=force)
