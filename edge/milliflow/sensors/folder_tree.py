"""The separate recordings under a folder and its subfolders."""

from collections.abc import Iterator
from pathlib import Path

from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.sensors.folders import list_folder, numbered_files, without_later_parts
from milliflow.sensors.registry import why_separate


def list_recordings(root: Path, config: Config) -> list[Path]:
    """Each recording's path, as `open_source` takes it, in order of name.

    A ROS 2 bag, or numbered files that are one stream, is given as its folder, which may be `root`.
    A rotated recording is given as its first file. Notes, pictures and the like are left out, but
    any other file is listed even if it cannot be read, so that opening it gives the cause.
    """
    if not root.is_dir():
        raise InputError(f"{root} {'is not a folder' if root.exists() else 'does not exist'}")
    found = sorted(_walk(root, config, set()))
    if not found:
        raise InputError(f"{root} holds no recordings")
    return found


def _walk(folder: Path, config: Config, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:  # By a link.
        return
    visited.add(folder.resolve())
    try:
        is_bag = (folder / "metadata.yaml").is_file()
        names, subfolders = list_folder(folder)
    except (OSError, InputError):
        yield folder
        return
    if is_bag:
        yield folder
        return
    in_stream = _stream_parts(folder, names, config)
    if in_stream:
        yield folder
    yield from without_later_parts([folder / name for name in names if name not in in_stream])
    for name in sorted(subfolders):
        yield from _walk(folder / name, config, visited)


def _stream_parts(folder: Path, names: list[str], config: Config) -> set[str]:
    """The names of the folder's series of numbered files, if those are one stream."""
    try:
        files = numbered_files(folder, names)
        if len(files.parts) > 1 and not why_separate(files, config):
            return {path.name for path in files.parts}
    except (OSError, InputError):
        pass
    return set()
