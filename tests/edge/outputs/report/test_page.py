import itertools
import re
from datetime import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from milliflow.outputs.report import clock
from milliflow.outputs.report.floor import DwellGrid
from milliflow.outputs.report.spans import Span
from milliflow.outputs.report.timeline import MAX_WINDOWS, bars
from tests.edge.outputs.browser import browser_page
from tests.edge.outputs.report.household import ROOM_TOML, Stream, someone, two_minutes
from tests.edge.outputs.rooms import AWKWARD

BERLIN = "CET-1CEST,M3.5.0,M10.5.0/3"


def each_day(start_s, days):
    """Someone is there for a second at the same Unix time of each day."""
    stream = Stream()
    for day in range(days):
        for second in range(2):
            yield stream.result(start_s + day * 86_400 + second, someone(day, zones=["Sofa"]))


def test_the_page_tells_the_story(report, tmp_path):
    (tmp_path / "room.toml").write_text(ROOM_TOML)
    text = report(two_minutes(), "--config", tmp_path / "room.toml").text
    for fact in (
        "Occupied 1 min 44 s of 2 min",
        "People at once 2 at most, in 3 visits",
        "Repetitions 19 of 3 exercises",
        "0:58 Person 2 Got up after 14 s",
        "squat 10 repetitions in 1 set 26 s",
        "Sofa 1 stay 33 s",
        "lying 8% 14 s",
        "Fan (excluded)",
        "Fault 1:35 6 s /dev/ttyACM1 is silent",
    ):
        assert fact in text


def test_caveats_reach_the_page(report):
    stream = Stream()
    text = report(
        stream.result(n, someone(), crowded=n < 2, rate_assumed=True) for n in range(4)
    ).text
    assert "People at once 1+" in text
    assert "For 2 s there seemed to be more people" in text
    assert "--rate" in text


def test_one_result_of_an_empty_room_is_enough(report):
    written = report([Stream().result(5)])
    assert "nobody came" in written.text
    assert written.rows("visits") == []


def test_days_follow_local_time_through_a_change_of_the_clocks(report, time_zone):
    time_zone(BERLIN)
    written = report(each_day(datetime(2027, 3, 27, 12).timestamp(), 3))
    assert re.findall(r'<summary.*?"name">(.*?)<', written.page) == [
        "Sat 27 Mar",
        "Sun 28 Mar",
        "Mon 29 Mar",
    ]
    assert "27 Mar 2027, 12:00 to Mon 29 Mar 2027, 13:00 CEST" in written.printed
    start_s = datetime(2027, 3, 27, 12).timestamp()
    _, short, _ = clock.windows(Span(0, 0, "run", None, start_s, start_s + 2 * 86_400))
    assert short.duration_s == 23 * 3600
    hours = [((at_s - short.start_s) / 3600, text) for at_s, text in short.ticks(8)]
    assert hours[:3] == [(0, "00:00"), (2, "03:00"), (5, "06:00")]


def test_the_timeline_of_a_long_file_keeps_the_last_days_and_says_so(report):
    written = report(each_day(1.8e9, MAX_WINDOWS + 3))
    assert written.page.count("<details") == MAX_WINDOWS
    assert f"the last {MAX_WINDOWS}" in written.text
    assert f"in {MAX_WINDOWS + 3} visits" in written.text


@given(st.lists(st.tuples(st.floats(0, 3), st.floats(0, 3), st.sampled_from("ab")), max_size=200))
def test_bars_are_few_in_order_and_as_long_as_their_spans(steps):
    spans, end_s = [], 0.0
    for pause_s, length_s, label in steps:
        start_s, end_s = end_s + pause_s, end_s + pause_s + length_s
        spans.append(Span(len(spans), 0, "activity", label, start_s, end_s))
    drawn = list(bars(spans, clock.Window(0, 0, end_s + 1, ""), 5))
    assert len(drawn) <= 2 * 5 + 1
    assert sum(b.duration_s for b in drawn) == pytest.approx(sum(s.duration_s for s in spans))
    assert all(a.end_s <= b.start_s + 1e-9 for a, b in itertools.pairwise(drawn))


def test_the_floor_grid_is_bounded_and_keeps_all_the_time():
    grid = DwellGrid()
    for n in range(90_000):
        grid.add(n % 300 / 10 - 15, n // 300 / 10, 1.0)
    assert (grid.cell_m, sum(grid.seconds.values())) == (0.2, 90_000)
    assert len(grid.seconds) < 40_000


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0 s"), (4.26, "4.3 s"), (59.7, "1 min"), (200, "3 min 20 s"), (7199, "2 h")],
)
def test_durations(seconds, text):
    assert clock.duration(seconds) == text


def test_in_a_browser_names_stay_text_nothing_is_fetched_and_a_phone_fits(report):
    names = [*AWKWARD, "</style><script>window.ran=1</script>", "W" * 64]
    stream, flags = Stream(), []
    for name in ("<img src=x onerror=window.ran=1>", "W" * 64):
        flags += ["--set", f"room.zones.{name.replace('=', '').replace('.', '')}.x_m=[0,1]"]
        flags += ["--set", flags[-1].replace("x_m=[0,1]", "y_m=[1,3]")]
    results = [
        stream.result(n, someone(activity=name, zones=[name], fallen=n == 2))
        for n, name in enumerate([*names, names[0]])
    ]
    results += [stream.result(len(results), fault=names[2]), stream.result(len(results) + 1)]
    with browser_page(390, 844) as page:
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        address = (report(results, *flags).folder / "index.html").as_uri()
        page.goto(address)
        assert all(name in page.inner_text("body") for name in names)
        assert (page.evaluate("window.ran"), fetched) == (None, [address])
        assert page.locator("img, script").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth") == 390
        before = page.locator(".track").first.bounding_box()["width"]
        page.get_by_text("4\N{MULTIPLICATION SIGN}").click()
        assert page.locator(".track").first.bounding_box()["width"] > 3.9 * before

        page.goto((report(each_day(1.8e9, 3)).folder / "index.html").as_uri())
        lane = page.locator(".lane", has_text="Person 1")
        assert not lane.is_visible()
        page.locator("summary").nth(1).click()
        assert lane.is_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 390
