"""The few standard ROS 2 messages that a recording holds, in little-endian CDR."""

import struct
from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from milliflow.arrays import Floats
from milliflow.recording.clouds import DATATYPES, Field, read_columns

_LITTLE_ENDIAN = b"\0\1\0\0"
_WORD, _SIZES = struct.Struct("<I"), struct.Struct("<3I")
_STAMP = _SIZE_AND_STRIDE = struct.Struct("<2I")
_FIELD, _STEPS = struct.Struct("<IB3xI"), struct.Struct("<B3x2I")
_DATATYPE_FROM_CODE = {code: number for number, code in DATATYPES.items()}

_FIELDS_FROM_TYPE = {
    "builtin_interfaces/Time": "int32 sec; uint32 nanosec",
    "std_msgs/Header": "builtin_interfaces/Time stamp; string frame_id",
    "std_msgs/String": "string data",
    "std_msgs/MultiArrayDimension": "string label; uint32 size; uint32 stride",
    "std_msgs/MultiArrayLayout": "std_msgs/MultiArrayDimension[] dim; uint32 data_offset",
    "std_msgs/Float32MultiArray": "std_msgs/MultiArrayLayout layout; float32[] data",
    "std_msgs/Float64MultiArray": "std_msgs/MultiArrayLayout layout; float64[] data",
    "sensor_msgs/PointField": "uint8 INT8=1; uint8 UINT8=2; uint8 INT16=3; uint8 UINT16=4; "
    "uint8 INT32=5; uint8 UINT32=6; uint8 FLOAT32=7; uint8 FLOAT64=8; "
    "string name; uint32 offset; uint8 datatype; uint32 count",
    "sensor_msgs/PointCloud2": "std_msgs/Header header; uint32 height; uint32 width; "
    "sensor_msgs/PointField[] fields; bool is_bigendian; uint32 point_step; uint32 row_step; "
    "uint8[] data; bool is_dense",
    "geometry_msgs/Vector3": "float64 x; float64 y; float64 z",
    "geometry_msgs/Quaternion": "float64 x; float64 y; float64 z; float64 w",
    "geometry_msgs/Transform": "geometry_msgs/Vector3 translation; "
    "geometry_msgs/Quaternion rotation",
    "geometry_msgs/TransformStamped": "std_msgs/Header header; string child_frame_id; "
    "geometry_msgs/Transform transform",
    "tf2_msgs/TFMessage": "geometry_msgs/TransformStamped[] transforms",
    "builtin_interfaces/Duration": "int32 sec; uint32 nanosec",
    "std_msgs/ColorRGBA": "float32 r; float32 g; float32 b; float32 a",
    "sensor_msgs/CompressedImage": "std_msgs/Header header; string format; uint8[] data",
    "geometry_msgs/Point": "float64 x; float64 y; float64 z",
    "geometry_msgs/Pose": "geometry_msgs/Point position; geometry_msgs/Quaternion orientation",
    "visualization_msgs/UVCoordinate": "float32 u; float32 v",
    "visualization_msgs/MeshFile": "string filename; uint8[] data",
    # As from ROS 2 Humble on.
    "visualization_msgs/Marker": "std_msgs/Header header; string ns; int32 id; int32 type; "
    "int32 action; geometry_msgs/Pose pose; geometry_msgs/Vector3 scale; std_msgs/ColorRGBA color; "
    "builtin_interfaces/Duration lifetime; bool frame_locked; geometry_msgs/Point[] points; "
    "std_msgs/ColorRGBA[] colors; string texture_resource; sensor_msgs/CompressedImage texture; "
    "visualization_msgs/UVCoordinate[] uv_coordinates; string text; string mesh_resource; "
    "visualization_msgs/MeshFile mesh_file; bool mesh_use_embedded_materials",
    "visualization_msgs/MarkerArray": "visualization_msgs/Marker[] markers",
}


_LINE_LIST, _ADD, _DELETE_ALL = 5, 0, 3


class Lines(NamedTuple):
    """One marker."""

    namespace: str
    id: int
    ends: Floats
    """(lines, 2, 3), in metres."""
    width_m: float
    colour: tuple[float, float, float]


class Message(NamedTuple):
    type: str
    data: bytes


def definition(name: str) -> str:
    """A type's `ros2msg` schema: its fields, then those of every type that it uses."""
    names = [name]
    for each in names:
        used = [field.split()[0].removesuffix("[]") for field in _FIELDS_FROM_TYPE[each].split(";")]
        names += [other for other in dict.fromkeys(used) if "/" in other and other not in names]
    texts = [_FIELDS_FROM_TYPE[each].replace("; ", "\n") + "\n" for each in names]
    return texts[0] + "".join(
        f"{'=' * 80}\nMSG: {each}\n{text}" for each, text in zip(names[1:], texts[1:], strict=True)
    )


class _Packer:
    """Each value is aligned to its own size."""

    def __init__(self) -> None:
        self._data = bytearray()

    def put(self, code: str, *values: float) -> None:
        self.align(struct.calcsize(code) if values else 1)
        self._data += struct.pack(f"<{len(values)}{code}", *values)

    def align(self, size: int) -> None:
        self._data += bytes(-len(self._data) % size)

    def sequence(self, data: bytes, item_bytes: int = 1) -> None:
        self.put("I", len(data) // item_bytes)
        self.align(item_bytes)
        self._data += data

    def string(self, text: str) -> None:
        self.sequence(text.encode() + b"\0")

    def header(self, stamp_ns: int, frame: str) -> None:
        self.put("I", *divmod(stamp_ns, 10**9))
        self.string(frame)

    def message(self, name: str) -> Message:
        return Message(name, _LITTLE_ENDIAN + self._data)


class _Unpacker:
    def __init__(self, data: bytes) -> None:
        self._data, self._at = memoryview(data)[len(_LITTLE_ENDIAN) :], 0

    def words(self, layout: struct.Struct) -> tuple[int, ...]:
        """Values that start on a multiple of four bytes, and are padded to keep to it."""
        self._at += -self._at % 4 + layout.size
        return layout.unpack_from(self._data, self._at - layout.size)

    def sequence(self, item_bytes: int = 1) -> memoryview:
        size = self.words(_WORD)[0] * item_bytes
        self._at += -self._at % item_bytes + size
        return self._data[self._at - size : self._at]

    def string(self) -> bytes:
        return bytes(self.sequence()[:-1])


def string(text: bytes) -> Message:
    packer = _Packer()
    packer.sequence(text + b"\0")
    return packer.message("std_msgs/String")


def read_string(data: bytes) -> bytes:
    return _Unpacker(data).string()


def cloud(stamp_ns: int, frame: str, columns: dict[str, np.ndarray[Any, Any]]) -> Message:
    """A PointCloud2 of one row, whose fields are `columns`."""
    dtype = np.dtype([(name, values.dtype) for name, values in columns.items()], align=True)
    table = np.zeros(len(columns["x"]), dtype)
    packer = _Packer()
    packer.header(stamp_ns, frame)
    packer.put("I", 1, len(table), len(columns))
    for name, values in columns.items():
        table[name] = values
        packer.string(name)
        packer.put("I", cast(Any, dtype.fields)[name][1])
        packer.put("B", _DATATYPE_FROM_CODE[values.dtype.str[1:]])
        packer.put("I", 1)
    packer.put("B", False)
    packer.put("I", dtype.itemsize, table.nbytes)
    packer.sequence(table.tobytes())
    packer.put("B", all(np.isfinite(columns[axis]).all() for axis in "xyz"))
    return packer.message("sensor_msgs/PointCloud2")


def read_cloud(data: bytes) -> tuple[Floats, Floats | None, Floats | None]:
    """xyz, intensity and Doppler."""
    unpacker = _Unpacker(data)
    unpacker.words(_STAMP)
    unpacker.string()
    height, width, count = unpacker.words(_SIZES)
    fields = []
    for _ in range(count):
        name = unpacker.string().decode()
        offset, datatype, _ = unpacker.words(_FIELD)
        fields.append(Field(name, offset, datatype))
    _, point_step, row_step = unpacker.words(_STEPS)
    return read_columns(unpacker.sequence(), fields, (height, width), (row_step, point_step))


def array(data: bytes, bits: int, size_from_axis: dict[str, int]) -> Message:
    """A Float32MultiArray or a Float64MultiArray."""
    packer = _Packer()
    packer.put("I", len(size_from_axis))
    stride = len(data) * 8 // bits
    for label, size in size_from_axis.items():
        packer.string(label)
        packer.put("I", size, stride)
        stride //= size
    packer.put("I", 0)
    packer.sequence(data, bits // 8)
    return packer.message(f"std_msgs/Float{bits}MultiArray")


def read_array(data: bytes, bits: int) -> memoryview:
    unpacker = _Unpacker(data)
    for _ in range(*unpacker.words(_WORD)):
        unpacker.string()
        unpacker.words(_SIZE_AND_STRIDE)
    unpacker.words(_WORD)
    return unpacker.sequence(bits // 8)


def markers(stamp_ns: int, frame: str, drawn: Sequence[Lines]) -> Message:
    """A MarkerArray that takes the place of the one before."""
    packer = _Packer()
    packer.put("I", len(drawn) + 1)
    for lines in (Lines("", 0, np.empty((0, 2, 3)), 1, (0, 0, 0)), *drawn):
        packer.header(stamp_ns, frame)
        packer.string(lines.namespace)
        packer.put("i", lines.id, _LINE_LIST, _ADD if lines.namespace else _DELETE_ALL)
        packer.put("d", 0, 0, 0, 0, 0, 0, 1, lines.width_m, 0, 0)  # The pose, and the scale.
        packer.put("f", *lines.colour, 1)
        packer.put("I", 0, 0)  # It lasts until it is deleted.
        packer.put("B", False)
        packer.put("I", 2 * len(lines.ends))
        packer.put("d", *lines.ends.ravel().tolist())
        # Colours of single points, a texture, text and a mesh are all left empty.
        packer.put("I", 0, 1, 0, 0, 0, 1, 0, 1, 0, 0, 0, 1, 0, 1, 0, 1, 0, 0)
        packer.put("B", False)
    return packer.message("visualization_msgs/MarkerArray")


def transform(stamp_ns: int, parent: str, child: str, pose: Sequence[float]) -> Message:
    """A TFMessage. `pose` is a translation and then a quaternion, w last."""
    packer = _Packer()
    packer.put("I", 1)
    packer.header(stamp_ns, parent)
    packer.string(child)
    packer.put("d", *pose)
    return packer.message("tf2_msgs/TFMessage")
