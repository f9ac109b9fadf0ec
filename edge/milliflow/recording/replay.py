"""Reading a recording back, whether or not it was finished."""

import itertools
import logging
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from mcap.records import Attachment, Channel, Chunk, DataEnd, Footer, McapRecord, Message
from mcap.stream_reader import breakup_chunk

from milliflow.config import Config
from milliflow.frames import Frame, Reading
from milliflow.recording import cdr, headers, topics
from milliflow.recording.backlog import Backlog
from milliflow.recording.records import MAX_RECORD_BYTES, RecordFile
from milliflow.recording.series import FileInfo, rest_of_run
from milliflow.schema import validate

logger = logging.getLogger(__name__)

STORED_SETTINGS = (
    "model",
    "detector",
    "precision",
    "rate_hz",
    "mount",
    "region",
    "room",
    "alerts",
    "radar",
)
"""The settings that shape results. A recording stores them, and its replay uses them."""


class Damage(NamedTuple):
    """A part of a file that could not be read."""

    messages: int = 0
    skipped_bytes: int = 0


Item = Reading | headers.SensorHeader | Backlog | Damage
"""A `Backlog` belongs to the reading after it."""


def settings(path: Path, info: FileInfo, given: Config, calibration: Path | None) -> Config:
    """The recording's stored settings, overridden key by key by those that the user set."""
    stored = {key: value for key, value in info.settings.items() if key in STORED_SETTINGS}
    stored = _overlay(stored, {"radar": {"calibration": calibration}})
    overrides = given.model_dump(exclude_unset=True)
    values = _overlay(stored, overrides)
    if "position_m" in (mount := overrides.get("mount", {})):
        values["mount"]["provisional"] = mount.get("provisional", False)
    if "room" in overrides:  # Zones are replaced whole: merging by name could never delete one.
        values["room"] |= overrides["room"]
    merged = validate(Config, values, f"the settings in {path}")
    if used := [key for key in STORED_SETTINGS if getattr(merged, key) != getattr(given, key)]:
        logger.info("Using the recording's own %s", ", ".join(used))
    return merged


def read_calibration(path: Path) -> bytes | None:
    """The radar calibration that the file embeds as its third record, if there is one."""
    with RecordFile(path) as file:
        try:
            *_, third = itertools.islice(file.records(), 3)
        except Exception:  # Damage, which reading the messages reports.
            return None
    if isinstance(third, Attachment) and third.name == topics.CALIBRATION:
        return third.data
    return None


def read_run(first: Path) -> Iterator[Item]:
    """What `first` and the later files of its run hold, in the order written."""
    decoder = _MessageDecoder()
    for path in (first, *rest_of_run(first)):
        if path != first:
            logger.info("Going on with %s", path)
        for message in read_messages(path):
            if isinstance(message, Damage):
                decoder.header = None
                yield message
                continue
            try:
                item = decoder.decode(*message)
            except (headers.MessageError, struct.error, ValueError):
                item = Damage(messages=1)
            if item is not None:
                yield item


def read_messages(path: Path) -> Iterator[tuple[str, bytes] | Damage]:
    """One file's messages, as topic and data. A damaged part is logged and skipped."""
    topic_from_id = {}
    for record in _records(path):
        if isinstance(record, Damage):
            yield record
        elif isinstance(record, Channel):
            topic_from_id[record.id] = record.topic
        elif isinstance(record, Message) and record.channel_id in topic_from_id:
            yield topic_from_id[record.channel_id], record.data


class _MessageDecoder:
    """Joins each header to the points or samples in the message that follows it."""

    def __init__(self) -> None:
        self.header: headers.Header | None = None
        self._sweeps = headers.SweepReader()

    def decode(self, topic: str, data: bytes) -> Item | None:
        header = self.header
        if topic == topics.READING:
            self.header = None  # In case the next line raises.
            header = self.header = headers.read_header(cdr.read_string(data))
            if isinstance(header, headers.SensorHeader):
                return header
            return header.fault() if isinstance(header, headers.FaultHeader) else None
        if topic == topics.QUEUE:
            return Backlog.model_validate_json(cdr.read_string(data))
        if topic == topics.POINTS and isinstance(header, headers.FrameHeader):
            return Frame(header.time_s, *cdr.read_cloud(data), header.number, header.clock_offset_s)
        if topic in (topics.SWEEP, topics.SWEEP64) and isinstance(header, headers.SweepHeader):
            return self._sweeps.sweep(header, cdr.read_array(data, header.bits))
        return None


def _records(path: Path) -> Iterator[McapRecord | Damage]:
    """In the order written. The index is not used, since a crash leaves none."""
    with RecordFile(path) as file:
        records = file.records()
        while True:
            offset = file.tell()
            try:
                record = next(records)
            except (OSError, MemoryError):
                raise
            except Exception:  # mcap raises whatever the broken bytes lead to.
                yield _skipped(path, offset, path.stat().st_size - offset)
                return
            if isinstance(record, DataEnd | Footer):
                return
            if isinstance(record, Chunk):
                inner = _decompress(record)
                yield from [_skipped(path, offset, len(record.data))] if inner is None else inner
            else:
                yield record


def _decompress(chunk: Chunk) -> list[McapRecord] | None:
    """None for a damaged chunk."""
    if chunk.uncompressed_size > MAX_RECORD_BYTES:
        return None
    try:
        return breakup_chunk(chunk, validate_crc=True)
    except Exception as error:  # From the checksum or from either decompressor.
        logger.debug("A chunk is unreadable: %s", error)
        return None


def _skipped(path: Path, offset: int, size: int) -> Damage:
    logger.warning("%s is cut off or damaged at byte %d; %d bytes skipped", path, offset, size)
    return Damage(skipped_bytes=size)


def _overlay(below: Any, above: Any) -> Any:
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {key: _overlay(below.get(key), value) for key, value in above.items()}
