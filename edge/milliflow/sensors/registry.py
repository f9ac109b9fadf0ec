"""Which reader opens which source."""

import logging
import re
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name

from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.sensors.source import Source, timed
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


def open_source(name: str | Path, config: Config, *, wait: bool = False) -> Source:
    """Open a live sensor, or a file, whose format is recognised from its content and its name.

    With `wait`, a sensor that cannot be reached at the start is a fault instead of an error.
    """
    source = _open(name, config, wait=wait)
    if source.config is None:  # A recording has stored the mount and region that it ran under.
        commands = source.settings.get("cfg", ())
        if config.sensor.ti.cfg and source.sensor in ("ti", None):
            commands = Cfg.read(config.sensor.ti.cfg).commands
        source.config = with_placement(config, commands)
    return source


def _open(name: str | Path, config: Config, *, wait: bool) -> Source:
    if isinstance(name, str) and (live := _LIVE.fullmatch(name)):
        added = {point.name: point.value for point in entry_points(group="milliflow.sensors")}
        known = added | _SENSOR_FROM_SCHEME
        if target := known.get(live[1].lower()):
            from milliflow.sensors.live import open_live

            return open_live(resolve_name(target)(live[2], config.sensor), wait=wait)
        if not Path(name).exists():
            raise InputError(f"{name} is neither a file nor a sensor ({':, '.join(known)}:)")
    return _open_file(Path(name), config)


def _open_file(path: Path, config: Config) -> Source:
    if path.is_char_device():
        raise InputError(f"{path} is a device. For a TI board's data port, give ti:{path}")
    if (path / "metadata.yaml").is_file():
        return _open_bag(path, config)
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}")
    with path.open("rb") as file:
        start = file.read(1 << 16)
    suffix = path.suffix.lower()
    if suffix == ".mcap" and not start.startswith(b"\x89MCAP"):
        raise InputError(f"{path} is {'not an MCAP file' if start else 'empty'}. Record it again")
    if start.startswith(b"\x89MCAP"):
        from milliflow.sensors.recorded import open_recording

        return open_recording(path, config) or _open_bag(path, config)
    if start.startswith((b"#ROSBAG", b"SQLite format 3")) or suffix in (".bag", ".db3"):
        return _open_bag(path, config)
    if start.startswith(b"MATLAB") or suffix == ".mat":
        from milliflow.sensors.mars import read_mars

        return Source("ti", read_mars(path))
    if suffix == ".npz":
        from milliflow.sensors.sweep_file import read_sweeps

        return Source("vayyar", read_sweeps(path))
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise InputError(f"{path} is a workbook or an archive. Save the points as CSV")
    return _open_points(path, start, config)


def _open_points(path: Path, start: bytes, config: Config) -> Source:
    from milliflow.sensors.ti.packets import MAGIC

    if MAGIC in start or (path.suffix.lower() in (".dat", ".bin") and b"\0" in start):
        from milliflow.sensors.ti.capture import open_capture

        return open_capture(path, config.sensor.ti.cfg)
    if re.search(rb"^point_id: *\d", start, re.MULTILINE):
        from milliflow.sensors.ros_text import open_echo

        _notice_second_turn(path, config)
        return open_echo(path)
    if start.startswith(b'{"'):
        raise InputError(f"{path} is JSON, which is not read. Convert its source to .mcap or .csv")
    from milliflow.sensors.csv import read_csv

    source = Source(None, read_csv(path, mounted=config.mount.turns_axes))
    if config.sensor.ti.cfg:
        source.readings = timed(
            source.readings, Cfg.read(config.sensor.ti.cfg).period_s, always=False
        )
    return source


def _open_bag(path: Path, config: Config) -> Source:
    from milliflow.sensors.ros_bag import read_bag

    _notice_second_turn(path, config)
    return Source(None, read_bag(path, config.sensor.topic))


def _notice_second_turn(path: Path, config: Config) -> None:
    if config.mount.x_forward:
        logger.warning(
            "%s is already turned from ROS's axes, and mount.x_forward turns it again. Unset that",
            path,
        )
