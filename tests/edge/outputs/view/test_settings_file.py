import os
import re
import stat

import pytest
import tomli
from hypothesis import given
from hypothesis import strategies as st

from milliflow.config import load_config
from milliflow.errors import InputError
from milliflow.outputs.view.settings_file import read_text, write_edited

TABLES = """\
# The lounge
model = "ti"  # shipped

[mount]
# On the shelf
position_m = [0, 0, 1.50]  # by tape
#tilt_rad = 0.2

[room.zones.Sofa]  # the blue one
x_m = [0, 1]  # from the wall
y_m = [1, 2]

# The rug's door is to the left
[room.zones."Rug"]
x_m = [2, 3]
y_m = [1, 2]

# Home Assistant
[mqtt]
name = "Sofa"

[region]
x_m = [-4, 4]
y_m = [0, 6]
"""
INLINE = """\
# The lounge
model = "ti"  # shipped
mount = { position_m = [0, 0, 1.50] }  # by tape
region = { x_m = [-4, 4], y_m = [0, 6] }
[room.zones]
Sofa = { x_m = [0, 1], y_m = [1, 2] }  # the blue one
'Rug' = { x_m = [2, 3], y_m = [1, 2] }
# Home Assistant
[mqtt]
name = "Sofa"
"""
DOTTED = """\
# The lounge
model = "ti"  # shipped
mount.position_m = [0, 0, 1.50]  # by tape
region.x_m = [-4, 4]
region.y_m = [0, 6]
room.zones.Sofa.x_m = [0, 1]
room.zones.Sofa.y_m = [1, 2]
room.zones.Rug.x_m = [2, 3]
room.zones.Rug.y_m = [1, 2]
# Home Assistant
[mqtt]
name = "Sofa"
"""
NESTED = """\
# The lounge
model = "ti"  # shipped
mount.position_m = [0, 0, 1.50]  # by tape
room = {zones = {Sofa = {x_m = [0, 1], y_m = [1, 2]}, Rug = {x_m = [2, 3], y_m = [1, 2]}}}
[region]
x_m = [-4, 4]
y_m = [0, 6]
# Home Assistant
[mqtt]
name = "Sofa\""""
NAME = 'it\'s "a.b" \\ [x] # Küche'
TRIANGLE = {"corners_m": [[0, 1], [1, 1], [1, 2.5]]}
BOX = {"x_m": [-1, 0], "y_m": [3, 4]}
SOFA, RUG = (("room", "zones", name) for name in ("Sofa", "Rug"))


def update(path, renames=None, changes=None):
    return write_edited(path, read_text(path) or "", renames or {}, changes or {})


def keys_of(table, *key):
    return {(*key, name): value for name, value in table.items()}


@pytest.mark.parametrize("text", [TABLES, INLINE, DOTTED, NESTED], ids=range(4))
@pytest.mark.parametrize("windows", [False, True])
def test_every_kind_of_change_keeps_the_comments_and_the_other_settings(tmp_path, text, windows):
    path = tmp_path / "room.toml"
    path.write_bytes((f"\ufeff{text}".replace("\n", "\r\n") if windows else text).encode())
    changes = {
        ("mount", "tilt_rad"): 0.3,
        ("region", "x_m"): None,
        ("region", "y_m"): [0.5, 5],
        ("room", "zones", NAME, "x_m"): [0, 1.5],
        **keys_of(BOX, "room", "zones", "Door"),
        **keys_of(TRIANGLE | {"z_m": [0, 1]}, "room", "exclusions", "Fan"),
    }
    update(path, {SOFA: NAME, RUG: None}, changes)
    update(path, changes=keys_of(TRIANGLE | dict.fromkeys(BOX), "room", "zones", "Door"))

    saved = path.read_bytes().decode()
    assert tomli.loads(saved) == {
        "model": "ti",
        "mqtt": {"name": "Sofa"},
        "mount": {"position_m": [0, 0, 1.5], "tilt_rad": 0.3},
        "region": {"y_m": [0.5, 5]},
        "room": {
            "zones": {NAME: {"x_m": [0, 1.5], "y_m": [1, 2]}, "Door": TRIANGLE},
            "exclusions": {"Fan": TRIANGLE | {"z_m": [0, 1]}},
        },
    }
    assert [comment for comment in re.findall("#.*", text) if comment not in saved] == []
    assert "[0, 0, 1.50]" in saved
    assert saved.count("\r\n") == (saved.count("\n") if windows else 0)


@pytest.mark.parametrize("text", [TABLES, INLINE, DOTTED, NESTED, ""], ids=range(5))
def test_deleting_every_zone_leaves_an_empty_table_to_override_a_recordings(tmp_path, text):
    (path := tmp_path / "room.toml").write_text(text)
    update(path, {SOFA: None, RUG: None})
    assert tomli.loads(path.read_text())["room"] == {"zones": {}}


def test_a_box_that_becomes_a_polygon_keeps_its_comments_in_its_own_table(tmp_path):
    (path := tmp_path / "room.toml").write_text(TABLES)
    saved = update(path, changes=keys_of(TRIANGLE | dict.fromkeys(BOX), *SOFA))
    corners = "corners_m = [[0, 1], [1, 1], [1, 2.5]]"
    box = "x_m = [0, 1]  # from the wall\ny_m = [1, 2]"
    assert saved == TABLES.replace(box, f"# from the wall\n{corners}")


@pytest.mark.parametrize("text", [TABLES, INLINE, DOTTED, NESTED], ids=range(4))
@pytest.mark.parametrize("spelling", ["Sofa", '"S\\u006ffa"'])
def test_two_zones_swap_their_names_where_they_stand(tmp_path, text, spelling):
    (path := tmp_path / "room.toml").write_text(re.sub('Sofa(?!")', lambda _: spelling, text))
    other = {"Sofa": "Rug", "Rug": "Sofa"}
    swapped = re.sub(r"""['"]?(Sofa(?!")|Rug)['"]?""", lambda name: other[name[1]], text)
    assert update(path, {SOFA: "Rug", RUG: "Sofa"}).strip() == swapped.strip()


@given(st.sets(st.integers(0, 5), max_size=3), st.integers(0, 3), st.booleans())
def test_a_comment_stays_with_its_corner(tmp_path_factory, removed, at, insert):
    path = tmp_path_factory.mktemp("corners") / "room.toml"
    lines = [f"  [{n}, {n * n}],  # corner {n}\n" for n in range(6)]
    text = f"[room.zones.Sofa]\ncorners_m = [\n{''.join(lines)}]  # all\n"
    corners = [[n, n * n] for n in range(6) if n not in removed]
    corners[at : at + (not insert)] = [[0.5, 0.25]]
    saved = write_edited(path, text, {}, {(*SOFA, "corners_m"): corners})
    assert tomli.loads(saved)["room"]["zones"]["Sofa"]["corners_m"] == corners
    assert all(lines[n] in saved for n in range(6) if [n, n * n] in corners)
    assert sorted(re.findall("#.*", saved)) == sorted(re.findall("#.*", text))


def test_a_new_file_is_made(tmp_path):
    update(tmp_path / "new.toml", changes=keys_of(BOX, *SOFA))
    assert load_config(tmp_path / "new.toml").room.zones["Sofa"].y_m == (3, 4)


def test_a_link_and_a_private_mode_are_kept(tmp_path):
    (real := tmp_path / "real.toml").write_text(TABLES)
    real.chmod(0o640)
    (link := tmp_path / "link.toml").symlink_to(real)
    update(link, changes={("mount", "yaw_rad"): 1.0})
    assert link.is_symlink() and load_config(real).mount.yaw_rad == 1
    assert stat.S_IMODE(real.stat().st_mode) == 0o640


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def no_space(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "room.toml").write_text(TABLES)
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(InputError, match=r"cannot save .* No space"):
        update(path, changes={("mount", "yaw_rad"): 1.0})
    assert path.read_text() == TABLES and list(tmp_path.iterdir()) == [path]


def test_a_file_that_someone_has_broken_meanwhile_is_not_overwritten(tmp_path):
    (path := tmp_path / "room.toml").write_text("[mount")
    with pytest.raises(InputError, match="not valid TOML"):
        update(path, changes={("mount", "yaw_rad"): 1.0})
    assert path.read_text() == "[mount"
