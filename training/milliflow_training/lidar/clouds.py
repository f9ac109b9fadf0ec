"""Files that hold one point cloud, as LiDAR tools and datasets write them."""

import io
import re
import struct
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from milliflow.arrays import Floats
from milliflow.errors import InputError

_KITTI_ROW_BYTES = 16
_NUSCENES_ROW_BYTES = 20


def read_cloud(path: Path) -> Floats:
    """(N, 3) float64: every row of the file, in order. Rows of NaN are kept."""
    reader = _READER_FROM_SUFFIX.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path} is not a point cloud file. Use one of {', '.join(SUFFIXES)}")
    if not path.stat().st_size:
        raise InputError(f"{path} is empty, and a cloud needs at least 1 point")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return as_xyz(reader(path))
    except (ValueError, TypeError, LookupError, EOFError, RuntimeError, struct.error) as error:
        cause = " ".join(str(error).split())[:300]
        raise InputError(f"{path} cannot be read as a {path.suffix} cloud: {cause}") from error


def as_xyz(points: Any) -> Floats:
    """(N, 3) float64 from an array's fields x, y and z, or else its first three columns."""
    array = np.asarray(points)
    if array.dtype.names is not None:
        names = _axes(array.dtype.names)
        array = np.column_stack([array[name].ravel() for name in names])
    if array.dtype.kind not in "fiu":
        raise InputError(f"coordinates must be numbers, not {array.dtype}")
    if array.ndim == 3 and len(array) == 1:
        array = array[0]
    if array.ndim != 2 or not 3 <= array.shape[1] <= 16:
        raise InputError(
            f"the shape is {array.shape}. A cloud has one row per point, with x, y, z first "
            "and at most 16 columns"
        )
    return np.ascontiguousarray(array[:, :3], np.float64)


def _axes(names: tuple[str, ...]) -> list[str]:
    name_from_lower = {name.lower(): name for name in names}
    if not set("xyz") <= set(name_from_lower):
        raise InputError(f"it needs fields x, y and z, and has {', '.join(names)}")
    return [name_from_lower[axis] for axis in "xyz"]


def _npy(path: Path) -> Any:
    return np.lib.format.open_memmap(path, mode="r").copy()


def _pcd(path: Path) -> Any:
    from pypcd4.pypcd4 import PointCloud

    # PCL separates the numbers of a text file by any white space, and pypcd4 by exactly one space.
    head, mark, text = path.read_bytes().partition(b"\nDATA ascii")
    text = b"\n".join(b" ".join(line.split()) for line in text.splitlines())
    cloud = PointCloud.from_fileobj(io.BytesIO(head + mark + text))  # type: ignore[arg-type]
    _check_count(cloud.pc_data.size, cloud.metadata.points)
    return cloud.pc_data


def _ply(path: Path) -> Any:
    from trimesh.exchange.ply import load_ply

    # PCL declares its faces, of which it has none, without properties, and trimesh needs some.
    head, mark, body = path.read_bytes().partition(b"end_header")
    head = re.sub(rb"element face 0\s+(?=element|$)", b"", head)
    loaded = load_ply(io.BytesIO(head + mark + body), fix_texture=False, skip_materials=True)
    vertices = loaded.get("vertices", np.empty((0, 3)))
    _check_count(len(vertices), loaded["metadata"]["_ply_raw"]["vertex"]["length"])
    return vertices


def _check_count(found: int, declared: int) -> None:
    if found != declared:
        raise InputError(f"its header promises {declared} points, and it holds {found}")


def _bin(path: Path) -> Any:
    """KITTI's layout, or nuScenes' for its `.pcd.bin`. Neither has a header to check."""
    row_bytes = _NUSCENES_ROW_BYTES if path.name.endswith(".pcd.bin") else _KITTI_ROW_BYTES
    layout = f"{row_bytes // 4} float32 numbers a point, x, y, z and intensity first"
    if path.stat().st_size % row_bytes:
        raise InputError(f"its size does not fit {layout}")
    rows = np.fromfile(path, "<f4").reshape(-1, row_bytes // 4)
    # Any other layout shifts coordinates into the intensity column, or yields absurd numbers.
    if (rows[:, 3] < 0).mean() > 0.01 or (np.abs(rows[:, :3]) > 1e8).mean() > 0.01:
        raise InputError(f"its values do not fit {layout}. Save it as .npy")
    return rows


def _feather(path: Path) -> Any:
    from pyarrow import feather

    table = feather.read_table(path)
    return np.column_stack([table[name].to_numpy() for name in _axes(tuple(table.column_names))])


_READER_FROM_SUFFIX: dict[str, Callable[[Path], Any]] = {
    ".npy": _npy,
    ".pcd": _pcd,
    ".ply": _ply,
    ".bin": _bin,
    ".feather": _feather,
}
SUFFIXES = tuple(_READER_FROM_SUFFIX)
