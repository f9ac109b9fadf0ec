"""Reading a recording back, finished or not, with the settings that it was made under."""

import itertools
import logging
import shutil
import struct
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from mcap.records import Attachment, Channel, Chunk, DataEnd, McapRecord, Message
from mcap.stream_reader import StreamReader, breakup_chunk

from milliflow.config import Config
from milliflow.errors import InputError
from milliflow.frames import Frame, Reading
from milliflow.recording import cdr, topics
from milliflow.recording.series import About, read_about, rest_of_run
from milliflow.schema import validate
from milliflow.sensors import wire
from milliflow.sensors.source import Readings, Source

logger = logging.getLogger(__name__)

REMEMBERED = ("model", "precision", "rate_hz", "mount", "region", "radar")
MAX_RECORD_BYTES = 1 << 28


def open_recording(path: Path, config: Config) -> Source | None:
    """Replay `path` and the rest of its run. None if it is not one of our recordings."""
    about = read_about(path)
    return None if about is None else _Replay(path, about, config).source


class _Replay:
    def __init__(self, path: Path, about: About, config: Config) -> None:
        self._path = path
        self._sweeps = wire.SweepReader()
        self._note: wire.Header | None = None
        self.source = Source(
            about.sensor, self._readings(), about.sensor_settings, unbroken=about.live
        )
        self.source.config = self._settings(about, config)

    def _settings(self, about: About, config: Config) -> Config:
        kept = {key: value for key, value in about.settings.items() if key in REMEMBERED}
        kept = _overlay(kept, {"radar": {"calibration": self._unpack_calibration()}})
        given = config.model_dump(exclude_unset=True)
        merged = validate(Config, _overlay(kept, given), f"the settings in {self._path}")
        if taken := [key for key in REMEMBERED if getattr(merged, key) != getattr(config, key)]:
            logger.info("Using the recording's own %s", ", ".join(taken))
        return merged

    def _unpack_calibration(self) -> Path | None:
        with self._path.open("rb") as file:
            reader = StreamReader(file, emit_chunks=True, record_size_limit=MAX_RECORD_BYTES)
            try:
                *_, third = itertools.islice(reader.records, 3)
            except Exception:  # Damage, which reading the messages reports.
                return None
        if not isinstance(third, Attachment) or third.name != topics.CALIBRATION:
            return None
        path = Path(tempfile.mkdtemp(prefix="milliflow-")) / topics.CALIBRATION
        weakref.finalize(self.source, shutil.rmtree, path.parent, ignore_errors=True)
        path.write_bytes(third.data)
        return path

    def _readings(self) -> Readings:
        count = 0
        for path in (self._path, *rest_of_run(self._path)):
            if path != self._path:
                logger.info("Going on with %s", path)
            topic_from_id = {}
            for record in self._records(path):
                if isinstance(record, Channel):
                    topic_from_id[record.id] = record.topic
                elif isinstance(record, Message):
                    try:
                        reading = self._decode(topic_from_id.get(record.channel_id), record.data)
                    except (wire.WireError, struct.error, ValueError):
                        self.source.losses.damaged += 1
                        continue
                    if reading is not None:
                        count += 1
                        yield reading
        if not count and (self.source.losses.skipped_bytes or self.source.losses.damaged):
            raise InputError(f"{self._path} holds no readable frames. Record it again")
        if not count:
            logger.warning("%s ended before its first frame", self._path)

    def _records(self, path: Path) -> Iterator[McapRecord]:
        """In the order written. The index is not used, since a crash leaves none."""
        with path.open("rb") as file:
            reader = StreamReader(file, emit_chunks=True, record_size_limit=MAX_RECORD_BYTES)
            records = reader.records
            while True:
                offset = file.tell()
                try:
                    record = next(records)
                except OSError:
                    raise
                except Exception:  # mcap raises whatever the broken bytes lead to.
                    self._skip(path, offset, path.stat().st_size - offset)
                    return
                if isinstance(record, DataEnd):
                    return
                yield from self._unpack(record, path, offset)

    def _unpack(self, record: McapRecord, path: Path, offset: int) -> list[McapRecord]:
        if not isinstance(record, Chunk):
            return [record]
        try:
            if record.uncompressed_size <= MAX_RECORD_BYTES:
                return breakup_chunk(record, validate_crc=True)
        except Exception as error:  # From the checksum or from either decompressor.
            logger.debug("A chunk is unreadable: %s", error)
        self._skip(path, offset, len(record.data))
        return []

    def _skip(self, path: Path, offset: int, size: int) -> None:
        self._note = None
        self.source.losses.skipped_bytes += size
        logger.warning("%s is cut off or damaged at byte %d; %d bytes skipped", path, offset, size)

    def _decode(self, topic: str | None, data: bytes) -> Reading | None:
        if topic == topics.READING:
            self._note = None
            note = self._note = wire.read_note(cdr.read_string(data))
            if isinstance(note, wire.SensorHeader):
                self.source.sensor, self.source.settings = note.kind, note.settings
            return note.fault() if isinstance(note, wire.FaultHeader) else None
        if topic == topics.POINTS and isinstance(self._note, wire.FrameHeader):
            return Frame(self._note.time_s, *cdr.read_cloud(data), self._note.number)
        if topic in (topics.SWEEP, topics.SWEEP64) and isinstance(self._note, wire.SweepHeader):
            return self._sweeps.sweep(self._note, cdr.read_array(data, self._note.bits))
        return None


def _overlay(below: Any, above: Any) -> Any:
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {key: _overlay(below.get(key), value) for key, value in above.items()}
