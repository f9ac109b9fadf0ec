import numpy as np
import pyarrow
import pytest
from pyarrow import feather
from pypcd4 import Encoding, PointCloud

from milliflow.errors import InputError
from milliflow_training.lidar.argoverse import mapped_ground, read_argoverse
from milliflow_training.lidar.clouds import read_cloud
from milliflow_training.lidar.drive import box_flow
from milliflow_training.lidar.kitti import read_kitti

XYZ = np.array([[1, -2, 3], [1, -2, 3], [np.nan] * 3, [-4.5, 0.25, -1.5]], np.float32)
XYZI = np.column_stack([XYZ, np.full(4, 0.5, np.float32)])
TEXT = "".join(f"{x} {y} {z}\n" for x, y, z in XYZ)
PLY = (
    "ply\nformat {} 1.0\ncomment a scan\nelement vertex 4\n"
    "property float x\nproperty float y\nproperty float z\nend_header\n"
)
PCD = (
    "# .PCD v0.7\nVERSION 0.7\nFIELDS x y z\nSIZE 4 4 4\nTYPE F F F\nCOUNT 1 1 1\n"
    "WIDTH 2\nHEIGHT 2\nVIEWPOINT 0 0 0 1 0 0 0\nPOINTS 4\nDATA {}\n"
)
CONTENTS = {
    "ascii.ply": (PLY.format("ascii") + TEXT).encode(),
    "windows.PLY": (PLY.format("ascii") + TEXT).replace("\n", "\r\n").encode(),
    "big.ply": PLY.format("binary_big_endian").encode() + XYZ.astype(">f4").tobytes(),
    "pcl.ply": PLY.format("binary_little_endian")
    .replace("end_header", "element face 0\nelement camera 1\nproperty float focal\nend_header")
    .encode()
    + XYZ.tobytes()
    + bytes(4),
    "ascii.pcd": (PCD.format("ascii") + TEXT).encode(),
    "windows.pcd": (PCD.format("ascii") + TEXT).replace("\n", "\r\n").encode(),
    "spaced.pcd": (PCD.format("ascii") + TEXT.replace(" ", "\t ").replace("\n", " \n")).encode(),
    "padded.pcd": PCD.format("binary").encode() + XYZ.tobytes() + bytes(100),
    "kitti.bin": XYZI.tobytes(),
    "nuscenes.pcd.bin": np.column_stack([XYZI, XYZI[:, 3]]).tobytes(),
}


@pytest.mark.parametrize("name", CONTENTS)
def test_every_row_comes_back_in_order(tmp_path, name):
    (tmp_path / name).write_bytes(CONTENTS[name])
    np.testing.assert_array_equal(read_cloud(tmp_path / name), XYZ)


def test_files_that_libraries_wrote(tmp_path):
    np.save(tmp_path / "wide.npy", XYZI)
    np.save(tmp_path / "fields.npy", np.rec.fromarrays(XYZI.T[::-1], names="i,Z,Y,X"))
    PointCloud.from_xyzi_points(XYZI).save(tmp_path / "a.pcd", Encoding.BINARY_COMPRESSED)
    columns = dict(zip("xyz", XYZ.T.astype(np.float16, order="C"), strict=True))
    feather.write_feather(pyarrow.table(columns), tmp_path / "a.feather")
    for name in ("wide.npy", "fields.npy", "a.pcd", "a.feather"):
        np.testing.assert_array_equal(read_cloud(tmp_path / name), XYZ)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.las", b"LASF", "Use one of .npy"),
        ("a.bin", b"", "is empty"),
        ("a.bin", XYZ.tobytes(), "values do not fit 4 float32"),
        ("a.bin", XYZI.tobytes()[:-4], "size does not fit"),
        ("a.pcd", CONTENTS["ascii.pcd"].rsplit(b"\n", 2)[0], "promises 4 points, and it holds 3"),
        ("a.ply", CONTENTS["ascii.ply"].rsplit(b"\n", 2)[0], "promises 4 points, and it holds 3"),
        ("a.pcd", CONTENTS["ascii.pcd"].replace(b"x y z", b"r g b"), "and has r, g, b"),
        *(
            (f"a{suffix}", b"<html>404</html>\n", "cannot be read")
            for suffix in (".npy", ".pcd", ".ply", ".feather")
        ),
    ],
)
def test_a_damaged_file_is_refused_with_the_cause(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_cloud(tmp_path / name)


def test_kitti_as_it_is_downloaded(tmp_path):
    """Driving north at 10 m/s, past a parked car."""
    texts = {
        "calib": "R_rect 1 0 0 0 1 0 0 0 1\nTr_velo_cam 0 -1 0 0 0 0 -1 0 1 0 0 0\n"
        "Tr_imu_velo 1 0 0 -0.8 0 1 0 0.3 0 0 1 -0.8\n",
        "oxts": "".join(f"{49 + k / 111319.5} 8.4 115 0 0 {np.pi / 2} 0 0\n" for k in (0, 1)),
        "label_02": "".join(
            f"{k} 7 Car 0 0 0 0 0 0 0 1.5 1.8 4 -2 1.7 {10 - k} {-np.pi / 2}\n" for k in (0, 1)
        ),
    }
    for folder, text in texts.items():
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "0003.txt").write_text(text)
    (tmp_path / "velodyne/0003").mkdir(parents=True)
    for frame in (0, 1):
        XYZI.tofile(tmp_path / f"velodyne/0003/{frame:06}.bin")
    first, second = read_kitti(tmp_path)
    points = np.array([[11.9, 2.8, -1.6], [12.1, 2, -1], [0, 30, 0]])
    assert first.boxes["7"].contains(points).tolist() == [True, False, False]
    np.testing.assert_allclose(box_flow(points, first, second), [[-1, 0, 0]] * 3, atol=1e-3)
    (tmp_path / "oxts/0003.txt").unlink()
    with pytest.raises(InputError, match="no poses"):
        read_kitti(tmp_path)


def test_real_kitti_boxes_hold_points_and_parked_cars_stay_put(data):
    scans = read_kitti(data / "lidar/kitti_tracking_0000")
    assert scans[0].boxes["5"].contains(scans[0].points()).sum() > 500
    places = [(scan.world_from_scan @ scan.boxes["5"].scan_from_box)[:3, 3] for scan in scans]
    assert np.ptp(places, axis=0).max() < 0.4


def test_real_argoverse_boxes_and_map_give_its_own_labels(data):
    [log] = (data / "lidar/av2").glob("*-*")
    first, second = read_argoverse(log)
    points, labels = first.points(), feather.read_table(log / "flow_labels.feather")
    true = np.column_stack([labels[f"flow_t{axis}_m"].to_numpy() for axis in "xyz"])
    assert (np.linalg.norm(box_flow(points, first, second) - true, axis=1) < 0.005).mean() > 0.999
    assert (mapped_ground(log, first, points) == labels["is_ground_0"].to_numpy()).mean() > 0.999
