"""One scene, written in each of the forms in which other tools save a recording.

A scene is a list of frames, 0.1 s apart. Each is (points, 5): x, y, z, Doppler and intensity.
"""

import json
from datetime import datetime, timedelta

import h5py
import numpy as np
from scipy.io import savemat

from tests.edge.sensors import packets

START = datetime(2024, 3, 5, 9, 15, 20)
START_S = 1_709_630_120
NAMES = ["x", "y", "z", "doppler", "snr"]


def scene(seed, frames=8, points=(2, 9)):
    rng = np.random.default_rng(seed)
    low, high = [-0.4, 1.8, -0.6, -1, 11], [0.6, 2.4, 0.6, 1, 40]
    return [rng.uniform(low, high, (rng.integers(*points), 5)).round(3) for _ in range(frames)]


def stamp(n):
    return (START + timedelta(seconds=n / 10)).isoformat(" ", "microseconds")


def line(*cells, delimiter=","):
    return delimiter.join(map(str, cells)) + "\n"


def text_file(folder, *lines, name="points.csv"):
    (folder / name).write_text("".join(lines))
    return folder / name


def each_point(frames):
    return ((n, i, p) for n, frame in enumerate(frames) for i, p in enumerate(frame.tolist()))


def spherical(points):
    x, y, z = points[:, :3].T
    angles = [np.arctan2(x, y), np.arctan2(z, np.hypot(x, y))]
    return np.column_stack([np.linalg.norm(points[:, :3], axis=1), *angles, points[:, 3:]])


def in_ros_axes(frames):
    return [frame[:, [1, 0, 2, 3, 4]] * [1, -1, 1, 1, 1] for frame in frames]


def padded(frames, fill=0.0):
    array = np.full((len(frames), max(map(len, frames)) // 4 * 4 + 4, 5), fill)
    for rows, frame in zip(array, frames, strict=True):
        rows[: len(frame)] = frame
    return array


def point_rows(folder, frames):
    rows = (line(n, n / 10, *p) for n, _, p in each_point(frames))
    return text_file(folder, line("frame", "time", *NAMES), *rows)


def no_header(folder, frames):
    return text_file(folder, *(line(n, i, *p, "") for n, i, p in each_point(frames)))


def clock_as_frame_id(folder, frames):
    rows = (line("".join(filter(str.isdigit, stamp(n))), *p) for n, _, p in each_point(frames))
    return text_file(folder, line("frame_id", *NAMES), *rows)


def clock_in_seconds_as_frame_id(folder, frames):
    rows = (line(91_520 + n // 10, stamp(n), *p) for n, _, p in each_point(frames))
    return text_file(folder, line("frame_id", "timestamp", *NAMES), *rows)


def frame_column_that_counts_points(folder, frames):
    rows = (line(START_S * 1000 + n * 100, i + 1, *p) for n, i, p in each_point(frames))
    return text_file(folder, line("Timestamp", "NumFrame", *NAMES), *rows)


def time_for_each_point(folder, frames):
    rows = (line(START_S + n / 10 + i * 2e-4, *p) for n, i, p in each_point(frames))
    return text_file(folder, line("time", *NAMES), *rows)


def points_beside_a_track(folder, frames):
    rows = (line(n, 1, 9, 9, 9, *p) for n, _, p in each_point(frames))
    return text_file(folder, line("frame", "tid", "posX", "posY", "posZ", *NAMES), *rows)


def radians(folder, frames, scale=1.0):
    frames = [spherical(frame) * [1, scale, scale, 1, 1] for frame in frames]
    rows = (line(n, *p) for n, _, p in each_point(frames))
    return text_file(folder, "frame,range,azimuth,elevation,doppler,snr\n", *rows)


def degrees(folder, frames):
    return radians(folder, frames, 180 / np.pi)


def numbered_columns(folder, frames, filler=""):
    most = max(map(len, frames))
    names = [f"point{name}{i}" for i in range(most) for name in NAMES]
    rows = (
        line(stamp(n), 1, 9, 9, 9, *f.ravel(), *[filler] * 5 * (most - len(f)))
        for n, f in enumerate(frames)
    )
    return text_file(folder, line("timestamp", "tid", "posX", "posY", "posZ", *names), *rows)


def numbered_columns_padded(folder, frames):
    return numbered_columns(folder, frames, 0)


def numbered_columns_ragged(folder, frames):
    path = numbered_columns(folder, frames)
    return text_file(folder, *(row.rstrip(",") + "\n" for row in path.read_text().splitlines()))


def repeated_columns_from_pandas(folder, frames):
    array = padded(frames)
    names = [f"{name}.{i}" if i else name for i in range(array.shape[1]) for name in NAMES]
    return text_file(folder, line(*names), *(line(*rows.ravel()) for rows in array))


def numbered_columns_padded_with_minus_one(folder, frames):
    return numbered_columns(folder, frames, -1)


def numbered_columns_beside_a_position(folder, frames):
    array = padded(frames)
    names = [f"pc_{name}[{i}]" for i in range(array.shape[1]) for name in NAMES]
    rows = (line(1, 3, 1, *points.ravel()) for points in array)
    return text_file(folder, line("posX", "posY", "posZ", *names), *rows)


def repeated_columns(folder, frames):
    array = padded(frames)
    return text_file(folder, line(*NAMES * array.shape[1]), *(line(*r.ravel()) for r in array))


def rows_longer_than_the_header(folder, frames):
    rows = (line(n, len(frame), *frame.ravel()) for n, frame in enumerate(frames))
    return text_file(folder, line("frame", "numObj", *NAMES), *rows)


def radians_beside_a_position(folder, frames):
    rows = (line(n, 1, 3, n / 10, *p) for n, _, p in each_point(map(spherical, frames)))
    return text_file(folder, "frame,posX,posY,posZ,rangeVal,bearing,pitch,pointV,pointSNR\n", *rows)


def unquoted_lists_beside_a_position(folder, frames):
    rows = (line(n, 1, 3, 1, *frame.T.tolist()) for n, frame in enumerate(frames))
    return text_file(folder, line("frame", "posX", "posY", "posZ", *NAMES), *rows)


def list_cells(folder, frames, show=lambda values: values.tolist()):
    rows = (line(len(f), *(f'"{show(v)}"' for v in f.T), stamp(n)) for n, f in enumerate(frames))
    return text_file(folder, line("numObj", *NAMES, "timestamp"), *rows)


def printed_array_cells(folder, frames):
    return list_cells(folder, frames, lambda values: np.array2string(values, max_line_width=30))


def numpy_scalar_cells(folder, frames):
    return list_cells(folder, frames, lambda v: f"[{', '.join(f'np.float64({x})' for x in v)}]")


def cloud_in_a_cell(folder, frames):
    rows = (line(n, 9, 9, 9, f'"{frame.tolist()}"') for n, frame in enumerate(frames))
    return text_file(folder, "frame,posX,posY,posZ,pointCloud\n", *rows)


def json_frames(folder, frames):
    objects = [
        {"Frame Count: ": n, "note": 'a "b",\tc', "Time (ms)": 100 * n}
        | dict(zip(NAMES, frame.T.tolist(), strict=True))
        for n, frame in enumerate(frames)
    ]
    return text_file(folder, json.dumps(objects, indent=1), name="frames.json")


def json_points(folder, frames):
    rows = [dict(zip(["t", *NAMES], [stamp(n), *p], strict=True)) for n, _, p in each_point(frames)]
    return text_file(folder, json.dumps(rows), name="points.json")


def file_for_each_frame(folder, frames):
    for n, frame in enumerate(frames):
        rows = (line(*p, 5000 + 100 * n, delimiter=" ") for p in frame.tolist())
        text_file(folder, *rows, name=f"{n + 7}.txt")
    return folder


def csv_for_each_frame(folder, frames):
    for n, frame in enumerate(frames):
        rows = (line(*p) for p in frame.tolist())
        text_file(folder, line(*NAMES), *rows, name=f"{START_S + n / 8}.csv")
    return folder


def csv_for_each_date(folder, frames):
    for n, frame in enumerate(frames):
        rows = (line(0, *p) for p in frame.tolist())
        name = stamp(n).replace(":", "-").replace(" ", "_")
        text_file(folder, line("frame", *NAMES), *rows, name=f"radar1_{name}.csv")
    return folder


def csv_in_parts(folder, frames):
    header, *rows = point_rows(folder, frames).read_text().splitlines(keepends=True)
    (folder / "points.csv").unlink()
    for n in range(0, len(rows), 7):
        text_file(folder, header, *rows[n : n + 7], name=f"log_{n}.csv")
    return folder


def uart_in_parts(folder, frames):
    stream = b"".join(packets.out_of_box(n + 1, frame) for n, frame in enumerate(frames))
    size = len(stream) // 11
    for n in range(12):
        (folder / f"pHistBytes_{n}.bin").write_bytes(stream[n * size : (n + 1) * size])
    (folder / "README.md").write_text("Walking")
    return folder


def ti_replay(folder, frames, position="2 0 15", *, cumulative=False, per_file=3):
    """The rotation is that of the visualiser's eulerRot."""
    height, azimuth, tilt = map(float, position.split()[-3:])
    (ca, ce), (sa, se) = (f(np.radians([azimuth, tilt])) for f in (np.cos, np.sin))
    turn = np.array([[ca, ce * sa, se * sa], [-sa, ce * ca, se * ca], [0, -se, ce]])
    for part, first in enumerate(range(0, len(frames), per_file), start=1):
        entries, end = [], min(first + per_file, len(frames))
        for n in range(0 if cumulative else first, end):
            cloud = np.column_stack([frames[n], np.full((len(frames[n]), 2), [0, 255])])
            if n < end - 1:
                cloud[:, :3] = cloud[:, :3] @ turn.T + [0, 0, height]
            data = {"error": 0, "frameNum": n + 1, "pointCloud": cloud.tolist()}
            entries.append({"frameData": data, "timestamp": START_S * 1000 + 100 * n})
        content = {"cfg": [f"sensorPosition {position}\n"], "demo": "", "data": entries}
        (folder / f"replay_{part}.json").write_text(json.dumps(content, indent=4))
    return folder


def cumulative_ti_replay(folder, frames):
    return ti_replay(folder, frames, "0.5 0.5 1.2 -20 10", cumulative=True)


def echo(folder, frames, keys=("secs", "nsecs"), label="point_id: {i}"):
    messages = (
        f"header: \n  seq: {count}\n  stamp: \n    {keys[0]}: {START_S + n // 10}\n"
        f"    {keys[1]}: {n % 10 * 10**8 + i * 1000}\n  frame_id: radar\n{label.format(n=n, i=i)}\n"
        + "".join(f"{name}: {value}\n" for name, value in zip(NAMES, p, strict=True))
        + "---\n"
        for count, (n, i, p) in enumerate(each_point(frames))
    )
    return text_file(folder, *messages, name="echo.txt")


def ros2_echo(folder, frames):
    return echo(folder, in_ros_axes(frames), ("sec", "nanosec"), "frame_num: {n}")


def echo_of_point_lists(folder, frames):
    def message(n, frame):
        points = "".join("  - \n    x: {}\n    y: {}\n    z: {}\n".format(*p) for p in frame)
        snr = "".join(f"- {value}\n" for value in frame[:, 4])
        return (
            f"header: \n  stamp: \n    secs: {START_S + n // 10}\n    nsecs: {n % 10 * 10**8}\n"
            f"points: \n{points}doppler: {frame[:, 3].tolist()}\nsnr:\n{snr}---\n"
        )

    messages = (message(n, frame) for n, frame in enumerate(in_ros_axes(frames)))
    return text_file(folder, *messages, name="echo.txt")


def echo_of_channels_beside_a_track(folder, frames):
    """As sensor_msgs/PointCloud has its lists."""

    def message(frame):
        points = "".join("- x: {}\n  y: {}\n  z: {}\n".format(*p) for p in frame)
        channels = (f"- name: {NAMES[i]}\n  values: {frame[:, i].tolist()}\n" for i in (3, 4))
        return (
            "header:\n  seq: 0\ntrack:\n  x: 3\n  y: 1\n  z: 1\n"
            f"points:\n{points}channels:\n{''.join(channels)}---\n"
        )

    return text_file(folder, *map(message, in_ros_axes(frames)), name="echo.txt")


def echo_of_point_lists_as_csv(folder, frames):
    """`rostopic echo -p` names only as many points as the first message has."""
    names = [f"field.returns{i}.{name}" for i in range(len(frames[0])) for name in NAMES]
    rows = (
        line(START_S * 10**9 + n * 10**8, *f.ravel()) for n, f in enumerate(in_ros_axes(frames))
    )
    return text_file(folder, line("%time", *names), *rows)


def echo_as_csv(folder, frames):
    """As from `rostopic echo -p`."""
    names = ["header.seq", "header.stamp", "header.frame_id", "point_id", *NAMES]
    rows = (
        line(0, count, START_S * 10**9 + n * 10**8 + i * 1000, "radar", i, *p)
        for count, (n, i, p) in enumerate(each_point(in_ros_axes(frames)))
    )
    return text_file(folder, line("%time", *(f"field.{name}" for name in names)), *rows)


def npy(folder, frames, arrange=lambda array: array.reshape(len(array), -1, 4, 5)):
    np.save(folder / "points.npy", arrange(padded(frames)))
    return folder / "points.npy"


def fortran_npy_with_intensity_first(folder, frames):
    return npy(folder, frames, lambda array: np.asfortranarray(array[..., [0, 1, 2, 4, 3]]))


def structured_npy(folder, frames):
    rows = [(n, *p) for n, _, p in each_point(frames)]
    return npy(folder, frames, lambda _: np.array(rows, [(n, "f4") for n in ["frame", *NAMES]]))


def spherical_npy(folder, frames):
    return npy(folder, [spherical(frame) for frame in frames])


def npy_for_each_frame(folder, frames):
    for n, frame in enumerate(frames):
        np.save(folder / f"frame{n + 5}.npy", frame)
    return folder


def npz(folder, frames):
    np.savez_compressed(folder / "a.npz", data=padded(frames, np.nan), label=np.arange(3))
    return folder / "a.npz"


def npz_with_times_and_joints(folder, frames):
    times_ms, joints = 100 * np.arange(len(frames)), np.ones((len(frames), 17, 3))
    np.savez(folder / "a.npz", radar=padded(frames, -999.0), timestamps=times_ms, joints=joints)
    return folder / "a.npz"


def npz_with_an_array_for_each_frame(folder, frames):
    np.savez(folder / "a.npz", *frames)
    return folder / "a.npz"


def npz_with_an_array_for_each_column(folder, frames):
    np.savez(folder / "a.npz", **{name: padded(frames)[..., i] for i, name in enumerate(NAMES)})
    return folder / "a.npz"


def matlab5_columns(folder, frames):
    table = np.array([(n, *p) for n, _, p in each_point(frames)])
    savemat(folder / "a.mat", {"log": dict(zip(["frame", *NAMES], table.T, strict=True))})
    return folder / "a.mat"


def matlab5_structs(folder, frames):
    fields = [("frameNum", object), ("pointCloud", object)]
    history = np.array([(n, frame.T) for n, frame in enumerate(frames)], fields)
    savemat(folder / "a.mat", {"fHist": history})
    return folder / "a.mat"


def matlab5(folder, frames):
    savemat(folder / "a.mat", {"pc": padded(frames), "note": "walk"})
    return folder / "a.mat"


def matlab5_cells(folder, frames):
    cells = np.empty(len(frames), object)
    for n, frame in enumerate(frames):
        cells[n] = frame
    savemat(folder / "a.mat", {"frames": cells}, do_compression=True)
    return folder / "a.mat"


def matlab73(folder, frames):
    with h5py.File(folder / "a.mat", "w", userblock_size=512) as file:
        file["pc"] = padded(frames).T
    with (folder / "a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")
    return folder / "a.mat"


COLUMNS = {
    no_header: "frame,index,x,y,z,doppler,snr",
    file_for_each_frame: "x,y,z,doppler,power,ms",
    spherical_npy: "range,azimuth,elevation,doppler,snr",
}
TIMED = [
    point_rows,
    clock_as_frame_id,
    clock_in_seconds_as_frame_id,
    time_for_each_point,
    frame_column_that_counts_points,
    numbered_columns,
    numbered_columns_padded,
    numbered_columns_ragged,
    list_cells,
    printed_array_cells,
    numpy_scalar_cells,
    file_for_each_frame,
    csv_in_parts,
    json_frames,
    json_points,
    ti_replay,
    cumulative_ti_replay,
    echo,
    ros2_echo,
    echo_of_point_lists,
    echo_as_csv,
    echo_of_point_lists_as_csv,
    csv_for_each_date,
    npz_with_times_and_joints,
]
FORMS = [
    *TIMED,
    no_header,
    points_beside_a_track,
    repeated_columns_from_pandas,
    radians,
    degrees,
    cloud_in_a_cell,
    csv_for_each_frame,
    uart_in_parts,
    npy,
    fortran_npy_with_intensity_first,
    structured_npy,
    spherical_npy,
    npy_for_each_frame,
    npz,
    matlab5,
    matlab5_cells,
    matlab73,
    numbered_columns_padded_with_minus_one,
    numbered_columns_beside_a_position,
    repeated_columns,
    rows_longer_than_the_header,
    radians_beside_a_position,
    unquoted_lists_beside_a_position,
    echo_of_channels_beside_a_track,
    npz_with_an_array_for_each_frame,
    npz_with_an_array_for_each_column,
    matlab5_columns,
    matlab5_structs,
]
