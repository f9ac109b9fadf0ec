"""Which folders are one recording, and the recordings under a tree."""

import numpy as np
import pytest

import milliflow
from milliflow import Config, InputError
from milliflow.sensors.folder_tree import list_recordings
from tests.edge.sensors import forms, packets


def tables(folder, *parts, names="frame,time"):
    """A CSV for each part, which is the cells under `names` in each of its frames."""
    folder.mkdir(parents=True, exist_ok=True)
    for n, part in enumerate(parts):
        rows = (f"{cells},0.1,2,0.3\n" * 2 for cells in part)
        forms.text_file(folder, f"{names},x,y,z\n", *rows, name=f"{n:03}.csv")
    return folder


def frames(first, first_s, count=10):
    return [f"{first + n},{first_s + n / 10}" for n in range(count)]


def listed(root):
    return [path.relative_to(root).as_posix() for path in list_recordings(root, Config())]


@pytest.mark.parametrize(
    "parts",
    [
        [frames(0, 0), frames(10, 1), frames(23, 2.3)],
        [frames(0, 0), frames(0, 1)],
        [frames(0, 0), frames(10, 0)],
        [frames(65_526, 0), frames(0, 0)],
        [frames(0, 0) + frames(900, 90), frames(1500, 150)],
    ],
    ids=["both", "times", "numbers", "wrap", "sparse"],
)
def test_files_whose_numbers_or_times_carry_on_are_one_stream(parts, tmp_path):
    assert len(list(milliflow.read(tables(tmp_path, *parts)))) == sum(map(len, parts))
    assert listed(tmp_path) == ["."]


@pytest.mark.parametrize(
    "parts",
    [
        [frames(0, 0), frames(0, 0)],
        [frames(0, 0), frames(10, 1), frames(0, 0, 40)],
        [frames(0, 1.7e9), frames(0, 1.7e9 + 60)],
        [frames(0, 0), frames(5000, 500)],
        [frames(0, 0), ["oops,"], frames(0, 0)],
        [frames(0, 0), ["oops,"]],
        [frames(0, 1.7e9), ["oops,"], frames(0, 1.7e9 + 86_400)],
        [frames(0, 1.7e9), [], frames(0, 1.7e9 + 86_400)],
        [frames(0, 0), [], frames(5000, 500)],
    ],
    ids=[
        *("restart", "last", "a minute later", "cut from one run", "bad between", "bad last"),
        *("bad between days", "no rows between days", "no rows between cuts"),
    ],
)
def test_separate_recordings_are_refused_before_any_frame_and_listed(parts, tmp_path):
    with pytest.raises(InputError, match=f"00.\\.csv.*milliflow run {tmp_path} --each"):
        next(milliflow.read(tables(tmp_path, *parts)))
    assert listed(tmp_path) == [f"{n:03}.csv" for n in range(len(parts))]


def test_a_bad_file_within_a_stream_is_named(tmp_path):
    tables(tmp_path, frames(0, 0), frames(10, 1), [*frames(20, 2, 99), "oops,"], frames(120, 12))
    with pytest.raises(InputError, match=r"002\.csv cannot be read"):
        list(milliflow.read(tmp_path))
    tables(tmp_path, frames(0, 0), frames(10, 1), [*frames(20, 2), "oops,"], frames(30, 3))
    with pytest.raises(InputError, match=r"002\.csv, line"):
        list(milliflow.read(tmp_path))


@pytest.mark.parametrize("other", ["other.csv", "sub/1.csv", "a/b/walk.txt"])
def test_a_stream_is_refused_beside_another_recording_but_not_beside_notes(other, tmp_path):
    tables(tmp_path, frames(0, 0), frames(10, 1))
    (tmp_path / other).parent.mkdir(parents=True, exist_ok=True)
    for name in ("a.cfg", "notes.txt", "labels_2024.txt", other):
        (tmp_path / name).write_text("who,what\nAnn,walking\n")
    assert len(list(milliflow.read(tmp_path))) == 20
    (tmp_path / other).write_text((tmp_path / "000.csv").read_text())
    with pytest.raises(InputError, match=f"also holds {other}.*--each"):
        next(milliflow.read(tmp_path))


@pytest.mark.parametrize(
    "form", [forms.npy, forms.matlab5, forms.echo, forms.list_cells, forms.repeated_columns]
)
def test_clips_in_other_forms_are_not_joined(form, tmp_path):
    for n in range(2):
        path = form(tmp_path, forms.scene(n))
        path.rename(path.with_stem(f"clip{n}"))
    with pytest.raises(InputError, match="--each"):
        next(milliflow.read(tmp_path))


def test_separate_captures_are_not_joined(tmp_path):
    (tmp_path / "a.cfg").write_text("frameCfg 0 1 16 0 50 1 0")
    for n in range(2):
        stream = (packets.out_of_box(k + 1, packets.person(k)) for k in range(5 + n))
        (tmp_path / f"take{n}.dat").write_bytes(b"".join(stream))
    with pytest.raises(InputError, match=r"take0\.dat ends at frame 5.*--each"):
        next(milliflow.read(tmp_path))


def test_one_numbered_file_does_not_stand_for_a_folder_of_others(tmp_path):
    forms.point_rows(tables(tmp_path, frames(0, 0)), forms.scene(0))
    with pytest.raises(InputError, match="--each"):
        next(milliflow.read(tmp_path))


def test_the_check_does_not_repeat_a_warning(tmp_path, caplog):
    last = tables(tmp_path, frames(0, 0), frames(10, 1)) / "001.csv"
    last.write_text(last.read_text().rstrip())
    list(milliflow.read(tmp_path))
    assert caplog.text.count("no newline") == 1


def test_a_tree_of_recordings(tmp_path):
    streams = [forms.uart_in_parts, forms.cumulative_ti_replay, forms.npy_for_each_frame]
    for form in streams:
        (tmp_path / form.__name__).mkdir()
        form(tmp_path / form.__name__, forms.scene(0))
    np.save(tmp_path / "uart_in_parts/other.npy", forms.padded(forms.scene(0)))
    tables(tmp_path / "uart_in_parts/deeper", frames(0, 0))
    clips = tables(tmp_path / "clips", frames(0, 0), frames(0, 0))
    for name in ("index.csv", "LICENSE", "a.cfg", ".hidden.csv", "000.jsonl", "broken.csv"):
        (clips / name).write_text("?")
    (clips / "loop").symlink_to(tmp_path)
    (tmp_path / "bag").mkdir()
    for name in ("metadata.yaml", "bag_0.db3", "bag_1.db3"):
        (tmp_path / "bag" / name).touch()
    assert listed(tmp_path) == [
        "bag",
        *("clips/000.csv", "clips/001.csv", "clips/broken.csv"),
        *("cumulative_ti_replay", "npy_for_each_frame"),
        *("uart_in_parts", "uart_in_parts/deeper/000.csv", "uart_in_parts/other.npy"),
    ]


def test_a_rotated_recording_counts_once(cli, tmp_path):
    source, folder = tables(tmp_path / "in", frames(0, 0, 400)), tmp_path / "out"
    folder.mkdir()
    assert cli("record", source, folder / "walk.mcap", "--set", "recording.rotate_mb=0.01")[0] == 0
    assert len(list(folder.iterdir())) > 2
    assert len(list(milliflow.read(folder))) == 400
    assert cli("record", source, folder / "sit.mcap")[0] == 0
    assert listed(folder) == ["sit.mcap", "walk.mcap"]
    with pytest.raises(InputError, match="--each"):
        next(milliflow.read(folder))


def test_a_tree_with_no_recordings_is_refused(tmp_path):
    (tmp_path / "README.md").touch()
    with pytest.raises(InputError, match="no recordings"):
        listed(tmp_path)


def test_real_clips_are_separate_and_a_real_capture_in_parts_is_not(data):
    clips = data / "field/falls/fall"
    assert list_recordings(clips, Config()) == sorted(clips.glob("*.csv"))
    assert {"tracking", "iwrl6432-lying", "sdk33/capture.dat"} < set(listed(data / "ti-uart"))
