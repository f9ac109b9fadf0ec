"""The room editor, in a real browser."""

import io
import math
import re

import numpy as np
import pytest
from PIL import Image

from milliflow.config import load_config
from milliflow.outputs.view.editor import Editor, edit_target
from milliflow.outputs.view.layout import Layout
from tests.edge.outputs.browser import shown
from tests.edge.outputs.rooms import AWKWARD, person, result, until
from tests.edge.outputs.view.runs import live_run

ROOM = """\
# The lounge
[room]
hold_s = 45  # Naps

[room.zones.Sofa]  # The blue one
x_m = [-3, -2]
y_m = [3, 4]

[room.zones.Desk]
x_m = [2, 3]
y_m = [3, 4]
"""


@pytest.fixture
def path(tmp_path):
    (path := tmp_path / "room.toml").write_text(ROOM)
    return path


@pytest.fixture
def start(serve, path):
    """Serve a room in which someone has walked from (-1.5, 2) to (0, 2)."""

    def start_run(port=0):
        config = load_config(path)
        run = live_run([result(person(x=x)) for x in np.linspace(-1.5, 0, 30)], config)
        return serve(run, Editor(run, edit_target(path, config), Layout.of(config)), port)

    return start_run


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def pixels(page, *places):
    """Where places on the floor are, going by the labels of the radar and of the desk."""
    page.evaluate("new Promise(done => requestAnimationFrame(done))")
    radar, desk = (
        page.locator("#plan .label", has_text=name).bounding_box() for name in ("Radar", "Desk")
    )
    x, y = radar["x"] + radar["width"] / 2, radar["y"] + radar["height"] - 24
    per_m = (desk["x"] + desk["width"] / 2 - x) / 2.5
    return [(x + per_m * right, y - per_m * ahead) for right, ahead in places]


def drag(page, *places):
    start, end = pixels(page, *places)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def save(page, path):
    press(page, "Save")
    page.locator("#edit-status", has_not_text=re.compile("Not saved|Saving")).wait_for()
    assert "Saved to room.toml" in page.locator("#edit-status").inner_text()
    return load_config(path)


def test_a_room_is_drawn_saved_and_shown_again_after_a_restart(start, visit, path):
    server = start()
    page = visit(server.url)
    shown(page, "headline", "1 person")

    def is_teal(place):
        red, green, _ = Image.open(io.BytesIO(page.screenshot())).getpixel(*pixels(page, place))[:3]
        return green - red > 30

    until(lambda: is_teal((-1.15, 2.06)))
    assert not is_teal((1.15, 2.06))

    press(page, "Add zone")
    drag(page, (-0.5, 1.5), (0.5, 2.5))
    page.keyboard.type(AWKWARD[2])
    shown(page, "people", f"in “{AWKWARD[2]}”")
    drag(page, (0.2, 1.8), (1.2, 1.3))
    page.locator("#people", has_not_text="in “").wait_for(state="attached")
    drag(page, (1.5, 2), (2, 2.5))

    press(page, "Add exclusion")
    for pixel in pixels(page, (-0.5, 1.5), (0.4, 1.5), (0, 3), (-0.5, 1.5)):
        page.mouse.click(*pixel)
    shown(page, "headline", "Nobody")
    press(page, "Undo")
    shown(page, "headline", "1 person")
    press(page, "Add exclusion")
    for pixel in pixels(page, (-2, 0.5), (-1, 0.5), (-1, 1.5)):
        page.mouse.click(*pixel)
    page.keyboard.press("Enter")

    page.locator("#places button", has_text="Sofa").click()
    page.get_by_label("Name").fill("Couch")
    press(page, "Draw region")
    drag(page, (-2.8, 0.5), (2.8, 3.5))
    page.mouse.click(*pixels(page, (2.5, 3.25))[0])
    page.keyboard.press("Delete")
    page.get_by_label("Mount Tilt down").fill("15")
    assert path.read_text() == ROOM

    saved = save(page, path)
    assert list(saved.room.zones) == ["Couch", AWKWARD[2]] and saved.room.hold_s == 45
    drawn = [saved.room.zones[AWKWARD[2]].outline, saved.room.exclusions["Exclusion A"].outline]
    wanted = [(0.5, 1), (2, 1), (2, 2.5), (0.5, 2.5), (-2, 0.5), (-1, 0.5), (-1, 1.5)]
    np.testing.assert_allclose(np.vstack(drawn), wanted, atol=0.11)
    np.testing.assert_allclose(
        saved.region.x_m + saved.region.y_m, (-2.8, 2.8, 0.5, 3.5), atol=0.11
    )
    assert saved.mount.tilt_rad == pytest.approx(math.radians(15), abs=1e-4)
    assert all(note in path.read_text() for note in ("# The lounge", "# Naps", "Couch]  # The"))
    assert page.evaluate("window.ran") is None

    names = page.locator("#places").inner_text()
    server.close()
    again = visit(start(server.port).url)
    shown(again, "places", "Couch")
    assert again.locator("#places").inner_text() == names
    assert again.get_by_label("Mount Tilt down").input_value() == "15"


def test_the_mount_moves_people_at_once_and_a_bad_room_is_explained(start, visit, path):
    server = start()
    page = visit(server.url)
    shown(page, "headline", "1 person")
    drag(page, (0, 0), (2.5, 1.5))
    shown(page, "people", "in “Desk”")

    page.get_by_label("Region x (m) from").fill("0")
    page.get_by_label("Region x (m) to").fill("5")
    shown(page, "edit-status", "'Sofa' in room.zones lies outside the region")
    press(page, "Undo")
    shown(page, "edit-status", "Not saved yet")

    server.close()
    shown(page, "state", "Stopped")
    start(server.port)  # Unsaved work outlasts a restart.
    shown(page, "state", "Active")
    np.testing.assert_allclose(save(page, path).mount.position_m, (2.5, 1.5, 0), atol=0.11)


def test_a_zone_is_drawn_by_touch_on_a_phone(start, visit, path):
    page = visit(start().url, (390, 844), has_touch=True, is_mobile=True)
    shown(page, "headline", "1 person")
    page.get_by_role("button", name="Add zone").tap()
    for pixel in pixels(page, (-1, 1.5), (1, 1.5), (0, 3.5)):
        page.touchscreen.tap(*pixel)
    page.get_by_role("button", name="Finish").tap()
    shown(page, "people", "in “Zone A”")
    script = "nodes => nodes.map(node => Math.min(node.offsetWidth, node.offsetHeight))"
    assert min(page.locator("button:visible, input:visible").evaluate_all(script)) >= 44
    assert len(save(page, path).room.zones["Zone A"].corners_m) == 3


def test_without_an_editor_the_page_offers_and_sends_no_change(serve, visit, path):
    page = visit(serve(live_run([result(person())], load_config(path))).url)
    methods = set()
    page.on("request", lambda request: methods.add(request.method))
    shown(page, "headline", "1 person")
    drag(page, (2.5, 3.5), (1, 1))
    page.keyboard.press("Delete")
    page.keyboard.press("Control+s")
    page.locator("#plan .fit").click()  # The drag only panned the view.
    assert page.locator("#editor").is_hidden() and methods <= {"GET"}
