import os
import re
import stat

import pytest
import tomli

from milliflow.errors import InputError
from milliflow.outputs.view.settings_file import read_settings, update_settings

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


@pytest.mark.parametrize("text", [TABLES, INLINE, DOTTED, NESTED], ids=range(4))
@pytest.mark.parametrize("windows", [False, True])
def test_every_kind_of_change_keeps_the_comments_and_the_other_settings(tmp_path, text, windows):
    path = tmp_path / "room.toml"
    path.write_bytes((f"\ufeff{text}".replace("\n", "\r\n") if windows else text).encode())
    changes = {
        ("mount", "tilt_rad"): 0.3,
        ("region", "x_m"): None,
        ("region", "y_m"): [0.5, 5],
        ("room", "zones", NAME): {"x_m": [0, 1.5], "y_m": [1, 2]},
        ("room", "zones", "Door"): BOX,
        ("room", "exclusions", "Fan"): TRIANGLE | {"z_m": [0, 1]},
        ("room", "zones", "Sofa"): None,
        ("room", "zones", "Rug"): None,
    }
    update_settings(path, changes, {("room", "zones", "Sofa"): NAME})
    update_settings(path, {("room", "zones", "Door"): TRIANGLE}, {})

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
    update_settings(path, {("room", "zones", name): None for name in ("Sofa", "Rug")}, {})
    assert tomli.loads(path.read_text())["room"] == {"zones": {}}


def test_a_new_file_is_made(tmp_path):
    update_settings(tmp_path / "new.toml", {("room", "zones", "Door"): BOX}, {})
    assert read_settings(tmp_path / "new.toml").room.zones["Door"].y_m == (3, 4)


def test_a_link_and_a_private_mode_are_kept(tmp_path):
    (real := tmp_path / "real.toml").write_text(TABLES)
    real.chmod(0o640)
    (link := tmp_path / "link.toml").symlink_to(real)
    update_settings(link, {("mount", "yaw_rad"): 1.0}, {})
    assert link.is_symlink() and read_settings(real).mount.yaw_rad == 1
    assert stat.S_IMODE(real.stat().st_mode) == 0o640


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def no_space(_):
        raise OSError(28, "No space left on device")

    (path := tmp_path / "room.toml").write_text(TABLES)
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(InputError, match=r"cannot save .* No space"):
        update_settings(path, {("mount", "yaw_rad"): 1.0}, {})
    assert path.read_text() == TABLES and list(tmp_path.iterdir()) == [path]


def test_a_file_that_someone_has_broken_meanwhile_is_not_overwritten(tmp_path):
    (path := tmp_path / "room.toml").write_text("[mount")
    with pytest.raises(InputError, match="not valid TOML"):
        update_settings(path, {("mount", "yaw_rad"): 1.0}, {})
    assert path.read_text() == "[mount"
