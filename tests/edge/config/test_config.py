import pytest

from milliflow import InputError, load_config


def test_flags_beat_the_environment_which_beats_the_file(tmp_path, monkeypatch):
    path = tmp_path / "config.toml"
    path.write_text("\ufeff[mount]\ntilt_rad = 0.1\nyaw_rad = 0.1\nroll_rad = 0.1\n", "utf-8")
    monkeypatch.setenv("MILLIFLOW_MOUNT__TILT_RAD", "0.2")
    monkeypatch.setenv("MILLIFLOW_MOUNT__YAW_RAD", "0.2")
    mount = load_config(path, {"mount.tilt_rad": 0.3}).mount
    assert (mount.tilt_rad, mount.yaw_rad, mount.roll_rad) == (0.3, 0.2, 0.1)


def test_the_file_may_be_named_by_a_string(tmp_path):
    (tmp_path / "config.toml").write_text('[sensor.ti]\ncfg = "board.cfg"')
    assert load_config(str(tmp_path / "config.toml")).sensor.ti.cfg == tmp_path / "board.cfg"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[mount]\ntilt = 1", r"mount\.tilt: unknown key"),
        ("[mount]\ntilt_rad = 15", r"mount\.tilt_rad"),
        ("[region]\nx_m = [2, 1]", "low below high"),
        ("rate_hz = nan", "rate_hz"),
        ("[mount", "not valid TOML"),
    ],
)
def test_a_bad_file_names_the_cause(tmp_path, text, message):
    (tmp_path / "config.toml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_config(tmp_path / "config.toml")


def test_a_missing_file_and_a_misspelt_section_are_refused(tmp_path, monkeypatch):
    with pytest.raises(InputError, match="cannot read"):
        load_config(tmp_path / "absent.toml")
    monkeypatch.setenv("MILLIFLOW_MONT__TILT_RAD", "0.2")
    with pytest.raises(InputError, match="the environment: mont"):
        load_config()


@pytest.mark.parametrize("name", ["Living room", "Küche"])
def test_a_name_that_needs_quotes_says_so(tmp_path, name):
    (tmp_path / "room.toml").write_text(f"[room.zones.{name}]\n", encoding="utf-8")
    with pytest.raises(InputError, match="Quote a name"):
        load_config(tmp_path / "room.toml")
