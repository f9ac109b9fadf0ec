"""Readings and results as the messages of one MCAP file, in the ROS 2 profile."""

import json
import math
import secrets
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import IO, Any

import numpy as np
from mcap.writer import Writer

from milliflow.body.labels import numbered_labels
from milliflow.bundle import shipped_models
from milliflow.config import Mount
from milliflow.errors import InputError
from milliflow.frames import Fault, Frame, Reading
from milliflow.recording import cdr, headers, topics
from milliflow.recording.backlog import NO_BACKLOG, Backlog
from milliflow.recording.markers import drawn
from milliflow.recording.origin import Origin
from milliflow.recording.replay import STORED_SETTINGS
from milliflow.recording.series import FileInfo
from milliflow.results import Result
from milliflow.roles import DETECTOR, PERSON_MODEL

_LATEST_S = 2**31 - 1
_DEFAULT_RATE_HZ = 10.0
_CHANNEL_METADATA = {"offered_qos_profiles": ""}
"""The ROS 2 profile requires the key. With no profiles listed, ROS uses its default."""


class Run:
    """What the files of one run share: its settings and its clock."""

    def __init__(self, origin: Origin) -> None:
        config = origin.config
        self.source, self.id = origin.source, secrets.token_hex(8)
        self.pose = _pose(config.mount)
        self.settings = config.model_dump(mode="json", include=set(STORED_SETTINGS))
        for key, role in (("model", PERSON_MODEL), ("detector", DETECTOR)):
            if self.settings[key] and self.settings[key] not in shipped_models(role):
                self.settings[key] = str(Path(self.settings[key]).resolve())
        path = self.settings["radar"].pop("calibration")
        try:
            self.calibration = Path(path).read_bytes() if path else None
        except OSError as error:
            raise InputError(f"cannot read radar.calibration, {path}: {error.strerror}") from None
        self.stamp_ns = 0
        """The latest reading's place on the file's time line, which never runs backwards."""
        self._rate_hz = config.rate_hz
        self._last_s: float | None = None
        self._started = False

    def advance(self, time_s: float | None) -> None:
        step_s = 1 / (self._rate_hz or _DEFAULT_RATE_HZ) if self._started else 0.0
        if time_s is not None and not 0 <= time_s < _LATEST_S:
            time_s = None
        if time_s is not None and round(time_s * 1e9) >= self.stamp_ns:
            self.stamp_ns = round(time_s * 1e9)
        else:
            if time_s is not None and self._last_s is not None:
                step_s = max(time_s - self._last_s, 0)
            self.stamp_ns = min(self.stamp_ns + round(step_s * 1e9), _LATEST_S * 10**9)
        self._last_s, self._started = time_s, True


class McapFile:
    """Writes to `stream`, which it leaves open."""

    def __init__(self, stream: IO[bytes], run: Run, name: str, part: int = 0) -> None:
        self._run, self._headers = run, headers.HeaderWriter()
        self._writer = Writer(stream)
        self._schemas: dict[str, int] = {}
        self._channels: dict[str, int] = {}
        self._has_markers = False
        self.message_bytes = 0
        """Before compression."""
        info = FileInfo(
            run=run.id,
            name=name,
            part=part,
            live=run.source.unbroken,
            sensor=run.source.sensor,
            sensor_settings=dict(run.source.settings),
            settings=run.settings,
        )
        self._writer.start("ros2", f"milliflow/{version('milliflow')}")
        self._writer.add_metadata(topics.METADATA, {"about": info.model_dump_json()})
        if run.calibration:
            kind = "application/octet-stream"
            self._writer.add_attachment(0, 0, topics.CALIBRATION, kind, run.calibration)

    def write_reading(self, reading: Reading, backlog: Backlog = NO_BACKLOG) -> None:
        run = self._run
        run.advance(reading.time_s)
        if header := self._headers.sensor(run.source.sensor, run.source.settings):
            self._add(topics.READING, cdr.string(header))
        if backlog.waiting:
            self._add(topics.QUEUE, cdr.string(backlog.model_dump_json().encode()))
        self._add(topics.READING, cdr.string(self._headers.reading(reading)))
        if isinstance(reading, Fault):
            return
        frames = (topics.ROOM_FRAME, topics.SENSOR_FRAME)
        self._add(topics.TRANSFORM, cdr.transform(run.stamp_ns, *frames, run.pose))
        if isinstance(reading, Frame):
            extras = {"intensity": reading.intensity, "doppler": reading.doppler}
            columns = _named(reading.xyz) | {k: v for k, v in extras.items() if v is not None}
            self._add(topics.POINTS, cdr.cloud(run.stamp_ns, topics.SENSOR_FRAME, columns))
        else:
            bits = headers.sample_bits(reading)
            axes = dict(zip(("tx", "rx", "tone", "iq"), (*reading.iq.shape, 2), strict=True))
            topic = topics.SWEEP if bits == 32 else topics.SWEEP64
            self._add(topic, cdr.array(headers.samples(reading), bits, axes))

    def write_result(self, result: Result) -> None:
        columns = _named(result.points) | _named(result.flow, "flow_")
        columns["person"], columns["part"] = numbered_labels(result)
        stamp_ns = round(min(max(result.time_s, 0), _LATEST_S) * 1e9)
        self._add(topics.RESULT_POINTS, cdr.cloud(stamp_ns, topics.ROOM_FRAME, columns))
        if result.people or self._has_markers:
            self._add(
                topics.RESULT_MARKERS, cdr.markers(stamp_ns, topics.ROOM_FRAME, drawn(result))
            )
        self._has_markers = bool(result.people)
        state = result.as_json(points=False)
        self._add(topics.RESULT_STATE, cdr.string(json.dumps(state).encode()))

    def flush(self) -> None:
        """Hand everything so far to the stream, ending on a whole record."""
        self._writer.flush()  # type: ignore[no-untyped-call]

    def finish(self) -> None:
        self._writer.finish()  # type: ignore[no-untyped-call]

    def _add(self, topic: str, message: cdr.Message) -> None:
        if message.type not in self._schemas:
            self._schemas[message.type] = self._writer.register_schema(
                message.type.replace("/", "/msg/"), "ros2msg", cdr.definition(message.type).encode()
            )
        if topic not in self._channels:
            schema = self._schemas[message.type]
            self._channels[topic] = self._writer.register_channel(
                topic, "cdr", schema, _CHANNEL_METADATA
            )
        time_ns = self._run.stamp_ns
        self._writer.add_message(self._channels[topic], time_ns, message.data, time_ns)
        self.message_bytes += len(message.data)


def write_readings(readings: Iterable[Reading], stream: IO[bytes], origin: Origin) -> None:
    """Write one finished file, which belongs to no series and so is never pruned."""
    file = McapFile(stream, Run(origin), name="")
    for reading in readings:
        file.write_reading(reading)
    file.finish()


def _named(vectors: Any, prefix: str = "") -> dict[str, Any]:
    return {prefix + axis: vectors[:, i].astype(np.float32) for i, axis in enumerate("xyz")}


def _pose(mount: Mount) -> tuple[float, ...]:
    """The mount as a translation and a quaternion, which cannot express its mirror."""
    halves = (mount.yaw_rad / 2, -mount.tilt_rad / 2, mount.roll_rad / 2)
    (cz, cx, cy), (sz, sx, sy) = map(math.cos, halves), map(math.sin, halves)
    x, y = cz * sx * cy - sz * cx * sy, cz * cx * sy + sz * sx * cy
    z, w = sz * cx * cy + cz * sx * sy, cz * cx * cy - sz * sx * sy
    if mount.x_forward:  # A quarter turn to the left comes first.
        x, y, z, w = (value / math.sqrt(2) for value in (x + y, y - x, z + w, w - z))
    return (*mount.position_m, x, y, z, w)
