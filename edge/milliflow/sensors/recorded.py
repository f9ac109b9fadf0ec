"""One of milliflow's own recordings as a source, with the settings that it was made under."""

import logging
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path

from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.frames import Reading
from milliflow.recording import replay, topics
from milliflow.recording.backlog import NO_BACKLOG, Backlog, QueueReplay
from milliflow.recording.headers import SensorHeader
from milliflow.recording.series import FileInfo, read_info
from milliflow.sensors.source import Readings, Source

logger = logging.getLogger(__name__)


def open_recording(path: Path, config: Config) -> Source | None:
    """Replay `path` and the rest of its run. None if it is not one of our recordings."""
    info = read_info(path)
    return None if info is None else _Replay(path, info, config).source


class _Replay:
    def __init__(self, path: Path, info: FileInfo, config: Config) -> None:
        self._path = path
        self.source = Source(
            info.sensor, self._readings(), info.sensor_settings, unbroken=info.live, listeners=[]
        )
        self.source.config = replay.settings(path, info, config, self._unpack_calibration())

    def _unpack_calibration(self) -> Path | None:
        """Copy the embedded calibration to a file that lasts as long as the source."""
        data = replay.read_calibration(self._path)
        if data is None:
            return None
        path = Path(tempfile.mkdtemp(prefix="milliflow-")) / topics.CALIBRATION
        weakref.finalize(self.source, shutil.rmtree, path.parent, ignore_errors=True)
        path.write_bytes(data)
        return path

    def _readings(self) -> Readings:
        source, queue, dropped = self.source, QueueReplay(), 0
        for reading, backlog in self._arrivals():
            for listener in source.listeners or ():
                listener(reading, backlog)
            if not source.skip_dropped:
                yield reading
                continue
            processed, newly_dropped = queue.arrive(reading, backlog)
            dropped += newly_dropped
            source.losses.overflowed += newly_dropped
            yield from processed
        yield from queue.remaining()
        if dropped:
            logger.info("Skipped %d frames, as the live run did. --all-frames uses them", dropped)

    def _arrivals(self) -> Iterator[tuple[Reading, Backlog]]:
        source, backlog, count = self.source, NO_BACKLOG, 0
        for item in replay.read_run(self._path):
            if isinstance(item, replay.Damage):
                source.losses.damaged += item.messages
                source.losses.skipped_bytes += item.skipped_bytes
                backlog = NO_BACKLOG
            elif isinstance(item, SensorHeader):
                source.sensor, source.settings = item.kind, item.settings
            elif isinstance(item, Backlog):
                backlog = item
            else:
                yield item, backlog
                backlog, count = NO_BACKLOG, count + 1
        if not count and (source.losses.skipped_bytes or source.losses.damaged):
            raise InputError(f"{self._path} holds no readable frames. Record it again")
        if not count:
            logger.warning("%s ended before its first frame", self._path)
