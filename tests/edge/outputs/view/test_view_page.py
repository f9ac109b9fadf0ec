"""What the page shows, in a real browser."""

import io
import json
import re
from dataclasses import replace

import pytest
from PIL import Image

from milliflow.config import Config
from milliflow.outputs.view.messages import SnapshotBuilder
from milliflow.results import BLIND_REGION, Event, Result
from tests.edge.outputs.browser import PHONE, boxes, drawn, press, shown
from tests.edge.outputs.rooms import AWKWARD, BOX, person, result
from tests.edge.outputs.view.runs import SOFA, feed, file_run, lines_of, live_run


def scene_colours(page, block="scene"):
    picture = Image.open(io.BytesIO(page.locator(f"#{block}").screenshot())).convert("RGB")
    return {colour for count, colour in picture.getcolors(1 << 22) if count >= 4}


def key_of(page):
    """The colour of each entry of the key that has one of its own."""
    script = "items => items.map(item => [item.innerText, item.firstChild.style.color])"
    entries = page.locator("#key li").evaluate_all(script)
    return {name: tuple(map(int, re.findall(r"\d+", rgb))) for name, rgb in entries if rgb}


def holds(outer, inner):
    across = outer["left"] <= inner["left"] and inner["right"] <= outer["right"]
    return across and outer["top"] <= inner["top"] and inner["bottom"] <= outer["bottom"]


@pytest.mark.parametrize("live", [False, True])
def test_a_stopped_run_is_marked_as_old_and_a_new_one_takes_its_place(serve, visit, tmp_path, live):
    results = [result(*(person(n, x=n) for n in range(4)))]
    server = serve(live_run(results) if live else file_run(tmp_path, results))
    page = visit(server.url)
    shown(page, "headline", "4 people Active")
    assert page.title() == ("ti:/dev/radar · milliflow" if live else "walk.csv · milliflow")
    assert any(max(colour) - min(colour) > 100 for colour in scene_colours(page))

    server.close()
    shown(page, "state", "Stopped")
    assert page.locator("#headline").inner_text().strip() == "Stopped"
    assert "has stopped" in page.locator("#alerts").inner_text()
    assert page.locator("#scene .notice").inner_text().startswith("Old")
    assert not set(key_of(page).values()) & scene_colours(page)

    serve(live_run([result(person(9, "wave"), frame=77)]), port=server.port)
    shown(page, "headline", "1 person Active")
    shown(page, "people", "Person 9")
    assert not page.locator("#alerts").inner_text() and page.locator("#player").is_hidden()


def test_a_live_page_follows_results_and_tells_a_fault_from_silence(serve, visit):
    run = live_run([], SOFA)
    page = visit(serve(run).url)
    shown(page, "scene", "Waiting for the first result")
    feed(run, lines_of([result(person(zones=["Sofa"]))]))
    shown(page, "zones", "1 person")
    run.setup = run.setup.model_copy(update={"silence_s": -60})
    shown(page, "alerts", "Results have stopped coming")

    lost = Event(2, "left", 5.0, 1, cause="fault")
    feed(run, lines_of([replace(Result.fault(5.0, AWKWARD[2]), events=(lost,))]))
    shown(page, "alerts", f"Sensor fault: {AWKWARD[2]}")
    words = page.locator("#headline").inner_text() + page.locator("#activity").inner_text()
    assert "Person 1 was lost from view when the sensor failed" in words
    assert not re.search("nobody|empty|left", words, re.IGNORECASE)


def test_each_colour_has_one_meaning_and_the_choice_is_one_pages_own(serve, visit):
    ids = (1, 7, 9, 13, 17, 25, 33, 49)
    crowd = result(*(person(n, x=k - 3.5) for k, n in enumerate(ids)), points=18)
    crowd.person[-1], crowd.points[-1] = None, (0, 1, -0.5)
    url = serve(live_run([crowd], SOFA)).url
    page, other = visit(url, (900, 600), scale=2), visit(url, (800, 500))
    shown(page, "headline", "8 people")
    by_part = key_of(page)
    parts = {by_part[name] for name in ("head", "torso", "left arm", "right arm", "left leg")}
    assert parts | {by_part["nobody's point"]} <= scene_colours(page)
    assert all(word in page.locator("#key").inner_text() for word in ("next 0.3 s", "a person"))

    press(page, "Person")
    shown(page, "key", "Person 49")
    people = {key_of(page)[f"Person {n}"] for n in ids}
    assert len(people) == 8 and people <= scene_colours(page) and not parts & scene_colours(page)
    meanings = by_part | key_of(page)
    assert meanings.pop("unknown part") == meanings["a person; the tip is where they face"]
    assert len(set(meanings.values())) == len(meanings)
    shown(other, "headline", "8 people")
    assert key_of(other) == by_part


def test_the_opening_view_holds_everyone_and_names_stay_text(serve, visit, tmp_path):
    places = ((-7, 1, 0), (9, 4, 0), (0, 14, 0), (2, -3, 0))
    people = [
        replace(person(n, AWKWARD[2], AWKWARD), position=place, joints=None)
        for n, place in enumerate(places)
    ]
    events = (Event(1, "zone_entered", 0.0, 1, zone=AWKWARD[2]),)
    config = Config(room={"zones": dict.fromkeys(AWKWARD, BOX)})
    run = file_run(tmp_path, [result(*people, events=events)], config, f"{AWKWARD[2]}.csv")
    page = visit(serve(run).url)
    shown(page, "headline", "4 people")
    for pane in (page.locator("#scene"), page.locator("#plan")):
        labels = boxes(pane.locator(".label.person"))
        assert len(labels) == 4 and all(holds(*boxes(pane), label) for label in labels)
    for block in ("zones", "people", "plan"):
        assert all(name in page.locator(f"#{block}").inner_text() for name in AWKWARD)
    assert AWKWARD[2] in page.title() and AWKWARD[2] in page.locator("#events").inner_text()
    assert page.locator("img").count() == 1 and page.evaluate("window.ran") is None


def test_a_phone_shows_the_scene_with_the_activity_and_has_big_controls(serve, visit, tmp_path):
    events = (Event(1, "entered", 0.0, 1),)
    results = [result(*(person(n, x=n) for n in range(1, 5)), events=events)]
    page = visit(serve(file_run(tmp_path, results, SOFA)).url, **PHONE)
    shown(page, "people", "Person 4")
    screen = {"left": 0, "top": 0, "right": 390, "bottom": 844}
    (scene,), cards = boxes(page.locator("#scene")), boxes(page.locator("#people .doing"))
    assert holds(screen, scene) and scene["height"] > 300 and scene["width"] == 390
    assert all(holds(screen, card) and card["top"] > scene["bottom"] for card in cards)
    controls = boxes(page.locator("button:visible, input:visible, select:visible, #timeline"))
    assert len(controls) > 10 and min(min(c["width"], c["height"]) for c in controls) >= 44
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_people_with_no_body_parts_are_coloured_by_person_and_can_be_picked_out(serve, visit):
    people = [replace(person(n, None, x=2.0 * n - 3), joints=None) for n in (1, 2)]
    results = [
        result(*(replace(one, speed_mps=n) for one in people), frame=n, points=18) for n in (0, 1)
    ]
    for one in results:
        one.part[:] = None
    lines, run = lines_of(results), live_run([])
    feed(run, lines[:1])
    page = visit(serve(run).url, (900, 600), scale=2)
    shown(page, "key", "Person 2")
    first, second = (key_of(page)[f"Person {n}"] for n in (1, 2))
    assert {first, second} <= scene_colours(page) and "head" not in key_of(page)

    page.locator("#people button", has_text="Person 2").hover()
    page.mouse.down()
    feed(run, lines[1:])  # The card's words change in the middle of the click.
    shown(page, "people", "1.0 m/s")
    page.mouse.up()
    picked = page.locator("#people [aria-pressed=true]", has_text="Person 2")
    picked.wait_for()
    assert {first, second} & scene_colours(page) == {second}
    picked.click()
    drawn(page)
    assert {first, second} <= scene_colours(page)


@pytest.mark.parametrize("device", [{"size": (1000, 700)}, PHONE], ids=["narrow", "phone"])
def test_the_timelines_key_is_in_sight_and_gives_its_colours(serve, visit, tmp_path, device):
    results = [result(person(1), person(2, x=1), frame=n, points=4) for n in range(30)]
    page = visit(serve(file_run(tmp_path, results)).url, **device)
    shown(page, "timeline-key", "activity")
    swatches = page.locator("#timeline-key li:visible", has_text="activity").locator("i")
    for colouring, count in (("Body part", 1), ("Person", 2)):
        press(page, colouring)
        drawn(page)
        colours = swatches.evaluate_all("nodes => nodes.map(node => node.style.color)")
        key = {tuple(map(int, re.findall(r"\d+", rgb))) for rgb in colours}
        assert len(key) == count and key <= scene_colours(page, "timeline")


def test_posture_falls_and_crowding_are_plain(serve, visit):
    sitting = person(1, "unknown", posture="sitting", heading_rad=1.0)
    fall = Event(1, "fall", 1.0, 2)
    lying = person(2, "unknown", x=1, posture="lying")
    results = [result(sitting, lying, frame=10, events=(fall,))]
    results += [replace(result(sitting, lying, frame=11), crowded=True), Result.fault(2.0, "off")]
    results = [replace(one, fallen=(2,)) for one in results]
    results += [result(sitting, frame=30, events=(Event(2, "got_up", 3.0, 2, ends=1),))]
    lines, run = lines_of(results), live_run([])
    page = visit(serve(run).url)
    feed(run, lines[:2])
    shown(page, "headline", "More than 2 people")
    assert re.search("Person 2 fell at 1.0 s.*Crowded", page.locator("#alerts").text_content())
    assert page.locator("#people .doing").all_inner_texts() == ["sitting", "fallen"]
    assert "%" not in page.locator("#people").inner_text()
    shown(page, "scene", "Person 2 · fallen")
    feed(run, lines[2:3])
    shown(page, "state", "Fault")
    assert "Person 2 fell" in page.locator("#alerts").inner_text()
    preview = run.new_history(Config())
    preview.add(json.loads(lines_of([result(sitting)])[0])["snapshot"])
    run.show(preview)
    shown(page, "alerts", "Outside this preview, someone fell at 1.0 s")
    run.show(None)
    feed(run, lines[3:])
    shown(page, "events", "Person 2 got up")
    page.locator("#alerts:empty").wait_for(state="attached")


def test_banners_say_what_needs_attention_and_a_blind_sensor_gives_no_all_clear(serve, visit):
    events = (
        Event(1, "long_lie", 1.0, 1),
        Event(2, "bed_exit", 1.0, 3),
        Event(3, "inactive", 1.0, 1),
    )
    people = person(1, state="still"), person(2, x=1), person(3, x=2)
    alarming = replace(result(*people, frame=10, events=events), fallen=(1, 2), long_lie=(1,))
    blind = [replace(result(frame=frame), blind=BLIND_REGION) for frame in (20, 1900)]
    builder, run = SnapshotBuilder(), live_run([], SOFA)
    page = visit(serve(run).url)
    feed(run, [builder.build(alarming, None, None, "The mount is wrong").encode()])
    shown(page, "alerts", "The mount is wrong")
    shown(page, "people", "long lie")
    assert page.locator("#alerts p").all_inner_texts()[:4] == [
        "Person 1 had been down for a long time at 1.0 s and has not been seen to get up. "
        "This is a long lie.",
        "Person 2 was already down at 1.0 s and has not been seen to get up.",
        "Person 3 got out of bed at 1.0 s.",
        "Person 1 had not moved for a long time at 1.0 s and has not been seen to move since.",
    ]
    feed(run, [builder.build(one, None, None).encode() for one in blind])
    shown(page, "alerts", f"cannot be seen: {BLIND_REGION}. It has been so since 2.0 s, for 3 min")
    words = page.locator("#headline").inner_text() + page.locator("#activity").inner_text()
    assert "Blind" in words and not re.search("nobody|empty", words, re.IGNORECASE)
