import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import milliflow
from milliflow import InputError

NAMES = ["frame", "x", "y", "z", "doppler", "intensity"]
ROWS = [
    ["7", "0.25", "1.5", "-0.125", "0.5", "1200"],
    ["7", "0.5", "1.75", "0.25", "-0.5", "3.5"],
    ["8", "0.75", "2.0", "0.5", "0.0", "4"],
]
CLEAN = "".join(",".join(row) + "\n" for row in [NAMES, *ROWS])
EXPECTED = [[float(cell) for cell in row] for row in ROWS]


def table(frames):
    return [
        [frame.number, *point]
        for frame in frames
        for point in np.column_stack([frame.xyz, frame.doppler, frame.intensity]).tolist()
    ]


def renamed(header):
    return header + CLEAN[CLEAN.index("\n") :]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.upper(),
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n,,,,,\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", " , "),
        "sep=;\n" + CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
        CLEAN.replace("1200", '"1,200"').replace("-", "\u2212"),
        CLEAN.replace("0.25", '"0,25"'),
        "Points as x y z at time t\nRoom 4, Tuesday\n\n" + CLEAN,
        ("Sal\xf3n\n" + CLEAN).encode("cp1252"),
        "# " + CLEAN,
        "# " + CLEAN.replace(",", " "),
        CLEAN.replace(",", " ").replace("frame", "Frame #"),
        CLEAN.replace("8,0.75", ",".join(NAMES) + "\n# resumed\n8,0.75"),
        CLEAN.replace("7,0.5", ",0.5"),
        CLEAN.replace("\n7,", "\n7.0,"),
        CLEAN.replace("\n", "\n,m,m,m,m/s,dB\n", 1),
        CLEAN.replace("\n", "\n-,[m],[m],[m],[m/s],-\n", 1),
        CLEAN.replace("8,0.75", "#8,9,9,9,9,9\n8,0.75"),
        renamed(",".join([*NAMES, "note"])).replace("1200", '1200,"two\nlines"'),
        renamed(",".join([*NAMES, "note"])).replace("1200", '1200,5" tall'),
        CLEAN.replace("\n", ",1" * 10 + "\n").replace(",1" * 10, "", 1),
        CLEAN + "9,0.1,2.",
        CLEAN + "9,0.1,2.0,0.",
        CLEAN + "\0" * 100_000,
        renamed("Frame #,X [m],Y [m],Z [m],Velocity (m/s),SNR (dB)"),
        renamed("frame_id,pos_x,pos_y,pos_z,radial_velocity,peakVal"),
        renamed("frameNum,x_m,y_m,z_m,doppler_mps,snr_db"),
        renamed("Frame #,X,Y,Z,Doppler,Intensity,y,m,d,h,m,s").replace("4\n", "4,2021,4,5,1,2,3\n"),
        "".join(f"{i or ''},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    ],
    ids=lambda value: str(value)[:20],
)
def test_files_as_people_save_them(read, text):
    assert table(read(text)) == EXPECTED


@given(st.permutations(range(6)), st.sampled_from(",;\t|"), st.integers(0, 6))
def test_any_order_of_columns(read, order, delimiter, extra):
    lines = [[row[i] for i in order] for row in [NAMES, *ROWS]]
    for line, cell in zip(lines, ["note", "a b", '"c,d;e"', ""], strict=True):
        line.insert(extra, cell)
    assert table(read("\n".join(map(delimiter.join, lines)) + "\n")) == EXPECTED


@given(st.integers(0, len(CLEAN)), st.integers(0, 8), st.text(max_size=6))
def test_damage_gives_frames_or_a_message(read, start, length, junk):
    try:
        frames = read(CLEAN[:start] + junk + CLEAN[start + length :])
    except InputError as error:
        assert "points.csv" in str(error)
    else:
        assert frames


def test_units_in_the_header_are_applied(read):
    [frame] = read("frame,x_mm,y (cm),z [m],v (km/h)\n1,250,150,0.5,3.6\n")
    assert (frame.xyz.tolist(), frame.doppler.tolist()) == ([[0.25, 1.5, 0.5]], [1.0])
    assert (frame.intensity, frame.time_s) == (None, None)


@pytest.mark.parametrize("place", [7, 8])
def test_a_short_row_is_an_empty_frame_only_if_its_number_is_in_order(read, caplog, place):
    rows = [f"{n},{n / 10},0.{k},2,0.5\n" for n in range(45, 52) for k in (1, 2)]
    rows.insert(place, "1,2\n")
    frames = read("".join(["frame,time,x,y,z\n", *rows, "52,5.2\n"]))
    assert [(f.number, len(f.xyz)) for f in frames] == [*((n, 2) for n in range(45, 52)), (52, 0)]
    assert "frame 1, after 48" in caplog.text


def test_an_empty_frame_and_a_nan_point(read):
    frames = read("frame,x,y,z\n1,0,2,0\n2,,,\n3,NaN,2,0\n")
    assert [len(frame.xyz) for frame in frames] == [1, 0, 1]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (",".join(NAMES), "no rows"),
        (CLEAN[CLEAN.index("\n") :], "no header"),
        (renamed("frame,x,y,height,doppler,intensity"), "no z column"),
        (renamed("id,x,y,z,doppler,intensity"), "no frame or time column"),
        (renamed("frame,x,y,z,x,intensity"), "ambiguous"),
        (renamed("frame,x,Y,doppler,z,y"), "ambiguous"),
        (renamed("frame,x,y,z,velocity,vr"), "ambiguous"),
        ("frame,x,y,z\n1,25,150,12\n", "metres"),
        (CLEAN.replace(".", ","), "decimal marks"),
        (CLEAN.replace("1.75", "oops"), "line 3: 'oops' under 'y'"),
        (CLEAN.replace("7,0.5,1.75,0.25,-0.5,3.5", "7,0.5"), "line 3"),
        (CLEAN.replace("7,0.5,", "7,"), "line 3: .* 5 cells where 6"),
        (CLEAN.replace("0.25,-0.5,3.5\n", "0") + CLEAN[-23:], "line 3: .* 9 cells where 6"),
        (CLEAN.replace("7,0.5,", '7,"0.5,'), "line 3: a quote is never closed"),
        (CLEAN.replace("\n8,", "\n8.5,"), "line 4: '8.5' under 'frame'"),
        ("frame,tid,posX,posY,posZ,velX,velY\n1,0,0.1,2,0.3,0,0\n", "tracker's targets"),
        ("frame,tid,x,y,z\n1,0,0.1,2,0.3\n2,0,0.1,2,0.3\n", "tracker's targets"),
        ("frame,posX,posY,posZ\n" + "".join(f"{n},0,2,0\n" for n in range(20)), "tracker's"),
        ("frame,r,theta,phi\n1,2,0.1,0.2\n", "'theta', which is azimuth to some"),
        ("frame,range,azimuth,phi\n1,2,0.1,0.2\n", "'phi'"),
        ("frame,x,y,z\n" + "1,0,2.5,0,0,2,0,0,2,0\n" + "2,0,2,0,1\n", "line 3"),
        (CLEAN.replace("1.75", "true"), "line 3: 'true' under 'y'"),
        (CLEAN.replace(",3.5\n8", "\n3.5,8"), "line 3"),
        ("t,data\n0.1,020104030605080700\n", "UART packets"),
        ('t,raw\n0.1,"2,1,4,3,6,5,8,7,0,0"\n', "UART packets"),
        ("t,raw\n0.1,020104030605080700\n", "UART packets"),
        ("0.1,[Target(xPosCm=40.0, yPosCm=25.0)]\n", "Python objects"),
        ("frame,range,azimuth,elevation\n1,2,3.5,0\n", "azimuth_deg"),
        ('x,y,z\n"[1, 2]","[1, 2]","[1]"\n', "line 2: its lists differ"),
        ("x,y,z\n[1 ... 2],[1 ... 2],[1 ... 2]\n", "shortened"),
        (CLEAN.replace("\n7,0.5", "\n7,(0.5)"), "line 3: '.0.5.' under 'x'"),
        (CLEAN.replace("\n8,", "\n#REF!,"), "line 4: '#REF!' under 'frame'"),
        ("frame,type,x,y,z\n1,point,0,2,0\n1,track,0,2,0\n", "rows of tracks"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        (CLEAN.replace(",", " ").replace("frame", "Frame No"), "7 names over 6"),
        (renamed("frame,x (px),y (px),z,doppler,intensity"), "no x or y column"),
        ("frame,x,y,z\n" + "".join(f"{n},{n // 9},0,2,0\n" for n in range(30)), "row number"),
        ("t,x,y,z\n" + "".join(f"{n // 30},0,2,0\n" for n in range(300)), "frame numbers"),
        ("x" * 1_300_000, "1,000,000"),
        ("frame,x,y,z\n" + "1,0,2,0\n" * 100_001, "100,000"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_cannot_be_read_says_why(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


def test_ros_axes_need_a_mount(read):
    text = "frame,x,y,z\n" + "".join(f"{n},2,{n % 5 / 10 - 0.2},0.1\n" for n in range(200))
    with pytest.raises(InputError, match="x seems to be forward"):
        read(text)
    assert len(read(text, mount={"x_forward": True})) == 200


def test_a_long_file_is_streamed(tmp_path):
    path, peaks = tmp_path / "long.csv", []
    for rows in (51_000, 102_000):
        path.write_text("frame,x,y,z\n" + "".join(f"{n // 30},0.1,2,0.3\n" for n in range(rows)))
        tracemalloc.start()
        assert sum(1 for _ in milliflow.read(path)) == rows // 30
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize(
    ("factor", "drift", "kept"),
    [(0.356, 0.3, True), (1, 0.3, False), (35.6, 0.3, False), (0, 0.3, False), (0, 0, True)],
    ids=["m/s", "bins", "cm/s", "placeholder", "empty room"],
)
def test_doppler_that_is_not_in_metres_per_second_is_left_out(read, caplog, factor, drift, kept):
    rng = np.random.default_rng(0)
    rows = (
        f"{n // 10},{drift * np.sin(n / 50) + rng.normal(0, 0.1)},2,0,{(n % 7 - 3) * factor}\n"
        for n in range(1000)
    )
    frames = read("frame,x,y,z,doppler\n" + "".join(rows))
    assert (frames[0].doppler is not None, "without Doppler" not in caplog.text) == (kept, kept)


def test_a_person_far_to_one_side_is_not_a_turned_axis(read):
    rows = (f"{n // 10},2.2,1.0,{n % 10 / 10}\n" for n in range(200))
    assert len(read("frame,x,y,z\n" + "".join(rows))) == 20


def test_a_label_may_start_with_a_hash(read):
    frames = read("label,frame,x,y,z\n#1,1,0,2,0\n# paused\n#N/A,2,0,2,0\n")
    assert [frame.number for frame in frames] == [1, 2]


@pytest.mark.parametrize(
    ("last", "count", "warning"),
    [("2,0,2,0", 2, "line 3 has no newline and may be cut"), ("2,0,2", 1, "left out")],
)
def test_a_last_line_with_no_newline_is_reported(read, caplog, last, count, warning):
    assert len(read("frame,x,y,z\n1,0,2,0.5\n" + last)) == count
    assert warning in caplog.text


def test_a_row_of_units_is_applied(read):
    [frame] = read("frame,x (mm),y,z\n,mm,cm,m\n1,250,150,0.5\n")
    assert frame.xyz.tolist() == [[0.25, 1.5, 0.5]]


def test_an_error_deep_in_a_file_names_its_line(read):
    rows = [f"{n // 30},0.1,2,0.3\n" for n in range(40_000)]
    rows[5], rows[35_000] = "\n", "1166,0.1,2\n"
    with pytest.raises(InputError, match="line 35002:"):
        read("frame,x,y,z\n" + "".join(rows))


@given(
    st.lists(st.tuples(st.integers(-999, 999), st.integers(1000, 9000)), min_size=1, max_size=5),
    st.sampled_from([(",", "."), (".", ","), ("'", "."), (" ", ",")]),
    st.sampled_from(["", "19.765", "12.5"]),
    st.sampled_from(["", "1"]),
)
def test_thousands_marks_in_millimetres(read, points, marks, snr, numbered):
    def cell(text):
        return text.translate(str.maketrans(",.", "".join(marks)))

    names = [f"{name}{i}_mm" for i in ([1, 2] if numbered else [""]) for name in "xyz"]
    rows = (
        f"{n};{f'{x};{y:,};400;' * (len(names) // 3)}{snr}\n" for n, (x, y) in enumerate(points)
    )
    frames = read(f"frame;{';'.join(names)};snr\n" + cell("".join(rows)))
    expected = [(x / 1000, y / 1000, 0.4) for x, y in points]
    assert np.allclose([frame.xyz[0] for frame in frames], expected)
    if snr == "12.5" and not numbered:
        assert frames[0].intensity[0] == 12.5


@pytest.mark.parametrize("names", ["x,y,z", "range,azimuth,elevation"])
@pytest.mark.parametrize("filler", ["0,0,0", "-1,-1,-1", "9999,9999,9999"])
def test_a_row_of_filler_is_an_empty_frame(read, names, filler):
    frames = read(f"frame,{names}\n1,1.5,1,0\n2,{filler}\n3,1.5,1,0\n3,{filler}\n")
    assert [len(frame.xyz) for frame in frames] == [1, 0, 1]


def test_a_row_of_zeros_in_the_first_second_takes_its_time_from_its_neighbours(read):
    rows = [f"{n},{n / 10},0.1,2,0.3\n" if n != 5 else "0,0,0,0,0\n" for n in range(12)]
    frames = read("frame,time,x,y,z\n" + "".join(rows))
    assert [frame.time_s for frame in frames] == pytest.approx([n / 10 for n in range(12)])


def test_frames_in_descending_order_are_refused_with_the_cause(read):
    with pytest.raises(InputError, match="by number, lowest first"):
        read("frame,x,y,z\n" + "".join(f"{n},0.1,2,0.3\n" for n in range(30, 0, -1)))


@pytest.mark.parametrize(
    ("name", "ids"), [("sensor_id", "AB"), ("Radar", "12"), ("device", "12"), ("radar_no", "12")]
)
@pytest.mark.parametrize("switch", [1, 20_000])
def test_rows_from_two_radars_are_refused_wherever_the_second_starts(read, name, ids, switch):
    rows = [f"{n // 10},{ids[n >= switch]},0.1,2,0.3\n" for n in range(switch + 1)]
    header = f"frame,{name},x,y,z\n"
    assert read(header + "".join(rows[:-1]) + "9999,,,,\n")
    with pytest.raises(InputError, match=f"several radars, as '{name}' shows"):
        read(header + "".join(rows))


@pytest.mark.parametrize(
    ("name", "warns"),
    [
        *((name, True) for name in ("velocity (knots)", "dopplerIdx", "v_fps", "Speed [bins]")),
        *((name, False) for name in ("velocity_x", "vy", "value", "v2")),
    ],
)
def test_doppler_in_an_unknown_unit_is_named_in_a_warning(read, caplog, name, warns):
    [frame] = read(f"frame,x,y,z,snr,{name}\n1,0,2,0,9,3\n")
    assert frame.doppler is None
    assert (f"without Doppler, because '{name}'" in caplog.text) == warns


@pytest.mark.parametrize("x", [0.6, -0.6, 0])
def test_a_negated_y_is_named_and_the_remedy_works(read, x):
    text = "frame,x,y,z\n" + "".join(f"{n // 10},{x},-2,0.1\n" for n in range(200))
    with pytest.raises(InputError, match=r"-y seems to be forward.*Name that column -y"):
        read(text)
    for frames in (read(text.replace("y", "-y")), read(text, sensor={"columns": "frame,x,-y,z"})):
        assert frames[0].xyz[0] == pytest.approx([x, 2, 0.1])
    assert read(text, mount={"yaw_rad": 3.14})[0].xyz[0, 1] == -2
