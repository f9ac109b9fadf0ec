"""Playing and seeking in a file, in a real browser."""

import re
from dataclasses import replace

from milliflow.results import Event
from tests.edge.outputs.browser import PHONE, boxes, press, seek, shown
from tests.edge.outputs.rooms import person, result, until
from tests.edge.outputs.view.runs import SOFA, file_run

WALK = [result(person(), frame=frame, points=4) for frame in range(200)]


def time_box(page):
    return page.get_by_label("Time", exact=True)


def shows_frame(page, frame, text):
    shown(page, "frame", f"Frame {frame} ")
    until(lambda: time_box(page).input_value() == text)


def test_the_time_box_takes_what_is_typed_and_agrees_with_the_frame(serve, visit, tmp_path):
    page = visit(serve(file_run(tmp_path, WALK)).url)
    page.locator("#frame", has_text=re.compile(r"Frame ([2-9]|\d\d) ")).wait_for()
    press(page, "Pause")
    page.get_by_role("button", name="Play").wait_for()
    frame = int(re.search(r"Frame (\d+)", page.locator("#frame").inner_text())[1])
    assert float(time_box(page).input_value()) == frame / 10

    time_box(page).focus()
    time_box(page).select_text()
    for count, key in enumerate("3.27", 1):
        time_box(page).press(key)
        page.set_viewport_size({"width": 1200 + count, "height": 760})  # Forces a redraw.
        page.evaluate("new Promise(done => requestAnimationFrame(done))")
        assert time_box(page).input_value() == "3.27"[:count]
    shown(page, "frame", f"Frame {frame} ")
    time_box(page).press("Enter")
    shows_frame(page, 32, "3.27")
    press(page, "Next frame")
    shows_frame(page, 33, "3.3")
    for typed, frame, text in (("-12", 0, "0.0"), ("1,5", 15, "1.5"), ("900", 199, "19.9")):
        seek(page, typed)
        shows_frame(page, frame, text)
    seek(page, "soon")
    assert time_box(page).get_attribute("aria-invalid") == "true"


def test_a_file_with_a_gap_has_one_clock_and_a_timeline_that_seeks(serve, visit, tmp_path):
    events = {
        10: (Event(1, "zone_entered", 1.0, 4, zone="Sofa"),),
        1500: (Event(2, "activity_ended", 150.0, 4, activity="squat", cause="gap"),),
    }
    frames = (*range(30), *range(1500, 1531))
    people = person(4, zones=["Sofa"]), person(7, x=1, zones=["Sofa"])
    results = [result(*people, frame=n, events=events.get(n, ()), points=4) for n in frames]
    page = visit(serve(file_run(tmp_path, results, SOFA)).url)
    shown(page, "headline", "2 people")
    seek(page, 2.8)
    shows_frame(page, 28, "2.8")
    press(page, "Play")
    shows_frame(page, 1530, "153.0")
    assert page.locator("#events li").all_inner_texts() == [
        "Person 4's “squat” was cut off at a gap in the data\nat 150.0 s",
        "Person 4 entered “Sofa”\nat 1.0 s",
    ]
    assert page.locator("#zones").inner_text() == "Sofa\n2 people"

    timeline = page.locator("#timeline")
    per_s = (timeline.bounding_box()["width"] - 12) / 7.9  # 2.9 s, the gap's 2 s, and 3 s.
    timeline.click(position={"x": 6 + 5.95 * per_s, "y": 22})
    shows_frame(page, 1510, "151.0")
    assert "Person 4 · squat" in page.locator("#tooltip").inner_text()
    timeline.hover(position={"x": 6 + 4 * per_s, "y": 22})
    shown(page, "tooltip", "No data for 147.1 s")
    page.locator("#events button").last.click()
    shows_frame(page, 10, "1.0")
    timeline.click(position={"x": 6 + 4.9 * per_s - 4, "y": 5})  # Just short of the event's mark.
    shows_frame(page, 1500, "150.0")


def test_wall_clock_times_are_shown_and_typed_as_a_time_of_day(serve, visit, tmp_path):
    results = [replace(one, time_s=1_800_000_000 + one.time_s) for one in WALK]
    page = visit(serve(file_run(tmp_path, results)).url, timezone_id="Asia/Kolkata")
    shown(page, "headline", "1 person")
    seek(page, "13:30:12.5")
    shows_frame(page, 125, "13:30:12.5")
    seek(page, 1_800_000_003)
    shows_frame(page, 30, "13:30:03")


def test_links_go_to_the_right_part_of_a_file_whose_clock_restarts(serve, visit, tmp_path):
    events = {n: Event(n, "zone_entered", n % 40 / 10, 1, zone="Sofa") for n in range(55, 65)}
    events |= {50: Event(50, "fall", 1.0, 2), 79: Event(79, "left", 3.9, 3, cause="timeout")}
    results = [
        replace(
            result(person(1), person(2, x=1), frame=n, points=4),
            time_s=n % 40 / 10,
            events=(events[n],) if n in events else (),
            fallen=(2,) * (n >= 50),
        )
        for n in range(80)
    ]
    page = visit(serve(file_run(tmp_path, results, SOFA)).url)
    shown(page, "headline", "2 people")
    for link, frame, text in (
        (page.locator("#alerts button", has_text="Person 2 fell at 1.0 s"), 50, "1.0"),
        (page.locator("#events button", has_text="Person 2 fell"), 50, "1.0"),
        (page.locator("#events button", has_text="at 2.4 s"), 64, "2.4"),
    ):
        page.keyboard.press("End")
        shown(page, "events", "Person 3 was lost from view without being seen to leave")
        link.click()
        shows_frame(page, frame, text)
    seek(page, 0.5)
    shows_frame(page, 45, "0.5")


def test_on_a_phone_the_timeline_seeks_on_a_tap_or_a_drag_but_not_a_scroll(serve, visit, tmp_path):
    page = visit(serve(file_run(tmp_path, WALK)).url, **PHONE)
    shown(page, "timeline-key", "activity")
    seek(page, 1)
    shows_frame(page, 10, "1.0")
    touch = page.context.new_cdp_session(page)

    def swipe(share, right, down):
        (box,) = boxes(page.locator("#timeline"))
        x, y = box["left"] + 6 + share * (box["width"] - 12), box["top"] + 22
        for n, kind in enumerate(("touchStart", *["touchMove"] * 10, "touchEnd")):
            point = {"x": x + right * n / 10, "y": y + down * n / 10}
            sent = {"type": kind, "touchPoints": [point] * (kind != "touchEnd")}
            touch.send("Input.dispatchTouchEvent", sent)

    swipe(0.505, 0, 0)
    shown(page, "frame", re.compile("Frame (99|100|101) "))
    swipe(0.5, 185, 0)
    shows_frame(page, 199, "19.9")
    asked = []
    page.on("request", lambda request: "moment" in request.url and asked.append(request.url))
    swipe(0.3, 4, -60)
    until(lambda: page.evaluate("scrollY"))
    assert not asked


def test_a_step_starts_from_the_typed_time_and_the_zoom_buttons_stay_put(serve, visit, tmp_path):
    page = visit(serve(file_run(tmp_path, WALK)).url, **PHONE)
    shown(page, "timeline-key", "activity")
    time_box(page).fill("12")
    page.get_by_role("button", name="Next frame").tap()
    shows_frame(page, 121, "12.1")
    time_box(page).fill("5")
    page.locator("#previous").dispatch_event("click")  # Safari leaves the focus in the box.
    shows_frame(page, 49, "4.9")

    buttons = page.locator("#player button")
    before = boxes(buttons)
    page.get_by_role("button", name="Show less time").tap()
    page.locator("#zoom-out:enabled").wait_for()
    assert boxes(buttons) == before


def test_typing_replaces_a_time_that_changed_after_the_box_got_the_focus(serve, visit, tmp_path):
    page = visit(serve(file_run(tmp_path, WALK)).url)
    shown(page, "headline", "1 person")
    seek(page, 3)
    shows_frame(page, 30, "3.0")
    time_box(page).select_text()
    page.locator("#next").dispatch_event("click")  # As a frame that was still to be drawn does.
    shows_frame(page, 31, "3.1")
    page.keyboard.type("12")
    assert time_box(page).input_value() == "12"


def test_space_plays_after_a_click_on_a_button(serve, visit, tmp_path):
    page = visit(serve(file_run(tmp_path, WALK)).url)
    shown(page, "headline", "1 person")
    seek(page, 19)
    press(page, "Previous frame")
    shows_frame(page, 189, "18.9")
    page.keyboard.press("Space")
    shows_frame(page, 199, "19.9")
