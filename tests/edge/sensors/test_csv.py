import tracemalloc
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import milliflow
from milliflow import InputError
from milliflow.config import Config

NAMES = ["frame", "x", "y", "z", "doppler", "intensity"]
ROWS = [
    ["7", "0.25", "1.5", "-0.125", "0.5", "1200"],
    ["7", "0.5", "1.75", "0.25", "-0.5", "3.5"],
    ["8", "0.75", "2.0", "0.5", "0.0", "4"],
]
CLEAN = "".join(",".join(row) + "\n" for row in [NAMES, *ROWS])
EXPECTED = [[float(cell) for cell in row] for row in ROWS]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("csv") / "points.csv"

    def frames(text, **settings):
        path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return list(milliflow.read(path, Config(**settings)))

    return frames


def table(frames):
    return [
        [frame.number, *point]
        for frame in frames
        for point in np.column_stack([frame.xyz, frame.doppler, frame.intensity]).tolist()
    ]


def renamed(header):
    return header + CLEAN[CLEAN.index("\n") :]


def timed(name, times, numbers=None):
    numbers = numbers or range(len(times))
    rows = (f"{number};{time};0.1;2;0.3\n" for number, time in zip(numbers, times, strict=True))
    return f"frame;{name};x;y;z\n" + "".join(rows)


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
        (timed("note", [0] * 40, [1, 2] * 20), "not in order"),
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


MOMENTS = [datetime(2024, 5, 1, 23, 59, 58) + timedelta(seconds=n / 20) for n in range(100)]


@pytest.mark.parametrize(
    "times",
    [
        [n / 20 for n in range(100)],
        [1_700_000_000_000 + 50 * n for n in range(100)],
        [1_700_000_000_000_000_000 + 50_000_000 * n for n in range(100)],
        [1_700_000_000 + (n + 7) // 20 for n in range(100)],
        [moment.isoformat() + "Z" for moment in MOMENTS],
        [f"{moment:%Y/%m/%d %H:%M:%S}" for moment in MOMENTS],
    ],
    ids=["s", "ms", "ns", "whole seconds", "ISO", "date to the second"],
)
def test_time_in_any_unit(read, times):
    seconds = [frame.time_s for frame in read(timed("Timestamp", times))]
    assert np.diff(seconds) == pytest.approx([0.05] * 99, abs=1e-4)


@pytest.mark.parametrize("value", ["1.6173e+09", "2021-04-05", "noon", ""])
def test_a_time_that_never_changes_is_no_time(read, value):
    assert {frame.time_s for frame in read(timed("Abs Time", [value] * 30))} == {None}


def test_times_that_cannot_be_read_are_reported(read, caplog):
    assert read(timed("time", ["0.1 s", "0.2 s", "0.3 s"]))[0].time_s is None
    assert "without times: '0.3 s'" in caplog.text


def test_time_alone_can_part_the_frames(read):
    frames = read("t,x,y,z\n" + "".join(f"{n // 3 / 10},0.1,2,0.3\n" for n in range(9)))
    assert [(f.time_s, f.number, len(f.xyz)) for f in frames] == [
        (t, None, 3) for t in (0, 0.1, 0.2)
    ]


def test_a_long_file_is_streamed(tmp_path):
    path, peaks = tmp_path / "long.csv", []
    for rows in (51_000, 102_000):
        path.write_text("frame,x,y,z\n" + "".join(f"{n // 30},0.1,2,0.3\n" for n in range(rows)))
        tracemalloc.start()
        assert sum(1 for _ in milliflow.read(path)) == rows // 30
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


@pytest.mark.parametrize("column", ["seq", "frame_id"])
def test_a_column_that_does_not_number_frames_yields_to_time(read, column):
    rows = (f"{n if column == 'seq' else 'radar'},{n // 5 / 10},0.1,2,0.3\n" for n in range(50))
    assert [len(frame.xyz) for frame in read(f"{column},stamp,x,y,z\n" + "".join(rows))] == [5] * 10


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


@pytest.mark.parametrize("hour", [0, 12, 13])
@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %I:%M:%S.%f %p",
        "%d/%m/%Y %H:%M:%S.%f",
        "%m/%d/%y %I:%M:%S.%f %p",
        "%a %b %d %H:%M:%S.%f %Y",
        "%H:%M:%S:%f",
        "%I:%M:%S.%f",
        "%M:%S.%f",
        "%Y%m%d_%H%M%S_%f",
    ],
)
def test_time_runs_on_through_noon_and_midnight(read, form, hour):
    moments = [datetime(2024, 3, 13, hour) + timedelta(seconds=n / 10) for n in range(-10, 10)]
    texts = [moment.strftime(form.replace("%f", f"{moment:%f}"[:3])) for moment in moments]
    seconds = [frame.time_s for frame in read(timed("time", texts))]
    assert np.diff(seconds) == pytest.approx([0.1] * 19, abs=1e-4)


@pytest.mark.parametrize(
    "text",
    [
        "2024-03-05T14:00:00.0+09:00",
        "2024-03-05 00:00:00 -0500",
        "2024-03-05 02:00:00 PM UTC+9",
        "2024-03-05 05:00:00",
        "1709614800000",
    ],
)
def test_a_time_is_unix_seconds(read, text):
    assert read(timed("time", [text]))[0].time_s == 1_709_614_800


def test_milliseconds_are_found_in_dense_frames(read):
    rows = (f"{n},{5000 + 100 * n},0.1,2,0.3\n" * 13_000 for n in range(2))
    frames = read("frame,timestamp,x,y,z\n" + "".join(rows))
    assert [frame.time_s for frame in frames] == pytest.approx([5.0, 5.1])


def test_decimal_commas_in_times_are_not_thousands_marks(read):
    frames = read("frame;time;x;y;z\n1;1,100;0,1;2,0;0,3\n2;1,200;0,1;2,0;0,3\n")
    assert [frame.time_s for frame in frames] == [1.1, 1.2]


@pytest.mark.parametrize("wrong", [[10], [11], [14], [10, 11, 12, 13, 14]])
@pytest.mark.parametrize("value", [0, 102 + 2**20])
def test_a_lone_wrong_frame_number_is_mended(read, wrong, value):
    rows = (f"{value if n in wrong else 100 + n // 5},{n // 5 / 10},{n},200,3\n" for n in range(30))
    frames = read("frame,time,x_cm,y_cm,z_cm\n" + "".join(rows))
    assert [(frame.number, len(frame.xyz)) for frame in frames] == [(100 + n, 5) for n in range(6)]
    assert np.concatenate([f.xyz[:, 0] for f in frames]) == pytest.approx(np.arange(30) / 100)


def test_gaps_and_restarts_keep_their_numbers(read):
    numbers = [5, 6, 7, 500, 501, 502, 0, 1, 2, 9, 73]
    assert [frame.number for frame in read(timed("note", numbers, numbers))] == numbers


@pytest.mark.parametrize("value", [0, 5000])
def test_a_lone_wrong_time_is_mended_and_a_pause_is_kept(read, value):
    times = [100 + n / 10 + 60 * (n > 30) for n in range(40)]
    frames = read(timed("time", [*times[:12], value, *times[13:]]))
    assert [frame.time_s for frame in frames] == pytest.approx(times)


@pytest.mark.parametrize("ids", ["1709630120.{}00", "20240305091520.{}23456", "17096301200{}0"])
def test_frames_do_not_depend_on_which_parser_took_a_block(read, ids):
    text = "frame_id,seq,x,y,z\n" + "".join(f"{ids.format(n // 5)},0,0,2,0\n" for n in range(40))
    # A last line with no newline is parsed apart from the rest.
    assert [len(frame.xyz) for frame in read(text.rstrip())] == [5] * 8


def test_first_frames_with_no_time_are_counted_back_to(read):
    times = [1_700_000_000 + n / 10 for n in range(20)]
    frames = read(timed("time", ["", "n/a", *times[2:]]))
    assert [frame.time_s for frame in frames] == pytest.approx(times, abs=1e-4)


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


@pytest.mark.parametrize("mark", ".,")
def test_three_decimals_in_centimetres_are_not_thousands(read, mark):
    [frame] = read("frame;x_cm;y_cm;z_cm\n1;25.000;200.000;40.000\n".replace(".", mark))
    assert frame.xyz[0] == pytest.approx([0.25, 2, 0.4])


@pytest.mark.parametrize("form", ["%H%M%S", "%H%M%S.%f", "%H%M%S%f", "%H%M%Sms"])
@pytest.mark.parametrize("moment", [(11, 30), (12, 0), (0, 0), (9, 5)])
@pytest.mark.parametrize(("before", "count"), [(20, 30), (700, 730)])
def test_a_time_of_day_with_no_colons(read, form, moment, before, count):
    start = datetime(2024, 1, 2, *moment)
    moments = [start + timedelta(seconds=(n - before) / 10) for n in range(count)]
    texts = [each.strftime(form.replace("ms", f"{each:%f}"[:3])) for each in moments]
    seconds = [frame.time_s for frame in read(timed("Time", texts))]
    assert np.diff(seconds) == pytest.approx([0.1] * (count - 1), abs=1e-4)


def test_a_count_of_milliseconds_is_not_taken_for_a_time_of_day(read):
    times = [59 + 41 * n for n in range(400)]
    assert [f.time_s * 1000 for f in read(timed("time", times))] == pytest.approx(times)


@pytest.mark.parametrize(
    ("text", "time_s"),
    [
        ("14/03/2025 10:05:07", 1_741_946_707),
        ("14.3.2025 10:05:07,0", 1_741_946_707),
        ("3/14/2025 10:05:07 AM", 1_741_946_707),
        ("14-03-2025 11:05:07+01:00", 1_741_946_707),
        ("04/03/2025 10:05:07", 36_307),
        ("14/03/25 10:05:07", 36_307),
    ],
)
def test_a_date_that_ends_in_its_year_is_kept_unless_it_is_ambiguous(read, text, time_s):
    assert read(timed("time", [text]))[0].time_s == time_s


def test_the_order_of_day_and_month_holds_into_the_next_month(read):
    moments = [datetime(2025, 4, 1) + timedelta(seconds=n / 10) for n in range(-700, 10)]
    frames = read(timed("time", [f"{moment:%d/%m/%Y %H:%M:%S.%f}" for moment in moments]))
    assert frames[-10].time_s == 1_743_465_600


@pytest.mark.parametrize("names", ["x,y,z", "range,azimuth,elevation"])
@pytest.mark.parametrize("filler", ["0,0,0", "-1,-1,-1", "9999,9999,9999"])
def test_a_row_of_filler_is_an_empty_frame(read, names, filler):
    frames = read(f"frame,{names}\n1,1.5,1,0\n2,{filler}\n3,1.5,1,0\n3,{filler}\n")
    assert [len(frame.xyz) for frame in frames] == [1, 0, 1]


@pytest.mark.parametrize("numbers", [range(120), range(1, 13), range(95, 125), range(0, 900, 3)])
def test_frames_that_were_sorted_as_text_are_refused(read, numbers):
    shuffled = sorted(numbers, key=str)
    with pytest.raises(InputError, match="not in order"):
        read(timed("note", shuffled, shuffled))


def test_times_that_were_sorted_as_text_are_refused(read):
    rows = sorted(f"{n / 10},0,2,0\n" * 3 for n in range(300))
    with pytest.raises(InputError, match="not in order"):
        read("time,x,y,z\n" + "".join(rows))


@pytest.mark.parametrize(
    "numbers",
    [[n % 256 for n in range(200, 900)], [*range(1, 60)] * 9, [*range(1000, 1020), *range(2, 9)]],
)
def test_a_counter_may_wrap_or_restart(read, numbers):
    assert [frame.number for frame in read(timed("note", numbers, numbers))] == numbers


@pytest.mark.parametrize(("name", "ids"), [("sensor_id", "AB"), ("Radar", "12"), ("device", "12")])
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
