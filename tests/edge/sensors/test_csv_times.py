"""The times and frame numbers of a table."""

from datetime import datetime, timedelta

import numpy as np
import pytest

from milliflow import InputError


def timed(name, times, numbers=None):
    numbers = numbers or range(len(times))
    rows = (f"{number};{time};0.1;2;0.3\n" for number, time in zip(numbers, times, strict=True))
    return f"frame;{name};x;y;z\n" + "".join(rows)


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


@pytest.mark.parametrize("column", ["seq", "frame_id"])
def test_a_column_that_does_not_number_frames_yields_to_time(read, column):
    rows = (f"{n if column == 'seq' else 'radar'},{n // 5 / 10},0.1,2,0.3\n" for n in range(50))
    assert [len(frame.xyz) for frame in read(f"{column},stamp,x,y,z\n" + "".join(rows))] == [5] * 10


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


@pytest.mark.parametrize("numbers", [range(120), range(1, 13), range(95, 125), range(0, 900, 3)])
def test_frames_that_were_sorted_as_text_are_refused(read, numbers):
    shuffled = sorted(numbers, key=str)
    with pytest.raises(InputError, match="not in order"):
        read(timed("note", shuffled, shuffled))


def test_frame_numbers_that_alternate_are_refused(read):
    with pytest.raises(InputError, match="not in order"):
        read(timed("note", [0] * 40, [1, 2] * 20))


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
