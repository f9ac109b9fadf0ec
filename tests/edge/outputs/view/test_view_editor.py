"""The room editor, in a real browser."""

import io
import math

import numpy as np
import pytest
from PIL import Image

from milliflow.config import load_config
from milliflow.config.room import MAX_SENSOR_HEIGHT_M
from milliflow.outputs.view.editor import Editor, edit_target
from milliflow.outputs.view.layout import Layout
from tests.edge.outputs.browser import PHONE, drawn, press, shown
from tests.edge.outputs.rooms import AWKWARD, person, result, until
from tests.edge.outputs.view.runs import live_run

ROOM = """\
# The lounge
[room]
hold_s = 45  # Naps

[room.zones.Sofa]  # The blue one
x_m = [-3, -2]  # From the wall
y_m = [3, 4]

# Where I work
[room.zones.Desk]
x_m = [2, 3]  # With the chair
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


@pytest.fixture
def edit(start, visit):
    """`edit()` opens the editor, with a floor plan that no later answer of the server can move."""

    def open_editor(server=None, **options):
        page = visit((server or start()).url, **options)
        shown(page, "headline", "1 person")
        # Until the user moves it, the plan is refitted whenever the page learns more of the room.
        page.locator("#plan canvas").dispatch_event("wheel", {"deltaY": 0})
        return page

    return open_editor


def pixels(page, *places):
    """Where places on the floor are, going by the labels of the radar and of the desk."""
    drawn(page)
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


def save(page, path, button="Save"):
    press(page, button)
    drawn(page)  # Until then, the page may still speak of an earlier save.
    shown(page, "edit-status", "Saved to room.toml")
    return load_config(path)


def select(page, name):
    page.locator("#places button", has_text=name).click()
    drawn(page)


def enter(page, label, text):
    """Key by key, since each key changes the draft."""
    field = page.get_by_label(label)
    field.select_text()
    field.press_sequentially(text) if text else field.press("Backspace")
    field.press("Enter")
    drawn(page)
    return field


def refused(page, path, words):
    """Save, and give the labels of the fields that are marked once it has been refused."""
    before = path.exists() and path.read_text()
    press(page, "Save")
    shown(page, "edit-status", words)
    assert (path.exists() and path.read_text()) == before
    marked = page.locator("#editor [aria-invalid=true]")
    return marked.evaluate_all("nodes => nodes.map(node => node.ariaLabel ?? node.id)")


def test_a_room_is_drawn_saved_and_shown_again_after_a_restart(start, edit, path):
    page = edit(server := start())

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

    select(page, "Sofa")
    page.get_by_label("Name").fill("Couch")
    press(page, "Draw region")
    drag(page, (-2.8, 0.5), (2.8, 3.5))
    page.mouse.click(*pixels(page, (2.5, 3.25))[0])
    page.keyboard.press("Delete")
    page.get_by_label("Mount Tilt down").fill("15")
    assert path.read_text() == ROOM

    saved = save(page, path)
    assert list(saved.room.zones) == ["Couch", AWKWARD[2]] and saved.room.hold_s == 45
    shapes = [saved.room.zones[AWKWARD[2]].outline, saved.room.exclusions["Exclusion A"].outline]
    wanted = [(0.5, 1), (2, 1), (2, 2.5), (0.5, 2.5), (-2, 0.5), (-1, 0.5), (-1, 1.5)]
    np.testing.assert_allclose(np.vstack(shapes), wanted, atol=0.11)
    np.testing.assert_allclose(
        saved.region.x_m + saved.region.y_m, (-2.8, 2.8, 0.5, 3.5), atol=0.11
    )
    assert saved.mount.tilt_rad == pytest.approx(math.radians(15), abs=1e-4)
    assert all(note in path.read_text() for note in ("# The lounge", "# Naps", "Couch]  # The"))
    assert page.evaluate("window.ran") is None

    names = page.locator("#places").inner_text()
    server.close()
    again = edit(start(server.port))
    shown(again, "places", "Couch")
    assert again.locator("#places").inner_text() == names
    assert again.get_by_label("Mount Tilt down").input_value() == "15"


def test_the_mount_moves_people_at_once_and_a_bad_room_is_explained(start, edit, path):
    page = edit(server := start())
    drag(page, (0, 0), (2.5, 1.5))
    shown(page, "people", "in “Desk”")

    page.get_by_label("Region x (m) from").fill("0")
    page.get_by_label("Region x (m) to").fill("5")
    shown(page, "edit-status", "“Sofa”: It lies outside the region")
    assert page.locator("#places .problem .name").all_inner_texts() == ["Sofa"]
    press(page, "Undo")
    shown(page, "edit-status", "Not saved yet")

    server.close()
    shown(page, "state", "Stopped")
    start(server.port)  # Unsaved work outlasts a restart.
    shown(page, "state", "Active")
    np.testing.assert_allclose(save(page, path).mount.position_m, (2.5, 1.5, 0), atol=0.11)


def test_a_zone_is_drawn_by_touch_on_a_phone(edit, path):
    page = edit(**PHONE)
    page.get_by_role("button", name="Add zone").tap()
    for pixel in pixels(page, (-1, 1.5), (1, 1.5), (0, 3.5)):
        page.touchscreen.tap(*pixel)
    page.get_by_role("button", name="Finish").tap()
    shown(page, "people", "in “Zone A”")
    script = "nodes => nodes.map(node => Math.min(node.offsetWidth, node.offsetHeight))"
    assert min(page.locator("button:visible, input:visible").evaluate_all(script)) >= 44
    assert len(save(page, path).room.zones["Zone A"].corners_m) == 3


def test_save_merges_what_was_written_by_hand_and_undo_leaves_that_alone(edit, path):
    page = edit()
    select(page, "Sofa")
    enter(page, "Name", "Couch")
    enter(page, "Place x (m) to", "-1")
    enter(page, "Mount Position (m) x", "0.5")
    by_hand = ROOM.replace("[3, 4]", "[3, 5]", 1).replace("Desk", "Table")
    by_hand += "\n[mount]\nposition_m = [0, 0, 2.10]  # Taped\n"
    path.write_text(by_hand)
    save(page, path)
    merged = by_hand.replace("Sofa", "Couch").replace("-2]", "-1]").replace("[0, 0,", "[0.5, 0,")
    assert path.read_text() == merged
    assert page.locator("#places .name").all_inner_texts() == ["Couch", "Table"]
    assert page.get_by_label("Place y (m) to").input_value() == "5"
    assert page.get_by_label("Mount Height").input_value() == "2.1"
    assert page.get_by_role("button", name="Undo").is_disabled()


@pytest.mark.parametrize(
    ("choice", "x_m", "tilt_rad"),
    [("Keep this page's", (-3, -1), 0.1745), ("Keep the file's", (-4, -2), 0.3)],
)
def test_the_user_chooses_where_both_changed_one_setting(edit, path, choice, x_m, tilt_rad):
    page = edit()
    select(page, "Sofa")
    enter(page, "Place x (m) to", "-1")
    enter(page, "Mount Tilt down", "10")
    enter(page, "Mount Height", "2")
    path.write_text(ROOM.replace("[-3,", "[-4,") + "[mount]\ntilt_rad = 0.3\nyaw_rad = 0.1\n")
    for _ in range(2):  # A second press is no answer.
        marked = refused(page, path, "Mount, Tilt down; “Sofa”: Changed both here and in the file")
    assert marked == ["Mount Tilt down (°)"]
    saved = save(page, path, choice)
    assert (saved.room.zones["Sofa"].x_m, saved.mount.tilt_rad) == (x_m, tilt_rad)
    assert (saved.mount.position_m[2], saved.mount.yaw_rad) == (2, 0.1)


def test_a_removed_file_is_written_again_whole_and_only_when_asked(edit, path):
    page = edit()
    path.unlink()
    refused(page, path, "room.toml has been removed")
    save(page, path, "Write it again")
    assert path.read_text() == ROOM


def test_comments_stay_with_their_zone_and_undo_restores_the_file(edit, path):
    page = edit()
    select(page, "Sofa")
    drag(page, (-2, 3.5), (-1.5, 3.5))
    enter(page, "Name", "Couch")
    assert len(save(page, path).room.zones["Couch"].corners_m) == 5
    sofa, desk = path.read_text().split("\n\n")[1:]
    assert sofa.startswith("[room.zones.Couch]  # The blue one\n# From the wall\ncorners_m")
    assert desk == ROOM.split("\n\n")[2]

    press(page, "Delete")
    select(page, "Desk")
    enter(page, "Name", "Sofa")
    save(page, path)
    assert path.read_text().endswith(desk.replace("Desk", "Sofa"))
    for _ in range(4):
        press(page, "Undo")
    save(page, path)
    assert path.read_text() == ROOM


def test_a_zones_kind_is_set_and_only_a_typed_height_stops_being_provisional(edit, path):
    mount = "[mount]\nposition_m = [0, 0, 2]\nprovisional = true\n"
    path.write_text(ROOM.replace("one\n", 'one\nkind = "bed"\n') + mount)
    page = edit()
    select(page, "Sofa")
    drag(page, (-2, 3.5), (-1.5, 3.5))
    enter(page, "Name", "Cot")
    select(page, "Desk")
    press(page, "Bed or sofa")
    enter(page, "Mount Position (m) x", "0.5")
    enter(page, "Mount Height", "1 yard")
    assert page.locator("#provisional").is_visible()
    press(page, "Undo")
    saved = save(page, path)
    assert [zone.kind for zone in saved.room.zones.values()] == ["bed", "bed"]
    assert saved.mount.provisional and len(saved.room.zones["Cot"].corners_m) == 5

    press(page, "Area")
    enter(page, "Mount Height", "2")
    saved = save(page, path)
    assert page.locator("#places .value").all_inner_texts() == ["bed", "zone"]
    assert (saved.room.zones["Desk"].kind, saved.mount.provisional) == ("area", False)


def test_a_height_is_read_in_the_unit_that_is_typed(edit, path):
    page = edit()
    typed = {"180cm": 1.8, "6'2": 1.8796, "2,1 m": 2.1, "5 ft 11 in": 1.8034, "1750 mm": 1.75}
    for text, metres in typed.items():
        field = enter(page, "Mount Height", text)
        assert field.input_value() == str(metres)
    assert save(page, path).mount.position_m == (0, 0, 1.75)


@pytest.mark.parametrize("device", [{}, PHONE], ids=["desktop", "phone"])
def test_a_mistake_is_kept_marked_and_explained_and_never_saved(edit, path, device):
    page = edit(**device)
    for label, text, words in (
        ("Mount Height (m)", "2 yards", "Mount, Height: Type a number, such as 1.8 or 180 cm."),
        ("Mount Height (m)", "1,800mm", "Mount, Height: Type a number"),
        ("Mount Height (m)", "18", f"Height: 18 m is not between 0 and {MAX_SENSOR_HEIGHT_M} m."),
        ("Mount Tilt down (°)", "120", "Mount, Tilt down: 120° is not between -90 and 90°."),
        ("Region Height (m) from", "0.2", "Region, Height: Give both ends, or leave both empty."),
        ("Region Range (m) from", "16", "Region, Range: The first number must be less"),
    ):
        field = page.get_by_label(label)
        before = field.input_value()
        enter(page, label, text)
        assert label in refused(page, path, words) and field.input_value() == text
        on_top = "(n, r = n.getBoundingClientRect()) => document.elementFromPoint(r.x + 9, r.y + 9)"
        assert field.evaluate(f"node => ({on_top})(node) === document.activeElement")
        press(page, "Undo")
        drawn(page)
        assert field.input_value() == before
    save(page, path)
    assert path.read_text() == ROOM


def test_a_mistake_in_a_zone_waits_there_and_a_refused_name_is_marked(edit, path):
    page = edit()
    select(page, "Sofa")
    enter(page, "Place y (m) to", "5x")
    select(page, "Desk")
    assert "Place y (m) to" in refused(page, path, "“Sofa”, y: Type a number")
    assert page.get_by_label("Place y (m) to").input_value() == "5x"
    enter(page, "Place y (m) to", "5")
    select(page, "Desk")
    for name, words in (("Sofa", "Two zones have this name"), ("", "Give a name that is not")):
        enter(page, "Name", name)
        assert refused(page, path, words) == ["name"]


def test_the_selection_stays_on_its_zone_when_another_page_deletes_one(start, edit, path):
    path.write_text(f"{ROOM}[room.zones.Rug]\nx_m = [0, 1]\ny_m = [1, 2]\n")
    server = start()
    page, other = edit(server), edit(server)
    select(page, "Desk")
    select(other, "Sofa")
    press(other, "Delete")
    page.locator("#places", has_not_text="Sofa").wait_for()
    assert page.get_by_label("Name").input_value() == "Desk"
    select(other, "Desk")
    press(other, "Delete")
    page.locator("#places", has_not_text="Desk").wait_for()
    assert page.locator("#place").is_hidden()


def test_unsaved_work_on_a_renamed_zone_outlasts_a_restart_with_its_comments(start, edit, path):
    page = edit(server := start())
    select(page, "Sofa")
    enter(page, "Name", "Couch")
    save(page, path)
    enter(page, "Place x (m) to", "-1")
    server.close()
    shown(page, "state", "Stopped")
    start(server.port)
    shown(page, "state", "Active")
    save(page, path)
    assert path.read_text() == ROOM.replace("Sofa", "Couch").replace("-2]", "-1]")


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
