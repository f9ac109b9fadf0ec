"""Which reader opens which source."""

import logging
import re
from collections.abc import Callable
from contextlib import closing
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple

from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.sensors.continuity import find_break, first_with_frames
from milliflow.sensors.folders import (
    Files,
    files_under,
    list_folder,
    not_one_stream,
    numbered_files,
    without_later_parts,
)
from milliflow.sensors.freeze import freezes_as_faults
from milliflow.sensors.source import Readings, Source, timed
from milliflow.sensors.ti.cfg import Cfg
from milliflow.sensors.ti.placement import with_placement

logger = logging.getLogger(__name__)

_SENSOR_FROM_SCHEME = {
    "tcp": "milliflow.sensors.bridge.client:BridgeClient",
    "ti": "milliflow.sensors.ti.board:TiBoard",
    "vayyar": "milliflow.sensors.vayyar.vtrig:Vtrig",
    "vayyar-evk": "milliflow.sensors.vayyar.evk:EvkEngine",
}
# Two letters at least, so that a Windows drive is not a scheme.
_LIVE = re.compile(r"([A-Za-z][\w+-]+):(?://(?!/))?(.*)", re.DOTALL)

_ASSUMED_PERIOD_S = 0.1
_START_BYTES = 1 << 16
_SAVE_AS_CSV = "Save the points as CSV"
# Formats that are not read, by their first bytes: what each is, and what to do.
_REFUSALS = (
    (rb"PK\x03\x04|\xd0\xcf\x11\xe0", "a workbook or an archive", _SAVE_AS_CSV),
    (rb"\xff\xfe|\xfe\xff|(?:[ -~]\0){8}", "UTF-16 text", "Save it as UTF-8"),
    (rb"\x1f\x8b|BZh\d1AY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc|Rar!", "compressed", "Unpack it"),
    (rb"\x80[\x02-\x05]", "a pickle, which is never loaded: it can run code", "Save it as .npy"),
    (rb"\x89HDF", "HDF5, in a layout of its own", "Save the points as .npy or CSV"),
    (rb"PAR1|ARROW1", "a Parquet or Arrow table", _SAVE_AS_CSV),
    (rb"ply\s|# \.PCD|VERSION \.?[\d.]+\s+FIELDS", "a PCD or PLY cloud", _SAVE_AS_CSV),
    (
        rb"(?s)(?:\xef\xbb\xbf)?\s*(?:\[\s*(?=.*[:\[]\s*\{))?\{\s*\"",
        "JSON, but not a replay from TI's visualiser, nor a list of objects with none inside them",
        "Convert its source to .mcap or .csv",
    ),
    (rb"[^\0]{0,200}\0+[^\0]", "damaged, or binary and not a format that is read", _SAVE_AS_CSV),
)


def open_source(
    name: str | Path, config: Config, *, wait: bool = False, series_only: bool = False
) -> Source:
    """Open a live sensor, or a file or folder, whose format is recognised from content and name.

    With `wait`, a sensor that cannot be reached at the start is a fault instead of an error.
    With `series_only`, a folder may hold other recordings beside its numbered files.
    """
    source = _open(name, config, wait=wait, series_only=series_only)
    if source.config is None:  # A recording has stored the mount and region that it ran under.
        commands = source.settings.get("cfg", ())
        if config.sensor.ti.cfg and source.sensor in ("ti", None):
            commands = Cfg.read(config.sensor.ti.cfg).commands
        source.config, source.ti_commands = with_placement(config, commands), commands
    return source


def _open(name: str | Path, config: Config, *, wait: bool, series_only: bool) -> Source:
    if isinstance(name, str) and (live := _LIVE.fullmatch(name)):
        added = {point.name: point.value for point in entry_points(group="milliflow.sensors")}
        known = added | _SENSOR_FROM_SCHEME
        if target := known.get(live[1].lower()):
            from milliflow.sensors.live import open_live

            return open_live(resolve_name(target)(live[2], config.sensor), wait=wait)
        if not Path(name).exists():
            raise InputError(f"{name} is neither a file nor a sensor ({':, '.join(known)}:)")
    return _open_file(Path(name), config, series_only=series_only)


_Reader = Callable[[Files, Config], Source]


class _Format(NamedTuple):
    signature: bytes
    """A regular expression to search for in a file's first bytes."""
    suffixes: tuple[str, ...]
    """Those that stand for the format even where the signature is missing."""
    open: _Reader


def _open_file(path: Path, config: Config, *, series_only: bool) -> Source:
    if path.is_char_device():
        raise InputError(f"{path} is a device. For a TI board's data port, give ti:{path}")
    if (path / "metadata.yaml").is_file():
        return _open_bag(Files.single(path), config)
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    if not path.is_dir():
        return _open_files(Files.single(path), config)
    names, _ = list_folder(path)
    parts = [path / name for name in names]
    if (
        all(name.endswith(".mcap") for name in names)
        and len(run := without_later_parts(parts)) == 1
    ):
        files = Files.single(run[0])
    else:
        parts = (files := numbered_files(path, names)).parts
        if cause := why_separate(files, config):
            raise not_one_stream(path, cause)
    others = () if series_only else files_under(path, but=set(parts))
    if other := first_with_frames(others, lambda one: _open_files(Files.single(one), config), 1):
        raise not_one_stream(path, f"it also holds {other.relative_to(path)}")
    return _open_files(files, config)


def why_separate(files: Files, config: Config) -> str | None:
    """Why a folder's numbered files are separate recordings. None if they are one stream."""
    open_files, first = _choose_reader(files)
    if open_files in (_open_mcap, _open_bag) or (open_files is _open_npz and _holds_sweeps(first)):
        return f"{first.name} is a whole recording"
    return find_break(
        files.parts,
        lambda path: open_files(Files.single(path), config),
        from_ti_visualiser=open_files in (_open_capture, _open_replay),
    )


def _open_files(files: Files, config: Config) -> Source:
    open_files, _ = _choose_reader(files)
    return open_files(files, config)


def _choose_reader(files: Files) -> tuple[_Reader, Path]:
    """The reader for the first file that is not empty, and that file."""
    first = next((part for part in files.parts if part.stat().st_size), files.parts[0])
    with first.open("rb") as file:
        start = file.read(_START_BYTES)
    for signature, suffixes, open_files in _FORMATS:
        if first.suffix.lower() in suffixes or re.search(signature, start):
            return open_files, first
    if first.suffix.lower() in (".dat", ".bin") and b"\0" in start:
        return _open_capture, first  # Its first packet may come later.
    for signature, what, remedy in _REFUSALS:
        if re.match(signature, start):
            raise InputError(f"{first} is {what}. {remedy}")
    return _open_csv, first


# Each reader is imported only when it is needed, since some are slow to load or need an extra.


def _open_csv(files: Files, config: Config) -> Source:
    from milliflow.sensors.csv.reader import read_csv

    return _timed_by_cfg(Source(None, read_csv(files, config)), config)


def _open_mcap(files: Files, config: Config) -> Source:
    from milliflow.sensors.recorded import open_recording

    with files.path.open("rb") as file:
        if (start := file.read(5)) != b"\x89MCAP":
            problem = "not an MCAP file" if start else "empty"
            raise InputError(f"{files.path} is {problem}. Record it again")
    return open_recording(files.path, config) or _open_bag(files, config)


def _open_bag(files: Files, config: Config) -> Source:
    from milliflow.sensors.ros_bag import read_bag

    _warn_of_second_turn(files.path, config)
    return Source(None, read_bag(files.path, config.sensor.topic))


def _open_matlab(files: Files, config: Config) -> Source:
    from milliflow.sensors.mars import is_mars, read_mars

    if not is_mars(files.parts[0]):
        return _open_arrays(files, config)
    return Source("ti", (frame for part in files.parts for frame in read_mars(part)))


def _holds_sweeps(path: Path) -> bool:
    from milliflow.sensors.sweep_file import holds_sweeps

    return holds_sweeps(path)


def _open_npz(files: Files, config: Config) -> Source:
    from milliflow.sensors.sweep_file import read_sweeps

    if not _holds_sweeps(files.parts[0]):
        return _open_arrays(files, config)
    return Source("vayyar", read_sweeps(files.path))


def _open_arrays(files: Files, config: Config) -> Source:
    from milliflow.sensors.point_arrays import read_arrays

    return _timed_by_cfg(Source(None, read_arrays(files, config)), config)


def _open_capture(files: Files, config: Config) -> Source:
    from milliflow.sensors.ti.capture import open_capture

    return _watched_for_freezes(open_capture(files.path, config.sensor.ti.cfg, files.parts), config)


def _open_replay(files: Files, config: Config) -> Source:
    from milliflow.sensors.ti_replay import open_replay

    return _watched_for_freezes(_timed_by_cfg(open_replay(files), config), config)


def _open_echo(files: Files, config: Config) -> Source:
    from milliflow.sensors.ros_text import open_echo

    _warn_of_second_turn(files.path, config)
    return open_echo(files)


_FORMATS = (
    _Format(rb"\A\x89MCAP", (".mcap",), _open_mcap),
    _Format(rb"\A(?:#ROSBAG|SQLite format 3)", (".bag", ".db3"), _open_bag),
    _Format(rb"\AMATLAB \d", (".mat",), _open_matlab),
    _Format(rb"(?s)\APK\x03\x04.{26}[\w./]{1,200}\.npy", (".npz",), _open_npz),
    _Format(rb"\A\x93NUMPY", (".npy",), _open_arrays),
    _Format(rb"\x02\x01\x04\x03\x06\x05\x08\x07", (), _open_capture),
    _Format(rb'"frameData"\s*:', (), _open_replay),
    _Format(rb"(?m)^(?:point_id: *\d+\s*$|header:\s+(?:seq|stamp):|x: \S.*\ny: )", (), _open_echo),
)


def _timed_by_cfg(source: Source, config: Config) -> Source:
    """Give frames that have no time the period of the `.cfg` that the user named."""
    if config.sensor.ti.cfg:
        period_s = Cfg.read(config.sensor.ti.cfg).period_s
        source.readings = timed(source.readings, period_s, always=False)
    return source


def _watched_for_freezes(source: Source, config: Config) -> Source:
    def watched(readings: Readings) -> Readings:
        period_s = source.settings.get("period_s", _ASSUMED_PERIOD_S)
        period_s = 1 / config.rate_hz if config.rate_hz else period_s
        with closing(readings):
            checked = freezes_as_faults(readings, period_s, config.sensor.silence_s)
            yield from checked if source.skip_dropped else readings

    source.readings = watched(source.readings)
    return source


def _warn_of_second_turn(path: Path, config: Config) -> None:
    if config.mount.x_forward:
        logger.warning(
            "%s is already turned from ROS's axes, and mount.x_forward turns it again. Unset that",
            path,
        )
