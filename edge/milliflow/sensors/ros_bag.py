"""PointCloud2 messages in ROS 1 and ROS 2 bags."""

import itertools
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import Any

from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from milliflow.errors import InputError
from milliflow.frames import Frame
from milliflow.recording.clouds import Field, read_columns
from milliflow.recording.topics import POINTS, SENSOR_FRAME
from milliflow.sensors.ros_axes import to_our_axes

_CLOUD = "sensor_msgs/msg/PointCloud2"


def read_bag(path: Path, topic: str | None) -> Generator[Frame, None, None]:
    """Stream one topic's clouds, in our axes."""
    try:
        with AnyReader([path], default_typestore=get_typestore(Stores.LATEST)) as bag:
            topic = _choose({c.topic for c in bag.connections if c.msgtype == _CLOUD}, topic)
            wanted = [c for c in bag.connections if c.topic == topic and c.msgtype == _CLOUD]
            messages: Iterator[tuple[Any, int]] = (
                (bag.deserialize(data, _CLOUD), time_ns)
                for _, time_ns, data in bag.messages(wanted)
            )
            head = list(itertools.islice(messages, 8))
            if not head:
                raise InputError("its PointCloud2 topic has no messages")
            frames = _frames(head, messages)
            is_ours = head[0][0].header.frame_id == SENSOR_FRAME
            yield from frames if is_ours else to_our_axes(frames, path)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # rosbags passes on whatever its storage and codecs raise.
        raise InputError(
            f"{path} cannot be read as a ROS bag ({error}). If its recording was cut short, "
            "mend it with `rosbag reindex`, `ros2 bag reindex` or `mcap recover`"
        ) from None


def _choose(topics: set[str], wanted: str | None) -> str:
    if not topics:
        raise InputError("it has no PointCloud2 topic. Record the radar driver's point cloud")
    if wanted is None and (len(topics) == 1 or POINTS in topics):
        return POINTS if POINTS in topics else topics.pop()
    for topic in topics:
        if wanted is not None and topic.lstrip("/") == wanted.lstrip("/"):
            return topic
    raise InputError(f"choose one of its clouds with --topic: {', '.join(sorted(topics))}")


def _frames(head: list[tuple[Any, int]], messages: Iterator[tuple[Any, int]]) -> Iterator[Frame]:
    """Each message is a cloud and the time, in nanoseconds, at which the bag received it."""
    # Drivers often leave the stamp or the sequence number at zero, or never change it.
    stamps = [_stamp_s(cloud) for cloud, _ in head]
    stamped = all(stamps) and len(set(stamps)) > len(head) / 2
    numbered = len({getattr(cloud.header, "seq", 0) for cloud, _ in head}) > len(head) / 2 > 0.5
    for cloud, time_ns in itertools.chain(head, messages):
        fields = [Field(field.name, field.offset, field.datatype) for field in cloud.fields]
        steps = (cloud.row_step, cloud.point_step)
        xyz, intensity, doppler = read_columns(
            cloud.data, fields, (cloud.height, cloud.width), steps, big_endian=cloud.is_bigendian
        )
        yield Frame(
            (_stamp_s(cloud) if stamped else 0) or time_ns / 1e9,
            xyz,
            intensity,
            doppler,
            cloud.header.seq if numbered else None,
        )


def _stamp_s(cloud: Any) -> float:
    return float(cloud.header.stamp.sec + cloud.header.stamp.nanosec / 1e9)
